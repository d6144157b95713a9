"""The loops over the blocks of one product."""

from __future__ import annotations

from collections.abc import Sequence

from numba_ka.ir.matmul import MatmulTypes
from numba_ka.targets.cpu.codegen.emit.context import CALLBACK, CALLBACK_CONTEXT, Context
from numba_ka.targets.cpu.codegen.emit.machine import CACHE_LINE
from numba_ka.targets.cpu.codegen.emit.polling import Toll, pay
from numba_ka.targets.cpu.codegen.emit.text import Code, Reg, constant, zero
from numba_ka.targets.cpu.codegen.matmul.blocking import Blocking
from numba_ka.targets.cpu.codegen.matmul.packing import pack, unpack
from numba_ka.targets.cpu.codegen.matmul.routines import Matrix, call_routine, length, steps, word, words
from numba_ka.targets.cpu.codegen.matmul.tiles import multiply_tile

_VIEWS = tuple(map(Matrix.parameter, ("a", "b", "out")))
_M, _N, _K = words("m n k")
_ACCUMULATE = Reg("i1", 0, "%accumulate")
_AREAS = _PACKED_A, _PACKED_B, _SUMS = tuple(Reg("ptr", 0, f"%{n}") for n in ("packed.a", "packed.b", "sums"))
_OPERANDS = (*(part for view in _VIEWS for part in view), _M, _N, _K, _ACCUMULATE)


def call_product(context: Context, types: MatmulTypes, operands: Sequence[Reg]) -> None:
    """The operands are those of `group_matmul`."""
    blocking = Blocking.choose(context.machine, types.total.stored)
    if blocking not in context.workspaces:
        context.workspaces[blocking] = [context.reserve(size) for size in blocking.areas]
    host = CALLBACK, CALLBACK_CONTEXT
    stops = call_routine(
        context,
        f"ka_matmul.{types}",
        (*_OPERANDS, *_AREAS, *host),
        lambda routine: _Product(routine, types, blocking).write(),
        *(*operands, *context.workspaces[blocking], *host),
    )
    context.return_if(stops)
    _pay(context, blocking, *operands[9:12])


def _pay(context: Context, blocking: Blocking, m: Reg, n: Reg, k: Reg) -> None:
    """So that Ctrl-C ends a long product, or a long loop of short ones."""
    code = context.code
    work = code.binary("mul", code.binary("mul", m, n), code.binary("add", k, 1))
    code.set(
        context.fuel, code.binary("sub", code.get(context.fuel), code.binary("udiv", work, blocking.lanes))
    )
    pay(context, Toll(0, polls=True))


class _Product:
    def __init__(self, context: Context, types: MatmulTypes, blocking: Blocking) -> None:
        self.context, self.code, self.types, self.blocking = context, context.code, types, blocking
        self.a, self.b, self.out = _VIEWS
        self.m, self.n = _M, _N
        if types.a == types.b:
            self._turn_to_rows()
        # Whether `out` itself holds the partial sums.
        self.is_direct = constant("i1", 0)
        if (types.out.stored, types.out.conversions) == (blocking.element, None):
            self.is_direct = self.code.compare("eq", self.out.column_stride, blocking.size)

    def _turn_to_rows(self) -> None:
        """Where the columns of `out` are contiguous, compute its transpose."""
        code, size = self.code, self.types.out.bits // 8
        by_columns = code.compare("eq", self.out.row_stride, size)
        turns = code.binary("and", by_columns, code.compare("ne", self.out.column_stride, size))
        self.a, self.b, self.out = (
            _chosen(code, turns, turned.T, view)
            for turned, view in ((self.b, self.a), (self.a, self.b), (self.out, self.out))
        )
        self.m, self.n = code.select(turns, _N, _M), code.select(turns, _M, _N)

    def write(self) -> None:
        code, blocking, types = self.code, self.blocking, self.types
        height = code.select(self.is_direct, self.m, blocking.sum_rows)
        own_sums = Matrix(_SUMS, word(blocking.sum_pitch), word(blocking.size))
        with steps(code, 0, self.m, height) as top, steps(code, 0, self.n, blocking.columns) as left:
            rows, columns = length(code, top, self.m, height), length(code, left, self.n, blocking.columns)
            out = self.out.starting_at(code, top, left)
            sums = _chosen(code, self.is_direct, out, own_sums)
            with code.count(word(0), _K, blocking.depth, unroll=False) as front:  # once, if k is 0
                depth = length(code, front, _K, blocking.depth)
                b, panel = self.b.starting_at(code, front, left), code.binary("mul", depth, blocking.b_pitch)
                pack(self.context, blocking, types.b, b, _PACKED_B, depth, columns, blocking.b_pitch, panel)
                adds = code.binary("and", self.is_direct, _ACCUMULATE)
                adds = code.binary("or", adds, code.compare("ne", front, 0))
                self._multiply_block(self.a.starting_at(code, top, front), sums, rows, columns, depth, adds)
            with code.when(code.negate(self.is_direct)):
                self._unpack(out, rows, columns, _ACCUMULATE)

    def _unpack(self, out: Matrix, rows: Reg, columns: Reg, adds: Reg) -> None:
        unpack(self.context, self.blocking, self.types.total, self.types.out, out, _SUMS, rows, columns, adds)

    def _multiply_block(
        self, a: Matrix, sums: Matrix, rows: Reg, columns: Reg, depth: Reg, adds: Reg
    ) -> None:
        """All the rows of `a`, by the packed block of `b`."""
        code, blocking = self.code, self.blocking
        packed_a = Matrix(_PACKED_A, word(blocking.a_pitch), word(blocking.size))
        with steps(code, 0, rows, blocking.rows) as top:
            height = length(code, top, rows, blocking.rows)
            block, pitches = a.starting_at(code, top, 0), (blocking.a_pitch, blocking.b_pitch)
            pack(self.context, blocking, self.types.a, block, _PACKED_A, height, depth, *pitches)
            self._clear_spare_rows(packed_a, height, depth)
            below = code.binary("add", top, height)
            ahead = _Prefetcher(
                self, a.starting_at(code, below, 0), length(code, below, rows, blocking.rows), depth
            )
            with (
                steps(code, 0, height, blocking.tile_rows) as row,
                steps(code, 0, columns, blocking.tile_columns) as column,
            ):
                ahead.advance()
                panel = code.binary("mul", code.binary("mul", column, depth), blocking.size)
                self._multiply_tile(
                    (packed_a.at(code, row, 0), code.offset(_PACKED_B, panel)),
                    sums.starting_at(code, code.binary("add", top, row), column),
                    length(code, row, height, blocking.tile_rows),
                    length(code, column, columns, blocking.tile_columns),
                    depth,
                    adds,
                )
            _pay(self.context, blocking, height, columns, depth)

    def _clear_spare_rows(self, packed: Matrix, rows: Reg, depth: Reg) -> None:
        """Their sums are dropped, but what was there before might be subnormal, and so slow."""
        code, blocking = self.code, self.blocking
        spare = code.binary("urem", code.binary("sub", word(blocking.rows), rows), blocking.tile_rows)
        with (
            steps(code, rows, code.binary("add", rows, spare)) as row,
            steps(code, 0, depth, blocking.lanes) as p,
        ):
            code.store(zero(blocking.element, blocking.lanes), packed.at(code, row, p))

    def _multiply_tile(
        self, packed: tuple[Reg, Reg], sums: Matrix, rows: Reg, columns: Reg, depth: Reg, adds: Reg
    ) -> None:
        """A tile that would reach beyond `out` is computed apart."""
        code, blocking = self.code, self.blocking
        is_ragged = code.binary(
            "or",
            code.compare("ne", rows, blocking.tile_rows),
            code.compare("ne", code.binary("and", columns, blocking.lanes - 1), 0),
        )
        is_apart = code.binary("and", self.is_direct, is_ragged)
        tile = code.select(is_apart, _SUMS, sums.data)
        pitch = code.select(is_apart, word(blocking.sum_pitch), sums.row_stride)
        arguments = *packed, tile, pitch, depth, code.binary("and", adds, code.negate(is_apart))
        needed = code.binary("udiv", code.binary("add", columns, blocking.lanes - 1), blocking.lanes)
        for vectors in range(blocking.tile_vectors, 0, -1):
            with code.when(code.compare("eq", needed, vectors)):
                multiply_tile(self.context, blocking, vectors, *arguments)
        with code.when(is_apart, likely=False):
            self._unpack(sums, rows, columns, adds)


def _chosen(code: Code, condition: Reg, first: Matrix, second: Matrix) -> Matrix:
    return Matrix(*(code.select(condition, *pair) for pair in zip(first, second, strict=True)))


class _Prefetcher:
    """Asks for the next block of `a`, a few lines before each tile, along whichever axis is contiguous."""

    def __init__(self, product: _Product, block: Matrix, rows: Reg, depth: Reg) -> None:
        self.code = code = product.code
        blocking, size = product.blocking, product.types.a.bits // 8
        by_rows = code.compare("eq", block.column_stride, size)
        self.runs = code.select(by_rows, rows, depth)
        self.runs = code.select(code.compare("sgt", rows, 0), self.runs, 0)
        self.run_bytes = code.binary("mul", code.select(by_rows, depth, rows), size)
        self.lines = Matrix(block.data, code.select(by_rows, block.row_stride, block.column_stride), word(1))
        tiles = blocking.rows // blocking.tile_rows * (blocking.columns // blocking.tile_columns)
        self.each_tile = -(-(blocking.rows * size // CACHE_LINE + 1) * blocking.depth // tiles)
        self.run, self.offset = code.initialised(word(0)), code.initialised(word(0))

    def advance(self) -> None:
        code = self.code
        with code.when(code.compare("slt", code.get(self.run), self.runs)), steps(code, 0, self.each_tile):
            run, offset = code.get(self.run), code.get(self.offset)
            code.prefetch(self.lines.at(code, run, offset), level=2)
            ends = code.compare("sge", offset, self.run_bytes)
            code.set(self.run, code.binary("add", run, code.resize(ends, "i64", "zext")))
            code.set(self.offset, code.select(ends, word(0), code.binary("add", offset, CACHE_LINE)))
