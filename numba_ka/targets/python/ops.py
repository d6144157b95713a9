"""The ops that only the python target has, since it keeps functions apart."""

from numba_ka.ir.ops import Scope, define

INVOKE = define(
    "invoke",
    "(any...) -> any",
    "Calls the function of the kernel that the attribute names. Each result is read by a `result`.",
    owner="python",
    attr=str,
    host=True,
    orders=Scope.DEVICE,
)
MARK = define(
    "mark", "(any...) -> any", "Shows a line or a variable to debuggers.", owner="python", attr=int, host=True
)
UNREACHABLE = define("unreachable", "()", "No item gets here. `ret` follows.", owner="python", host=True)
