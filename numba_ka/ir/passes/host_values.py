"""Leaves arithmetic on a launch's arguments, such as `0.5 * dt` or `1 / n`, to the host."""

from __future__ import annotations

from collections.abc import Hashable

from numba_ka.ir.analysis.launch_constants import is_portable, launch_constants
from numba_ka.ir.checkpoints import ir_pass
from numba_ka.ir.edit import Builder, rewrite
from numba_ka.ir.model import Attr, Const, Flags, Function, Instr, Value, defined_by, operands_first
from numba_ka.ir.ops import DIVISIONS
from numba_ka.ir.passes.host_code import FLOAT_FUNCTIONS, HostValues, evaluate
from numba_ka.ir.passes.simplify import simplify
from numba_ka.ir.variants import LIBRARY_MATH
from numba_ka.specialization import Parameter

HOST_VALUES = -2  # starts their paths, and no argument's

_MOST_RESULTS, _MOST_STEPS = 64, 256  # each costs a launch with new arguments about 0.1 µs
_SLOW = ("fdiv", "sqrt", "sitofp", "uitofp", "fptosi", "fptoui", "fptrunc", "fpext", *LIBRARY_MATH)
_FREE = ("fneg", "fabs", "zext", "sext", "freeze")  # for a device, which also learns from them


@ir_pass
def move_float64_to_host(function: Function) -> HostValues:
    """So that a float32 kernel needs no float64 on the device. It loses the parameters of that type."""
    if not any(arg.type == "double" for instr in function.instructions() for arg in instr.args):
        return HostValues()
    _narrow_choices(function)
    uniform, mover = launch_constants(function, _is_computable), _Mover(function, HostValues())

    def expand(instr: Instr, builder: Builder) -> Value | None:
        if instr not in uniform or instr.type == "double" or all(a.type != "double" for a in instr.args):
            return None
        if instr.op == "bitcast" and isinstance(constant := instr.args[0], Const):  # as `print` makes
            return Const(type=instr.type, value=evaluate(instr, constant.value))
        return mover.move(instr, builder)

    rewrite(function, expand)
    simplify(function)
    read = {arg for instr in function.instructions() for arg in instr.args}
    function.params = [param for param in function.params if param.type != "double" or param in read]
    return mover.host


@ir_pass
def move_slow_constants_to_host(function: Function, host: HostValues) -> None:
    """Adds to `host` what takes a division, a conversion, float64 or several steps in float32.

    Results keep their bits. Range analysis knows nothing of the new parameters, so this comes late.
    """
    uniform, slow = launch_constants(function), set[Value]()
    for instr in function.instructions():
        if instr in uniform and (_is_slow(instr) or not slow.isdisjoint(instr.args)):
            slow.add(instr)
    pending = [(arg, i) for i in function.instructions() if i not in uniform for arg in i.args if arg in slow]
    chosen, staying, seen = set[Value](), set[Value](), set[tuple[Value, Instr]]()
    while pending:
        value, user = pending.pop()
        if not isinstance(value, Instr) or value not in slow or (value, user) in seen:
            continue
        seen.add((value, user))
        if value.operation in _FREE or _product_in(value, user):
            staying.add(value)
            pending += [(arg, user if value.op == "fneg" else value) for arg in value.args]
        else:
            chosen.add(value)
    mover, chosen = _Mover(function, host, fuses=True), chosen - staying

    def expand(instr: Instr, builder: Builder) -> Value | None:
        if instr not in chosen or len(host.results) >= _MOST_RESULTS or len(host.steps) >= _MOST_STEPS:
            return None
        return mover.move(instr, builder)

    if chosen:
        rewrite(function, expand)
        simplify(function)


def _is_computable(instr: Instr) -> bool:
    return is_portable(instr) or (instr.op == "math" and instr.variant in FLOAT_FUNCTIONS)


def _is_slow(instr: Instr) -> bool:
    if instr.op in DIVISIONS:
        return not isinstance(instr.args[1], Const)
    if instr.operation in _SLOW or instr.operation in _FREE:
        return instr.operation in _SLOW
    return instr.type == "double" or (instr.type == "float" and any(isinstance(a, Instr) for a in instr.args))


def _product_in(value: Value, total: Instr) -> Instr | None:
    """The operand of a sum, if it is a product that a device fuses with it."""
    product = defined_by(value, "fmul") if total.op in ("fadd", "fsub") else None
    return product if product and Flags.CONTRACT in product.flags & total.flags else None


class _Mover:
    """Equal values, as a kernel's versions have, become one step and one parameter."""

    def __init__(self, function: Function, host: HostValues, fuses: bool = False) -> None:
        self.function, self.host, self.fuses = function, host, fuses
        self.copies: dict[Value, Instr] = {
            param: host.results[param.parameter]
            for param in function.params
            if param.parameter in host.results
        }
        self.steps: dict[Hashable, Instr] = {}
        self.parameters: dict[Instr, Parameter] = {}

    def move(self, instr: Instr, builder: Builder) -> Value:
        """Gives the parameter that takes its place."""
        for step in operands_first(instr, self.copies):
            self.copies[step] = self._copy(step)
        type, result = "i8" if instr.type == "i1" else instr.type, self.copies[instr]
        new = Parameter("value", type, (HOST_VALUES, len(self.host.results)))
        parameter = self.parameters.setdefault(result, new)
        self.host.results[parameter] = result
        param = self.function.param(parameter)
        return builder.compare("ne", param, 0) if instr.type == "i1" else param

    def _copy(self, step: Instr) -> Instr:
        operands = [self.copies.get(arg, arg) for arg in step.args]
        for side in (0, 1) if self.fuses and step.op in ("fadd", "fsub") else ():
            if product := _product_in(step.args[side], step):
                a, b, c = *(self.copies.get(arg, arg) for arg in product.args), operands[1 - side]
                if step.op == "fsub":
                    negated = self._step("fneg", step.type, None, a if side else c)
                    a, c = (negated, c) if side else (a, negated)
                return self._step("math", step.type, "fma", a, b, c)
        return self._step(step.op, step.type, step.attr, *operands)

    def _step(self, op: str, type: str, attr: Attr, *operands: Value) -> Instr:
        if (key := (op, type, attr, *operands)) not in self.steps:
            self.steps[key] = Instr(op, type, operands, attr)
            self.host.steps.append(self.steps[key])
        return self.steps[key]


def _narrow_choices(function: Function) -> None:
    """Round the alternatives rather than the choice, as in `x * (dt if i < n else 0.5)`."""
    simplify(function)
    uniform = launch_constants(function, _is_computable)
    home = {instr: block for block in function.blocks for instr in block.instrs}
    twins: dict[Value, Instr] = {}
    replacements: dict[Value, Value] = {}
    for rounding in [instr for instr in home if instr.op == "fptrunc" and instr not in uniform]:
        choices, leaves = _alternatives(rounding.args[0], uniform)
        if not choices or not all(
            isinstance(leaf, Const) or leaf in uniform or defined_by(leaf, "fpext") for leaf in leaves
        ):
            continue
        fresh = [value for value in (*choices, *leaves) if value not in twins]
        for value in fresh:
            twins[value] = value.copy() if value in choices else Instr("fptrunc", "float", [value])  # type: ignore[attr-defined]
            twins[value].type = "float"
            instrs = home.get(value, function.blocks[0]).instrs  # type: ignore[call-overload]
            instrs.insert(instrs.index(value) + 1 if value in home else 0, twins[value])
        for value in fresh:
            if value in choices:
                twins[value].args = [twins.get(arg, arg) for arg in twins[value].args]
        replacements[rounding] = twins[rounding.args[0]]
    function.replace(replacements)
    simplify(function)


def _alternatives(start: Value, uniform: set[Value]) -> tuple[dict[Value, None], dict[Value, None]]:
    """The phis and selects that lead to a value, and what they choose between."""
    choices: dict[Value, None] = {}
    leaves: dict[Value, None] = {}
    pending = [start]
    while pending:
        value = pending.pop()
        choice = None if value in uniform else defined_by(value, "phi", "select")
        if choice is None:
            leaves[value] = None
        elif choice not in choices:
            choices[choice] = None
            pending += choice.args[choice.op == "select" :]
    return choices, leaves
