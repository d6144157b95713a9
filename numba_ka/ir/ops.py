"""The table of ops. Passes and targets learn what an instruction does from its row, and from nowhere else.

In the front end's LLVM a primitive is a function `ka.<name>[.<variant>][.<type>]`, such as `ka.local_id.0` or
`ka.atomic.fadd.float`; the type only keeps overloads apart. A target adds rows of its own with `define`.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from enum import Enum, IntEnum, auto
from functools import cached_property, partial
from typing import Any, Literal

from numba_ka.ir import variants
from numba_ka.ir.edit import Cursor
from numba_ka.ir.expansions import short_floats
from numba_ka.ir.expansions.atomics import expand_atomic
from numba_ka.ir.expansions.groups import expand_group_reduce, expand_whole_group_reduce
from numba_ka.ir.expansions.remainders import expand_floor_rem
from numba_ka.ir.expansions.subgroups import expand_shuffle_xor, expand_subgroup_reduce, expand_tree_reduce
from numba_ka.ir.model import BITS, FLOATS, INTEGERS, Flags, Instr, Reduction, Slot, Value, constant_of
from numba_ka.ir.signature import Signature
from numba_ka.specialization import Specialization

# Writes simpler ops that do an instruction's work, and gives its result or results, if it has any.
Expansion = Callable[[Instr, Cursor, Specialization], Value | Sequence[Value] | None]


class Scope(IntEnum):
    """A set of items."""

    NONE = 0
    SUBGROUP = 1
    GROUP = 2
    DEVICE = 3


class Uniform(Enum):
    """Among which items a result is the same."""

    NOWHERE = auto()
    AS_OPERANDS = auto()
    AS_SLOT = auto()
    IN_SUBGROUP = auto()
    IN_GROUP = auto()


@dataclass(frozen=True)
class Op:
    name: str
    signature: Signature  # also says which pointers it reads and writes through
    meaning: str
    # Who makes it: "llvm"; "primitive", from the front end for a target; "resolved", from the front end for
    # the pipeline; "passes", from a pass that a target chose; "states", from cutting at barriers; or a
    # target, by its name.
    owner: str
    kind: Literal["", "integer", "float", "cast", "access", "position", "control", "check"] = ""
    attr: tuple[str, ...] | type | None = None  # its variants, or the class of its attribute
    attr_optional: bool = False
    flags: Flags = Flags.NONE  # those that it may carry
    valid: Callable[[Instr], bool] | None = None  # what the signature cannot say
    state: Literal["", "reads", "writes"] = ""  # of what no pointer leads to, such as a slot
    atomic: bool = False
    orders: Scope = Scope.NONE  # the items that see its item's accesses in order
    meets: Scope = Scope.NONE  # the items that reach it together. Those that have ended are not waited for
    host: bool = False  # it runs code outside the kernel
    traps: bool = False  # on some operands, so it cannot run where the source would not
    forwards: bool = False  # a pointer that it gives leads where its pointer operands do
    uniform: Uniform | None = None  # by default as its operands, unless it has an effect or reads state
    expand: Expansion | None = None  # for a target that lacks it

    def __post_init__(self) -> None:
        operands, results = self.signature.operands, self.signature.results
        one_place = {*self.reads, *self.writes} == {0} and operands.count("ptr") == 1
        if self.kind == "access" and not (one_place and len(results) <= 1 and (results or operands[1:])):
            raise ValueError(
                f"{self.name!r} is no access of one scalar at its first operand; give it no kind"
            )

    @property
    def reads(self) -> tuple[int, ...]:
        return self.signature.reads

    @property
    def writes(self) -> tuple[int, ...]:
        return self.signature.writes

    @cached_property
    def communicates(self) -> bool:
        """Whether it can tell one item of what another has done."""
        return bool(self.atomic or self.orders or self.meets)

    @cached_property
    def has_effect(self) -> bool:
        """Whether it must run even if its result is not used."""
        acts = self.writes or self.host or self.state == "writes" or self.kind == "control"
        return bool(acts or self.communicates)

    @cached_property
    def pure(self) -> bool:
        """Whether it is a function of its operands and the item's position, which may be merged and moved."""
        return not (self.has_effect or self.reads or self.state or len(self.signature.results) > 1)

    @cached_property
    def uniformity(self) -> Uniform:
        """A load from one address counts as uniform: two items could read different values only in a race."""
        return self.uniform or (Uniform.NOWHERE if self.has_effect or self.state else Uniform.AS_OPERANDS)


OPS: dict[str, Op] = {}
_selections: list[tuple[Callable[[Op], object], set[str]]] = []


def define(names: str, signature: str, meaning: str, *, owner: str, **columns: Any) -> str:
    """Add a row for each of these names, which spaces separate, and give them back. `Op` has the columns."""
    for name in names.split():
        if name in OPS:
            raise ValueError(f"the op {name!r} is already defined, by {OPS[name].owner!r}")
        op = OPS[name] = Op(name, Signature.parse(signature), meaning, owner, **columns)
        for test, selected in _selections:
            if test(op):
                selected.add(name)
    return names


def ops_where(test: Callable[[Op], object]) -> set[str]:
    """The names of the ops that pass a test. The set takes in those that are defined later."""
    selected = {name for name, op in OPS.items() if test(op)}
    _selections.append((test, selected))
    return selected


def pointers_read(instr: Instr) -> Iterable[Value]:
    return (instr.args[position] for position in OPS[instr.op].reads)


def pointers_written(instr: Instr) -> Iterable[Value]:
    return (instr.args[position] for position in OPS[instr.op].writes)


def pointers_accessed(instr: Instr) -> set[Value]:
    return {*pointers_read(instr), *pointers_written(instr)}


def can_speculate(instr: Instr) -> bool:
    """Whether it may run where the source would not."""
    if instr.op in DIVISIONS:
        return (constant_of(instr.args[1]) or 0) > 0
    return instr.op in PURE and not OPS[instr.op].traps


def is_repeatable(instr: Instr) -> bool:
    """Whether a copy elsewhere gives the same bits. That of a float might fuse differently."""
    return instr.op in PURE and instr.type not in FLOATS


def accessed_type(access: Instr) -> str:
    return access.args[1].type if access.type == "void" else access.type


def _widens(cast: Instr) -> bool:
    return BITS[cast.type] > BITS[cast.args[0].type]


def _narrows(cast: Instr) -> bool:
    return BITS[cast.type] < BITS[cast.args[0].type]


def _suits_function(call: Instr) -> bool:
    on_integers = call.variant in variants.INTEGER_MATH
    count = variants.MATH_OPERANDS.get(call.variant, 1)
    return len(call.args) == count and (call.type in INTEGERS) == on_integers


# fmt: off
_row = partial(define, owner="llvm", kind="integer")
_row("add sub mul", "(I, I) -> I", "Wraps, unless a flag says that it cannot.", flags=Flags.NO_WRAP)
_row("and or xor", "(I, I) -> I", "Bit by bit.")
_row("shl lshr ashr", "(I, I) -> I", "Poison, if by the width or more.")
_row("sdiv udiv srem urem", "(I, I) -> I", "Rounds toward zero.", traps=True)

_row = partial(define, owner="llvm", kind="cast")
_row("trunc", "(I) -> J", "The low bits.", valid=_narrows)
_row("zext sext", "(I) -> J", "Widens with zeros, or with the sign.", valid=_widens)
_row("fptrunc", "(double) -> float", "Rounds to nearest even.")
_row("fpext", "(float) -> double", "Exact.")
_row("fptosi fptoui", "(F) -> I", "Rounds toward zero. Poison, if that does not fit.")
_row("sitofp uitofp", "(I) -> F", "Rounds to nearest even.")
_row("bitcast", "(T) -> U", "The same bits.", valid=lambda cast: not _widens(cast) and not _narrows(cast))
_row("ptrtoint", "(address ptr) -> I", "The address as a number.")
_row("inttoptr", "(I) -> ptr", "A pointer that may lead anywhere.")
_row("addrspacecast", "(address ptr) -> ptr", "The same pointer.", forwards=True)

_row = partial(define, owner="llvm")
_row("fadd fsub fmul fdiv", "(F, F) -> F", "As in IEEE 754.", kind="float", flags=Flags.FAST_MATH)
_row("fneg", "(F) -> F", "Flips the sign bit.")
_row("icmp", "(T, T) -> i1", "Compares integers or pointers.", attr=variants.INTEGER_PREDICATES)
_row("fcmp", "(F, F) -> i1", "Compares floats.", attr=variants.FLOAT_PREDICATES)
_row("select", "(i1, T, T) -> T", "The second operand if the first is true, else the third.", forwards=True)
_row("freeze", "(T) -> T", "Turns poison into an unspecified value. The attribute n "
     "vouches that an integer lies in [0, 2**n), and -n that it lies in [-2**n, 2**n).",
     forwards=True, attr=int, attr_optional=True)
_row("ptradd", "(address ptr, i64) -> ptr", "Adds bytes: the only pointer arithmetic.", forwards=True)
_row("load", "(read ptr) -> T", "The attribute is the alignment.", kind="access", attr=int)
_row("store", "(write ptr, T)", "The attribute is the alignment.", kind="access", attr=int)
_row("phi", "(T...) -> T", "The operand for the block that came before.",
     state="reads", forwards=True, uniform=Uniform.AS_OPERANDS)
_row("result", "(any) -> T", "One of an op's several results, by number. It stays in the block of that op.",
     attr=int, state="reads", uniform=Uniform.AS_OPERANDS)
_row("br", "(i1...)", "To one block, or by a condition to two. On a back edge, the rounds to unroll.",
     kind="control", attr=int, attr_optional=True)
_row("ret", "(any...)", "Ends the item. In a state, it gives the next one.", kind="control")

_row = partial(define, owner="primitive", kind="position", attr=int)  # the axis
_row("global_id", "() -> i64", "The item's position in ndrange, from 0.", uniform=Uniform.NOWHERE)
_row("local_id", "() -> i64", "The item's position in its group.", uniform=Uniform.NOWHERE)
_row("group_id", "() -> i64", "The group's position.", uniform=Uniform.IN_GROUP)

_row = partial(define, owner="primitive", meets=Scope.GROUP, orders=Scope.GROUP)
_row("barrier", "()", "Waits for the group, and orders its shared and global memory.",
     attr=("aligned",), attr_optional=True)  # aligned: every item of the group reaches this one together
_row("group_reduce", "(W) -> W", "Combines the group's values in order, and is a barrier.",
     attr=variants.REDUCTIONS, uniform=Uniform.IN_GROUP, expand=expand_group_reduce)
_row("whole_group_reduce", "(W) -> W", "A `group_reduce` that every item of the group reaches.",
     attr=variants.REDUCTIONS, uniform=Uniform.IN_GROUP, expand=expand_whole_group_reduce)

_row = partial(define, owner="primitive", meets=Scope.SUBGROUP)
_row("subgroup_barrier", "()", "Orders memory within the subgroup.", orders=Scope.SUBGROUP)
_row("subgroup_reduce", "(W) -> W", "Combines the running lanes' values in order.",
     attr=variants.REDUCTIONS, uniform=Uniform.IN_SUBGROUP, expand=expand_subgroup_reduce)
_row("tree_reduce", "(W, i64) -> W", "The same, given the mask of running lanes, but grouped as a tree.",
     attr=variants.REDUCTIONS, uniform=Uniform.IN_SUBGROUP, expand=expand_tree_reduce)
_row("shuffle", "(W, i64) -> W", "The value of that lane. Any lane is safe to ask.")
_row("shuffle_xor", "(W, i32) -> W", "The value of the lane whose number differs in these bits.",
     expand=expand_shuffle_xor)
_row("ballot", "(i1) -> i64", "A bit for each running lane that passed true.", uniform=Uniform.IN_SUBGROUP)

_row = partial(define, owner="primitive", kind="access", atomic=True)  # relaxed and device-wide
_row("atomic", "(update ptr, N) -> N", "Gives the old value.", attr=variants.ATOMIC_OPERATIONS,
     expand=expand_atomic)
_row("atomic_cas", "(update ptr, I, I) -> I", "Stores the last operand if the old value is the one before.")
_row("atomic_load", "(read ptr) -> I", "A load that may race.")
_row("atomic_store", "(write ptr, I)", "A store that may race.")

_row = partial(define, owner="primitive")
_row("fence", "()", "Orders the item's accesses for the whole device.", orders=Scope.DEVICE)
_row("meeting_lanes", "(i32...)", "The lanes that later subgroup ops wait for, or those that run together.",
     attr=("active",), attr_optional=True, state="writes")
# Until the pipeline has numbered the sites, one is the first operand and there is no attribute.
_row("report", "(i64...)", "A print or an error at a site, with words for the host.",
     attr=int, attr_optional=True, host=True)
_row("math", "(N...) -> N", "The function that the variant names.",
     attr=variants.MATH_FUNCTIONS, flags=Flags.FAST_MATH, valid=_suits_function)
_row("from_half", "(i16) -> float", "float16 exists only as bits.", expand=short_floats.expand_from_half)
_row("to_half", "(F) -> i16", "Rounds once, to nearest even.", expand=short_floats.expand_to_half)
_row("from_bfloat", "(i16) -> float", "bfloat16 exists only as bits.", expand=short_floats.expand_from_bfloat)
_row("to_bfloat", "(F) -> i16", "Rounds once, to nearest even.", expand=short_floats.expand_to_bfloat)

# For a target that is `checked`. Each has a site, as `report` has.
_row = partial(define, owner="primitive", kind="check", attr=int, attr_optional=True, host=True)
_row("check_access", "(any...)", "The source accesses an element at this pointer.")
_row("check_array", "(any...)", "The source declares the array at this pointer.")
_row("check_surprise", "(i64...)", "If the first word is not 0, a rule of the language has changed a value.")
_row("check_python_int", "(i64...) -> i64", "Its operand, a uint64 that `int()` gave.")
_row("check_generation", "(i64...) -> i64", "The offset 0, which stands for one run of a `ka.private` call.")

_row = partial(define, owner="resolved")
_row("ndrange", "() -> i64", "An axis's extent, rounded up under full_groups.", kind="position", attr=int)
_row("range_start", "() -> i64", "An axis's first index.", kind="position", attr=int)
_row("num_groups", "() -> i64", "The number of groups along an axis.", kind="position", attr=int)
_row("launch_word", "() -> T", "One of the `argument_parameters`, by its position: a global array's.",
     kind="position", attr=int)
_row("shared private", "(i64, i64, i64...) -> ptr", "A buffer, from an alignment, an item size and extents.",
     attr=str, attr_optional=True, state="writes")
_row("fresh", "(i64, i64, i64...) -> ptr", "As `private`, but each evaluation gives a new array.",
     attr=("unwritten",), attr_optional=True, state="writes")
_row("joined", "(address ptr, T, i64, i64...) -> ptr",
     "The same pointer, to a small array of such scalars, with an alignment, and each extent and stride.",
     state="reads", forwards=True)
_row("converted", "(address ptr, address ptr) -> ptr", "The first: a copy that replaces the second.",
     state="writes", forwards=True)
_row("group_matmul", "(read ptr, i64, i64, read ptr, i64, i64, update ptr, i64, i64, i64, i64, i64, i1)",
     "The group's matrix product, between two barriers. `ir/matmul.py` names its parts.",
     attr=str, meets=Scope.GROUP, orders=Scope.GROUP)
_row("stop_gradient", "(F) -> F", "The same value, as a constant. This and the next four serve derivatives.")
_row("differential", "(F, F, F) -> F",
     "The first, with the second's derivative times the third added to its own.")
_row("underivable", "(F) -> F", "The same value, whose derivative is refused.", attr=("argument", "phase"))
_row("indexed", "(address ptr, i64, i64) -> ptr", "Adds a place on an axis times its stride.", forwards=True)
_row("punned", "(address ptr)", "The source accesses this array as another type too.", state="writes")
_row("exit", "()", "Ends the item, from any depth of calls.", state="writes")
_row("running_rank", "() -> i64", "The running items before this one. Follows a barrier.", state="reads")
_row("running_count", "() -> i64", "The running items. None may end before the next barrier.", state="reads")

_row = partial(define, owner="passes")
_row("floor_rem", "(I, I) -> I", "Python's `%`, by a positive number.", kind="integer", traps=True,
     expand=expand_floor_rem)
_row("push", "(T)", "Puts a value on a reverse sweep's tape.", attr=int, state="writes")
_row("pop", "() -> T", "Takes off what the `push` of the same number put there.", attr=int, state="reads")
_row("turn", "()", "The forward sweep ends, and the reverse sweep starts.", state="writes")
_row("expect", "(i1)", "If false, the item starts again in the kernel's general version.", state="writes")

_row = partial(define, owner="states")
_row("save", "(T)", "Keeps a value for a later state.", attr=Slot, state="writes")
_row("restore", "() -> T", "What was saved.", attr=Slot, state="reads", uniform=Uniform.AS_SLOT)
_row("goto", "(i32)", "The next state, said only by the items that go on.", kind="control")
_row("accumulate", "(W)", "An item's share of a `group_reduce`.", attr=Reduction, state="writes")
_row("reduced", "() -> W", "Its result.", attr=Reduction, state="reads", uniform=Uniform.IN_GROUP)
# fmt: on

INTEGER_BINARY = ops_where(lambda op: op.kind == "integer")
FLOAT_BINARY = ops_where(lambda op: op.kind == "float")
CASTS = ops_where(lambda op: op.kind == "cast")
DIVISIONS = ops_where(lambda op: op.kind == "integer" and op.traps)
PURE = ops_where(lambda op: op.pure)
GROUP_OPS = ops_where(lambda op: op.meets is Scope.GROUP)
SUBGROUP_OPS = ops_where(lambda op: op.meets is Scope.SUBGROUP)
MEETINGS = ops_where(lambda op: op.meets)
ACCESSES = ops_where(lambda op: op.kind == "access")  # of one scalar, at the first operand
READERS = ops_where(lambda op: op.reads)
CHECKS = ops_where(lambda op: op.kind == "check")
ATOMICS = ops_where(lambda op: op.atomic)
FENCES = ops_where(lambda op: op.orders is Scope.DEVICE)
HOST_CALLS = ops_where(lambda op: op.host)
# After one of these, an array may hold what another group wrote.
ACQUIRING = ops_where(lambda op: op.orders is Scope.DEVICE or (op.atomic and not op.writes))
