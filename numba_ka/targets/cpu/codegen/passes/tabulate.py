"""Turns costly functions of one small integer, such as a pixel's `(v / 255) ** gamma`, into tables."""

from __future__ import annotations

from collections.abc import Hashable
from typing import NamedTuple

from numba_ka.ir.analysis.cfg import ControlFlow
from numba_ka.ir.analysis.data_flow import derived_from_data
from numba_ka.ir.analysis.launch_constants import launch_constants
from numba_ka.ir.analysis.ranges import Ranges
from numba_ka.ir.analysis.uniformity import Uniformity
from numba_ka.ir.checkpoints import ir_pass
from numba_ka.ir.edit import Builder, rewrite
from numba_ka.ir.model import (
    FLOATS,
    Block,
    Buffer,
    Const,
    Function,
    Instr,
    Value,
    byte_size,
    operands_first,
)
from numba_ka.ir.ops import can_speculate
from numba_ka.ir.passes.simplify import simplify
from numba_ka.ir.variants import LIBRARY_MATH
from numba_ka.specialization import Specialization

_MOST_ENTRIES = 512
_MOST_TABLES = 8
_LOOKUP_COST = 2  # in float32 functions
_BYTE_LOOKUP_COST = 4  # in steps of float64
_GRAIN = 64  # entries; a table is a whole number of vectors


class Filling(NamedTuple):
    """Item n of `function` writes entry n of a table."""

    function: Function
    entries: int


class _Formula(NamedTuple):
    source: Value  # the small integer
    cost: int
    doubles: int  # the steps of float64 in its longest chain


@ir_pass
def tabulate(function: Function, specialization: Specialization) -> list[Filling]:
    """Each thread must run the fillings before its items."""
    if not function.uses("sitofp", "uitofp") or not any(
        _cost(instr) or (instr.op == "trunc" and instr.type == "i8") for instr in function.instructions()
    ):
        return []
    flow = ControlFlow(function)
    ranges = Ranges(function, specialization, flow)
    formulas = _find_formulas(function, flow, ranges)
    results = _choose_results(function, formulas)
    forms = {result: _form(result, source, ranges.of(source)) for result, source in results.items()}
    if not 0 < len(set(forms.values())) <= _MOST_TABLES:
        return []
    tables: dict[Hashable, Buffer] = {}
    fillings = []
    for form, result in {form: result for result, form in forms.items()}.items():
        low, high = bounds = ranges.of(results[result])
        entries, size = (high - low) // _GRAIN * _GRAIN + _GRAIN, byte_size(result.type)
        tables[form] = Buffer("shared", entries * size, size)
        fillings.append(Filling(_filling(function, result, results[result], bounds, tables[form]), entries))

    def expand(instr: Instr, builder: Builder) -> Value | None:
        if instr not in results:
            return None
        index = builder.binary("add", builder.resize(results[instr], "i64"), -ranges.of(results[instr])[0])
        place = _entry(builder, tables[forms[instr]], index, instr.type)
        return builder.emit("load", instr.type, place, attr=byte_size(instr.type))

    rewrite(function, expand)
    simplify(function)
    return fillings


def _find_formulas(function: Function, flow: ControlFlow, ranges: Ranges) -> dict[Value, _Formula]:
    """The values that follow from one small integer and the launch."""
    from_data, uniformity = derived_from_data(function), Uniformity(function, flow)
    fixed = launch_constants(function, can_speculate)
    formulas: dict[Value, _Formula] = {}
    for instr in (instr for block in flow.order for instr in block.instrs):
        if not instr.args or not can_speculate(instr) or instr in fixed:
            continue
        others = [arg for arg in instr.args if arg not in fixed and not isinstance(arg, Const)]
        if others and all(arg in formulas for arg in others):
            if len({formulas[arg].source for arg in others}) == 1:
                cost = max(formulas[arg].cost for arg in others) + _cost(instr)
                doubles = max(formulas[arg].doubles for arg in others) + (instr.type == "double")
                formulas[instr] = _Formula(formulas[others[0]].source, cost, doubles)
        elif instr.op in ("sitofp", "uitofp"):
            (low, high), source = ranges.of(others[0]), others[0]
            if 1 < high - low < _MOST_ENTRIES and source in from_data and not uniformity.is_uniform(source):
                formulas[instr] = _Formula(source, 0, 0)
    return formulas


def _choose_results(function: Function, formulas: dict[Value, _Formula]) -> dict[Value, Value]:
    """Each with its source. A wide integer is computed, since range analysis cannot see into a table."""
    results, seen = dict[Value, Value](), set[Value]()
    pending = [arg for instr in function.instructions() if instr not in formulas for arg in instr.args]
    while pending:
        value = pending.pop()
        if isinstance(value, Instr) and value in formulas and value not in seen:
            seen.add(value)
            if value.type not in (*FLOATS, "i8", "i16"):
                pending += value.args
            elif formulas[value].cost >= _LOOKUP_COST or (
                value.type == "i8" and formulas[value].doubles >= _BYTE_LOOKUP_COST
            ):
                results[value] = formulas[value].source
    return results


def _form(result: Value, source: Value, bounds: tuple[int, int]) -> Hashable:
    """Equal for the same function of different sources, such as a pixel's channels."""
    steps = operands_first(result, [source])
    numbers: dict[Value, object] = {value: number for number, value in enumerate([source, *steps])}
    shapes = ((s.op, s.type, s.attr, s.flags, *(numbers.get(arg, arg) for arg in s.args)) for s in steps)
    return source.type, bounds, *shapes


def _cost(instr: Instr) -> int:
    if instr.operation not in LIBRARY_MATH:
        return 0
    return (3 if instr.operation == "pow" else 1) * byte_size(instr.type) // 4


def _entry(builder: Builder, table: Buffer, index: Value, type: str) -> Value:
    return builder.emit("ptradd", "ptr", table, builder.binary("mul", index, byte_size(type)))


def _filling(
    kernel: Function, result: Value, source: Value, bounds: tuple[int, int], table: Buffer
) -> Function:
    block = Block()
    builder = Builder(block.instrs)
    index = builder.emit("global_id", "i64", attr=0)
    whole = builder.math("smin", builder.binary("add", index, bounds[0]), bounds[1])
    entry = builder.recompute(result, {source: builder.resize(whole, source.type)})
    builder.emit("store", "void", _entry(builder, table, index, result.type), entry, attr=table.alignment)
    builder.emit("ret", "void")
    return Function(list(kernel.params), [block], kernel.name)
