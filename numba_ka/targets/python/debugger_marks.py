"""Has the front end mark where the user's lines start and where their variables are written and read.

A mark is a call of an empty function, so the same module still gives the program's facts and refusals.
"""

from __future__ import annotations

from typing import Any, NamedTuple

from llvmlite import ir

from numba_ka.ir.program import ENTRY_NAME
from numba_ka.lowering.builtins.calls import is_breakpoint
from numba_ka.lowering.emit.functions import FunctionWriter, Unit, Values
from numba_ka.lowering.emit.values import I64, VOID, TypedValue, make, zero
from numba_ka.targets.python.tracing import is_ours
from numba_ka.typing.bytecode import is_generator_expression
from numba_ka.typing.inference import TypedFunction, cell_name
from numba_ka.typing.steps import Step, Syntax
from numba_ka.typing.typer import Typer, is_library
from numba_ka.typing.types import NONE, Conflict, Known, Reference, Type, is_real

MARK_PREFIX = "mark."


class Mark(NamedTuple):
    """`kind` is one of:

    line    a line of the source starts
    stop    `breakpoint()`; the type is the function
    keep    a parameter has been bound by the call
    write   the variable gets the value whose parts follow
    read    the number that follows, unless the user has since changed the variable in a debugger
    """

    kind: str
    variable: str = ""
    type: Type = NONE


class WatchedUnit(Unit):
    def __init__(self, typer: Typer) -> None:
        super().__init__(typer)
        self.marks: list[Mark] = []

    def is_visible(self, typed: TypedFunction) -> bool:
        """Whether debuggers see this function: it is the kernel or the user's own."""
        function = typed.body.function
        is_hidden = (
            is_ours(function.__globals__)
            or is_library(function)
            or is_generator_expression(function.__code__)
        )
        return self.functions[typed].name == ENTRY_NAME or not is_hidden

    def writer(self, typed: TypedFunction, function: Any) -> FunctionWriter:
        return (_WatchingWriter if self.is_visible(typed) else FunctionWriter)(self, typed, function)

    def marker(self, result: Any) -> Any:
        """A function of a mark's number and any parts. With a result, it gives back its one part."""
        name = f"{MARK_PREFIX}{result}"
        if name not in self.module.globals:
            gives = result != VOID
            function = ir.Function(
                self.module, ir.FunctionType(result, [I64, result][: 1 + gives], not gives), name
            )
            function.linkage = "internal"
            function.attributes.add("alwaysinline")
            builder = ir.IRBuilder(function.append_basic_block())
            builder.ret(function.args[1]) if gives else builder.ret_void()
        return self.module.globals[name]


class _WatchingWriter(FunctionWriter):
    def __init__(self, unit: WatchedUnit, typed: TypedFunction, function: Any) -> None:
        super().__init__(unit, typed, function)
        self.unit = unit
        self.source = code = typed.body.function.__code__
        self.names = set(filter(str.isidentifier, code.co_varnames + code.co_cellvars))
        self.line: int | None = None

    def write(self, arguments: list[TypedValue]) -> None:
        given = dict(zip(self.typed.arguments, arguments, strict=True))
        cells = self.typed.body.function.__closure__ or ()
        for index, (name, cell) in enumerate(zip(self.source.co_freevars, cells, strict=True)):
            try:
                value = given.get(cell_name(index)) or TypedValue(Known(cell.cell_contents))
            except ValueError:  # not yet assigned, and read only in code that cannot run
                continue
            self._mark(Mark("write", name, value.type), *value.parts)
        super().write(arguments)

    def _mark(self, mark: Mark, *parts: Any) -> Any:
        self.unit.marks.append(mark)
        marker = self.unit.marker(parts[0].type if mark.kind == "read" else VOID)
        return self.builder.call(marker, [I64(len(self.unit.marks) - 1), *parts])

    def _variable(self, name: str | None) -> str | None:
        """The user's name for one of Numba's, which may end in a version."""
        variable = (name or "").partition(".")[0]
        return variable if variable in self.names and name not in self.typed.arguments else None

    def _edited(self, name: str, value: TypedValue) -> TypedValue:
        variable = self._variable(name)
        if variable is None or isinstance(value.type, Known) or not is_real(value.type):
            return value
        return make(value.type, self._mark(Mark("read", variable, value.type), value.ll))

    def _show(self, name: str | None, value: TypedValue) -> None:
        if variable := self._variable(name):
            self._mark(Mark("write", variable, value.type), *value.parts)

    def _write_step(self, step: Step, values: Values) -> None:
        self._locate(step.loc.line, step.loc.col or 0)
        if step.function is Syntax.COPY and step.operands[0] in self.typed.body.parameters:
            super()._write_step(step, values)
            self._mark(Mark("keep", str(step.target).partition(".")[0]))
            return
        if step.loc.line != self.line:
            self.line = step.loc.line
            self._mark(Mark("line"))
        scope = {name: self._edited(name, values[name]) for name in step.variables}
        callee = scope[step.variables[0]].type if step.function is Syntax.CALL else None
        if isinstance(callee, Known) and is_breakpoint(callee.value):
            self._mark(Mark("stop", type=callee))
            scope[str(step.target)] = TypedValue(NONE)
        else:
            super()._write_step(step, scope)
        if step.target:
            values[step.target] = scope[step.target]
            self._show(step.target, scope[step.target])

    def _jump(self, label: int, values: Values) -> None:
        """Where paths merge, a variable takes the merged type, as `acc = 0.0` does at a loop."""
        values = dict(values)
        for name, type_ in self.typed.entries[label].items():
            if not self._variable(name) or isinstance(type_, Conflict | Reference):
                continue
            if name not in values:
                self._show(name, zero(type_))
            elif values[name].type != type_:
                values[name] = self._edited(name, self.code.convert(values[name], type_))
                self._show(name, values[name])
        self.line = None
        super()._jump(label, values)
