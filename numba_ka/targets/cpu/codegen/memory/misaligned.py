"""Loads from a shared array that miss alignment by a known number of elements, as in `tile[local - 2]`.

A load across two recent stores waits for both to reach the cache. Two aligned loads and a shift do not.
"""

from __future__ import annotations

from itertools import pairwise

from numba_ka.ir.analysis.addresses import linear_terms, split_pointer
from numba_ka.ir.model import Buffer, Value, byte_size
from numba_ka.targets.cpu.codegen.emit.text import Code, Reg
from numba_ka.targets.cpu.codegen.lanes.values import Values
from numba_ka.targets.cpu.codegen.memory.runs import Run

_REGISTER = 64  # bytes; only AVX-512 shifts across a pair in one instruction


def find_misalignment(values: Values, pointer: Value, run: Run, size: int) -> int:
    """0 if the run is aligned, or not known to be otherwise."""
    if values.lanes * size > 2 * _REGISTER:  # wide code is busy with arithmetic, which shifts would hold up
        return 0
    start, offsets = split_pointer(pointer)
    whole = run.contiguous and size >= 4 and run.width * size % _REGISTER == 0
    if not (
        values.context.machine.avx512 and whole and isinstance(start, Buffer) and start.space == "shared"
    ):
        return 0
    total = 0
    for term, scale in linear_terms(offsets):
        pattern = values.shapes.of(term)
        if (
            pattern is None
            or pattern.guess
            or (pattern.base is None and (scale << pattern.zeros) % _REGISTER)
        ):
            return 0
        total += scale * ((pattern.base or 0) + pattern.offsets[run.lanes[0]])
    return 0 if total % size else total % _REGISTER // size


def load_misaligned(code: Code, element: str, width: int, address: Reg, shift: int) -> Reg:
    """It reads beyond both ends, into a buffer's margin at most."""
    size = byte_size(element)
    lanes = _REGISTER // size
    blocks = [
        code.load(element, lanes, code.offset(address, (first - shift) * size), _REGISTER)
        for first in range(0, width + lanes, lanes)
    ]
    return code.join([code.shuffle(low, range(shift, shift + lanes), high) for low, high in pairwise(blocks)])
