"""Finds the values and arrays that take part in a derivative, and refuses what has none.

A value takes part, or is *active*, if it depends on a `ka.Dual` and a `ka.Dual` depends on it.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator

from numba_ka import element_types
from numba_ka.errors import CompileError, format_location
from numba_ka.ir.derivatives.linear import differentiable_operands, rule_of
from numba_ka.ir.derivatives.memory import Memory
from numba_ka.ir.derivatives.pointers import root_of
from numba_ka.ir.derivatives.slices import Slice
from numba_ka.ir.matmul import Matmul
from numba_ka.ir.model import FLOATS, Buffer, Const, Instr, Param, Value
from numba_ka.ir.ops import ACCESSES, ATOMICS, OPS, accessed_type, pointers_read, pointers_written

_ESCAPES = "Wrap the value in ka.stop_gradient(), or put this in a @ka.function with its own .derivative."
_TOO_NARROW = (
    "This line stores a value that takes part in the derivative in 16 bits, and it is read back. "
    "Keep it in float32, or wrap it in ka.stop_gradient()."
)
_UNDERIVABLE = {
    "argument": (
        "This helper's result depends on an argument that takes part in the derivative, but its .derivative "
        "gives None for that. Return the partial derivative, or wrap the argument in ka.stop_gradient()."
    ),
    "phase": (
        "The vectors of a complex matrix's eigh or svd have a free phase, and so no derivative. "
        "Use the values alone, or wrap the vectors in ka.stop_gradient()."
    ),
}
_ATOMIC_NAMES = {"fadd": "add", "xchg": "exch", "and": "and_", "or": "or_"}


def atomic_name(instr: Instr) -> str:
    if instr.op != "atomic":
        return f"ka.atomic.{instr.op.removeprefix('atomic_')}"
    name = instr.variant[1:] if instr.variant[1:] in ("min", "max") else instr.variant
    return f"ka.atomic.{_ATOMIC_NAMES.get(name, name)}"


def _closure(start: Iterable[Value], onward: Callable[[Value], Iterable[Value]]) -> set[Value]:
    found, pending = set[Value](), list(start)
    while pending:
        if (value := pending.pop()) not in found:
            found.add(value)
            pending += onward(value)
    return found


class Activity:
    """A graph of values, arrays and writes. Derivatives pass along its edges, but for the *barred* ones."""

    def __init__(self, memory: Memory, duals: Collection[Param], name_of: Callable[[Param], str]) -> None:
        self.memory, self.duals, self._name_of = memory, duals, name_of
        function = memory.regions.function
        self._punned = {root_of(i.args[0]) for i in function.instructions() if i.op == "punned"}
        self._uses = function.use_counts()
        self._integers: dict[Value, Value] = defaultdict(Value)  # stands for those in a buffer
        self._sources: dict[Value, list[Value]] = defaultdict(list)
        self._barred: dict[tuple[Value, Value], tuple[Instr, str]] = {}
        for instr in function.instructions():
            self._connect(instr)
        targets: dict[Value, list[Value]] = defaultdict(list)
        for target, sources in self._sources.items():
            for source in sources:
                targets[source].append(target)
        varied = _closure(duals, targets.__getitem__)
        self._active = varied & _closure(duals, lambda value: self._sources.get(value, ()))
        for root in filter(self.__contains__, list(memory.writes)):
            for write in memory.writes[root]:
                if self._part(write, root) is root and (message := _problem_of_write(write)):
                    raise CompileError(message, location=write.location)
        for edge, (instr, message) in self._barred.items():
            if all(map(self.__contains__, edge)):
                raise CompileError(message, location=instr.location)

    def __contains__(self, value: Value) -> bool:
        return value in self._active

    def operands(self, instr: Instr) -> list[Value]:
        """The active values and arrays that an instruction passes derivatives on from."""
        return list(filter(self.__contains__, self._sources.get(instr, ()))) if instr in self else []

    def writes_shadow(self, instr: Instr) -> bool:
        """Whether it writes floats to an active array, even constant ones."""
        roots = map(root_of, pointers_written(instr))
        return any(root in self and self._part(instr, root) is root for root in roots)

    def require_repeatable(self) -> None:
        """The reverse sweep runs the kernel again, and must meet the values of the caller's own launch."""
        regions, memory = self.memory.regions, self.memory
        needed = Slice([b for b in regions.flow.order if b in regions.live], memory.writes_before)
        needed.add(i for i in regions.function.instructions() if i in self or self.writes_shadow(i))
        for result in (arg for instr in needed.instrs for arg in instr.args):
            if isinstance(result, Instr) and result.op in ATOMICS and result in needed.instrs:
                others = [write for write in memory.writes[root_of(result.args[0])] if write.op != "store"]
                if others:
                    raise CompileError(
                        f"The result of {atomic_name(result)} depends on the order in which items run, and "
                        "the derivative depends on that result, so ka.vjp could not retrace your launch. "
                        "Save the results in one kernel, and differentiate a second that reads them.",
                        location=result.location,
                    )
        for write in filter(needed.instrs.__contains__, regions.function.instructions()):
            if _replaces(write) and self._has_rivals(write):
                raise CompileError(
                    f"Which item's {atomic_name(write)} prevails depends on the order in which items run, "
                    "and the derivative depends on that, so ka.vjp could not retrace your launch. Use "
                    "ka.atomic.min or max, or save the outcome in one kernel and differentiate a second.",
                    location=write.location,
                )

    def _has_rivals(self, write: Instr) -> bool:
        """Whether other items may put other values in its place. One constant is a flag, as good from any."""
        writes = list(filter(_replaces, self.memory.writes[root_of(write.args[0])]))
        is_flag = all(isinstance(w.args[-1], Const) and w.args[-1] == write.args[-1] for w in writes)
        return not (is_flag or self.memory.ownership.is_exclusive(write, writes))

    # The graph

    def _edge(self, source: Value, target: Value, barred: tuple[Instr, str] | None = None) -> None:
        self._sources[target].append(source)
        if barred is not None:
            self._barred[source, target] = barred

    def _has_shadow(self, root: Value) -> bool:
        return isinstance(root, Buffer) or root in self.duals

    def _connect(self, instr: Instr) -> None:
        for operand, problem in self._inputs(instr):
            self._edge(operand, instr, (instr, problem) if problem else None)
        for root in filter(self._has_shadow, map(root_of, pointers_written(instr))):
            if instr.op == "group_matmul" and Matmul.of(instr).types.out.stored not in FLOATS:
                self._edge(instr, self._integers[root], (instr, _TOO_NARROW))
            else:
                self._edge(instr, self._part(instr, root))
        is_blind = instr.op == "atomic" and not self._uses[instr]
        for root in () if is_blind else map(root_of, pointers_read(instr)):
            if not self._has_shadow(root):
                self._connect_through(instr, root)
            elif instr.op == "group_matmul":
                self._edge(root, instr)
                self._edge(self._integers[root], instr)
            elif (part := self._part(instr, root)) is root and (problem := _problem_of_read(instr)):
                self._edge(root, instr, (instr, problem))
            else:
                self._edge(part, instr)

    def _part(self, access: Instr, root: Value) -> Value:
        """Unless a view mixes them up, a buffer's integers are fields of their own, as in an argmin."""
        is_integer = access.op in ACCESSES and accessed_type(access) not in FLOATS
        return self._integers[root] if is_integer and root not in (*self.duals, *self._punned) else root

    def _inputs(self, instr: Instr) -> Iterator[tuple[Value, str]]:
        """The operands that a result or a write may depend on smoothly, or by their bits, and any problem."""
        op, numbers = OPS[instr.op], [arg for arg in instr.args if arg.type not in ("ptr", "i1")]
        if rule_of(instr):
            yield from ((arg, "") for arg in differentiable_operands(instr))
        elif instr.op == "underivable":
            yield instr.args[0], _UNDERIVABLE[instr.variant]
        elif instr.op == "shuffle":
            yield instr.args[0], ""
        elif instr.op in ("phi", "store", "atomic", "group_reduce", "subgroup_reduce"):
            yield from ((arg, "") for arg in numbers)
        elif instr.type not in ("i1", "ptr", "void") and instr.op not in ("fptosi", "fptoui"):
            yield from ((arg, _problem_of(instr) if arg.type in FLOATS else "") for arg in numbers)
        elif op.writes and instr.op != "group_matmul":
            yield from ((arg, _problem_of(instr)) for arg in numbers)

    def _connect_through(self, read: Instr, root: Value) -> None:
        """An argument that is no `ka.Dual` has nowhere to keep a derivative."""
        for write in self.memory.writes[root]:
            if isinstance(root, Param) and (read.op in ATOMICS or self.memory.may_follow(write, read, root)):
                name = self._name_of(root)
                message = (
                    f"This line reads back from {name} a value that takes part in the derivative, but "
                    f"{name} is no ka.Dual, so its derivative would be lost. Pass ka.Dual({name}, zeros) "
                    "in float32 or float64, or store ka.stop_gradient() of the value. It was written here:\n"
                    f"{format_location(write.location)}\nAnd it is read here:"
                )
                self._edge(write, read, (read, message))


def _replaces(instr: Instr) -> bool:
    return instr.op in ("atomic_store", "atomic_cas") or (instr.op, instr.attr) == ("atomic", "xchg")


def _problem_of_read(read: Instr) -> str:
    if read.op in ATOMICS:
        return (
            f"The result of {atomic_name(read)} on an array that takes part in the derivative has no "
            "derivative of its own. Ignore the result, or wrap it in ka.stop_gradient()."
        )
    if read.op == "load" and read.type not in FLOATS:
        return f"This line reads the bits of an array that takes part in the derivative. {_ESCAPES}"
    return "" if read.op == "load" else _problem_of(read)


def _problem_of_write(write: Instr) -> str:
    if write.op in ATOMICS and write.attr != "fadd":
        return (
            f"{atomic_name(write)} on an array that takes part in the derivative cannot be differentiated: "
            "only ka.atomic.add and sub can. Use those or a collective, or apply it to ka.stop_gradient() "
            "of the value in an array that is no ka.Dual."
        )
    if write.op == "store" and write.args[1].type not in FLOATS:
        return "This line writes bits to an array that takes part in the derivative. Store floats instead."
    return "" if write.op in ("store", "atomic", "group_matmul") else _problem_of(write)


def _problem_of(instr: Instr) -> str:
    if instr.op == "bitcast":
        return (
            "This line takes the bits of a value that takes part in the derivative, for a view or an atomic "
            f"exchange, and bits have no derivative. {_ESCAPES}"
        )
    if instr.op in element_types.CONVERSION_OPS:
        return _TOO_NARROW
    return f"The operation `{instr.operation}` on this line has no derivative. {_ESCAPES}"
