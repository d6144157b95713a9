"""A global array's value, from the words that the launch passes for it. Any helper can ask for those."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from numba_ka.lowering.emit.values import I64, POINTER, TypedValue, make
from numba_ka.typing.global_arrays import PassedArray
from numba_ka.typing.types import Record

if TYPE_CHECKING:
    from numba_ka.lowering.emit.emitter import Emitter


def passed_array(code: Emitter, array: PassedArray) -> TypedValue:
    words: dict[tuple[str, int], Any] = {
        (role, axis): code.primitive(f"launch_word.{position}", POINTER if role == "data" else I64)
        for (role, _, _, axis), position in array.words.items()
    }
    type_, address = array.type, words["data", 0]
    if isinstance(type_, Record):
        return make(type_, address)
    shape = [I64(n) if isinstance(n, int) else words["shape", axis] for axis, n in enumerate(type_.shape)]
    if type_.layout == "A":
        return make(type_, address, shape, [words["stride", axis] for axis in range(type_.ndim)])
    strides = [I64(type_.dtype.itemsize)]
    for extent in shape[:0:-1]:
        strides.insert(0, code.builder.mul(strides[0], extent))
    return make(type_, address, shape, strides[: type_.ndim])
