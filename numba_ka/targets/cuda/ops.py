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
