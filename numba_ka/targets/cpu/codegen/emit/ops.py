"""The ops that only the CPU's code generator has."""

from numba_ka.ir.ops import Scope, define

PREFETCH = define(
    "prefetch", "(address ptr)", "Asks for a cache line. Any address is safe.", owner="cpu", state="writes"
)
CALL = define(
    "call",
    "(any...) -> any",
    "Calls the native function that the attribute names, for each item in turn.",
    owner="cpu",
    attr=str,
    host=True,
    orders=Scope.DEVICE,
)
