"""The loops of a product: over tiles of `out`, and along the inner axis with copies running ahead."""

from __future__ import annotations

from collections.abc import Callable

from numba_ka.ir.edit import Cursor
from numba_ka.ir.expansions.subgroups import local_index
from numba_ka.ir.matmul import Matmul
from numba_ka.ir.model import Buffer, Const, Value
from numba_ka.specialization import Specialization
from numba_ka.targets.cuda.matmul.code import Code, Int, zero
from numba_ka.targets.cuda.matmul.cores import CORES, WarpGroups
from numba_ka.targets.cuda.matmul.matrices import Matrix
from numba_ka.targets.cuda.matmul.plan import Plan
from numba_ka.targets.cuda.matmul.results import write_sums
from numba_ka.targets.cuda.matmul.staging import Stager
from numba_ka.targets.cuda.ops import ADDRESS

_WORKERS_BARRIER = 1  # the whole group's is 0


def write_product(
    cursor: Cursor,
    product: Matmul,
    spaces: list[str],
    plan: Plan,
    staging: Buffer,
    specialization: Specialization,
) -> None:
    """`spaces` has the address spaces of `a`, `b` and `out`."""
    code = Code(cursor)
    views = product.a, product.b.T, product.out
    a, b, out = (Matrix.of(code, *each) for each in zip(views, plan.types[:3], spaces, strict=True))
    thread = code.number(local_index(cursor, specialization))
    m, n, k = map(code.number, (product.m, product.n, product.k))
    cursor.emit("barrier", "void", attr="aligned")
    with cursor.only_if(thread < plan.workers):
        pipeline = _Pipeline(code, plan, a, b, k, thread, staging)
        with code.loop(m, plan.rows) as top, code.loop(n, plan.columns) as left:
            rows, columns = (m - top).clamped(plan.rows), (n - left).clamped(plan.columns)
            sums = pipeline.sums(((top, rows), (left, columns)))
            write_sums(pipeline.core, sums, out.at(top, left), rows, columns, product.accumulate)
    cursor.emit("barrier", "void", attr="aligned")


# For `a` and for `b`, a tile's first row or column, and how many of them lie inside.
_Sides = tuple[tuple[Int, Int], tuple[Int, Int]]


class _Pipeline:
    def __init__(
        self, code: Code, plan: Plan, a: Matrix, b: Matrix, k: Int, thread: Int, staging: Buffer
    ) -> None:
        self.code, self.plan, self.k = code, plan, k
        self.core = CORES[plan.method](code, plan, thread)
        self.staging = code.number(code.cursor.emit(ADDRESS, "i32", staging, attr="shared"))
        self.stagers = [
            Stager(code, plan, layout, matrix, thread)
            for layout, matrix in zip(plan.layouts, (a, b), strict=True)
        ]

    def sums(self, sides: _Sides) -> list[Value]:
        sums: list[Value] = [zero(self.plan.types.total.stored)] * len(self.core.places)
        sums = self._in_turns(sides, sums) if self.plan.stages == 1 else self._overlapped(sides, sums)
        self.core.finish(sums)
        return sums

    def _in_turns(self, sides: _Sides, sums: list[Value]) -> list[Value]:
        with self.code.loop(self.k, self.plan.depth, sums) as step:
            self._meet()
            self._copy(sides, step, self.staging)()
            self._await_copies(0)
            self.core.multiply(*self._tiles(self.staging), sums)
            self.core.wait(sums, 0)
        return sums

    def _overlapped(self, sides: _Sides, sums: list[Value]) -> list[Value]:
        """A round multiplies one stage, and copies into the one whose product the barrier has seen end."""
        code, plan = self.code, self.plan
        background = isinstance(self.core, WarpGroups)
        lag = int(background and plan.stages > 3)  # so that the tensor cores do not idle at the barrier
        ahead = plan.stages - 1 - lag
        self._meet()
        with code.loop(ahead, 1) as number:
            self._copy(sides, number.to("i64") * plan.depth, self._stage(number))()
        carried = [Const("i32", 0), Const("i32", ahead), *sums]
        with code.loop(self.k, plan.depth, carried) as step:
            (read, written), sums = map(code.number, carried[:2]), carried[2:]
            self._await_copies(ahead - 1)
            if background:
                self.core.multiply(*self._tiles(self._stage(read)), sums)
            finish = self._copy(sides, step + ahead * plan.depth, self._stage(written))
            if not background:
                self.core.multiply(*self._tiles(self._stage(read)), sums)
            finish()
            self.core.wait(sums, lag)
            following = [(number + 1).or_zero(number < plan.stages - 1).value for number in (read, written)]
            carried[:] = [*following, *sums]
        return carried[2:]

    def _stage(self, number: Int) -> Int:
        return self.staging + number * self.plan.stage_bytes

    def _tiles(self, stage: Int) -> tuple[Int, Int]:
        return stage, stage + self.plan.layouts[0].size

    def _copy(self, sides: _Sides, step: Int, stage: Int) -> Callable[[], None]:
        """Starts filling a stage, and gives what finishes that."""
        steps = (self.k - step).clamped(self.plan.depth)
        rests = [
            stager.start(first, count, step, steps, tile)
            for stager, (first, count), tile in zip(self.stagers, sides, self._tiles(stage), strict=True)
        ]
        if self.plan.asynchronous:
            self.code.ptx("cp.async.commit_group")

        def finish() -> None:
            for rest in rests:
                rest()

        return finish

    def _await_copies(self, pending: int) -> None:
        if self.plan.asynchronous:
            self.code.ptx("cp.async.wait_group", pending)
        if isinstance(self.core, WarpGroups):
            self.code.ptx("fence.proxy.async.shared::cta")  # wgmma reads by another path than stores take
        self._meet()

    def _meet(self) -> None:
        self.code.ptx("bar.sync", _WORKERS_BARRIER, self.plan.workers)
