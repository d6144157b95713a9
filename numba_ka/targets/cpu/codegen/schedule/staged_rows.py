"""Runs a stencil's stages and then its items, row by row down strips of columns. See `passes.stages`.

That serves the box in which no index wraps or is clamped. The other items run as they are written.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial, reduce
from typing import NamedTuple

from numba_ka.ir.model import Function
from numba_ka.ir.passes.index_splitting import RowInterior, keep_box_interior
from numba_ka.ir.passes.loop_form import normalize
from numba_ka.ir.passes.unroll import unroll_constant_loops
from numba_ka.specialization import SMALL_LIMIT
from numba_ka.targets.cpu.codegen.emit.context import Context
from numba_ka.targets.cpu.codegen.emit.ops import PLAIN
from numba_ka.targets.cpu.codegen.emit.position_counter import row_major
from numba_ka.targets.cpu.codegen.emit.text import Reg, constant
from numba_ka.targets.cpu.codegen.passes.fast_math import settle_fast_math
from numba_ka.targets.cpu.codegen.passes.multiply_adds import settle_multiply_adds
from numba_ka.targets.cpu.codegen.passes.stage_choice import may_repeat_work
from numba_ka.targets.cpu.codegen.passes.stages import Stages, cut_into_stages
from numba_ka.targets.cpu.codegen.schedule.body import Body
from numba_ka.targets.cpu.codegen.schedule.interior_loop import InteriorLoop
from numba_ka.targets.cpu.codegen.schedule.row_loop import RowLoop
from numba_ka.targets.cpu.codegen.schedule.row_tiles import each_block
from numba_ka.targets.cpu.codegen.schedule.row_values import row_values

_LONGEST_BODY = 3000  # instructions
_FEWEST_COLUMNS = 12
_BAND = 128  # rows


class _Span(NamedTuple):
    start: Reg
    stop: Reg


class StagedRows(NamedTuple):
    context: Context
    general: Function
    inner: Function
    interiors: list[RowInterior | None]  # for each axis
    stages: Stages

    @classmethod
    def of(cls, context: Context, function: Function) -> StagedRows | None:
        instrs = list(function.instructions())
        if (
            len(instrs) > _LONGEST_BODY
            or function.buffers("private")
            or any(i.op not in PLAIN for i in instrs)
        ):
            return None
        if not may_repeat_work(function):
            return None
        general = function.copy()
        settle_fast_math(general)
        settle_multiply_adds(general, context.machine.fma, by_kind=True)
        interiors = keep_box_interior(inner := general.copy(), context.specialization)
        unroll_constant_loops(inner, _LONGEST_BODY)
        stages = cut_into_stages(inner, context.specialization)
        return stages and cls(context, general, inner, interiors, stages)

    def write(self, extents: Sequence[Reg]) -> None:
        code, limits = self.context.code, self._box(extents)
        extents = [constant("i64", 1)] * (len(extents) == 1) + [*extents]
        with each_block(code, extents, _BAND, self.stages.strip, by_rows=True) as block:
            rows, columns = _Span(block.top, block.bottom), _Span(block.left, block.right)
            inner_rows, inner_columns = self._within(rows, limits[-2]), self._within(columns, limits[-1])
            tests = [
                code.compare("slt", *inner_rows),
                code.compare("sle", code.offset(inner_columns.start, _FEWEST_COLUMNS), inner_columns.stop),
                *(self._holds(span, index) for span, index in zip(limits, block.outer, strict=False)),
            ]
            staged = reduce(partial(code.binary, "and"), tests)
            with code.when(staged):
                resumes = self._resumes(block.outer, inner_rows, block.left, extents)
                self._write_inside(block.outer, inner_rows, inner_columns, resumes)
            inner_rows = _Span(inner_rows.start, code.select(staged, inner_rows.stop, inner_rows.start))
            with self.context.remarks.silence():
                self._write_outside(block.outer, rows, columns, inner_rows, inner_columns)

    def _resumes(self, outer: Sequence[Reg], rows: _Span, left: Reg, extents: Sequence[Reg]) -> Reg:
        """Whether the rows just above were the last that this thread ran, so that its buffers are ready."""
        code, word = self.context.code, self.context.reserve_cleared_word()
        sizes = [*extents[:-2], code.offset(extents[-2], 1), extents[-1]]
        first, following = (code.offset(row_major(code, [*outer, row, left], sizes), 1) for row in rows)
        expected = code.load("i64", 0, word)
        code.store(following, word)
        return code.compare("eq", expected, first)

    def _box(self, extents: Sequence[Reg]) -> list[_Span]:
        """A launch of one axis has one row."""
        context, code, spans = self.context, self.context.code, []
        for extent, interior in zip(extents, self.interiors, strict=True):
            # A stage goes a little further than the items, and range analysis has a limit for positions.
            stop = (
                code.intrinsic("smin", extent, SMALL_LIMIT - 2**10)
                if context.specialization.small
                else extent
            )
            span = _Span(constant("i64", 0), stop)
            if interior:
                span = self._within(
                    span, _Span(*row_values(context, interior.bounds, [], interior.low, interior.high))
                )
            spans.append(span)
        spans = [_Span(constant("i64", 0), constant("i64", 1))] * (len(spans) == 1) + spans
        for axis, (before, after, between) in zip((-2, -1), self.stages.margins, strict=True):
            start, stop = code.offset(spans[axis].start, before), code.offset(spans[axis].stop, -after)
            spans[axis] = _Span(
                start, code.select(code.compare("sle", code.offset(start, between), stop), stop, 0)
            )
        return spans

    def _within(self, span: _Span, limits: _Span) -> _Span:
        code = self.context.code
        return _Span(
            code.intrinsic("smax", span.start, limits.start), code.intrinsic("smin", span.stop, limits.stop)
        )

    def _holds(self, span: _Span, index: Reg) -> Reg:
        code = self.context.code
        return code.binary(
            "and", code.compare("sge", index, span.start), code.compare("slt", index, span.stop)
        )

    def _loop(self, function: Function) -> InteriorLoop | RowLoop:
        normalize(function)
        body, rank = Body(function, self.context.specialization), len(self.interiors)
        return InteriorLoop.of(self.context, body, rank) or RowLoop.of(self.context, body, rank)

    def _place(self, outer: Sequence[Reg], row: Reg) -> list[Reg]:
        return [*outer, row][: len(self.interiors) - 1]

    def _write_inside(self, outer: Sequence[Reg], rows: _Span, columns: _Span, resumes: Reg) -> None:
        """The stages start some rows early, each so far that it is always just ahead of its readers."""
        code, stages = self.context.code, self.stages
        self.context.inputs[stages.origin] = columns.start
        early = code.offset(rows.start, -max(extent[0] for _, extent in stages.functions))
        with code.count(code.select(resumes, rows.start, early), rows.stop, 1, unroll=False) as step:
            for function, (ahead, beyond) in (*stages.functions, (self.inner, (0, 0))):
                row, stop = code.offset(step, ahead), code.offset(columns.stop, beyond)
                with code.when(code.compare("sge", row, rows.start)):
                    self._loop(function).write(self._place(outer, row), columns.start, stop)

    def _write_outside(
        self, outer: Sequence[Reg], rows: _Span, columns: _Span, inner_rows: _Span, inner_columns: _Span
    ) -> None:
        code, general = self.context.code, self.general
        normalize(general)
        loop = RowLoop.of(self.context, Body(general, self.context.specialization), len(self.interiors))
        with (
            code.count(*rows, 1, unroll=False) as row,
            code.count(constant("i64", 0), constant("i64", 2), 1, unroll=False) as side,
        ):
            is_cut = self._holds(inner_rows, row)
            gap = [code.select(is_cut, end, columns.stop) for end in inner_columns]
            is_left = code.compare("eq", side, 0)
            start, stop = (
                code.select(is_left, columns.start, gap[1]),
                code.select(is_left, gap[0], columns.stop),
            )
            with code.when(code.compare("slt", start, stop)):
                loop.write(self._place(outer, row), start, stop, prefetch=False)
