"""The ops that only NVIDIA's GPUs have."""

from numba_ka.ir.ops import Scope, define

ACQUIRE = define(
    "acquire",
    "()",
    "A lighter `fence`: later loads see what was released.",
    owner="nvidia",
    orders=Scope.DEVICE,
)
OPAQUE = define("opaque", "(I) -> I", "A move, which only NVIDIA's assembler sees through.", owner="nvidia")
CONVERGED = define(
    "converged",
    "() -> i1",
    "Whether all lanes of the warp are here together.",
    owner="nvidia",
    state="writes",
)
ADD_FLOATS = define(
    "add_floats",
    "(update ptr, float...)",
    "Atomic adds to two or four consecutive elements of global memory, which are aligned as a whole.",
    owner="nvidia",
    kind="access",
    atomic=True,
)
ADD_DISTANCE = define("add_distance", "(i32, i32, i32) -> i32", "`abs(a - b) + c`, signed.", owner="nvidia")
PINNED = define(
    "pinned", "(F) -> F", "A move that keeps its users in their branch.", owner="nvidia", state="writes"
)
SINCOS = define("sincos", "(F) -> (F, F)", "The sine and the cosine.", owner="nvidia")
