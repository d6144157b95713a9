"""Writes the LLVM instructions of one function, with what every operation needs to do so."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

import numpy as np
from llvmlite import ir

from numba_ka.ir.ops import OPS, Op
from numba_ka.lowering.emit.conversions import convert
from numba_ka.lowering.emit.global_arrays import passed_array
from numba_ka.lowering.emit.joins import mark_joins
from numba_ka.lowering.emit.values import I8, I64, POINTER, VOID, TypedValue, flatten, make, part_types
from numba_ka.typing.constants import type_of
from numba_ka.typing.global_arrays import PassedArray
from numba_ka.typing.operations import Operation
from numba_ka.typing.steps import Step, Syntax
from numba_ka.typing.types import Array, Known, Number, Tuple, Type

if TYPE_CHECKING:
    from numba_ka.lowering.emit.functions import Unit
    from numba_ka.typing.inference import TypedFunction

_FAST_FLAGS = ("contract", "reassoc", "arcp", "afn", "nsz")


def _attributes(op: Op) -> tuple[str, ...]:
    """`nomerge` keeps each call's own source position, by which barriers and allocations are known."""
    if op.pure:
        return "memory(none)", "nounwind", "willreturn"
    return *["convergent"] * bool(op.meets), "nomerge", "nounwind"


class _Freeze(ir.Instruction):
    def __init__(self, block: Any, value: Any) -> None:
        super().__init__(block, value.type, "freeze", [value])


class Emitter:
    def __init__(self, unit: Unit, typed: TypedFunction, builder: Any) -> None:
        self.unit = unit
        self.typed = typed
        self.builder = builder
        self.specialization = unit.typer.specialization
        self.arguments: dict[str, TypedValue] = {}
        self.step: Step | None = None
        self.table_entries: dict[Any, tuple[Sequence[Any], Any]] = {}  # the constants and index of each
        options = self.specialization.options
        self.checks_bounds = options.boundscheck or self.specialization.traits.checked
        self.float_flags: tuple[str, ...] = _FAST_FLAGS if options.fastmath else ("contract",)
        if typed.body.function.__globals__.get("KA_EXACT_FLOATS"):
            self.float_flags = ()

    def run(self, operation: Operation, values: Sequence[TypedValue]) -> TypedValue:
        result = operation.run(self, values)
        if isinstance(result, TypedValue):
            return self.convert(result, operation.result)
        return make(operation.result, result)

    def apply(self, function: Any, *arguments: Any) -> TypedValue:
        """Call what a kernel could call, on values or on Python constants."""
        values = [a if isinstance(a, TypedValue) else self.constant(a) for a in arguments]
        return self.run(self.unit.typer.resolve(function, [value.type for value in values]), values)

    def convert(self, value: TypedValue, type_: Type) -> TypedValue:
        return value if value.type == type_ else convert(self, value, type_)

    def scalar(self, value: TypedValue, number: Number) -> Any:
        """The LLVM value of a real number, converted to the type `number`."""
        return self.convert(value, number).ll

    def constant(self, value: Any, type_: Type | None = None) -> TypedValue:
        if isinstance(value, PassedArray):
            return passed_array(self, value)
        type_ = type_ or type_of(value, freeze=True)
        if isinstance(type_, Tuple):
            return make(type_, list(map(self.constant, value, type_.members)))
        if not isinstance(type_, Array):
            return TypedValue(type_)
        table = np.array(value, order="C")
        data = ir.Constant(ir.ArrayType(I8, table.nbytes), bytearray(table.tobytes()))
        module = self.builder.module
        variable = ir.GlobalVariable(module, data.type, module.get_unique_name("table"))
        variable.initializer, variable.linkage, variable.global_constant = data, "internal", True
        variable.align, variable.type = type_.alignment, POINTER
        return make(type_, variable, [I64(number) for number in (*table.shape, *table.strides)])

    def call(self, typed: TypedFunction, values: Sequence[TypedValue]) -> TypedValue:
        result = self.builder.call(self.unit.function(typed), list(flatten(list(values))))
        count = len(part_types(typed.result))
        parts = [result] if count == 1 else [self.builder.extract_value(result, n) for n in range(count)]
        value = make(typed.result, parts)
        return mark_joins(self, value) if len(typed.returns) > 1 else value

    def external(
        self, name: str, result: Any, operands: Sequence[Any], attributes: Sequence[str] = (), **flags: Any
    ) -> Any:
        function = self.builder.module.globals.get(name)
        if function is None:
            prefix, op = name.split(".")[:2]
            variadic = prefix == "ka" and OPS[op].signature.variadic and not OPS[op].pure
            parameters = [] if variadic else [operand.type for operand in operands]
            function = ir.Function(self.builder.module, ir.FunctionType(result, parameters, variadic), name)
            for attribute in attributes:
                set.add(function.attributes, attribute)  # llvmlite's own list of attributes lacks these
        return self.builder.call(function, operands, **flags)

    def primitive(self, name: str, result: Any = VOID, *operands: Any, **flags: Any) -> Any:
        """Call `ka.<name>`, where `name` may end in a variant and a type."""
        attributes = _attributes(OPS[name.partition(".")[0]])
        return self.external(f"ka.{name}", result, operands, attributes, **flags)

    def freeze(self, item: Any) -> Any:
        """Turn poison into an unspecified value."""
        instruction = _Freeze(self.builder.block, item)
        self.builder._insert(instruction)
        return instruction

    def select(self, condition: Any, yes: TypedValue, no: TypedValue) -> TypedValue:
        """One of two values of one type."""
        pairs = zip(yes.parts, no.parts, strict=True)
        return make(yes.type, [a if a is b else self.builder.select(condition, a, b) for a, b in pairs])

    def variable(self, initial: Any) -> Any:
        """The address of a stack slot that now holds `initial`."""
        entry = ir.IRBuilder()
        entry.position_at_start(self.builder.function.entry_basic_block)
        slot = entry.alloca(initial.type)
        slot.type = POINTER
        self.builder.store(initial, slot)
        return slot

    @contextmanager
    def failing_if(self, condition: Any) -> Iterator[None]:
        """The body reports an error, and the item ends."""
        failure, success = self.builder.append_basic_block("fail"), self.builder.append_basic_block("pass")
        self.builder.cbranch(condition, failure, success)
        self.builder.position_at_end(failure)
        yield
        self.builder.unreachable()
        self.builder.position_at_end(success)

    def raise_if(self, condition: Any, cls: type[BaseException], message: str) -> None:
        with self.failing_if(condition):
            self.apply(Syntax.RAISE, self.apply(cls, message))

    def subject(self) -> str:
        """How the source writes the first argument of the current step."""
        assert self.step is not None
        operands: Sequence[str | Known] = self.step.operands[self.step.function is Syntax.CALL :]
        return self.typed.body.spelling(operands[0]) if operands else "..."
