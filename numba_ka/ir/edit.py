"""Building instructions and reshaping control flow."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial, reduce
from typing import TypeVar

from numba_ka.ir.model import (
    BITS,
    FALSE,
    Attr,
    Block,
    Const,
    Flags,
    Function,
    Instr,
    Value,
    operands_first,
    several,
)
from numba_ka.source import Location

Run = TypeVar("Run")


class Builder:
    """Appends instructions to a list. A Python int stands for a constant of the other operand's type."""

    def __init__(self, instrs: list[Instr], location: Location = ()) -> None:
        self.instrs = instrs
        self.location = location

    def emit(self, op: str, type: str, *args: Value, attr: Attr = None) -> Instr:
        self.instrs.append(Instr(op, type, args, attr, self.location))
        return self.instrs[-1]

    def emit_several(self, op: str, types: Sequence[str], *args: Value, attr: Attr = None) -> list[Instr]:
        whole = self.emit(op, several(*types), *args, attr=attr)
        return [self.emit("result", type, whole, attr=number) for number, type in enumerate(types)]

    def binary(self, op: str, left: Value, right: Value | int) -> Instr:
        return self.emit(op, left.type, left, _like(left, right))

    def product(self, factors: Iterable[Value]) -> Value:
        return reduce(partial(self.binary, "mul"), factors)

    def compare(self, predicate: str, left: Value, right: Value | int) -> Instr:
        return self.emit("icmp", "i1", left, _like(left, right), attr=predicate)

    def select(self, condition: Value, if_true: Value, if_false: Value | int) -> Instr:
        return self.emit("select", if_true.type, condition, if_true, _like(if_true, if_false))

    def math(self, name: str, first: Value, *others: Value | int) -> Instr:
        return self.emit("math", first.type, first, *(_like(first, other) for other in others), attr=name)

    def resize(self, value: Value, type: str, extension: str = "sext") -> Value:
        if value.type == type:
            return value
        return self.emit("trunc" if BITS[type] < BITS[value.type] else extension, type, value)

    def vouch(self, value: Value, interval: tuple[int, int]) -> Value:
        """The same integer, of which range analysis then knows about as much as this says."""
        bits = max(-interval[0] - 1, interval[1], 1).bit_length()
        return self.emit("freeze", value.type, value, attr=bits if interval[0] >= 0 else -bits)

    def reinterpret(self, value: Value, type: str) -> Value:
        return value if value.type == type else self.emit("bitcast", type, value)

    def phi(self, incoming: Mapping[Block, Value]) -> Instr:
        values = list(incoming.values())
        self.instrs.append(Instr("phi", values[0].type, values, None, self.location, incoming))
        return self.instrs[-1]

    def copy(self, instr: Instr, copies: dict[Value, Value]) -> Instr:
        """A copy on the `copies` of its operands, among which it then stands."""
        twin = instr.copy()
        twin.args = [copies.get(arg, arg) for arg in instr.args]
        copies[instr] = twin
        self.instrs.append(twin)
        return twin

    def recompute(
        self,
        value: Value,
        copies: dict[Value, Value],
        is_step: Callable[[Instr], bool] = lambda instr: True,
        without: Flags = Flags.NONE,
    ) -> Value:
        """Copies the steps behind a value, apart from those that `copies` has."""
        for step in filter(is_step, operands_first(value, copies, is_step)):
            self.copy(step, copies).flags &= ~without
        return copies.get(value, value)

    def row_major(self, position: Sequence[Value], extents: Sequence[Value | int]) -> Value:
        linear = position[0]
        for index, extent in zip(position[1:], extents[1:], strict=True):
            linear = self.binary("add", self.binary("mul", linear, extent), index)
        return linear

    def jump(self, target: Block) -> None:
        self.instrs.append(Instr("br", "void", (), None, self.location, [target]))

    def branch(self, condition: Value, if_true: Block, if_false: Block) -> None:
        self.instrs.append(Instr("br", "void", [condition], None, self.location, [if_true, if_false]))


def _like(model: Value, operand: Value | int) -> Value:
    return operand if isinstance(operand, Value) else Const(model.type, operand)


class Cursor(Builder):
    """A builder that can go on in another block. What it was put before then follows it there."""

    def __init__(self, function: Function, block: Block, start: Cursor | None = None) -> None:
        super().__init__([])
        self.function, self.block = function, block
        self.added: list[Block] = []
        self._start = start or self
        self._made: dict[Hashable, Value] = {}

    def new_block(self) -> Block:
        self.added.append(Block())
        return self.added[-1]

    def move_to(self, block: Block) -> None:
        self.block, self.instrs = block, block.instrs

    @contextmanager
    def only_if(self, condition: Value) -> Iterator[None]:
        then, after = self.new_block(), self.new_block()
        self.branch(condition, then, after)
        self.move_to(then)
        yield
        self.jump(after)
        self.move_to(after)

    @contextmanager
    def counting(self, start: Value, stop: Value, step: Value) -> Iterator[Value]:
        """As `for counter in range(start, stop, step)`, with a positive step."""
        before, header, body, after = self.block, self.new_block(), self.new_block(), self.new_block()
        self.jump(header)
        self.move_to(header)
        counter = self.phi({before: start})
        self.branch(self.compare("slt", counter, stop), body, after)
        self.move_to(body)
        yield counter
        counter.args.append(self.binary("add", counter, step))
        counter.blocks.append(self.block)
        self.jump(header)
        self.move_to(after)

    def once(self, key: Hashable, make: Callable[[Cursor], Value]) -> Value:
        """What the expansions of one rewrite share. `make` runs once, and writes before all other code."""
        if key not in self._start._made:
            self._start._made[key] = make(self._start)
        return self._start._made[key]


def rewrite(function: Function, expand: Callable[[Instr, Cursor], Value | None]) -> None:
    """Offer each instruction to `expand`, whose cursor inserts before it. A result replaces it."""
    replacements: dict[Value, Value] = {}
    blocks: list[Block] = []
    ends: dict[Block, Block] = {}
    start = Cursor(function, Block())
    start.move_to(start.new_block())
    for block in function.blocks:
        cursor = Cursor(function, block, start)
        rebuilt = cursor.instrs
        for instr in block.instrs:
            cursor.location = instr.location
            result = expand(instr, cursor)
            if result is None:
                cursor.instrs.append(instr)
            else:
                replacements[instr] = result
        block.instrs = rebuilt
        blocks += [block, *cursor.added]
        if cursor.block is not block:
            ends[block] = cursor.block
    if start.added[0].instrs:
        start.jump(blocks[0])
        blocks[:0] = start.added
    function.blocks = blocks
    for block, end in ends.items():
        for successor in end.successors:
            rename_predecessor(successor, block, end)
    function.replace(replacements)


def merge_into_last(
    function: Function, runs: Mapping[Run, Iterable[Instr]], write: Callable[[Cursor, Run], object]
) -> None:
    """Drops each run's instructions, whose results are unused. `write` puts its code where the last stood."""
    run_of = {instr: run for run, instrs in runs.items() for instr in instrs}
    left = Counter(run_of.values())

    def expand(instr: Instr, cursor: Cursor) -> Value | None:
        if instr not in run_of:
            return None
        left[run := run_of[instr]] -= 1
        if not left[run]:
            write(cursor, run)
        return FALSE

    if runs:
        rewrite(function, expand)


def rename_predecessor(block: Block, old: Block, new: Block) -> None:
    for phi in block.phis:
        phi.blocks = [new if source is old else source for source in phi.blocks]


def forget_predecessor(block: Block, source: Block) -> None:
    for phi in block.phis:
        position = phi.blocks.index(source)
        del phi.args[position], phi.blocks[position]


def split_block(function: Function, block: Block, position: int) -> Block:
    """Move the instructions from `position` on into a new block, which is returned."""
    rest = Block(block.instrs[position:])
    del block.instrs[position:]
    Builder(block.instrs, rest.instrs[0].location).jump(rest)
    for successor in rest.successors:
        rename_predecessor(successor, block, rest)
    function.blocks.insert(function.blocks.index(block) + 1, rest)
    return rest


def funnel(function: Function, sources: Sequence[Block], target: Block) -> Block:
    """Lead the edges from `sources` to `target` through one new block."""
    middle = Block()
    for phi in target.phis:
        values = [phi.incoming(source) for source in sources]
        merged = values[0]
        if any(value != merged for value in values):
            merged = Instr("phi", phi.type, values, None, phi.location, sources)
            middle.instrs.append(merged)
        kept = [
            (value, block) for value, block in zip(phi.args, phi.blocks, strict=True) if block not in sources
        ]
        phi.args = [value for value, _ in kept] + [merged]
        phi.blocks = [block for _, block in kept] + [middle]
    for source in sources:
        source.terminator.blocks = [middle if block is target else block for block in source.successors]
    Builder(middle.instrs, sources[0].terminator.location).jump(target)
    function.blocks.append(middle)
    return middle
