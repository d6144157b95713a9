"""The ops that all GPU targets have."""

from numba_ka.ir.ops import Uniform, define

REGISTER = define(
    "register",
    "(i32) -> i32",
    "The thread's place that the attribute names, in PTX's words. The operand is a constant above its value.",
    owner="gpu",
    attr=str,
    uniform=Uniform.NOWHERE,
)
