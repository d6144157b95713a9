"""The ops that only the OpenCL target has."""

from functools import partial

from numba_ka.ir.model import BITS
from numba_ka.ir.ops import Scope, define

_row = partial(define, owner="opencl")

GLOBAL_OFFSET = _row(
    "global_offset", "() -> i64", "Zero, but PoCL learns that late.", kind="position", attr=int
)
LOCAL_SIZE = _row("local_size", "() -> i64", "The group's extent.", kind="position", attr=int)
SATURATED = _row("saturated", "(F) -> I", "`fptosi`, but some number if that does not fit.")
MAD = _row("mad", "(F, F, F) -> F", "A multiply-add that may fuse.")
ELEMENT = _row(
    "element",
    "(address ptr, i64) -> ptr",
    "Adds a count of elements, whose type is the attribute.",
    attr=tuple(BITS),
    forwards=True,
)
NATIVE_SHUFFLE = _row(
    "native_shuffle", "(I, i32) -> I", "`shuffle`, by the device's own subgroups.", meets=Scope.SUBGROUP
)
NATIVE_SUBGROUP_BARRIER = _row(
    "native_subgroup_barrier",
    "()",
    "`subgroup_barrier`, by the device's own subgroups.",
    meets=Scope.SUBGROUP,
    orders=Scope.SUBGROUP,
)
