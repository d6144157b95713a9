"""A thread's place in a block of any shape, for passes that make the threads of a block cooperate."""

from __future__ import annotations

from numba_ka.ir.edit import Builder
from numba_ka.ir.model import Const, Value
from numba_ka.targets.gpu.ops import REGISTER


def thread_number(builder: Builder, most: int) -> Value:
    """Row-major, as the hardware deals threads to warps. A block has at `most` so many."""
    return builder.row_major(_registers(builder, "tid", most), _registers(builder, "ntid", most + 1))


def thread_count(builder: Builder, most: int) -> Value:
    z, y, x = _registers(builder, "ntid", most + 1)
    return builder.binary("mul", builder.binary("mul", z, y), x)


def _registers(builder: Builder, name: str, bound: int) -> list[Value]:
    return [builder.emit(REGISTER, "i32", Const("i32", bound), attr=f"{name}.{axis}") for axis in "zyx"]
