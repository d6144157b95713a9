"""Computes the position primitives from a thread's place in the grid. `grid` is the host's side of this."""

from __future__ import annotations

from numba_ka.ir.checkpoints import ir_pass
from numba_ka.ir.edit import Builder
from numba_ka.ir.model import Const, Flags, Function, Instr, Param, Value
from numba_ka.ir.passes.declarations import geometry
from numba_ka.specialization import Specialization
from numba_ka.targets.gpu.grid import FIRST_BLOCK, Arrangement, fold_axes
from numba_ka.targets.gpu.ops import REGISTER


@ir_pass
def lower_positions(function: Function, specialization: Specialization, arrangement: Arrangement) -> None:
    start: list[Instr] = []
    builder = Builder(start)
    positions = _Positions(function, builder, specialization, arrangement)
    found = positions.in_groups() if arrangement.grouped else {"global_id": positions.free()}
    wide = {op: [builder.resize(value, "i64", "zext") for value in values] for op, values in found.items()}
    function.replace(
        {instr: wide[instr.op][instr.axis] for instr in function.instructions() if instr.op in wide}
    )
    function.blocks[0].instrs[:0] = start


class _Positions:
    def __init__(
        self, function: Function, builder: Builder, specialization: Specialization, arrangement: Arrangement
    ) -> None:
        self.function, self.builder, self.arrangement = function, builder, arrangement
        self.groupsize, self.rank = specialization.groupsize, len(specialization.groupsize)
        self.type = "i32" if specialization.small else "i64"

    def in_groups(self) -> dict[str, list[Value]]:
        x, y, z = (
            self._register(f"tid.{name}", size, "i32")
            for name, size in zip("xyz", self.arrangement.block, strict=True)
        )
        sizes: list[Value] = [Const("i32", size) for size in self.groupsize]
        if self.arrangement.block == fold_axes(self.groupsize):
            local = [*self._unfold(z, sizes[:-2]), y, x][-self.rank :]
        else:
            local = [*self._unfold(y, sizes[:-1]), x]
        return {
            "local_id": local,
            "group_id": self._axes([self._block(axis) for axis in range(3)], "num_groups"),
        }

    def free(self) -> list[Value]:
        threads, items, spacing = self.arrangement.threads, self.arrangement.items, self.arrangement.spacing
        if self.arrangement.jammed:
            items = 1
        if self.rank == 1 and items > 1:
            first = self._exact("mul", self._block(0), threads * items)
            within = self._exact("mul", self._register("tid.x", threads), items if spacing == 1 else 1)
            return [self._exact("add", first, within)]
        xyz = []
        for axis, name in enumerate("xyz"):
            first = self._exact("mul", self._block(axis), self._register(f"ntid.{name}", threads + 1))
            xyz.append(self._exact("add", first, self._register(f"tid.{name}", threads)))
        along = 0 if self.arrangement.in_row else 1
        xyz[along] = self._exact("mul", xyz[along], items)
        return self._axes(xyz, "ndrange")

    def _register(self, name: str, bound: int, type: str | None = None) -> Value:
        value = self.builder.emit(REGISTER, "i32", Const("i32", bound), attr=name)
        return self.builder.resize(value, type or self.type, "zext")

    def _word(self, param: Param) -> Value:
        return self.builder.resize(param, self.type)

    def _exact(self, op: str, left: Value, right: Value | int) -> Value:
        result = self.builder.binary(op, left, right)
        result.flags = Flags.NO_WRAP
        return result

    def _block(self, axis: int) -> Value:
        index = self._register(f"ctaid.{'xyz'[axis]}", 2**31 - 1 if axis == 0 else 2**16 - 1)
        if axis == 0 and self.type == "i32":  # a small launch never splits x
            return index
        return self._exact("add", index, self._word(self.function.param(FIRST_BLOCK[axis])))

    def _axes(self, xyz: list[Value], role: str) -> list[Value]:
        axes = self.arrangement.ordered(range(self.rank))
        leading = [self._word(geometry(self.function, role, axis)) for axis in axes[:-2]]
        return [*self._unfold(xyz[2], leading), xyz[1], xyz[0]][-self.rank :]

    def _unfold(self, linear: Value, extents: list[Value]) -> list[Value]:
        """A row-major position. The first entry is not reduced, so the edge test sees what lies beyond."""
        position: list[Value] = []
        for extent in reversed(extents[1:]):
            position.insert(0, self.builder.binary("urem", linear, extent))
            linear = self.builder.binary("udiv", linear, extent)
        return [linear, *position]
