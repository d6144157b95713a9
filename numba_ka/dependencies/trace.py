"""The reads of one compile in their order, which can be made again: later, or in another process."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Hashable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, Generic, NamedTuple, TypeVar

from numba_ka.dependencies import snapshot
from numba_ka.dependencies.descriptions import Describer, Identity, digest, is_array
from numba_ka.dependencies.global_arrays import GlobalArray
from numba_ka.dependencies.reads import Reading, choice, contents, everything, global_array
from numba_ka.dependencies.watches import Watches, alike, watch_items
from numba_ka.numba_bridge import library

V = TypeVar("V")


@dataclass(frozen=True)
class _Literal:
    description: Hashable
    value: Any = field(compare=False, repr=False)
    portable: bool = True


@dataclass(frozen=True)
class _Items:
    cls: int | None  # of a named tuple
    items: tuple[Operand, ...]


# An int is the number of an object that a root or an earlier read gave.
Operand = int | _Literal | _Items


class Read(NamedTuple):
    kind: Callable[..., Reading]
    operands: tuple[Operand, ...]

    def __repr__(self) -> str:
        return f"{self.kind.__name__}{self.operands}"


# Each read, with the count of new objects that it gave.
Script = tuple[tuple[Read, int], ...]


class Step(NamedTuple):
    read: Read
    value: Any
    outcome: Hashable  # the description of the value
    objects: list[Any]  # those that were new
    watches: Watches
    of_arguments: bool  # whether other arguments might lead to another value


class Trace:
    """It starts from `roots`: a kernel's function, and then the constants among its arguments."""

    def __init__(self, roots: Sequence[Any]) -> None:
        self.roots = roots
        self.steps: list[Step] = []
        self._describer = describer = Describer()
        function = describer.describe(roots[0])
        first = len(describer.objects)
        self._start = function, *map(describer.describe, roots[1:])
        self._of_arguments = set(range(first, len(describer.objects)))

    @property
    def script(self) -> Script:
        return tuple((step.read, len(step.objects)) for step in self.steps)

    @property
    def outcomes(self) -> Hashable:
        return self._start, *(step.outcome for step in self.steps)

    @property
    def digest(self) -> str | None:
        """The same in every process, or None if another could not make these reads."""
        return digest((self.script, self.outcomes)) if self._describer.portable else None

    @property
    def global_arrays(self) -> list[GlobalArray]:
        """In the order in which a launch passes them."""
        return [GlobalArray(*step.value) for step in self.steps if step.read.kind is global_array]

    @property
    def arrays(self) -> list[Any]:
        """All that the roots and the reads gave."""
        return list(filter(is_array, self._describer.objects))

    def watches(self, *, of_arguments: bool) -> Watches:
        steps = (step for step in self.steps if step.of_arguments == of_arguments)
        return {key: test for step in steps for key, test in step.watches.items()}

    def knows(self, value: object) -> bool:
        """Whether `value` is or holds an object that the roots or the reads gave."""
        if isinstance(value, tuple) and (self.knows(type(value)) or any(map(self.knows, value))):
            return True
        return id(value) in self._describer.numbers

    def operand(self, value: Any) -> Operand:
        """How a replay finds `value`."""
        numbers = self._describer.numbers
        if id(value) in numbers:
            return numbers[id(value)]
        if type(value) is tuple or (isinstance(value, tuple) and id(type(value)) in numbers):
            return _Items(numbers.get(id(type(value))), tuple(map(self.operand, value)))
        if library.is_type(value):
            return _Literal(value, value)
        describer = Describer()
        description = describer.describe(value)
        if describer.objects:  # no read led to it
            return _Literal(Identity(value), value, portable=False)
        return _Literal(description, value)

    def operands(self, read: Read) -> list[Any]:
        return list(map(self._value, read.operands))

    def _value(self, operand: Operand) -> Any:
        if isinstance(operand, int):
            self._describer.met_again.append(operand)
            return self._describer.objects[operand]
        if isinstance(operand, _Literal):
            self._describer.portable &= operand.portable
            return operand.value
        cls = tuple if operand.cls is None else self._value(operand.cls)
        return tuple.__new__(cls, map(self._value, operand.items))

    def perform(self, read: Read, earlier: Step | None = None) -> Step:
        """`earlier` is the same read, made with other arguments."""
        describer = self._describer
        describer.met_again.clear()
        value, watches = snapshot.perform(read.kind, self.operands(read))
        if earlier is not None and read.kind is choice:
            # An overload may make an intrinsic anew each time, which would be described as another.
            with suppress(RecursionError, ValueError):  # a closure holds itself, or has an empty cell
                value = earlier.value if alike(value, earlier.value) else value
        first, describer.with_contents = len(describer.objects), read.kind in (contents, everything)
        outcome = "objection" if isinstance(value, Exception) else describer.describe(value)
        while describer.namespaces:
            watches = watches | watch_items(describer.namespaces.pop())
        if of_arguments := earlier is not None or not self._of_arguments.isdisjoint(describer.met_again):
            self._of_arguments.update(range(first, len(describer.objects)))
        self.steps.append(
            step := Step(read, value, outcome, describer.objects[first:], watches, of_arguments)
        )
        return step

    def replay(self, script: Script) -> bool:
        """Make these reads, unless it shows on the way that they do not fit."""
        try:
            return all(len(self.perform(read).objects) == count for read, count in script)
        except Exception:  # the compile that follows will report it, if it gets that far
            return False

    def follow(self, earlier: Trace) -> bool:
        """Replay with other arguments. The caller knows that the rest of `earlier` still holds."""
        describer, known = self._describer, self._describer.numbers.keys()
        describer.portable &= earlier._describer.portable
        try:
            for step in earlier.steps:
                if step.of_arguments or (step.objects and not known.isdisjoint(map(id, step.objects))):
                    if len(self.perform(step.read, step).objects) != len(step.objects):
                        return False
                else:
                    self.steps.append(step)
                    for value in step.objects:
                        describer.add(value)
        except Exception:
            return False
        return True


class Match(NamedTuple, Generic[V]):
    value: V
    trace: Trace
    siblings: dict[Hashable, V]  # the values for all outcomes of the same reads

    def with_roots(self, roots: Sequence[Any]) -> Match[V] | None:
        """A shorter way than `Table.find`, while the watches that are not of arguments hold."""
        trace = Trace(roots)
        value = self.siblings.get(trace.outcomes) if trace.follow(self.trace) else None
        return None if value is None else Match(value, trace, self.siblings)


class Table(Generic[V]):
    """Values that depend on a key and on reads. Beyond `capacity`, the oldest is dropped."""

    def __init__(self, capacity: int) -> None:
        self._capacity = capacity
        self._scripts: dict[Hashable, dict[Script, dict[Hashable, V]]] = {}
        self._order: deque[tuple[Hashable, Script, Hashable]] = deque()

    def find(self, key: Hashable, roots: Sequence[Any]) -> Match[V] | None:
        for script, values in reversed(tuple(self._scripts.get(key, {}).items())):
            trace = Trace(roots)
            if trace.replay(script) and (value := values.get(trace.outcomes)) is not None:
                return Match(value, trace, values)
        return None

    def add(self, key: Hashable, trace: Trace, value: V) -> Match[V]:
        """One thread at a time may add."""
        script, outcomes = trace.script, trace.outcomes
        values = self._scripts.setdefault(key, {}).setdefault(script, {})
        if outcomes not in values:
            self._order.append((key, script, outcomes))
        values[outcomes] = value
        if len(self._order) > self._capacity:
            self._drop(*self._order.popleft())
        return Match(value, trace, values)

    def _drop(self, key: Hashable, script: Script, outcomes: Hashable) -> None:
        scripts = self._scripts[key]
        del scripts[script][outcomes]
        if not scripts[script]:
            del scripts[script]
        if not scripts:
            del self._scripts[key]
