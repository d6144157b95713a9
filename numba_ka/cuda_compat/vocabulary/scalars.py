"""Bit intrinsics, `fma`, `selp`, the `fp16` functions and vector types."""

from __future__ import annotations

import math
import operator
from collections import namedtuple
from typing import TYPE_CHECKING, Any

import numba
import numpy as np
from numba import types as nb

from numba_ka.cuda_compat.vocabulary.names import declares
from numba_ka.cuda_compat.vocabulary.numbers import in_floats, with_signature
from numba_ka.lowering.builtins.arithmetic import llvm_intrinsic
from numba_ka.lowering.emit.emitter import Emitter
from numba_ka.lowering.emit.values import I1, I32, TypedValue, make
from numba_ka.typing.numbers import strong_type
from numba_ka.typing.operations import Operation
from numba_ka.typing.types import Refusal, Tuple, Type, describe, expect, is_integer, is_real

if TYPE_CHECKING:
    from numba_ka.cuda_compat.vocabulary.typer import CudaTyper

FUSED = getattr(math, "fma", "math.fma")


def _word(code: Emitter, value: TypedValue) -> Any:
    """An integer's own bits, in at least 32."""
    bits = code.scalar(value, strong_type(value.type))
    return code.builder.zext(bits, I32) if bits.type.width < 32 else bits


def _unsigned(word: Any) -> TypedValue:
    return make(nb.uint32 if word.type.width == 32 else nb.uint64, word)


@declares("popc", on=[is_integer])
def _population(typer: CudaTyper, x: Type) -> Operation:
    return Operation(strong_type(x), lambda code, x: _unsigned(llvm_intrinsic(code, "ctpop", _word(code, x))))


@declares("clz", on=[is_integer])
def _leading_zeros(typer: CudaTyper, x: Type) -> Operation:
    number = expect(strong_type(x), nb.Integer)

    def emit(code: Emitter, value: TypedValue) -> TypedValue:
        zeros = llvm_intrinsic(code, "ctlz", _word(code, value), extra=(I1(0),))
        return _unsigned(code.builder.sub(zeros, zeros.type(zeros.type.width - number.bitwidth)))

    return Operation(number, emit)


@declares("ffs", on=[is_integer])
def _first_set(typer: CudaTyper, x: Type) -> Operation:
    def emit(code: Emitter, value: TypedValue) -> TypedValue:
        builder, word = code.builder, _word(code, value)
        place = builder.add(llvm_intrinsic(code, "cttz", word, extra=(I1(0),)), word.type(1))
        return _unsigned(builder.select(builder.icmp_signed("==", word, word.type(0)), word, place))

    return Operation(nb.uint32, emit)


@declares("brev", on=[is_integer])
def _reversed_bits(typer: CudaTyper, x: Type) -> Operation:
    number = nb.uint64 if expect(strong_type(x), nb.Integer).bitwidth == 64 else nb.uint32
    return Operation(number, lambda code, value: llvm_intrinsic(code, "bitreverse", value.ll), (number,))


@declares("fma")
def _fused(typer: CudaTyper, a: Type, b: Type, c: Type) -> Operation | None:
    return in_floats(FUSED, typer, a, b, c)


@declares("cbrt")
def _cube_root(typer: CudaTyper, a: Type) -> Operation | None:
    return in_floats(math.cbrt, typer, a)


@declares("selp", on=[is_real] * 3)
def _select(typer: CudaTyper, test: Type, a: Type, b: Type) -> Operation:
    number = typer.rules.merge([strong_type(a), strong_type(b)])
    return with_signature(typer, np.where, (test, a, b), (nb.boolean, number, number), number)


declares("literal_unroll")(lambda typer, container: typer.resolve(numba.literal_unroll, [container]))
declares("literally")(lambda typer, obj: typer.resolve(numba.literally, [obj]))


def _in_half(function: Any, *values: Any) -> Any:
    """A float64 holds the product of two float16 exactly, so even `hfma` rounds as it should."""
    a, b, c = np.float64(np.float16(values[0])), np.float16(values[len(values) // 2]), np.float16(values[-1])
    result = function(a) if len(values) == 1 else function(a, c) if len(values) == 2 else a * b + c
    return result if isinstance(result, bool) else np.float16(result)


def _declare_half(name: str, function: Any) -> None:
    def half(*values: Any) -> Any:
        return _in_half(function, *values)

    declares(f"fp16.{name}", on=[is_real] * 3)(lambda typer, *values: half)


for _name, _function in {
    **{name: getattr(operator, name) for name in ("add", "sub", "mul", "neg", "abs")},
    **{name: getattr(operator, name) for name in ("eq", "ne", "ge", "gt", "le", "lt")},
    **{name: getattr(np, name) for name in ("sin", "cos", "tanh", "log", "log2", "log10", "exp", "exp2")},
    **{name: getattr(np, name) for name in ("sqrt", "floor", "ceil", "trunc", "rint")},
    "div": operator.truediv,
    "fma": None,
    "max": np.fmax,
    "min": np.fmin,
    "rcp": np.reciprocal,
    "rsqrt": lambda x: 1 / math.sqrt(x),
    "exp10": lambda x: math.pow(10, x),
}.items():
    _declare_half(f"h{_name}", _function)


def _components(item: Any) -> list[Any]:
    """The numbers in a vector, or the number itself, as types or as values."""
    type_ = item.type if isinstance(item, TypedValue) else item
    return list(item.members) if isinstance(type_, Tuple) else [item]


def _declare_vector(element: str, length: int) -> None:
    """A vector is a named tuple."""
    name, number = f"{element}x{length}", getattr(nb, element)
    vector = Tuple((number,) * length, namedtuple(name, list("xyzw"[:length])))

    @declares(name)
    def construct(typer: CudaTyper, *arguments: Type) -> Operation:
        given = [component for argument in arguments for component in _components(argument)]
        if len(given) != length or not all(map(is_real, given)):
            raise Refusal(f"cuda.{name}() takes {length} numbers, not ({', '.join(map(describe, given))}).")
        return Operation(
            vector, lambda code, *values: [code.convert(c, number) for v in values for c in _components(v)]
        )


for _element in (
    "float32",
    "float64",
    *(f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)),
):
    for _length in range(1, 5):
        _declare_vector(_element, _length)
