"""Type inference for one function. Constants are types, so it also folds them and drops dead branches."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, TypeVar

from numba_ka import language as ka
from numba_ka.numba_bridge.statements import UNDEFINED
from numba_ka.typing.asserts import explaining
from numba_ka.typing.constants import type_of
from numba_ka.typing.explanations import name_of
from numba_ka.typing.operations import Operation
from numba_ka.typing.steps import Block, Body, Load, Step, Syntax, live_before
from numba_ka.typing.types import (
    FRESH,
    NONE,
    Array,
    Closure,
    Composite,
    Conflict,
    Cursor,
    Known,
    List,
    Nest,
    Refusal,
    TooLarge,
    Tuple,
    Type,
    describe,
    expect,
    is_number,
    references_in,
    widened,
)

if TYPE_CHECKING:
    from numba_ka.typing.typer import Typer

T = TypeVar("T")
Variables = dict[str, Type]
_MOST_ROUNDS = 200
_BARRIERS = (ka.synchronize, ka.fence, ka.subgroup.synchronize)


@dataclass(eq=False)
class TypedFunction:
    """A function with a type for each reachable step. Captured variables follow the `arguments` proper."""

    body: Body
    arguments: Variables
    result: Type = NONE
    entries: dict[int, Variables] = field(default_factory=dict)
    successors: dict[int, tuple[int, ...]] = field(default_factory=dict)
    operations: dict[Step, Operation] = field(default_factory=dict)
    returns: list[tuple[Block, Type]] = field(default_factory=list)

    def typed_steps(self) -> Iterator[tuple[Step, Type]]:
        """Each reachable step with its result's type."""
        return ((step, operation.result) for step, operation in self.operations.items())


class MustUnroll(Exception):
    """The loop that makes `test` needs a copy of its body for each of `count` items."""

    def __init__(self, test: Step, count: int) -> None:
        self.test = test
        self.count = count


class MustNest(Exception):
    """The loop that makes `test` stands for `depth` loops, one inside the other."""

    def __init__(self, test: Step, depth: int) -> None:
        self.test = test
        self.depth = depth


def spread(step: Step, operands: list[T], members: Callable[[T], Sequence[T]]) -> list[T]:
    """The operands of `step`, with the starred one replaced by its members."""
    if not step.starred:
        return operands
    star = len(operands) - len(step.keywords) - 1
    return [*operands[:star], *members(operands[star]), *operands[star + 1 :]]


def cell_name(index: int) -> str:
    return f"cell.{index}"


def conflict_refusal(subject: str, conflict: Conflict) -> Refusal:
    if all(isinstance(type_, List) for type_ in conflict.types):
        return Refusal(
            "a kernel has no heap, so the length of a list must be known at compile time. "
            "Use np.where(), a loop, or a generator, as in sum(... for ... if ...)."
        )
    kinds = list(dict.fromkeys(map(describe, conflict.types)))
    if len(kinds) == 1:
        kinds = [f"one {kinds[0]}", "another"]
    remedy = "Give it one type, or make the choice depend on a `ka.Static` argument."
    if any(map(is_number, conflict.types)) and any(isinstance(type_, Array) for type_ in conflict.types):
        remedy += " A total of arrays must start as an array, such as np.zeros(3)."
    return Refusal(
        f"{subject} may be {' or '.join(kinds)}, depending on values known only at run time. {remedy}"
    )


class Inference:
    """Visits the blocks in order, again and again, until what flows back around each loop has settled."""

    def __init__(self, typer: Typer, body: Body, arguments: Variables) -> None:
        self.typer = typer
        self.body = body
        self.arguments = arguments
        self.calls = typer.size.copies
        self.backward: dict[int, dict[int, Variables]] = {}

    def run(self) -> TypedFunction:
        size = self.typer.size.operations
        for _ in range(_MOST_ROUNDS):
            self.typer.size.operations = size  # only the last round counts
            before = {head: dict(edges) for head, edges in self.backward.items()}
            typed, refusals = self._round()
            if self.backward == before:
                break
        else:
            first = next(iter(self.body.blocks.values()))
            raise Refusal("the types in a loop never settle.").within(self.body.frame(first.loc))
        # Only now is a refusal certain: an earlier round had not yet seen every assignment.
        if refusals:
            raise refusals[0]
        if typed.returns:
            typed.result = self.typer.rules.merge([type_ for _, type_ in typed.returns])
        if isinstance(typed.result, Conflict):
            frame = self.body.frame(typed.returns[-1][0].loc)
            raise self._conflict("the returned value", typed.result).within(frame)
        return typed

    def _round(self) -> tuple[TypedFunction, list[Refusal]]:
        typed = TypedFunction(self.body, self.arguments)
        refusals = []
        forward = {next(iter(self.body.blocks)): [self.arguments]}
        for label, block in self.body.blocks.items():
            if label not in forward:
                continue
            typed.entries[label] = self._entry(label, forward[label])
            variables = dict(typed.entries[label])
            try:
                typed.successors[label] = self._visit(block, variables, typed)
            except TooLarge:
                raise
            except Refusal as refusal:
                refusals.append(refusal)
                continue
            for successor in typed.successors[label]:
                if successor in typed.entries:
                    self.backward.setdefault(successor, {})[label] = variables
                else:
                    forward.setdefault(successor, []).append(variables)
        return typed, refusals

    def _entry(self, label: int, edges: list[Variables]) -> Variables:
        block = self.body.blocks[label]
        merge = self.typer.rules.merge
        entry = {}
        for name in sorted(block.live):
            types = [edge[name] for edge in edges if name in edge]
            if block.loop_variables and name in block.loop_variables:
                types = [widened(merge(types))] if types else []
                types += [edge[name] for edge in self.backward.get(label, {}).values() if name in edge]
            if types:
                entry[name] = types[0] if len(types) == 1 else merge(types)
        return entry

    def _visit(self, block: Block, variables: Variables, typed: TypedFunction) -> tuple[int, ...]:
        for step in block.steps:
            self.typer.size.copies = self.calls * step.copies
            try:
                operation = self._operation(step, variables)
                self._check_not_dropped(step, block, operation.result)
                if step.target in self.body.function.__code__.co_cellvars:
                    self._check_not_captured(step, block, variables)
            except Refusal as refusal:
                raise refusal.within(self.body.frame(step.loc)) from refusal.__cause__
            typed.operations[step] = operation
            if step.target:
                variables[step.target] = operation.result
        if block.value is None:
            return block.successors
        value = variables[block.value]
        if not block.successors:
            typed.returns.append((block, value))
        elif isinstance(value, Known):
            return (block.successors[0 if value.value else 1],)
        return block.successors

    def _operation(self, step: Step, variables: Variables) -> Operation:
        operands = [self._read(operand, variables) for operand in step.operands]
        if explanation := explaining(self.typer, step, operands, self.body):
            return explanation
        if isinstance(step.function, Load):
            return self._load(step.function)
        if (
            step.function is Syntax.HAS_NEXT
            and isinstance(operands[0], Cursor)
            and operands[0].tag is not None
        ):
            raise MustUnroll(step, operands[0].tag)
        if step.function is Syntax.HAS_NEXT and step.is_written_out:
            raise MustUnroll(step, self._rounds(operands[0]))
        if step.function is Syntax.HAS_NEXT and isinstance(operands[0], Nest):
            raise MustNest(step, len(expect(operands[0].members[0], Composite).members))
        if step.function is Syntax.COPY:
            return Operation(operands[0], lambda code, value: value)
        return self.typer.resolve(step.function, spread(step, operands, _members), step.keywords)

    def _rounds(self, cursor: Type) -> int:
        """Of a comprehension's loop."""
        length = self.typer.result(len, cursor.members[-1]) if isinstance(cursor, Cursor) else None
        if isinstance(length, Known):
            return int(length.value)
        self.typer.demands.lacks_a_number = True
        raise Refusal(
            "a kernel has no heap, so the length of a comprehension must be known at compile time. "
            "Loop over a tuple, a small array or a constant range, or use a generator expression."
        )

    def _read(self, operand: str | Known, variables: Variables) -> Type:
        if isinstance(operand, Known):
            return type_of(operand.value, freeze=True)
        type_ = variables.get(operand)
        if type_ is None:
            raise Refusal(f"`{self.body.spelling(operand)}` is read before it is assigned.")
        if isinstance(type_, Conflict):
            subject = "this value" if operand.startswith("$") else f"`{self.body.spelling(operand)}`"
            raise self._conflict(subject, type_)
        return type_

    def _conflict(self, subject: str, conflict: Conflict) -> Refusal:
        """Arrays that differ in dtype may yet merge, once their shapes are known."""
        arrays = [found for type_ in conflict.types for found in references_in(type_)]
        if any(FRESH in array.origins for array in arrays):
            self.typer.demands.ask(e for array in arrays if isinstance(array, Array) for e in array.shape)
        return conflict_refusal(subject, conflict)

    def _load(self, load: Load) -> Operation:
        if load.cell is not None and cell_name(load.cell) in self.arguments:
            name = cell_name(load.cell)
            return Operation(self.arguments[name], lambda code: code.arguments[name])
        if load.value is UNDEFINED:
            raise Refusal(f"the name `{load.name}` is not defined.")
        return self.typer.constant(load.value, f"`{load.name}`", self.body.function)

    def _check_not_dropped(self, step: Step, block: Block, result: Type) -> None:
        """A bare `ka.synchronize` is valid Python, and would silently be no barrier."""
        if not isinstance(result, Known) or not str(step.target).startswith("$"):
            return
        if not any(result.value is barrier for barrier in _BARRIERS):
            return
        if step.target not in live_before(
            block.steps[block.steps.index(step) + 1 :], block, self.body.blocks
        ):
            raise Refusal(f"this does nothing without parentheses. Write {name_of(result.value)}.")

    def _check_not_captured(self, step: Step, block: Block, variables: Variables) -> None:
        """A nested function keeps the values that it captured, so they must not change while it is in use."""
        later = block.steps[block.steps.index(step) + 1 :]
        for name in live_before(later, block, self.body.blocks) - {step.target}:
            if _captures(variables.get(name), step.target, self.body.function):
                raise Refusal(
                    f"`{step.target}` is assigned after a nested function captured it. "
                    "Pass it to that function as an argument."
                )


def _captures(type_: Type | None, name: str | None, parent: Any) -> bool:
    if isinstance(type_, Closure) and type_.tag.parent.value is parent and name in type_.tag.code.co_freevars:
        return True
    return isinstance(type_, Composite) and any(_captures(member, name, parent) for member in type_.members)


def _members(type_: Type) -> Sequence[Type]:
    return expect(type_, Tuple).members
