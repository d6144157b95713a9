"""Keeps an instruction behind a branch, for the rare operands on which its quick form is wrong."""

from __future__ import annotations

from collections.abc import Sequence

from numba_ka.ir.edit import Cursor
from numba_ka.ir.model import Instr, Value, defined_by
from numba_ka.targets.gpu.nvidia.ops import PINNED


def unless(cursor: Cursor, holds: Value, quick: Sequence[Value], originals: Sequence[Instr]) -> list[Value]:
    """Where the test fails, the originals run, and each is rounded to the type of its quick form."""

    def pinned(value: Value) -> Value:
        if widened := defined_by(value, "fpext"):
            return cursor.emit("fpext", "double", pinned(widened.args[0]))
        return cursor.emit(PINNED, value.type, value)

    before, results = cursor.block, []
    with cursor.only_if(cursor.binary("xor", holds, 1)):
        for original, value in zip(originals, quick, strict=True):
            result = cursor.binary(original.op, *map(pinned, original.args))
            results.append(result if result.type == value.type else cursor.emit("fptrunc", "float", result))
        block = cursor.block
    return [cursor.phi({before: value, block: result}) for value, result in zip(quick, results, strict=True)]
