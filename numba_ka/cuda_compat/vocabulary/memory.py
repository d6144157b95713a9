"""Shared, local and constant arrays, and accesses with cache hints."""

from __future__ import annotations

import operator
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
from numba import types as nb

from numba_ka.cuda_compat.vocabulary.names import declares
from numba_ka.lowering.builtins.indexing import index_entries
from numba_ka.lowering.builtins.workgroup import allocation
from numba_ka.lowering.emit.emitter import Emitter
from numba_ka.lowering.emit.values import I64, TypedValue
from numba_ka.lowering.extensions.data_models import numba_type
from numba_ka.numba_bridge.types import NoDtype
from numba_ka.typing.constants import as_dtype
from numba_ka.typing.operations import Operation
from numba_ka.typing.types import NONE, Array, Known, Record, Refusal, Type, describe, is_integer

if TYPE_CHECKING:
    from numba_ka.cuda_compat.vocabulary.typer import CudaTyper


def _extents(name: str, shape: Type, alignment: Type) -> list[int]:
    """Alignment beyond an element's changes no result, so it is only checked."""
    extents = index_entries(shape)
    if not all(isinstance(extent, Known) and is_integer(extent) for extent in extents):
        raise Refusal(
            f"the shape of cuda.{name}.array() must be made of integer constants, "
            f"not a run-time {describe(shape)}. Use a literal or a global."
        )
    size = alignment.value if isinstance(alignment, Known) and is_integer(alignment) else 0
    if alignment != NONE and (size < 8 or size & (size - 1)):
        raise Refusal(f"an alignment must be a constant power of 2 from 8 up, not {alignment}.")
    return [extent.value for extent in extents]


def _element(dtype: Type) -> np.dtype[Any]:
    try:
        return as_dtype(dtype)
    except NoDtype:
        raise Refusal(
            f"an array of the extension type {dtype} is not supported. Use a record dtype."
        ) from None


def _check_positive(name: str, extents: list[int]) -> None:
    if min(extents, default=1) <= 0:
        raise Refusal(f"each extent of cuda.{name}.array() must be positive, but its shape is {extents}.")


@declares("local.array")
def _local(typer: CudaTyper, shape: Type, dtype: Type, alignment: Type = NONE) -> Operation:
    _check_positive("local", _extents("local", shape, alignment))
    return allocation("private", shape, _element(dtype))


@declares("shared.array")
def _shared(typer: CudaTyper, shape: Type, dtype: Type, alignment: Type = NONE) -> Operation:
    extents, element = _extents("shared", shape, alignment), _element(dtype)
    if extents == [0]:
        return _dynamic(typer, element)
    _check_positive("shared", extents)

    def emit(code: Emitter, given: TypedValue, *_: TypedValue) -> TypedValue:
        return code.run(allocation("shared", shape, element, _identity(typer, code)), [given])

    return Operation(allocation("shared", shape, element).result, emit)


def _identity(typer: CudaTyper, code: Emitter) -> str:
    """A device function is compiled once for each signature, so all its callers share its arrays."""
    function = code.typed.body.function
    assert code.step is not None
    if function in typer.inlined:
        return ""
    signature = tuple(nb.unliteral(numba_type(type_)) for type_ in code.typed.arguments.values())
    site = function, code.step.loc.line, code.step.loc.col, signature
    return f"site{typer.shared_sites.setdefault(site, len(typer.shared_sites))}"


def _dynamic(typer: CudaTyper, dtype: np.dtype[Any]) -> Operation:
    """Every such array starts at the same address, whatever its dtype."""
    size = typer.specialization.options.dynamic_shared_bytes
    if typer.dynamic_dtype is None:
        typer.dynamic_dtype = dtype
    count = Known(-(-size // typer.dynamic_dtype.itemsize))
    memory = allocation("shared", count, typer.dynamic_dtype, "dynamic")

    def emit(code: Emitter, *_: TypedValue) -> Any:
        return code.run(memory, [TypedValue(count)]).ll, I64(size // dtype.itemsize), I64(dtype.itemsize)

    return Operation(allocation("shared", Known(size // dtype.itemsize), dtype).result, emit)


@declares("const.array_like", on=[Array | Record])
def _constant(typer: CudaTyper, ndarray: Array) -> Operation:
    read_only = replace(ndarray, read_only=ndarray.read_only or "cuda.const.array_like() gives a constant")
    return Operation(read_only, lambda code, value: value.parts)


@declares("ldca", "ldcg", "ldcs", "ldlu", "ldcv", on=[Array])
def _load(typer: CudaTyper, array: Array, i: Type) -> Operation:
    return typer.resolve(operator.getitem, (array, i))


@declares("stcg", "stcs", "stwb", "stwt", on=[Array])
def _store(typer: CudaTyper, array: Array, i: Type, value: Type) -> Operation:
    return typer.resolve(operator.setitem, (array, i, value))
