"""The atomic instructions from which `ka.atomic` and `ka.fence` are made in `@njit` code."""

from __future__ import annotations

from typing import Any

from llvmlite import ir
from numba import types as nb
from numba.core import cgutils
from numba.extending import intrinsic

_ORDER = "seq_cst"


def _bits_at(context: Any, builder: Any, types: Any, args: Any) -> Any:
    """A pointer to `array[index]`, as an integer of its width."""
    (array_type, index_type, *_), (array, index, *_) = types, args
    indices = cgutils.unpack_tuple(builder, index) if isinstance(index_type, nb.BaseTuple) else [index]
    array = context.make_array(array_type)(context, builder, array)
    pointer = cgutils.get_item_pointer(
        context, builder, array_type, array, indices, wraparound=True, boundscheck=context.enable_boundscheck
    )
    return builder.bitcast(pointer, ir.IntType(array_type.dtype.bitwidth).as_pointer())


def _index_type(index: Any) -> Any:
    return nb.UniTuple(nb.intp, len(index)) if isinstance(index, nb.BaseTuple) else nb.intp


@intrinsic
def load(typing_context: Any, array: Any, index: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        bits = builder.load_atomic(
            _bits_at(context, builder, signature.args, args), _ORDER, array.dtype.bitwidth // 8
        )
        return builder.bitcast(bits, context.get_value_type(array.dtype))

    return array.dtype(array, _index_type(index)), emit


@intrinsic
def compare_exchange(typing_context: Any, array: Any, index: Any, expected: Any, value: Any) -> Any:
    """Gives the old value, and whether it had the bits of `expected`."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        pointer = _bits_at(context, builder, signature.args, args)
        outcome = builder.cmpxchg(
            pointer, *(builder.bitcast(arg, pointer.type.pointee) for arg in args[2:]), _ORDER
        )
        old, is_stored = cgutils.unpack_tuple(builder, outcome, 2)
        return context.make_tuple(
            builder, signature.return_type, [builder.bitcast(old, args[2].type), is_stored]
        )

    return nb.Tuple((array.dtype, nb.boolean))(array, _index_type(index), array.dtype, array.dtype), emit


@intrinsic
def fence(typing_context: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        builder.fence(_ORDER)

    return nb.none(), emit
