"""A remainder that divides only if its left side is more than one period out of range."""

from __future__ import annotations

from numba_ka.ir.edit import Builder, Cursor
from numba_ka.ir.model import Const, Instr, Value
from numba_ka.specialization import Specialization


def expand_floor_rem(instr: Instr, cursor: Cursor, specialization: Specialization) -> Value:
    value, period = instr.args
    if isinstance(period, Const):  # dividing by it takes only a multiplication
        return _raised(cursor, cursor.binary("srem", value, period), period)
    near = within_a_period(cursor, value, period)
    before = cursor.block
    with cursor.only_if(cursor.compare("uge", near, period)):
        far, dividing = _raised(cursor, cursor.binary("srem", value, period), period), cursor.block
    return cursor.phi({before: near, dividing: far})


def within_a_period(builder: Builder, value: Value, period: Value) -> Value:
    """The remainder, if that lies below the period as an unsigned number."""
    raised = _raised(builder, value, period)
    return builder.select(
        builder.compare("sge", raised, period), builder.binary("sub", raised, period), raised
    )


def _raised(builder: Builder, value: Value, period: Value) -> Value:
    return builder.select(builder.compare("slt", value, 0), builder.binary("add", value, period), value)
