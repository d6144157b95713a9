"""Collects in registers what a loop stores along an item's own row, and writes whole sectors.

Each lane's store goes to the L2 cache by itself, which may evict a sector before its other parts arrive.
Unlike `wide_walks`, this needs no aligned rows, and a round may store several elements or leave the loop,
or append only under a condition.
"""

from __future__ import annotations

import math
from collections import defaultdict
from itertools import islice, pairwise

from numba_ka.ir.analysis.cfg import ControlFlow
from numba_ka.ir.checkpoints import ir_pass
from numba_ka.ir.edit import Cursor, rewrite
from numba_ka.ir.model import BITS, FALSE, Const, Function, Instr, Slot, Value, byte_size, i64
from numba_ka.ir.ops import accessed_type
from numba_ka.ir.passes.loop_form import normalize, preheader
from numba_ka.ir.passes.mem2reg import promote_variables
from numba_ka.specialization import Specialization
from numba_ka.targets.gpu.grid import SECTOR, WIDE
from numba_ka.targets.gpu.store_streams import StoreStream, find_store_streams
from numba_ka.targets.gpu.unroll_hints import mark_loop

_MOST_STREAMS = 8
_NOTHING = Const("i32", 0)


@ir_pass
def combine_stores(function: Function, specialization: Specialization, items_meet: bool = True) -> None:
    """Unless `items_meet`, any subgroup ops are those of `tile_rows`, which order only its own accesses."""
    if not any(i.op == "store" for block in ControlFlow(function).loop_of for i in block.instrs):
        return
    flow = normalize(function)
    streams = (
        stream
        for stream in find_store_streams(function, specialization, flow, items_meet)
        if stream.stores[0].alignment < WIDE or abs(stream.step) * len(stream.stores) < SECTOR
    )
    if not (buffers := list(map(_Buffer, islice(streams, _MOST_STREAMS)))):
        return
    appends = {store for each in buffers if not each.stream.is_regular for store in each.accesses}
    for block, loop in flow.loop_of.items():
        if not appends.isdisjoint(block.instrs):  # many rounds skip the code that is about to be added
            mark_loop(loop)
    buffer_of = {access: each for each in buffers for access in each.accesses}
    opening, closing = defaultdict[Instr, list[_Buffer]](list), defaultdict[Instr, list[_Buffer]](list)
    for buffer in buffers:
        opening[preheader(buffer.stream.loop, flow).terminator].append(buffer)
        for _, target in buffer.stream.loop.exits:
            closing[target.instrs[len(target.phis)]].append(buffer)

    def expand(instr: Instr, cursor: Cursor) -> Value | None:
        for buffer in closing.get(instr, ()):
            buffer.close(cursor)
        for buffer in opening.get(instr, ()):
            buffer.open(cursor)
        if instr not in buffer_of:
            return None
        buffer = buffer_of[instr]
        if not buffer.stream.is_regular:
            return buffer.append(cursor, instr)
        return (buffer.store if instr.op == "store" else buffer.load)(cursor, instr)

    rewrite(function, expand)
    promote_variables(
        function, {s for each in buffers for s in (*each.words, each.held, each.seen, each.last)}
    )


class _Buffer:
    """A stream's latest elements, in the order of their addresses."""

    def __init__(self, stream: StoreStream) -> None:
        self.stream, self.type, self.size = stream, accessed_type(stream.stores[0]), abs(stream.step)
        self.rises, self.bits, self.word = stream.step > 0, 8 * self.size, "i64" if self.size == 8 else "i32"
        self.words = [Slot(self.word) for _ in range(SECTOR // byte_size(self.word))]
        self.held, self.seen = Slot("i32"), Slot("i32")  # bytes that memory lacks, and that the words have
        self.last = Slot("ptr")  # the latest element's address
        recent = (load for load, behind in stream.readers.items() if behind * self.size <= SECTOR)
        self.accesses = [*stream.stores, *recent]

    def open(self, cursor: Cursor) -> None:
        self._set(cursor, {self.held: _NOTHING, self.seen: _NOTHING, self.last: self.stream.array})
        self._set(cursor, dict.fromkeys(self.words, Const(self.word, 0)))

    def store(self, cursor: Cursor, store: Instr) -> Value:
        """Elements before the row's first boundary do not wait."""
        (address, value), (held, seen) = store.args, self._get(cursor, self.held, self.seen)
        place = cursor.binary(
            "and", cursor.resize(cursor.emit("ptrtoint", "i64", address), "i32"), SECTOR - 1
        )
        place = place if self.rises else cursor.binary("xor", place, SECTOR - self.size)
        waits = cursor.compare("eq", place, held)
        with cursor.only_if(cursor.compare("ne", place, held)):
            cursor.instrs.append(store.copy())
        self._shift(
            cursor, cursor.resize(cursor.reinterpret(value, f"i{self.bits}"), self.word, "zext"), self.rises
        )
        held = cursor.select(waits, cursor.binary("add", held, self.size), 0)
        with cursor.only_if(cursor.compare("eq", held, SECTOR)):
            for number, word in enumerate(self._get(cursor, *self.words)):
                offset = number * byte_size(self.word)
                at = cursor.emit("ptradd", "ptr", address, i64(offset - self.rises * (SECTOR - self.size)))
                cursor.emit("store", "void", at, word, attr=math.gcd(offset, WIDE))
        seen = cursor.math("smin", cursor.binary("add", seen, self.size), SECTOR)
        self._set(
            cursor, {self.held: cursor.binary("and", held, SECTOR - 1), self.seen: seen, self.last: address}
        )
        return FALSE

    def append(self, cursor: Cursor, store: Instr) -> Value:
        """A store that need not follow the last. The first few go singly: a short list gains nothing."""
        held, seen, last = self._get(cursor, self.held, self.seen, self.last)
        singly, waiting, after = (cursor.new_block() for _ in range(3))
        cursor.branch(cursor.compare("slt", seen, SECTOR), singly, waiting)
        cursor.move_to(singly)
        cursor.instrs.append(store.copy())
        self._set(cursor, {self.seen: cursor.binary("add", seen, self.size)})
        cursor.jump(after)
        cursor.move_to(waiting)
        is_gap = cursor.compare("ne", store.args[0], cursor.emit("ptradd", "ptr", last, i64(self.size)))
        with cursor.only_if(cursor.binary("and", is_gap, cursor.compare("ne", held, 0))):
            self.close(cursor)
            self._set(cursor, {self.held: _NOTHING})
        self.store(cursor, store)
        cursor.jump(after)
        cursor.move_to(after)
        return FALSE

    def load(self, cursor: Cursor, load: Instr) -> Value:
        """Only in the first rounds may the element be one that the loop has not stored."""
        behind = self.stream.readers[load]
        kept, before = self._element(cursor, behind), cursor.block
        (seen,) = self._get(cursor, self.seen)
        with cursor.only_if(cursor.compare("slt", seen, behind * self.size)):
            loaded, loading = cursor.copy(load, {}), cursor.block
        return cursor.phi({before: kept, loading: loaded})

    def close(self, cursor: Cursor) -> None:
        held, last = self._get(cursor, self.held, self.last)
        with cursor.counting(_NOTHING, held, Const("i32", self.size)) as done:
            back = cursor.binary("mul", cursor.resize(done, "i64"), -1 if self.rises else 1)
            at = cursor.emit("ptradd", "ptr", last, back)
            cursor.emit("store", "void", at, self._element(cursor, 1), attr=self.size)
            self._shift(cursor, Const(self.word, 0), not self.rises)
            latch = cursor.block
        latch.terminator.attr = 1  # rounds at a time: see `unroll_hints`

    def _element(self, cursor: Cursor, behind: int) -> Value:
        offset = SECTOR - behind * self.size if self.rises else (behind - 1) * self.size
        number, rest = divmod(offset, byte_size(self.word))
        bits = cursor.binary("lshr", self._get(cursor, *self.words)[number], 8 * rest)
        return cursor.reinterpret(cursor.resize(bits, f"i{self.bits}"), self.type)

    def _shift(self, cursor: Cursor, element: Value, from_top: bool) -> None:
        """It enters at one end, and the element at the other end drops out."""
        words, rest = self._get(cursor, *self.words), BITS[self.word] - self.bits
        if not rest:
            words = [*words[1:], element] if from_top else [element, *words[:-1]]
        else:
            row = [*words, element] if from_top else [cursor.binary("shl", element, rest), *words]
            down, up = (self.bits, rest) if from_top else (rest, self.bits)
            words = [
                cursor.binary("or", cursor.binary("lshr", low, down), cursor.binary("shl", high, up))
                for low, high in pairwise(row)
            ]
        self._set(cursor, dict(zip(self.words, words, strict=True)))

    def _get(self, cursor: Cursor, *slots: Slot) -> list[Value]:
        return [cursor.emit("restore", slot.type, attr=slot) for slot in slots]

    def _set(self, cursor: Cursor, values: dict[Slot, Value]) -> None:
        for slot, value in values.items():
            cursor.emit("save", "void", value, attr=slot)
