"""Cuts a stencil into stages, which keep what neighbouring items share in rings of row buffers.

A stage is a kernel of its own. Its item at some position computes each member at the least shift from there.
"""

from __future__ import annotations

from functools import partial, reduce
from typing import NamedTuple

from numba_ka.ir.analysis.formulas import Formula, Formulas, Index, Product, Shift, Shifted
from numba_ka.ir.analysis.ranges import Ranges
from numba_ka.ir.checkpoints import ir_pass
from numba_ka.ir.edit import Builder
from numba_ka.ir.model import (
    FLOATS,
    Block,
    Buffer,
    Flags,
    Function,
    Instr,
    Param,
    Value,
    byte_size,
    defined_by,
    i64,
)
from numba_ka.ir.passes.simplify import remove_dead_branches, simplify
from numba_ka.specialization import Parameter, Specialization
from numba_ka.targets.cpu.codegen.emit.machine import CACHE_LINE
from numba_ka.targets.cpu.codegen.passes.kept_integers import Kept
from numba_ka.targets.cpu.codegen.passes.stage_choice import Stage, choose_stages, reached

_BUFFERS_BYTES, _SHORTEST_STRIP, _LONGEST_STRIP = 96 * 1024, 256, 1024


class Margins(NamedTuple):
    """On one axis, so many items at the ends must not run in stages, and so many must lie between them."""

    before: int = 0
    after: int = 0
    between: int = 0


class Stages(NamedTuple):
    functions: list[tuple[Function, Shift]]  # each with how much further than the items it must go
    origin: Param  # the column that the buffers start at
    strip: int  # the columns that they hold
    margins: list[Margins]  # for rows and for columns


class _Ring(NamedTuple):
    """Where one formula's values are."""

    buffer: Buffer
    rows: int
    offset: int  # within a row of the buffer
    least: Shift
    kept: Kept


@ir_pass
def cut_into_stages(function: Function, specialization: Specialization) -> Stages | None:
    """Afterwards the function reads what the stages have stored."""
    formulas = Formulas(function, specialization)
    if not (stages := choose_stages(formulas)):
        return None
    strip, rings = _lay_out(stages, _forms(function, specialization, formulas))
    origin, margins = function.param(Parameter("value", "i64")), _margins(stages, formulas)
    cut = [(_stage_function(function, stage, rings, origin, formulas), stage.extent) for stage in stages]
    builder = Builder([], function.blocks[0].terminator.location)
    writer = _Writer(builder, rings, origin, formulas.axes)
    function.replace(
        {i: writer.fetch(value) for i, value in formulas.values.items() if value.formula in rings}
    )
    function.blocks[0].instrs[:0] = builder.instrs
    remove_dead_branches(function)
    return Stages(cut, origin, strip, margins)


def _forms(function: Function, specialization: Specialization, formulas: Formulas) -> dict[Formula, Kept]:
    """Wide enough for each value that an item uses."""
    ranges, bounds = Ranges(function, specialization, formulas.flow), dict[Formula, list[int]]()
    for instr, (formula, _) in formulas.values.items():
        bounds.setdefault(formula, []).extend(() if instr.type in (*FLOATS, "ptr") else ranges.of(instr))
    bounds |= {formula: [] for formula in formulas.unnamed}
    return {f: Kept.of(f.model.type, (min(ends), max(ends)) if ends else None) for f, ends in bounds.items()}


def _lay_out(stages: list[Stage], forms: dict[Formula, Kept]) -> tuple[int, dict[Formula, _Ring]]:
    def kept(formula: Formula) -> Kept:
        return forms.get(formula) or Kept.of(formula.model.type, None)

    column = sum((s.extent[0] + 1) * byte_size(kept(m.formula).stored) for s in stages for m in s.members)
    strip = max(min(_BUFFERS_BYTES // column, _LONGEST_STRIP) & -CACHE_LINE, _SHORTEST_STRIP)
    rings = {}
    for members, (rows, columns) in stages:
        offsets = [0]
        for formula, _ in members:
            size = (strip + columns) * byte_size(kept(formula).stored)
            offsets.append(offsets[-1] + size + -size % CACHE_LINE + CACHE_LINE)
        buffer = Buffer("shared", (rows + 1) * offsets[-1], CACHE_LINE)
        for (formula, least), offset in zip(members, offsets, strict=False):
            rings[formula] = _Ring(buffer, rows + 1, offset, least, kept(formula))
    return strip, rings


def _stage_function(
    kernel: Function, stage: Stage, rings: dict[Formula, _Ring], origin: Param, formulas: Formulas
) -> Function:
    builder = Builder([], kernel.blocks[0].terminator.location)
    writer = _Writer(builder, rings, origin, formulas.axes)
    writer.compute(stage.members, rings.keys() - {member.formula for member in stage.members})
    for member in stage.members:
        kept = rings[member.formula].kept
        kept.store(builder, writer.address(member), writer.values[member])
    builder.emit("ret", "void")
    simplify(function := Function(list(kernel.params), [Block(builder.instrs)], kernel.name))
    return function


def _margins(stages: list[Stage], formulas: Formulas) -> list[Margins]:
    """With these, each load of a stage is one that some item is certain to make, and so is safe."""
    certain, margins = formulas.certain_loads, [Margins(), Margins()]
    for stage in stages:
        others = {member.formula for other in stages if other is not stage for member in other.members}
        for formula, shift in reached(stage.members, others):
            if formula in others or not defined_by(formula.model, "load"):
                continue
            for axis, (first, last) in enumerate(_covered(certain[formula])):
                reach = shift[axis] + stage.extent[axis] * formula.moves[axis]
                needed = first - shift[axis], reach - last, last - first
                margins[axis] = Margins(*map(max, margins[axis], needed))
    return margins


def _covered(shifts: set[Shift]) -> tuple[Shift, Shift]:
    """The first and last row and column of a wide rectangle whose corners are among the shifts."""
    spans = {
        y: (min(xs), max(xs)) for y in {y for y, _ in shifts} if (xs := [x for row, x in shifts if row == y])
    }
    widest = max(sorted(spans.values()), key=lambda span: span[1] - span[0])
    rows = [y for y, span in spans.items() if span == widest]
    return (min(rows), max(rows)), widest


class _Writer:
    """Writes formulas out, and the accesses to their buffers."""

    def __init__(
        self, builder: Builder, rings: dict[Formula, _Ring], origin: Param, axes: tuple[int, int]
    ) -> None:
        self.builder, self.rings, self.origin, self.axes = builder, rings, origin, axes
        self.values: dict[Shifted, Value] = {}

    def compute(self, roots: list[Shifted], kept: set[Formula]) -> None:
        for value in reached(roots, kept):
            formula, model = value.formula, value.formula.model
            if value in self.values:
                continue
            if formula in kept:
                self.values[value] = self.fetch(value)
            elif formula.index:
                self.values[value] = self._index(formula.index, value.shift)
            elif isinstance(model, Instr):
                twin = self.values[value] = self.builder.copy(model, {})
                twin.args = [self.values[operand] for operand in value.operands()]
                twin.flags &= ~Flags.NO_WRAP  # which a branch may have vouched for
            else:
                self.values[value] = model

    def fetch(self, value: Shifted) -> Value:
        return self.rings[value.formula].kept.load(self.builder, self.address(value))

    def address(self, value: Shifted) -> Value:
        builder, ring = self.builder, self.rings[value.formula]
        rows, columns = (own - least for own, least in zip(value.shift, ring.least, strict=True))
        column = builder.binary("add", builder.binary("sub", self._position(1, 0), self.origin), columns)
        offset = builder.binary(
            "add", builder.binary("mul", column, byte_size(ring.kept.stored)), ring.offset
        )
        start: Value = ring.buffer
        if ring.rows > 1:
            row = builder.binary("urem", self._position(0, rows), ring.rows)
            start = builder.emit(
                "ptradd", "ptr", start, builder.binary("mul", row, ring.buffer.size // ring.rows)
            )
        return builder.emit("ptradd", "ptr", start, offset)

    def _position(self, axis: int, shift: int) -> Value:
        return self.builder.binary("add", self.builder.emit("global_id", "i64", attr=self.axes[axis]), shift)

    def _index(self, index: Index, shift: Shift) -> Value:
        builder = self.builder

        def fixed(formula: Formula) -> Value:
            self.compute([formula.at(0, 0)], set())
            return self.values[formula.at(0, 0)]

        def term(product: Product, scale: int) -> Value:
            return builder.product([*map(fixed, product), i64(scale)])

        terms = [term(*each) for each in index.rest if each[0]]
        terms += [
            builder.binary("mul", self._position(axis, shift[axis]), term(*stride))
            for axis, stride in enumerate(index.strides)
            if stride
        ]
        terms += [term(*each) for each in index.rest if not each[0]]
        total = reduce(partial(builder.binary, "add"), terms)
        return builder.emit("ptradd", "ptr", fixed(index.start), total) if index.start else total
