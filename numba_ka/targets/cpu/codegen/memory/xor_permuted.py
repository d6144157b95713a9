"""Accesses at `index ^ step`, as in butterflies and sorting networks: one block, with its lanes permuted."""

from __future__ import annotations

from typing import NamedTuple

from numba_ka.ir.analysis.addresses import linear_terms, split_pointer
from numba_ka.ir.model import BITS, Value, defined_by
from numba_ka.targets.cpu.codegen.emit.text import Reg, constants
from numba_ka.targets.cpu.codegen.lanes.pattern_analysis import Shapes
from numba_ka.targets.cpu.codegen.lanes.subgroups import permute
from numba_ka.targets.cpu.codegen.lanes.values import Values


class Exchange(NamedTuple):
    """The address is `start + sum(scale * term) + size * (position ^ step)`, with uniform terms."""

    start: Value
    terms: list[tuple[Value, int]]
    position: Value
    step: Value
    size: int

    def block(self, values: Values) -> Reg:
        code = values.code
        first = code.binary("xor", values.scalar(self.position), values.scalar(self.step))
        first = code.binary("mul", code.binary("and", first, -values.lanes), self.size)
        address = code.offset(values.scalar(self.start), first)
        for term, scale in self.terms:
            address = code.offset(address, code.binary("mul", values.scalar(term), scale))
        return address

    def swap(self, values: Values, vector: Reg) -> Reg:
        """Lane k takes lane `k ^ step`. Doing it twice undoes it."""
        code, machine, lanes = values.code, values.context.machine, values.lanes
        step = code.resize(values.scalar(self.step), "i32")
        if vector.element == "i1":
            return code.compare("slt", self.swap(values, code.resize(vector, "i32")), 0)
        if machine.permutes(BITS[vector.element], lanes):
            return permute(code, vector, code.binary("xor", constants("i32", range(lanes)), step), machine)
        for bit in range(lanes.bit_length() - 1):
            swapped = code.shuffle(vector, [lane ^ (1 << bit) for lane in range(lanes)])
            vector = code.select(code.compare("ne", code.binary("and", step, 1 << bit), 0), swapped, vector)
        return vector


def find_exchange(shapes: Shapes, pointer: Value, size: int) -> Exchange | None:
    start, offsets = split_pointer(pointer)
    terms = linear_terms(offsets, shapes.is_uniform)
    uniform = [term for term in terms if shapes.is_uniform(term[0])]
    varying = [term for term in terms if term not in uniform]
    flipped = defined_by(varying[0][0], "xor") if len(varying) == 1 and varying[0][1] == size else None
    if flipped is None or not shapes.is_uniform(start):
        return None
    lanes = shapes.gang.lanes
    for index, step in (flipped.args, flipped.args[::-1]):
        pattern = shapes.of(index)
        consecutive = (
            pattern and not (pattern.guess or any(pattern.parts)) and pattern.offsets == tuple(range(lanes))
        )
        if pattern and consecutive and 1 << pattern.zeros >= lanes and shapes.is_uniform(step):
            return Exchange(start, uniform, index, step, size)
    return None
