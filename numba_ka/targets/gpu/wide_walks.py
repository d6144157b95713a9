"""Runs a loop along an item's own long row, as over `x[i, k]`, several rounds at a time with wide accesses.

Each access of such a row asks the cache for a line for each lane, however few bytes it moves. The loop itself
is left with the last rounds, and with rows that are not aligned.
"""

from __future__ import annotations

import math
from typing import NamedTuple

from numba_ka.ir.analysis.addresses import Expansion, Product, alignment_of, expand_address
from numba_ka.ir.analysis.cfg import ControlFlow, Loop
from numba_ka.ir.analysis.code_size import size_of
from numba_ka.ir.analysis.launch_constants import launch_constants
from numba_ka.ir.analysis.loop_invariants import changing_values
from numba_ka.ir.analysis.read_only import invariant_loads
from numba_ka.ir.analysis.uniformity import Uniformity
from numba_ka.ir.checkpoints import ir_pass
from numba_ka.ir.edit import Builder
from numba_ka.ir.model import (
    TRUE,
    Block,
    Const,
    Flags,
    Function,
    Instr,
    Param,
    Value,
    byte_size,
    constant_of,
    defined_by,
    i64,
)
from numba_ka.ir.ops import MEETINGS, accessed_type
from numba_ka.ir.passes.loop_form import copy_loop, normalize, preheader
from numba_ka.ir.passes.simplify import simplify
from numba_ka.specialization import Specialization
from numba_ka.targets.gpu.grid import WIDE

_WORD = 4  # bytes
_MOST_INSTRUCTIONS = 400  # of the rounds that run together
_MOST_FOR_STORES = 3000  # each of which goes on to the L2 cache
_MOST_LOOPS, _MOST_TIMES = 4, 4
_SHORT_ROW = 64  # bytes; neighbours load the same lines of these
FEWEST_ROUNDS = 32  # LLVM writes out a loop with a lower constant bound


class _Walk(NamedTuple):
    access: Instr
    address: Expansion  # in the first round
    size: int


class _Count(NamedTuple):
    """As `for counter in range(start, limit)`."""

    counter: Instr
    start: int
    limit: Value


@ir_pass
def widen_walks(function: Function, specialization: Specialization) -> None:
    if not any(map(_is_plain, ControlFlow(function).loops.values())):
        return
    widener, room = _Widener(function, specialization), _MOST_LOOPS
    for loop in filter(_is_plain, widener.flow.loops.values()):
        room -= room > 0 and widener.widen(loop)
    function.replace(widener.replacements)
    simplify(function)


def is_scattered(access: Instr, address: Expansion, uniformity: Uniformity) -> bool:
    """Whether neighbouring items' rows are likely to lie far apart."""
    shortest = _SHORT_ROW if access.op == "load" else WIDE
    return any(
        (len(product) > 1 or abs(scale) > shortest) and not all(map(uniformity.is_uniform, product))
        for product, scale in address.terms
    )


def _is_plain(loop: Loop) -> bool:
    if loop.children or (loop.header, loop.header.successors[-1]) not in loop.exits:
        return False
    return not any(instr.op in MEETINGS for block in loop.blocks for instr in block.instrs)


class _Widener:
    def __init__(self, function: Function, specialization: Specialization) -> None:
        self.function, self.specialization, self.flow = function, specialization, normalize(function)
        self.uniformity, self.invariant = (
            Uniformity(function, self.flow),
            invariant_loads(function, specialization),
        )
        self.changing, self.constants = changing_values(function), launch_constants(function)
        self.replacements: dict[Value, Value] = {}
        self.numbers = {value: n for n, value in enumerate([*function.params, *function.instructions()])}

    def widen(self, loop: Loop) -> bool:
        inside = {instr for block in loop.blocks for instr in block.instrs if instr in self.changing}
        if not (count := self._count(loop, inside)) or not (walks := self._walks(loop, inside, count)):
            return False
        size = sum(map(size_of, inside))
        stores = any(walk.access.op == "store" and self._is_scattered(walk) for walk in walks)
        most = (_MOST_FOR_STORES if stores else _MOST_INSTRUCTIONS) // size
        rounds = min(WIDE // min(walk.size for walk in walks), 1 << most.bit_length() >> 1)
        walks = [walk for walk in walks if rounds > 1 and self._may_be_aligned(walk, _width(walk, rounds))]
        if not any(map(self._is_scattered, walks)):
            return False
        self._hoist_invariants(loop)
        times = min(max(_MOST_INSTRUCTIONS // (size * rounds), 1), _MOST_TIMES)
        self._write(loop, count, walks, rounds, times)
        return True

    def _count(self, loop: Loop, inside: set[Instr]) -> _Count | None:
        test = loop.test
        counter = defined_by(test.args[0], "phi") if test and test.predicate == "slt" else None
        if not test or not counter or loop.increment(counter) != i64(1) or test.args[1] in inside:
            return None
        start, limit = constant_of(counter.incoming(preheader(loop, self.flow))), test.args[1]
        if start is None or abs(start) > 2**31 or (isinstance(limit, Const) and limit.value < FEWEST_ROUNDS):
            return None
        return _Count(counter, start, limit)

    def _walks(self, loop: Loop, inside: set[Instr], count: _Count) -> list[_Walk]:
        """The accesses that every round makes, each to the element after the last round's.

        If the loop ends early, a piece reaches past the last of them, but never into another page.
        """
        walks, ends = [], [*loop.latches, *(source for source, _ in loop.exits if source is not loop.header)]
        for block in sorted(loop.blocks - {loop.header}, key=self.flow.position.__getitem__):
            for instr in block.instrs if all(self.flow.dominates(block, end) for end in ends) else ():
                if instr.op in ("load", "store") and accessed_type(instr) not in ("ptr", "i1"):
                    (array, terms, fixed), size = (
                        expand_address(instr.args[0]),
                        byte_size(accessed_type(instr)),
                    )
                    moving = {term for term in terms if not inside.isdisjoint(term[0])}
                    if moving == {((count.counter,), size)} and isinstance(array, Param):
                        walks.append(
                            _Walk(instr, Expansion(array, terms - moving, fixed + count.start * size), size)
                        )
        return walks

    def _terms(self, walk: _Walk) -> list[tuple[Product, int]]:
        """In the function's order, since a set's differs from one compile to the next."""
        number = self.numbers.__getitem__
        terms = ((tuple(sorted(product, key=number)), scale) for product, scale in walk.address.terms)
        return sorted(terms, key=lambda term: [*map(number, term[0])])

    def _pitches(self, walk: _Walk, width: int) -> list[tuple[Value, ...]]:
        """The products of constants that the width must divide. That then holds for all items."""
        doubtful = ((product, scale) for product, scale in self._terms(walk) if scale % width)
        return [(*filter(self.constants.__contains__, product), i64(scale)) for product, scale in doubtful]

    def _may_be_aligned(self, walk: _Walk, width: int) -> bool:
        known = math.gcd(alignment_of(walk.address.start, self.specialization), walk.address.fixed)
        return width >= _WORD and known % width == 0 and all(len(p) > 1 for p in self._pitches(walk, width))

    def _is_scattered(self, walk: _Walk) -> bool:
        return is_scattered(walk.access, walk.address, self.uniformity)

    def _hoist_invariants(self, loop: Loop) -> None:
        for block in sorted(loop.blocks, key=self.flow.position.__getitem__):
            hoisted = [instr for instr in block.instrs if instr not in self.changing]
            for instr in hoisted:
                instr.flags &= ~Flags.NO_WRAP  # which a branch may have vouched for
            preheader(loop, self.flow).instrs[-1:-1] = hoisted
            block.instrs = [instr for instr in block.instrs if instr in self.changing]

    def _write(self, loop: Loop, count: _Count, walks: list[_Walk], rounds: int, times: int) -> None:
        """Puts the wide loop before the other. LLVM unrolls it so many `times`, for more loads at once."""
        header, (latch,), entry = loop.header, loop.latches, preheader(loop, self.flow)
        phis, wide, body = header.phis, Block(), Block()
        builder = Builder(entry.instrs, entry.instrs.pop().location)
        stop = builder.binary("add", builder.math("smax", count.limit, count.start), 1 - rounds)
        for walk in walks:
            for pitch in self._pitches(walk, width := _width(walk, rounds)):
                low_bits = builder.binary("and", builder.product(pitch), width - 1)
                stop = builder.select(builder.compare("eq", low_bits, 0), stop, count.start)
        builder.jump(wide)

        builder.instrs = wide.instrs
        carried = {phi: builder.phi({entry: phi.incoming(entry)}) for phi in phis}
        builder.branch(builder.compare("slt", carried[count.counter], stop), body, header)
        self.function.blocks += [wide, body]
        given: dict[Value, Value] = dict(carried.items())
        copies = []
        for _ in range(rounds):
            blocks, values = copy_loop(self.function, loop, self.flow, given)
            blocks[header].terminator.args = [TRUE]
            given = {phi: values.get(phi.incoming(latch), phi.incoming(latch)) for phi in phis}
            copies.append((blocks, values))

        builder.instrs = body.instrs
        done = builder.binary("sub", carried[count.counter], count.start)
        for walk in walks:
            self._join(builder, walk, done, [values[walk.access] for _, values in copies])
        builder.jump(copies[0][0][header])
        for (blocks, _), following in zip(copies, [*(b[header] for b, _ in copies[1:]), wide], strict=True):
            (last := blocks[latch]).terminator.blocks = [following]
        last.terminator.attr = times
        for phi, twin in carried.items():
            twin.args.append(given[phi])
            twin.blocks.append(last)
            place = phi.blocks.index(entry)
            phi.args[place], phi.blocks[place] = twin, wide

    def _join(self, builder: Builder, walk: _Walk, done: Value, accesses: list[Value]) -> None:
        """LLVM merges neighbours that it knows to be aligned. Loads that may do so go first, as words."""
        type, width = accessed_type(walk.access), _width(walk, len(accesses))
        row = builder.emit("ptradd", "ptr", walk.address.start, i64(walk.address.fixed))
        for product, scale in (*self._terms(walk), ((done,), walk.size)):
            row = builder.emit("ptradd", "ptr", row, builder.product((*product, i64(scale))))
        for number, access in enumerate(accesses):
            offset = number * walk.size
            place, alignment = builder.emit("ptradd", "ptr", row, i64(offset)), math.gcd(offset, width)
            if walk.access not in self.invariant:
                assert isinstance(access, Instr)
                access.args[0], access.attr = place, alignment
            elif walk.size >= _WORD:
                self.replacements[access] = builder.emit("load", type, place, attr=alignment)
            else:
                if offset % _WORD == 0:
                    word = builder.emit("load", "i32", place, attr=alignment)
                self.replacements[access] = builder.resize(
                    builder.binary("lshr", word, 8 * (offset % _WORD)), type
                )


def _width(walk: _Walk, rounds: int) -> int:
    return min(walk.size * rounds, WIDE)
