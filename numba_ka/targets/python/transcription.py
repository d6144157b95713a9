"""Turns each function of a kernel into a Python function.

The locals of a user's function are its own variables and `__ka__`, a list of all intermediate values, which
the variables mirror. The library's functions run while tracing is paused, and use plain locals.
Either way, value 0 is the item and value 1 is the chain of calls that led to the function.
"""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numba import types as nb

from numba_ka.element_types import CONVERSION_OPS
from numba_ka.interface.request import Request
from numba_ka.ir.analysis.cfg import reverse_postorder
from numba_ka.ir.model import Block, Buffer, Const, Function, Instr, Value, constant_of
from numba_ka.ir.ops import MEETINGS, OPS
from numba_ka.ir.passes.expand import expand_where
from numba_ka.ir.program import ENTRY_NAME, Facts, Program
from numba_ka.lowering.emit.values import part_types
from numba_ka.lowering.translate import translate
from numba_ka.source import Frame
from numba_ka.targets.python import arithmetic, display
from numba_ka.targets.python.arithmetic import formula, unseen
from numba_ka.targets.python.assembly import Listing
from numba_ka.targets.python.debugger_marks import WatchedUnit
from numba_ka.targets.python.ops import INVOKE, MARK, UNREACHABLE
from numba_ka.targets.python.read_functions import read_functions
from numba_ka.targets.python.script import Routine, Script
from numba_ka.typing.inference import TypedFunction
from numba_ka.typing.typer import Typer
from numba_ka.typing.types import Known, Type, as_number, expect, is_real

_LONGEST_EXPRESSION = 400  # characters; it also bounds the nesting, which Python limits


def transcribe(request: Request) -> tuple[Script, Program, str]:
    """The kernel as Python, the program that a compiled back end would start from, and its LLVM text."""
    units = []

    def make_unit(typer: Typer) -> WatchedUnit:
        units.append(WatchedUnit(typer))
        return units[0]

    if is_derivative := request.specialization.options.derivative is not None:
        traits = replace(request.specialization.traits, calls_definitions=False)
        request = replace(request, specialization=replace(request.specialization, traits=traits))
    module = translate(request.function, request.specialization, make_unit)
    program = request.program(module)
    kernel = _Kernel(request.name, units[0])
    if is_derivative:
        expand_where(program.function, program.specialization, lambda instr: instr.op in CONVERSION_OPS)
        kernel.script.parameters = program.facts.parameters
        kernel.script.routines.append(
            _Transcriber(kernel, ENTRY_NAME, program.function, program.facts).write()
        )
        return kernel.script, program, module.llvm
    functions = read_functions(module.llvm, request.specialization)
    for name in sorted(functions, key=lambda name: name != ENTRY_NAME):
        kernel.script.routines.append(_Transcriber(kernel, name, functions[name]).write())
    return kernel.script, program, module.llvm


class _Kernel:
    """What the functions of one kernel share."""

    def __init__(self, name: str, unit: WatchedUnit) -> None:
        self.unit = unit
        self.typed = {function.name: typed for typed, function in unit.functions.items()}
        support = {**arithmetic.SUPPORT, "present": display.present, "absorb": display.absorb}
        self.script = Script(name, support={**support, "jump": True, "unreachable": AssertionError})
        self._names: dict[int, str] = {}
        self._places: dict[Frame, int] = {}

    def name_of(self, thing: Any) -> str:
        if id(thing) not in self._names:
            name = self._names[id(thing)] = str(len(self._names))
            self.script.support[name] = thing
        return f"${self._names[id(thing)]}"

    def place_of(self, frame: Frame) -> int:
        if frame not in self._places:
            self._places[frame] = len(self._places)
            self.script.frames.append(frame)
        return self._places[frame]


class _Transcriber:
    """With `facts`, the function is a whole program. A derivative exists only as that, and shows no lines."""

    def __init__(self, kernel: _Kernel, name: str, function: Function, facts: Facts | None = None) -> None:
        self.kernel, self.facts = kernel, facts
        self.name = name
        self.function = function
        self.typed = kernel.typed[name]
        self.is_visible = facts is None and kernel.unit.is_visible(self.typed)
        self.slot_count = 0
        self.item, self.calls = self._new_slot(), self._new_slot()
        self.slots: dict[Value | str, str] = {param: self._new_slot() for param in function.params}
        self.deferred: dict[Value, str] = {}  # expressions that are written where their one use is
        self.uses = function.use_counts()
        self.has_started = not self.is_visible  # past the code that stands for no line
        parameters = [self.item, self.calls, *self.slots.values()]
        if self.is_visible:
            parameters = [parameter.removeprefix("arg.") for parameter in self.typed.body.parameters]
        self.listing = Listing(f"${name}", parameters, self.typed.body.function.__code__)

    def write(self) -> Routine:
        padding: list[None] = []
        if self.is_visible:
            self.listing.add(f"__ka__ = $current().passed; __ka__ += {self.kernel.name_of(padding)}")
        for buffer in self.function.buffers():
            self._place_buffer(buffer)
        blocks = reverse_postorder(self.function.blocks[0], lambda block: block.successors)
        for block, following in zip(blocks, [*blocks[1:], None], strict=True):
            self._write_block(block, following)
        padding += [None] * (self.slot_count - 2 - len(self.function.params))
        user_globals = self.typed.body.function.__globals__ if self.is_visible else None
        return Routine(self.name, self.listing.text, self.listing.assemble(), user_globals)

    # Values

    def _new_slot(self) -> str:
        self.slot_count += 1
        return f"__ka__[{self.slot_count - 1}]" if self.is_visible else f"v{self.slot_count - 1}"

    def _slot(self, key: Value | str) -> str:
        """Where a value is kept or, for a variable's name, the object last assigned to the variable."""
        if key not in self.slots:
            self.slots[key] = self._new_slot()
        return self.slots[key]

    def _operand(self, value: Value, is_repeated: bool = False) -> str:
        if isinstance(value, Const):
            return f"({value.value!r})" if math.isfinite(value.value) else self.kernel.name_of(value.value)
        if value not in self.deferred:
            return self._slot(value)
        if not is_repeated:
            return f"({self.deferred.pop(value)})"
        self._assign(value, self.deferred.pop(value))
        return self._slot(value)

    def _operands(self, values: Sequence[Value]) -> list[str]:
        return [self._operand(value) for value in values]

    def _assign(self, value: Value, expression: str) -> None:
        self.listing.add(f"{self._slot(value)} = {expression}" if self.uses[value] else expression)

    def _run(self, call: str) -> str:
        return unseen(call) if self.is_visible else call

    def _chain(self, instr: Instr) -> str:
        places = "".join(f"{self.kernel.place_of(frame)}, " for frame in instr.location)
        return f"{self.calls} + ({places})"

    def _place_buffer(self, buffer: Buffer) -> None:
        if buffer.space == "constant":
            table = np.frombuffer(buffer.data, np.uint8)
            self.kernel.name_of(table)
            self.slots[buffer] = str(table.ctypes.data)
        else:
            key = self.kernel.name_of(buffer)
            self._assign(buffer, self._run(f"{self.item}.allocate({buffer.space!r}, {key}, {buffer.size})"))

    def _shown(self, type_: Type, parts: Sequence[str]) -> str:
        """The object that a debugger shows for a value."""
        if isinstance(type_, Known):
            return self.kernel.name_of(type_.value)
        if is_real(type_):
            number = as_number(type_)
            mask = f" & {number.maxval}" if isinstance(number, nb.Integer) and not number.signed else ""
            return f"{self.kernel.name_of(display.number_class(number))}({parts[0]}{mask})"
        return self._run(f"$present({self.kernel.name_of(type_)}, {self.item}.memory, {', '.join(parts)})")

    # Blocks

    def _write_block(self, block: Block, following: Block | None) -> None:
        self.listing.label(block)
        own_uses = Counter(arg for instr in block.instrs if instr.op != "phi" for arg in instr.args)
        for instr in block.instrs[len(block.phis) :]:
            is_line = instr.op == MARK and self.kernel.unit.marks[instr.number].kind == "line"
            self.has_started |= is_line
            if self.has_started and instr.location:
                self.listing.line = instr.location[0].line
            expression = self._expression(instr)
            if instr.op == "br":
                self._branch(block, following)
            elif instr.op == UNREACHABLE:
                self.listing.leave("raise $unreachable")
                return
            elif expression is None:
                self._effect(instr)
            elif self.uses[instr] == own_uses[instr] == 1 and len(expression) < _LONGEST_EXPRESSION:
                self.deferred[instr] = expression
            elif self.uses[instr]:
                self._assign(instr, expression)

    def _branch(self, block: Block, following: Block | None) -> None:
        *taken, last = block.successors
        if taken:
            self.listing.add(f"if {self._operand(block.terminator.args[0])}:")
            self._move(block, taken[0], depth=2)
            self.listing.jump(taken[0], depth=2)
        self._move(block, last, depth=1)
        if last is not following:
            self.listing.jump(last)

    def _move(self, source: Block, target: Block, depth: int) -> None:
        if phis := target.phis:
            values = self._operands([phi.incoming(source) for phi in phis])
            self.listing.add(f"{', '.join(map(self._slot, phis))} = {', '.join(values)}", depth)

    # Instructions

    def _expression(self, instr: Instr) -> str | None:
        """For an instruction that neither has an effect nor observes one."""
        if OPS[instr.op].kind == "position":
            return f"{self.item}.{instr.op}[{instr.axis}]"
        form = formula(instr)
        if form is None:
            return None
        return form.format(
            *(self._operand(arg, form.count(f"{{{n}}}") > 1) for n, arg in enumerate(instr.args))
        )

    def _effect(self, instr: Instr) -> None:
        op, add = instr.op, self.listing.add
        args = self._operands(instr.args) if op not in (INVOKE, "ret") else []
        if op in ("load", "atomic_load"):
            self._assign(instr, f"$at_{instr.type}({args[0]}).value")
        elif op in ("store", "atomic_store"):
            add(f"$at_{instr.args[1].type}({args[0]}).value = {args[1]}")
        elif op in ("atomic", "atomic_cas"):
            operands = ", ".join([repr(instr.attr or "cas"), f"$at_{instr.type}({args[0]})", *args[1:]])
            self._assign(instr, self._run(f"$atomic({operands})"))
        elif op in ("running_rank", "running_count"):
            self._assign(instr, f"{self.item}.{op}")
        elif op in ("shared", "private"):
            size = " * ".join(args[1:])
            identity = repr(instr.attr) if instr.attr else self._chain(instr)
            self._assign(instr, self._run(f"{self.item}.allocate({op!r}, {identity}, {size})"))
        elif op == "fresh":
            self._assign(instr, self._run(f"{self.item}.allocate_fresh({' * '.join(args[1:])})"))
        elif op in MEETINGS:
            self._assign(
                instr, self._run(f"{self.item}.meet({op!r}, {self._chain(instr)}, {', '.join(args)})")
            )
        elif op == "report":
            if self.facts:
                site = self.facts.reports[instr.site][0]
            else:
                site, args = self.kernel.unit.sites[constant_of(instr.args[0])], args[1:]
            operands = ", ".join([self.kernel.name_of(site), self._chain(instr), *args])
            call = self._run(f"{self.item}.report({operands})")
            self.listing.leave(f"raise {call}") if site.fatal else add(call)
        elif op == MARK:
            self._mark(instr, args)
        elif op == INVOKE:
            self._call(instr)
        elif op == "ret":
            self._return([self._operand(arg, is_repeated=True) for arg in instr.args])
        elif op not in ("fence", "exit"):  # items run one at a time, and a fatal report has raised
            raise NotImplementedError(f"the python back end lacks the instruction {op!r}")

    def _mark(self, instr: Instr, parts: list[str]) -> None:
        kind, variable, type_ = self.kernel.unit.marks[instr.number]
        name_of, add = self.kernel.name_of, self.listing.add
        if kind == "line":
            add("pass")
        elif kind == "stop":
            add(f"{name_of(expect(type_, Known).value)}()")
        elif kind == "keep":
            add(f"{self._slot(variable)} = {variable}")
        elif kind == "write":
            add(f"{self._slot(variable)} = {variable} = {self._shown(type_, parts)}")
        else:
            edited = self._run(f"$absorb({variable!r}, {name_of(type_)}, {variable})")
            self._assign(instr, f"{parts[0]} if {variable} is {self._slot(variable)} else {edited}")

    def _call(self, instr: Instr) -> None:
        callee: TypedFunction = self.kernel.typed[instr.callee]
        is_visible = self.kernel.unit.is_visible(callee)
        parts = [self._operand(arg, is_repeated=is_visible) for arg in instr.args]
        values = ", ".join([self.item, self._chain(instr), *parts])
        if not is_visible:
            self._assign(instr, self._run(f"${instr.callee}({values})"))
            return
        shown = ""
        for parameter in callee.body.parameters:
            count = len(part_types(callee.arguments[parameter]))
            shown += f"{self._shown(callee.arguments[parameter], parts[:count])}, "
            del parts[:count]
        self.listing.add(f"{self.item}.passed = $Values(({values}))")
        self.listing.add(
            f"${instr.callee}({shown})" if self.is_visible else f"$traced(${instr.callee}, ({shown}))"
        )
        if self.uses[instr]:
            self._assign(instr, f"{self.item}.passed")

    def _return(self, parts: list[str]) -> None:
        result = f"({''.join(f'{part}, ' for part in parts)})"
        if self.is_visible:
            self.listing.add(f"{self.item}.passed = {result}")
            result = self._shown(self.typed.result, parts)
        self.listing.leave(f"return {result}")
