"""Turns modules written in the vocabulary of `words` into LLVM IR.

It reads their bytecode, since an install may have no source.
"""

from __future__ import annotations

import operator
from collections import Counter
from collections.abc import Iterable, Mapping
from types import FunctionType
from typing import Any, NamedTuple

from llvmlite import ir

from numba_ka.native.intrinsics import POINTER, WORD, Intrinsics
from numba_ka.native.words import Record
from numba_ka.typing.steps import Block, Body, Load, Step, Syntax

_ARITHMETIC = {
    getattr(operator, f"__{prefix}{name}__"): instruction
    for name, instruction in {
        **{"add": "add", "sub": "sub", "mul": "mul", "floordiv": "udiv", "mod": "urem"},
        **{"and": "and_", "or": "or_", "xor": "xor", "lshift": "shl", "rshift": "lshr"},
    }.items()
    for prefix in ("", "i")
}
_COMPARISONS = {
    **{operator.eq: "==", operator.ne: "!=", operator.lt: "<"},
    **{operator.le: "<=", operator.gt: ">", operator.ge: ">="},
}


def translate(
    sources: Iterable[FunctionType], triple: str, exported: Iterable[str], c_functions: Mapping[str, str]
) -> str:
    """One LLVM module with these functions; only `exported` ones are visible outside it."""
    output = ir.Module("numba_ka.native")
    output.triple = triple
    bodies = []
    for source in sources:
        body, name = Body(source), source.__name__
        function = ir.Function(output, ir.FunctionType(WORD, [WORD] * len(body.parameters)), name)
        function.linkage = "" if name in exported else "internal"
        function.attributes.add("nounwind")
        bodies.append((function, body))
    offsets = _field_offsets()
    for function, body in bodies:
        _Writer(function, body, offsets, c_functions).write()
    return str(output)


def _field_offsets() -> dict[str, int]:
    offsets: dict[str, int] = {}
    for record in Record.__subclasses__():
        for name, *_ in record._fields_:
            assert name not in offsets, f"two records have a field {name!r}"
            offsets[name] = getattr(record, name).offset
    return offsets


def _no_unrolling(module: ir.Module) -> ir.MDValue:
    """The loops here run a few rounds, so unrolling them would only slow the first launch."""
    hint = module.add_metadata(["llvm.loop.unroll.disable"])
    loop = module.add_metadata([hint])
    loop.operands = loop, hint
    return loop


class _Range(NamedTuple):
    counter: ir.Value  # the address of the next number
    stop: ir.Value


class _Writer(Intrinsics):
    """A value is a word, a `_Range`, or the name of something to call."""

    def __init__(
        self, function: ir.Function, body: Body, offsets: dict[str, int], c_functions: Mapping[str, str]
    ) -> None:
        super().__init__(function, c_functions)
        self.body = body
        self.offsets = offsets
        self.values: dict[str, Any] = dict(zip(body.parameters, function.args, strict=True))
        self.places: dict[str | None, ir.Value] = {}  # where a field or an item was loaded from
        self.landings: dict[int, ir.Block] = {}
        steps = [step for block in body.blocks.values() for step in block.steps]
        # A temporary that is assigned once needs no memory.
        self.variables = {
            name: self.builder.alloca(WORD)
            for name, count in Counter(step.target for step in steps).items()
            if name and (count > 1 or not name.startswith("$"))
        }
        self.counters = {step: self.builder.alloca(WORD) for step in steps if step.function is Syntax.ITERATE}

    def write(self) -> None:
        self.builder.branch(self.landing(next(iter(self.body.blocks))))
        for label, block in self.body.blocks.items():
            if label in self.landings:
                self.builder.position_at_end(self.landings[label])
                for step in block.steps:
                    self.assign(step.target, self.evaluate(step))
                self.leave(block)

    def landing(self, label: int) -> ir.Block:
        if label not in self.landings:
            self.landings[label] = self.function.append_basic_block()
        return self.landings[label]

    def leave(self, block: Block) -> None:
        if len(block.successors) == 1:
            (label,) = block.successors
            jump = self.builder.branch(self.landing(label))
            if self.landings[label].is_terminated:
                jump.set_metadata("llvm.loop", _no_unrolling(self.function.module))
            return
        value = self.word(block.value)
        if not block.successors:
            self.builder.ret(value)
        elif isinstance(value, ir.Constant):  # the other branch may not link on this system
            self.builder.branch(self.landing(block.successors[not value.constant]))
        else:
            self.builder.cbranch(
                self.builder.icmp_signed("!=", value, WORD(0)), *map(self.landing, block.successors)
            )

    def assign(self, name: str | None, value: Any) -> None:
        if name in self.variables and isinstance(value, ir.Value):
            self.builder.store(value, self.variables[name])
        elif name:
            self.values[name] = value

    def read(self, name: Any) -> Any:
        return self.values[name] if name in self.values else self.builder.load(self.variables[name], typ=WORD)

    def word(self, name: Any) -> ir.Value:
        value = self.read(name)
        if isinstance(value, str):
            return self.builder.ptrtoint(self.function.module.get_global(value), WORD)
        return value

    def place(self, step: Step) -> ir.Value:
        owner, key, *_ = step.operands
        if isinstance(key, str):
            offset = self.builder.mul(self.word(key), WORD(8))
        else:
            offset = WORD(self.offsets[key.value])
        return self.builder.inttoptr(self.builder.add(self.word(owner), offset), POINTER)

    def evaluate(self, step: Step) -> Any:
        builder, function = self.builder, step.function
        operands: tuple[Any, ...] = step.operands
        if isinstance(function, Load):
            if isinstance(function.value, int) or not function.name:
                return WORD(int(function.value or 0))
            return getattr(function.value, "__name__", function.name)
        if function is Syntax.COPY:
            return self.read(operands[0])
        if function is Syntax.CALL:
            return self.call(self.read(operands[0]), operands[1:])
        if function is getattr and self.values.get(operands[0]) == "c":
            return f"c.{operands[1].value}"
        if function in (getattr, operator.getitem):
            self.places[step.target] = self.place(step)
            return builder.load(self.places[step.target], typ=WORD)
        if function in (setattr, operator.setitem):
            return builder.store(self.word(operands[2]), self.place(step))
        if function in (Syntax.ITERATE, Syntax.HAS_NEXT, Syntax.NEXT):
            return self.iterate(step, self.read(operands[0]))
        if function in _ARITHMETIC:
            return getattr(builder, _ARITHMETIC[function])(*map(self.word, operands))
        if function in _COMPARISONS:
            return self.compare(_COMPARISONS[function], *map(self.word, operands))
        if function is operator.not_:
            return self.compare("==", self.word(operands[0]), WORD(0))
        if function is operator.neg:
            return builder.neg(self.word(operands[0]))
        raise SyntaxError(f"native code cannot contain {function}:\n{self.body.frame(step.loc)}")

    def compare(self, how: str, left: ir.Value, right: ir.Value) -> ir.Value:
        return self.builder.zext(self.builder.icmp_signed(how, left, right), WORD)

    def iterate(self, step: Step, numbers: Any) -> Any:
        if step.function is Syntax.ITERATE:
            start, stop = numbers
            self.builder.store(start, self.counters[step])
            return _Range(self.counters[step], stop)
        number = self.builder.load(numbers.counter, typ=WORD)
        if step.function is Syntax.HAS_NEXT:
            return self.compare("<", number, numbers.stop)
        self.builder.store(self.builder.add(number, WORD(1)), numbers.counter)
        return number

    def call(self, name: str, operands: tuple[str, ...]) -> Any:
        if name.startswith("atomic_"):
            return self.atomic(name, self.places[operands[0]], *map(self.word, operands[1:]))
        arguments = list(map(self.word, operands))
        if name == "bool":
            (value,) = arguments
            is_known = isinstance(value, ir.Constant)
            return WORD(int(bool(value.constant))) if is_known else self.compare("!=", value, WORD(0))
        if name == "range":  # it has no step
            return arguments if len(arguments) > 1 else [WORD(0), *arguments]
        if name.startswith("c."):
            return self.call_c(name.removeprefix("c."), arguments)
        if intrinsic := getattr(self, f"emit_{name}", None):
            return intrinsic(*arguments)
        return self.builder.call(self.function.module.get_global(name), arguments)
