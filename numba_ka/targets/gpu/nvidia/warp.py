"""Votes and shuffles among the lanes of a warp that happen to be together."""

from __future__ import annotations

from numba_ka.ir.edit import Builder
from numba_ka.ir.model import BITS, Const, Value
from numba_ka.targets.gpu.nvidia.hardware import WARP
from numba_ka.targets.gpu.nvidia.ops import IN_WARP
from numba_ka.targets.gpu.thread_numbers import thread_number


class Warp:
    """The lanes that are together at one place."""

    def __init__(self, builder: Builder, threads: int) -> None:
        self.builder = builder
        self.lanes = builder.emit(IN_WARP, "i32", attr="activemask.b32")
        self.lane = builder.binary("and", thread_number(builder, threads), WARP - 1)
        self.own = builder.binary("shl", Const("i32", 1), self.lane)
        self.below = builder.binary("add", self.own, -1)
        self.above = builder.binary("mul", self.own, -2)

    def ballot(self, truth: Value) -> Value:
        vote = self.builder.resize(truth, "i32", "zext")
        return self.builder.emit(IN_WARP, "i32", vote, self.lanes, attr="vote.sync.ballot.b32")

    def shuffle(self, value: Value, lane: Value) -> Value:
        builder = self.builder
        bits = builder.reinterpret(value, f"i{BITS[value.type]}")
        result: Value = Const(bits.type, 0)
        for shift in range(0, BITS[value.type], 32):
            word = builder.resize(builder.binary("lshr", bits, shift), "i32")
            operands = word, lane, Const("i32", WARP - 1), self.lanes
            word = builder.resize(
                builder.emit(IN_WARP, "i32", *operands, attr="shfl.sync.idx.b32"), bits.type, "zext"
            )
            result = builder.binary("or", result, builder.binary("shl", word, shift))
        return builder.reinterpret(result, value.type)
