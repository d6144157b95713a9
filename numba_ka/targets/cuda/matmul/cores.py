"""The three ways to multiply the tiles of one stage, into sums that stay in registers."""

from __future__ import annotations

from abc import ABC, abstractmethod
from itertools import product

from numba_ka.ir.model import TRUE, Value
from numba_ka.targets.cuda.matmul.code import RESULTS, At, Code, Int, zero
from numba_ka.targets.cuda.matmul.layouts import CHUNK, PANEL, PERIOD, Layout
from numba_ka.targets.cuda.matmul.plan import STEP, TEAMS, Plan
from numba_ka.targets.gpu.nvidia.hardware import WARP

_TYPES = {
    "float16": "f32.f16.f16",
    "bfloat16": "f32.bf16.bf16",
    "float32": "f32.tf32.tf32",
    "int8": "s32.s8.s8",
}


class Core(ABC):
    """A thread's sums belong at `places`, counted from its `row` and `column` of the tile."""

    row: Int
    column: Int
    places: list[tuple[int, int]]
    run = 2  # so many sums at a time are neighbours in a row

    def __init__(self, code: Code, plan: Plan, thread: Int) -> None:
        self.code, self.plan, self.thread, self.lane = code, plan, thread, thread % WARP
        self.rows, self.columns = plan.part
        team, across = thread // TEAMS[plan.method], plan.columns // self.columns
        self.top, self.left = team // across * self.rows, team % across * self.columns
        self.steps = plan.depth * plan.itemsize // STEP
        self._place()

    @abstractmethod
    def _place(self) -> None: ...

    @abstractmethod
    def multiply(self, a: Int, b: Int, sums: list[Value]) -> None:
        """Adds the product of the tiles at these addresses to `sums`, in place."""

    def wait(self, sums: list[Value], pending: int) -> None:  # noqa: B027
        """Until only so many stages are still being multiplied."""

    def finish(self, sums: list[Value]) -> None:
        """After the last stage."""
        self.wait(sums, 0)


class WarpGroups(Core):
    """Hopper's `wgmma`: four warps multiply 64 rows in the background, straight from shared memory."""

    def _place(self) -> None:
        self.row = self.top + self.thread // WARP % 4 * 16 + self.lane // 4
        self.column = self.left + self.lane % 4 * 2
        blocks = product(range(0, self.rows, 64), range(0, self.columns, 8), (0, 8), (0, 1))
        self.places = [(top + down, left + right) for top, left, down, right in blocks]

    def multiply(self, a: Int, b: Int, sums: list[Value]) -> None:
        """Only starts it: see `wait`."""
        code, plan, count = self.code, self.plan, self.columns // 2
        a_layout, b_layout = plan.layouts
        a, b = self._descriptor(a_layout, a, self.top), self._descriptor(b_layout, b, self.left)
        shape = f"m64n{self.columns}k{STEP // plan.itemsize}"
        signs = [1, 1] * (plan.staged.kind == "f")
        transposes = [int(not k_major) for k_major in plan.k_major] * (plan.itemsize == 2)
        sums[:] = code.ptx("wgmma.fence.sync.aligned", updates=sums)
        for step, block in product(range(self.steps), range(self.rows // 64)):
            own = slice(block * count, (block + 1) * count)
            sums[own] = code.ptx(
                f"wgmma.mma_async.sync.aligned.{shape}.{_TYPES[plan.staged.name]}",
                RESULTS,
                a + self._offset(a_layout, 64 * block, step) // CHUNK,
                b + self._offset(b_layout, 0, step) // CHUNK,
                TRUE,  # add to the sums
                *signs,
                *transposes,
                updates=sums[own],
            )
        code.ptx("wgmma.commit_group.sync.aligned")

    def wait(self, sums: list[Value], pending: int) -> None:
        sums[:] = self.code.ptx("wgmma.wait_group.sync.aligned", pending, updates=sums)

    def _offset(self, layout: Layout, side: int, step: int) -> int:
        """Before the swizzle, which the hardware applies to the address."""
        if layout.k_major:
            return side * PANEL + step * STEP // PANEL * layout.panel_stride + step * STEP % PANEL
        return side // 64 * layout.panel_stride + step * 16 * PANEL

    def _descriptor(self, layout: Layout, tile: Int, side: Int) -> Int:
        """In chunks: the address, the stride of panels and that of eight lines. Then the kind of swizzle."""
        address = tile + side // 64 * self._offset(layout, 64, 0)
        panels = 1 if layout.k_major else layout.panel_stride // CHUNK
        return (address % 2**18 // CHUNK).to("i64") + (panels << 16 | PERIOD * PANEL // CHUNK << 32 | 1 << 62)


class Warps(Core):
    """`mma`: a warp loads blocks of 16 rows or columns into registers, and multiplies 16 by 8 at a time."""

    def _place(self) -> None:
        self.row, self.column = self.top + self.lane // 4, self.left + self.lane % 4 * 2
        blocks = product(range(0, self.rows, 16), range(0, self.columns, 8), (0, 8), (0, 1))
        self.places = [(top + down, left + right) for top, left, down, right in blocks]

    def multiply(self, a: Int, b: Int, sums: list[Value]) -> None:
        a_layout, b_layout = self.plan.layouts
        low, high = self.lane // 8 % 2, self.lane // 16  # each eight lanes point to one quarter of a block
        a = a + self._offset(a_layout, self.top + low * 8, high)
        b = b + self._offset(b_layout, self.left + high * 8, low)
        for step in range(self.steps):
            rows = [self._load(a_layout, a, top, step) for top in range(0, self.rows, 16)]
            blocks = [self._load(b_layout, b, left, step) for left in range(0, self.columns, 16)]
            columns = [block[half : half + 2] for block in blocks for half in (0, 2)]
            for number, (row, column) in enumerate(product(rows, columns)):
                own = slice(4 * number, 4 * number + 4)
                sums[own] = self._multiply_block(row, column, sums[own])

    def _offset(self, layout: Layout, side: Int, chunk: Int) -> Int:
        if layout.k_major:
            return layout.offset(side + self.lane % 8, chunk * CHUNK)
        return layout.offset(chunk * 8 + self.lane % 8, side * 2)

    def _load(self, layout: Layout, address: Int, side: int, step: int) -> list[Value]:
        moves = (side, step * STEP) if layout.k_major else (step * 16, side * 2)
        opcode = f"ldmatrix.sync.aligned.m8n8.x4{'' if layout.k_major else '.trans'}.shared.b16"
        return self.code.ptx(opcode, RESULTS, At(layout.moved(address, *moves)), gives=["i32"] * 4)

    def _multiply_block(self, a: list[Value], b: list[Value], sums: list[Value]) -> list[Value]:
        types, steps = _TYPES[self.plan.staged.name], STEP // self.plan.itemsize

        def mma(shape: str, a: list[Value], b: list[Value], sums: list[Value]) -> list[Value]:
            opcode = f"mma.sync.aligned.{shape}.row.col.{types}.{types[:3]}"
            return self.code.ptx(opcode, RESULTS, a, b, RESULTS, updates=sums)

        if self.plan.asynchronous:
            return mma(f"m16n8k{steps}", a, b, sums)
        for half in (0, 1):  # Turing's instructions are half as deep, and for int8 half as high
            rows, column = a[2 * half : 2 * half + 2], [b[half]]
            if self.plan.itemsize == 2:
                sums = mma("m16n8k8", rows, column, sums)
            else:
                sums = mma("m8n8k16", rows[:1], column, sums[:2]) + mma("m8n8k16", rows[1:], column, sums[2:])
        return sums


class Threads(Core):
    """Plain multiply-adds: a warp is 8 by 4 threads, each with a block of sums. It loads whole chunks."""

    def _place(self) -> None:
        lane, run = self.lane, CHUNK // self.plan.itemsize
        # Shared memory serves two lanes at once if they read one chunk, and differ in bit 0 or bit 1.
        self.row, self.column = self.top + (lane // 8 * 2 + lane % 2) * run, self.left + lane // 2 % 4 * run
        self.starts = range(0, self.rows, 8 * run), range(0, self.columns, 4 * run)  # of a thread's chunks
        rows, columns = ([start + n for start in starts for n in range(run)] for starts in self.starts)
        self.run, self.places = run, list(product(rows, columns))

    def multiply(self, a: Int, b: Int, sums: list[Value]) -> None:
        itemsize = self.plan.itemsize
        tiles = a + self.row * itemsize, b + self.column * itemsize
        for step in range(self.plan.depth):
            rows, columns = (
                self._load(layout.moved(tile, step, 0), starts)
                for layout, tile, starts in zip(self.plan.layouts, tiles, self.starts, strict=True)
            )
            # Down and up in turn, so that each shares an operand with the last, which spares a register read.
            for j, column in enumerate(columns):
                for i in range(len(rows))[:: -1 if j % 2 else 1]:
                    n = i * len(columns) + j
                    sums[n] = self._multiply_add(rows[i], column, sums[n])

    def finish(self, sums: list[Value]) -> None:
        """Adding zero lets the assembler put the sums in other register banks than wide stores need."""
        if self.plan.staged.name == "float32":
            sums[:] = [self.code.cursor.binary("fadd", total, zero("float")) for total in sums]

    def _load(self, line: Int, starts: range) -> list[Value]:
        type, itemsize = self.plan.staged.stored, self.plan.itemsize
        chunks = (self.code.load("shared", line + start * itemsize, type, self.run) for start in starts)
        return [value for chunk in chunks for value in chunk]

    def _multiply_add(self, a: Value, b: Value, total: Value) -> Value:
        cursor = self.code.cursor
        if self.plan.staged.kind != "f":
            return cursor.binary("add", total, cursor.binary("mul", a, b))
        if self.plan.fused:
            return cursor.math("fma", a, b, total)
        return cursor.binary("fadd", total, cursor.binary("fmul", a, b))


CORES: dict[str, type[Core]] = {"wgmma": WarpGroups, "mma": Warps, "fma": Threads}
