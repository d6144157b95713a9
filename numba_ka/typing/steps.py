"""A function as blocks of steps. Every step calls something on variables, and may assign the result."""

from __future__ import annotations

import copy
import operator
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from enum import Enum
from types import CodeType, FunctionType
from typing import Any

from numba_ka.numba_bridge import statements
from numba_ka.numba_bridge.statements import Load as Load
from numba_ka.numba_bridge.statements import Loc
from numba_ka.source import Frame
from numba_ka.typing.bytecode import read_function
from numba_ka.typing.types import Known


class Syntax(Enum):
    """What a step calls when Python has no function for it."""

    COPY = "an assignment"
    CALL = "a call"
    TUPLE = "a tuple"
    LIST = "a list"
    EXTEND = "`*` in a list"
    SPREAD = "`*`"
    WINDOW = "a slice"
    CONVERT = "converting an array where it merges with others"
    UNPACK = "unpacking"
    ITERATE = "a `for` loop"
    HAS_NEXT = "a loop's test"
    NEXT = "a loop's next item"
    ITEM = "an unrolled loop's item"
    YIELD = "`yield`"
    MARK_ASSIGNED = "noting that a variable has a value"
    CHECK_ASSIGNED = "checking that a variable has a value"
    DEFINE = "a nested function"
    RAISE = "`raise`"
    ALLOCATE = "a list, set or dict"


@dataclass(frozen=True)
class Definition:
    """The code of a nested function."""

    code: CodeType
    parent: Known  # the function that it is nested in, whose globals it shares
    annotations: tuple[tuple[str, Known], ...] = ()


@dataclass(eq=False)
class Step:
    target: str | None
    function: Any
    operands: tuple[str | Known, ...]  # positional, then the starred one, then those with keywords
    loc: Loc
    keywords: tuple[str, ...] = ()
    starred: bool = False
    copies: int = 1  # how many of it the unrolled loops around it make
    is_written_out: bool = False  # the test of a comprehension's loop

    @property
    def variables(self) -> list[str]:
        return [operand for operand in self.operands if isinstance(operand, str)]


@dataclass(eq=False)
class Block:
    """With two successors it branches on `value`. With none it returns `value`, or has raised."""

    loc: Loc
    steps: list[Step] = field(default_factory=list)
    successors: tuple[int, ...] = ()
    value: str | None = None
    live: set[str] = field(default_factory=set)  # on entry
    loop_variables: set[str] | None = None  # for the head of a loop, all that the loop assigns


class Body:
    """The blocks of one function, in reverse post-order."""

    def __init__(self, function: FunctionType) -> None:
        self.function = function
        self.parameters, sources = read_function(function)
        self._definitions: dict[str, Step] = {}
        blocks = {label: self._read_block(block) for label, block in sources.items()}
        for block in list(blocks.values()):
            _take_item_after_test(block, blocks)
        self.blocks = _analysed(blocks)

    def with_blocks(self, blocks: dict[int, Block]) -> Body:
        changed = copy.copy(self)
        changed.blocks = _analysed(blocks)
        return changed

    def with_steps(self, expand: Callable[[Step], list[Step]]) -> Body:
        """The same body with `expand(step)` in place of each step."""
        return self.with_blocks(
            {
                label: replace(block, steps=[new for step in block.steps for new in expand(step)])
                for label, block in self.blocks.items()
            }
        )

    def frame(self, loc: Loc) -> Frame:
        code = self.function.__code__
        return Frame(code.co_filename, loc.line, code.co_name, loc.col or 0)

    def spelling(self, operand: str | Known, depth: int = 8) -> str:
        """Roughly how the source writes an operand."""
        if isinstance(operand, Known):
            return str(operand.value)
        step = self._definitions.get(operand)
        if not operand.startswith("$") or step is None:
            return "..." if operand.startswith("$") else operand.removeprefix("arg.").partition(".")[0]
        if isinstance(step.function, Load):
            return step.function.name or repr(step.function.value)
        forms = {getattr: "{}.{}", operator.getitem: "{}[{}]", Syntax.COPY: "{}", Syntax.CALL: "{}(...)"}
        if step.function not in forms or depth == 0:
            return "..."
        return forms[step.function].format(*(self.spelling(part, depth - 1) for part in step.operands))

    def _read_block(self, source: statements.Block) -> Block:
        block = Block(source.loc, list(map(self._read, source.statements)), source.successors, source.value)
        for step in block.steps:
            if step.target:
                self._definitions.setdefault(step.target, step)
            _search_set_as_tuple(step, self._definitions)
        return block

    def _read(self, source: statements.Statement) -> Step:
        function = Syntax[source.function] if isinstance(source.function, str) else source.function
        operands: list[Any] = [x if isinstance(x, str) else Known(x.value) for x in source.operands]
        if function is Syntax.DEFINE:
            operands[0] = Known(Definition(operands[0].value, Known(self.function)))
        return Step(source.target, function, tuple(operands), source.loc, source.keywords, source.starred)


def _analysed(blocks: dict[int, Block]) -> dict[int, Block]:
    """Copies of the reachable blocks, in order, with their live and loop variables."""
    order = _reverse_post_order(blocks, min(blocks))
    ordered = {label: replace(blocks[label], live=set(), loop_variables=None) for label in order}
    _find_live_variables(ordered)
    _find_loops(ordered)
    return ordered


def _search_set_as_tuple(step: Step, definitions: dict[str, Step]) -> None:
    """`x in {1, 2}` needs no set."""
    name = str(step.operands[0]) if step.function is operator.contains else ""
    built = definitions.get(name) if name.startswith("$") else None
    if built and built.function in (Syntax.ALLOCATE, Syntax.LIST) and built.operands:
        built.function = Syntax.TUPLE


def _take_item_after_test(block: Block, blocks: dict[int, Block]) -> None:
    """Numba reads a loop's item before it tests for one. Move the read to a new block after the test."""
    moved: list[Step] = []
    for step in block.steps:
        if step.function is Syntax.NEXT or any(earlier.target in step.variables for earlier in moved):
            moved.append(step)
    if moved:
        block.steps = [step for step in block.steps if step not in moved]
        label = max(blocks) + 1
        blocks[label] = Block(block.loc, moved, block.successors[:1])
        block.successors = label, block.successors[1]


def _reverse_post_order(blocks: dict[int, Block], entry: int) -> list[int]:
    order, seen = [], {entry}
    stack = [(entry, reversed(blocks[entry].successors))]
    while stack:
        successor = next((label for label in stack[-1][1] if label not in seen), None)
        if successor is None:
            order.append(stack.pop()[0])
        else:
            seen.add(successor)
            stack.append((successor, reversed(blocks[successor].successors)))
    return order[::-1]


def live_before(steps: list[Step], block: Block, blocks: dict[int, Block]) -> set[str]:
    """The variables that are still needed when only `steps` remain of `block`."""
    live = set().union(*(blocks[label].live for label in block.successors))
    if block.value:
        live.add(block.value)
    for step in reversed(steps):
        live.discard(step.target or "")
        live.update(step.variables)
    return live


def _find_live_variables(blocks: dict[int, Block]) -> None:
    changed = True
    while changed:
        changed = False
        for block in reversed(blocks.values()):
            live = live_before(block.steps, block, blocks)
            changed |= live != block.live
            block.live = live


def _find_loops(blocks: dict[int, Block]) -> None:
    position = {label: number for number, label in enumerate(blocks)}
    predecessors: dict[int, list[int]] = {label: [] for label in blocks}
    for label, block in blocks.items():
        for successor in block.successors:
            predecessors[successor].append(label)
    for head, block in blocks.items():
        pending = [label for label in predecessors[head] if position[label] >= position[head]]
        if not pending:
            continue
        inside = {head}
        while pending:
            label = pending.pop()
            if label not in inside:
                inside.add(label)
                pending += predecessors[label]
        block.loop_variables = {
            step.target for label in inside for step in blocks[label].steps if step.target
        }
