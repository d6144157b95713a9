"""Rewrites arithmetic on small integers so that its steps fit narrower lanes."""

from __future__ import annotations

from collections.abc import Mapping
from functools import partial, reduce

from numba_ka.ir.analysis.cfg import ControlFlow
from numba_ka.ir.analysis.data_flow import derived_from_data, loads_small_integers
from numba_ka.ir.analysis.intervals import WHOLE, within
from numba_ka.ir.analysis.ranges import Ranges
from numba_ka.ir.analysis.wraparound import is_wraparound
from numba_ka.ir.checkpoints import ir_pass
from numba_ka.ir.edit import Builder, rewrite
from numba_ka.ir.model import Block, Const, Function, Instr, Value, constant_of, defined_by
from numba_ka.ir.passes.simplify import remove_dead_code, simplify
from numba_ka.specialization import Specialization

_BYTE, _HALF = (0, 2**8 - 1), (0, 2**16 - 1)
_TERM, _MANY_TERMS = (-(2**16), 2**16), 3


@ir_pass
def narrow_steps(function: Function, specialization: Specialization) -> None:
    if not loads_small_integers(function):
        return
    ranges, users = Ranges(function, specialization, ControlFlow(function)), function.users()
    home = {instr: block for block in function.blocks for instr in block.instrs}

    def expand(instr: Instr, builder: Builder) -> Value | None:
        if instr.op == "ashr" and instr.type in ("i32", "i64"):
            return _shift_unsigned(instr, builder, ranges)
        if (
            instr.op == "add"
            and instr.type in ("i32", "i64")
            and users[instr]
            and all(map(_tests_byte, users[instr]))
        ):
            terms = _terms(instr, users, home)
            if all(within(ranges.of(term), _BYTE) for term in terms) and ranges.of(instr)[1] > _BYTE[1]:
                return _saturating_sum(terms, builder)
        return None

    rewrite(function, expand)
    simplify(function)


@ir_pass
def sum_small_terms_first(function: Function, specialization: Specialization) -> None:
    """Of `total += a; total += b; ...` in an unrolled loop, only one sum then needs the lanes of `total`."""
    from_data = derived_from_data(function)
    if sum(defined_by(value, "add") is not None for value in from_data) < _MANY_TERMS:
        return
    rewrite(function, lambda i, builder: _as_sum(i, builder) if i.args and i.args[0] in from_data else None)
    remove_dead_code(function)
    from_data = derived_from_data(function)
    ranges, users = Ranges(function, specialization, ControlFlow(function)), function.users()
    home = {instr: block for block in function.blocks for instr in block.instrs}

    def expand(instr: Instr, builder: Builder) -> Value | None:
        if instr.op != "add" or [(user.op, home[user]) for user in users[instr]] == [("add", home[instr])]:
            return None
        small, others = list[Value](), list[Value]()
        for term in _terms(instr, users, home):
            (small if term in from_data and within(ranges.of(term), _TERM) else others).append(term)
        if len(small) < _MANY_TERMS or all(isinstance(term, Const) for term in others):
            return None
        return reduce(partial(builder.binary, "add"), [*small, *others])

    rewrite(function, expand)
    simplify(function)


def _as_sum(instr: Instr, builder: Builder) -> Value | None:
    """`total + term if c else total` is `total + (term if c else 0)`."""
    total = defined_by(instr.args[1], "add") if instr.op == "select" else None
    if total is None or total.args[0] is not instr.args[2] or is_wraparound(instr):
        return None
    return builder.binary("add", total.args[0], builder.select(instr.args[0], total.args[1], 0))


def _shift_unsigned(shift: Instr, builder: Builder, ranges: Ranges) -> Value | None:
    """As in `(weighted + 128) >> 8`, whose sum spans 16 bits, but neither signed nor unsigned ones."""
    total, amount = defined_by(shift.args[0], "add"), constant_of(shift.args[1])
    if total is None or not isinstance(total.args[1], Const) or amount not in range(16):
        return None
    low, high = interval = ranges.of(total)
    bias = low >> amount << amount
    if within(interval, WHOLE["i16"]) or within(interval, _HALF) or high - bias > _HALF[1]:
        return None
    return builder.binary(
        "add", builder.binary("lshr", builder.binary("add", total, -bias), amount), low >> amount
    )


def _tests_byte(user: Instr) -> bool:
    """Whether it cannot tell 255 from any greater count."""
    return user.op == "icmp" and constant_of(user.args[1]) in range(_BYTE[1])


def _saturating_sum(terms: list[Value], builder: Builder) -> Value:
    while len(terms) > 1:
        terms = [*terms[2:], builder.math("smin", builder.binary("add", *terms[:2]), _BYTE[1])]
    return terms[0]


def _terms(total: Instr, users: dict[Value, list[Instr]], home: Mapping[Instr, Block]) -> list[Value]:
    """Of a sum, through the partial sums that nothing else uses."""
    terms, pending = [], total.args[::-1]
    while pending:
        value = pending.pop()
        if (part := defined_by(value, "add")) and len(users[value]) == 1 and home[part] is home[total]:
            pending += part.args[::-1]
        else:
            terms.append(value)
    return terms
