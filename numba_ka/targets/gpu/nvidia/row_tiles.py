"""Takes a loop along the items' own long rows, as over `x[i, k]`, through tiles in shared memory.

Each lane's access would go to a line of its own. Instead the whole warp reads a stretch of one row at a time,
each lane then runs the rounds of that stretch on its row of the tile, and the warp writes the results back.
The loop itself is left with partial warps, few rounds, and lanes whose rows lie close together.
"""

from __future__ import annotations

from functools import partial, reduce

from numba_ka.ir.analysis.addresses import split_pointer
from numba_ka.ir.analysis.cfg import ControlFlow
from numba_ka.ir.checkpoints import ir_pass
from numba_ka.ir.edit import Builder, Cursor, rename_predecessor
from numba_ka.ir.model import Block, Buffer, Const, Flags, Function, Instr, Value, i64
from numba_ka.ir.ops import MEETINGS
from numba_ka.ir.passes.loop_form import copy_loop, normalize, preheader
from numba_ka.ir.passes.simplify import simplify
from numba_ka.specialization import Specialization
from numba_ka.targets.gpu.grid import WIDE, Arrangement
from numba_ka.targets.gpu.nvidia.hardware import BANK, WARP
from numba_ka.targets.gpu.nvidia.ops import CONVERGED
from numba_ka.targets.gpu.nvidia.shared_room import whole_warps, with_room
from numba_ka.targets.gpu.nvidia.tile_plans import FEWEST_ROUNDS, Plan, Tile, plan_tiles
from numba_ka.targets.gpu.row_windows import Window
from numba_ka.targets.gpu.thread_numbers import thread_number

_NEAR = 64  # bytes
_FEWEST_APART = 24  # lanes
_Values = dict[Value, Value]


@ir_pass
def tile_rows(function: Function, specialization: Specialization, arrangement: Arrangement) -> Arrangement:
    if not ControlFlow(function).loops or function.uses(*MEETINGS, "meeting_lanes"):
        return arrangement
    plans = plan_tiles(function, specialization, flow := normalize(function))
    each = max((plan.bytes for plan in plans), default=0)
    if not plans or not (fitted := with_room(function, arrangement, each)):
        return arrangement
    threads = whole_warps(fitted.threads)
    buffer = Buffer("shared", each * threads, WIDE)
    for plan in plans:
        _Writer(function, flow, plan, "i32" if specialization.small else "i64").write(buffer, threads)
    simplify(function)
    return fitted


class _Writer:
    def __init__(self, function: Function, flow: ControlFlow, plan: Plan, offsets: str) -> None:
        self.function, self.flow, self.plan, self.found = function, flow, plan, plan.found
        self.offsets = offsets  # their type
        entry, header = preheader(plan.found.loop, flow), plan.found.loop.header
        self.starts: _Values = {phi: phi.incoming(entry) for phi in header.phis}
        self.cursor = Cursor(function, entry)
        self.cursor.move_to(entry)
        self.cursor.location = entry.instrs.pop().location
        self.alone = self.cursor.new_block()  # from which a lane runs the loop as it was
        Builder(self.alone.instrs, self.cursor.location).jump(header)
        rename_predecessor(header, entry, self.alone)

    def write(self, buffer: Buffer, threads: int) -> None:
        """A warp has the same part of the buffer in every loop."""
        cursor = self.cursor
        self._only_if(cursor.emit(CONVERGED, "i1"))
        self._only_if(self._has_many_rounds())
        self._only_if(self._has_rows_apart())
        thread = thread_number(cursor, threads)
        self.lane = cursor.binary("and", thread, WARP - 1)
        self.homes = [self._at(buffer, cursor.binary("sub", thread, self.lane), buffer.size // threads)]
        for tile in self.plan.tiles[:-1]:
            self.homes.append(cursor.emit("ptradd", "ptr", self.homes[-1], i64(WARP * tile.pitch)))
        cursor.emit("subgroup_barrier", "void")  # other lanes will read what this one has stored
        self._write_stretches()
        self.function.blocks += cursor.added

    def _only_if(self, condition: Value) -> None:
        self.cursor.branch(condition, onward := self.cursor.new_block(), self.alone)
        self.cursor.move_to(onward)

    def _has_many_rounds(self) -> Value:
        """And all lanes as many. They may have met in different rounds of an outer loop."""
        cursor, rounds = self.cursor, self._rounds_left(self.starts)
        enters = self._recompute(self.found.loop.header.terminator.args[0], self.starts)
        agrees = cursor.compare("eq", rounds, cursor.emit("shuffle", "i64", rounds, i64(0)))
        tests = enters, agrees, cursor.compare("sge", rounds, FEWEST_ROUNDS)
        return cursor.compare("eq", self._count(reduce(partial(cursor.binary, "and"), tests)), WARP)

    def _has_rows_apart(self) -> Value:
        """Aligned rows of narrow elements are left to `widen_walks`, which moves 16 bytes at a time."""
        cursor, window = self.cursor, max((tile.window for tile in self.plan.tiles), key=lambda w: w.size)
        row = self._row(window, self.starts)
        distance = cursor.binary("sub", row, cursor.emit("shuffle_xor", row.type, row, Const("i32", 1)))
        is_apart = cursor.compare("uge", cursor.binary("add", distance, _NEAR), 2 * _NEAR)
        if window.size < BANK:
            is_odd = cursor.compare("ne", cursor.binary("and", distance, WIDE - 1), 0)
            is_apart = cursor.binary("and", is_apart, is_odd)
        return cursor.compare("sge", self._count(is_apart), _FEWEST_APART)

    def _count(self, condition: Value) -> Value:
        votes = self.cursor.emit("ballot", "i64", condition)
        return self.cursor.math("ctpop", self.cursor.resize(votes, "i32"))

    def _write_stretches(self) -> None:
        """A lane's first stretch is shorter by its lead, and its last one longer.

        `ahead` counts the rounds that a lane without a lead has left. No stretch is empty or overflows.
        """
        cursor, sector, full = self.cursor, self.plan.sector, self.plan.rounds
        starts, before = [self._rounds_left(self.starts), self._lead(), *self.starts.values()], cursor.block
        cursor.jump(top := cursor.new_block())
        cursor.move_to(top)
        ahead, lead, *carried = phis = [cursor.phi({before: start}) for start in starts]
        given: _Values = dict(zip(self.starts, carried, strict=True))
        length = cursor.select(cursor.compare("sgt", ahead, full), i64(full), sector)
        is_last = cursor.compare("sle", ahead, full - sector + 1)
        rounds = cursor.select(is_last, self._rounds_left(given), cursor.binary("sub", length, lead))
        last = cursor.binary("sub", cursor.resize(rounds, "i32"), 1)
        self._move_tiles(given, last, inward=True)
        header, values = self._write_rounds(given, last)
        cursor.emit("subgroup_barrier", "void")
        self._move_tiles(given, last, inward=False)
        following = [cursor.binary("sub", ahead, length), i64(0), *(values[phi] for phi in self.starts)]
        for phi, value in zip(phis, following, strict=True):
            phi.args.append(value)
            phi.blocks.append(cursor.block)
        ((_, after),) = self.found.loop.exits
        cursor.branch(is_last, after, top)
        rename_predecessor(after, header, cursor.block)

    def _lead(self) -> Value:
        """The rounds since the lane's row has crossed into a sector."""
        cursor, window = self.cursor, self.plan.leading
        start = cursor.emit("ptrtoint", "i64", split_pointer(window.anchor.args[0])[0])
        address = cursor.binary("add", start, cursor.resize(self._row(window, self.starts), "i64"))
        element = cursor.binary("add", cursor.binary("udiv", address, window.size), window.stored.start)
        return cursor.binary("and", cursor.binary("xor", element, -(window.step < 0)), self.plan.sector - 1)

    def _write_rounds(self, phis: _Values, last: Value) -> tuple[Block, _Values]:
        """A copy of the loop that runs one stretch on the tiles. Gives its header and its values."""
        cursor, loop = self.cursor, self.found.loop
        blocks, values = copy_loop(self.function, loop, self.flow, {})
        header, latch = blocks[loop.header], blocks[loop.latches[0]]
        rename_predecessor(header, self.alone, cursor.block)
        for twin, start in zip(header.phis, phis.values(), strict=True):
            twin.args[twin.blocks.index(cursor.block)] = start
        builder = Builder([], cursor.location)
        done = builder.phi({cursor.block: Const("i32", 0), latch: last})
        done.args[1] = builder.binary("add", done, 1)
        for tile, home in zip(self.plan.tiles, self.homes, strict=True):
            size, step = tile.window.size, tile.window.step
            first = self._at(self._at(home, self.lane, tile.pitch), last, max(-step, 0) * size)
            moved = builder.binary("mul", builder.resize(done, "i64", "zext"), step * size)
            start = builder.emit("ptradd", "ptr", first, moved)
            for access, place in tile.window.places.items():
                copy = values[access]
                assert isinstance(copy, Instr)
                copy.args[0], copy.attr = builder.emit("ptradd", "ptr", start, i64(place * size)), size
        header.terminator.args = [builder.compare("slt", done, cursor.binary("add", last, 1))]
        header.instrs[:-1] = [done, *header.instrs[:-1], *builder.instrs[1:]]
        cursor.jump(header)
        header.successors[1] = cursor.new_block()
        cursor.move_to(header.successors[1])
        return header, values

    def _move_tiles(self, phis: _Values, last: Value, inward: bool) -> None:
        """For the stretch that starts with these phis. `last` is the number of its last round."""
        cursor = self.cursor
        for tile, home in zip(self.plan.tiles, self.homes, strict=True):
            window = tile.window
            if window.is_loaded if inward else window.stored:
                row = self._row(window, phis)
                back = cursor.binary("mul", cursor.resize(last, row.type), min(window.step, 0) * window.size)
                self._move(tile, home, cursor.binary("add", row, back), last, inward)
        cursor.emit("subgroup_barrier", "void")

    def _move(self, tile: Tile, home: Value, low: Value, last: Value, inward: bool) -> None:
        """Lanes beyond the end of a stretch repeat its last element, which spares a branch."""
        cursor, window, size = self.cursor, tile.window, tile.window.size
        places = range(window.length) if inward else window.stored
        end = cursor.binary("add", cursor.binary("mul", last, abs(window.step)), len(places) - 1)
        column, first_row = (cursor.binary(op, self.lane, tile.columns) for op in ("urem", "udiv"))
        array, pairs = split_pointer(window.anchor.args[0])[0], []
        for row in range(0, WARP, WARP // tile.columns):
            owner = cursor.resize(cursor.binary("add", first_row, row), "i64", "zext")
            limit = cursor.emit("shuffle", "i32", end, owner) if self.plan.sector > 1 else end
            element = cursor.binary("add", cursor.math("smin", column, limit), places.start)
            far = self._at(self._at(array, element, size), cursor.emit("shuffle", low.type, low, owner), 1)
            near = self._at(self._at(home, first_row, tile.pitch), column if inward else element, size)
            near = cursor.emit("ptradd", "ptr", near, i64(row * tile.pitch))
            source, target = (far, near) if inward else (near, far)
            pairs.append((target, cursor.emit("load", f"i{8 * size}", source, attr=size)))
        for target, value in pairs:
            cursor.emit("store", "void", target, value, attr=size)

    def _recompute(self, value: Value, phis: _Values) -> Value:
        return self.cursor.recompute(value, dict(phis), self.found.inside.__contains__, Flags.NO_WRAP)

    def _rounds_left(self, phis: _Values) -> Value:
        limit, counter = self._recompute(self.found.limit, phis), phis[self.found.counter]
        return self.cursor.binary("sub", *((limit, counter) if self.found.step > 0 else (counter, limit)))

    def _row(self, window: Window, phis: _Values) -> Value:
        """The bytes from the start of its array to a window, in the round that has these phis."""
        parts = [self._recompute(part, phis) for part in split_pointer(window.anchor.args[0])[1]]
        return self.cursor.resize(reduce(partial(self.cursor.binary, "add"), parts), self.offsets)

    def _at(self, start: Value, index: Value, size: int) -> Value:
        cursor = self.cursor
        return cursor.emit("ptradd", "ptr", start, cursor.binary("mul", cursor.resize(index, "i64"), size))
