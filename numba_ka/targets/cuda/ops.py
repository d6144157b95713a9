"""The ops that only the CUDA target has."""

from numba_ka.ir.ops import Scope, Uniform, define

REGISTER = define(
    "register",
    "(i32) -> i32",
    "The special register that the attribute names. The operand is a constant above its value.",
    owner="cuda",
    attr=str,
    uniform=Uniform.NOWHERE,
)
ACQUIRE = define(
    "acquire",
    "()",
    "A lighter `fence`: later loads see what was released.",
    owner="cuda",
    orders=Scope.DEVICE,
)
OPAQUE = define("opaque", "(I) -> I", "A move, which only NVIDIA's assembler sees through.", owner="cuda")
CONVERGED = define(
    "converged", "() -> i1", "Whether all lanes of the warp are here together.", owner="cuda", state="writes"
)
ADD_FLOATS = define(
    "add_floats",
    "(update ptr, float...)",
    "Atomic adds to two or four consecutive elements of global memory, which are aligned as a whole.",
    owner="cuda",
    kind="access",
    atomic=True,
)
ADD_DISTANCE = define("add_distance", "(i32, i32, i32) -> i32", "`abs(a - b) + c`, signed.", owner="cuda")
PINNED = define(
    "pinned", "(F) -> F", "A move that keeps its users in their branch.", owner="cuda", state="writes"
)
SINCOS = define("sincos", "(F) -> (F, F)", "The sine and the cosine.", owner="cuda")
