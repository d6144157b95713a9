"""Accesses at `index ^ step`, as in butterflies and sorting networks: one block, with its lanes permuted."""

from __future__ import annotations

from typing import NamedTuple

from numba_ka.lowering.analysis.memory import split_pointer
from numba_ka.lowering.ssa.model import BITS, Value, constant_of, defined_by
from numba_ka.targets.cpu.codegen.shapes import Shapes
from numba_ka.targets.cpu.codegen.subgroups import permute
from numba_ka.targets.cpu.codegen.text import Reg, constants
from numba_ka.targets.cpu.codegen.values import Values


class Exchange(NamedTuple):
    """The address is `start + sum(scale * term) + size * (index ^ step)`, with uniform terms."""

    start: Value
    terms: list[tuple[Value, int]]
    index: Value
    step: Value
    size: int

    def block(self, values: Values) -> Reg:
        code = values.code
        first = code.binary("xor", values.scalar(self.index), values.scalar(self.step))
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
    uniform, varying = [], []
    pending = [(offset, 1) for offset in offsets]
    while pending and len(varying) < 2:
        value, scale = pending.pop()
        if shapes.is_uniform(value):
            uniform.append((value, scale))
        elif total := defined_by(value, "add"):
            pending += [(arg, scale) for arg in total.args]
        elif (product := defined_by(value, "mul")) and constant_of(product.args[1]) is not None:
            pending.append((product.args[0], scale * constant_of(product.args[1])))
        else:
            varying.append((defined_by(value, "xor"), scale))
    if len(varying) != 1 or varying[0][0] is None or varying[0][1] != size or not shapes.is_uniform(start):
        return None
    lanes = shapes.tile.lanes
    for index, step in (varying[0][0].args, varying[0][0].args[::-1]):
        pattern = shapes.of(index)
        consecutive = (
            pattern and not (pattern.guess or any(pattern.parts)) and pattern.offsets == tuple(range(lanes))
        )
        if pattern and consecutive and 1 << pattern.zeros >= lanes and shapes.is_uniform(step):
            return Exchange(start, uniform, index, step, size)
    return None
