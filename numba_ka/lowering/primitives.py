"""The primitives: all that the front end may call, and all that a target owes it.

In LLVM text a primitive is a function `ka.<name>[.<variant>][.<type>]`, such as `ka.local_id.0` or
`ka.atomic.fadd.float`; the type suffix only keeps overloads apart. In the SSA model it is an instruction
whose `op` is the name and whose `attr` is the variant.
"""

from __future__ import annotations

from enum import Enum
from typing import NamedTuple


class Effect(Enum):
    NONE = "none"  # a function of its operands and the item's position
    ORDERED = "ordered"  # touches memory or the host
    SUBGROUP = "subgroup"  # the running items of a subgroup meet here
    GROUP = "group"  # the running items of a group meet here


class Primitive(NamedTuple):
    effect: Effect
    meaning: str


PRIMITIVES = {
    # Position. The variant is the axis, and the result is i64.
    "global_id": Primitive(Effect.NONE, "The item's position in ndrange, from 0."),
    "local_id": Primitive(Effect.NONE, "The item's position in its group."),
    "group_id": Primitive(Effect.NONE, "The group's position."),
    # These never reach a target: they become parameters, buffers and returns.
    "ndrange": Primitive(Effect.NONE, "The extent of an axis, rounded up under full_groups."),
    "range_start": Primitive(Effect.NONE, "The first index of an axis."),
    "num_groups": Primitive(Effect.NONE, "The number of groups along an axis."),
    "shared": Primitive(Effect.ORDERED, "(i64 alignment, i64 itemsize, i64 extents...) -> ptr"),
    "private": Primitive(Effect.ORDERED, "As `shared`, for each item. Operands must fold to constants."),
    "exit": Primitive(Effect.ORDERED, "Ends the item; `unreachable` follows."),
    # Meeting points. Items that have ended are not waited for.
    "barrier": Primitive(Effect.GROUP, "Orders shared and global memory within the group."),
    "running_rank": Primitive(Effect.ORDERED, "-> i64: running items before this one. Follows a barrier."),
    "running_count": Primitive(Effect.ORDERED, "-> i64: running items. No exit until the next barrier."),
    "group_reduce": Primitive(Effect.GROUP, "(T) -> T, and a barrier. Only with `native_reductions`."),
    "subgroup_barrier": Primitive(Effect.SUBGROUP, "Orders memory within the subgroup."),
    "subgroup_reduce": Primitive(Effect.SUBGROUP, "(T) -> T. Only with `native_reductions`."),
    "shuffle": Primitive(Effect.SUBGROUP, "(T, i64 lane) -> T, of 32 or 64 bits. Any lane is safe to ask."),
    "ballot": Primitive(Effect.SUBGROUP, "(i1) -> i64: a bit for each running lane that passed true."),
    # With no operand, the lanes that happen to run together. Only with `lane_masks`.
    "meeting_lanes": Primitive(Effect.ORDERED, "(i32): the lanes that later subgroup primitives wait for."),
    # Memory. Atomics are relaxed and device-wide, of 32 or 64 bits, and give the old value.
    "atomic": Primitive(Effect.ORDERED, "(ptr, T) -> T; the variant is one of ATOMIC_OPERATIONS."),
    "atomic_cas": Primitive(Effect.ORDERED, "(ptr, T expected, T new) -> T, on integers."),
    "atomic_load": Primitive(Effect.ORDERED, "(ptr) -> T, on integers."),
    "atomic_store": Primitive(Effect.ORDERED, "(ptr, T), on integers."),
    "fence": Primitive(Effect.ORDERED, "Orders the item's accesses device-wide."),
    # The host.
    "report": Primitive(Effect.ORDERED, "(i64 site, i64 words...): a print or an error, for the host."),
    "check": Primitive(Effect.ORDERED, "A call to the checker that the variant names. Only if `checked`."),
    # Numbers. float16 exists only as bits in an i16.
    "math": Primitive(Effect.NONE, "The variant is one of MATH_FUNCTIONS; operands have the result's type."),
    "from_half": Primitive(Effect.NONE, "(i16) -> float"),
    "to_half": Primitive(Effect.NONE, "(float or double) -> i16, rounded once to nearest even."),
}

# fmin and fmax follow Python's min(old, new): the new value wins only if it compares beyond the old.
REDUCTIONS = ("add", "smin", "smax", "umin", "umax", "and", "or", "fadd", "fmin", "fmax")
ATOMIC_OPERATIONS = (*REDUCTIONS, "xor", "xchg")

# Each means what it does in C. LLVM's intrinsics and libm calls of these names are read as `math` too.
EXACT_MATH = ("fabs", "copysign", "sqrt", "fma", "floor", "ceil", "trunc", "rint", "round", "fmin", "fmax")
LIBRARY_MATH = (
    *("exp", "exp2", "expm1", "log", "log2", "log10", "log1p", "pow", "cbrt", "hypot"),
    *("sin", "cos", "tan", "asin", "acos", "atan", "atan2"),
    *("sinh", "cosh", "tanh", "asinh", "acosh", "atanh"),
    *("erf", "erfc", "tgamma", "lgamma", "fmod", "remainder", "nextafter"),
)
# On integers. Counting the zeros of 0 gives the width, and `abs` wraps.
INTEGER_MATH = ("smin", "smax", "umin", "umax", "abs", "ctpop", "ctlz", "cttz", "bitreverse", "bswap")
MATH_FUNCTIONS = (*EXACT_MATH, *LIBRARY_MATH, *INTEGER_MATH)
