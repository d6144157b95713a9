"""Inline SIMD math for the CPU target, as LLVM text.

A function gives the same bits for every lane count (the sign and payload of a NaN aside), never traps, and
takes any bit pattern in any lane. Error bounds and methods are in docs/cpu-math.md.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import cache
from typing import NamedTuple

from . import error_function, exponential, logarithm, power, trigonometric
from .builder import FORMATS, Builder, Term

__all__ = ["FUNCTIONS", "Definition", "define"]

_RECIPES: dict[str, Callable[..., Term | list[Term]]] = {
    "pow": power.power,
    **{
        recipe.__name__: recipe
        for recipe in (
            *(trigonometric.sincos, exponential.exp_of_negative),
            *(exponential.exp, exponential.exp2, exponential.expm1),
            *(exponential.sinh, exponential.cosh, exponential.tanh),
            *(logarithm.log, logarithm.log2, logarithm.log10, logarithm.log1p),
            *(logarithm.asinh, logarithm.acosh, logarithm.atanh),
            *(trigonometric.sin, trigonometric.cos, trigonometric.tan),
            *(trigonometric.asin, trigonometric.acos, trigonometric.atan, trigonometric.atan2),
            *(power.cbrt, power.hypot, error_function.erf, error_function.erfc),
        )
    },
}
_LANE_COUNTS = (1, 2, 4, 8, 16, 32, 64, 128)

FUNCTIONS = frozenset(_RECIPES) - {"sincos", "exp_of_negative"}  # those that are ops


class Definition(NamedTuple):
    symbol: str  # without the `@`; needs no quotes
    text: str  # one `define internal ... alwaysinline` function
    declarations: frozenset[str]  # the `declare` lines that the text needs


@cache
def define(name: str, element: str, lanes: int, *, fma: bool, avx512: bool, fast: bool) -> Definition:
    """The function `name` on `<lanes x element>`, or on the plain scalar type if `lanes` is 1.

    `element` is "float" or "double".
    `fma` and `avx512` say what the machine has, and `fast` trades a little accuracy for speed.
    """
    if name not in _RECIPES or element not in FORMATS or lanes not in _LANE_COUNTS:
        raise ValueError(f"there is no inline {name} for {lanes} lanes of {element}")
    builder = Builder(lanes, fma=fma, avx512=avx512, fast=fast)
    recipe = _RECIPES[name]
    parameters = [Term(builder, element, f"%x{position}") for position in range(recipe.__code__.co_argcount)]
    result = recipe(*parameters)
    if isinstance(result, Term):
        type, value = result.type, result.name
    else:
        type, value = f"[{len(result)} x {result[0].type}]", "poison"
        for position, member in enumerate(result):
            value = builder.instruction(f"insertvalue {type} {value}, {member}, {position}")

    options = [option for option, chosen in (("fma", fma), ("avx512", avx512), ("fast", fast)) if chosen]
    symbol = ".".join(["vecmath", name, f"v{lanes}{element}", *options])
    signature = f"{type} @{symbol}({', '.join(map(str, parameters))})"
    lines = [f"define internal {signature} nounwind alwaysinline {{", "entry:", *builder.lines]
    return Definition(
        symbol, "\n".join([*lines, f"  ret {type} {value}", "}\n"]), frozenset(builder.declarations)
    )
