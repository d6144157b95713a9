"""The memory that holds derivatives: a *shadow* for each active array, with the same layout."""

from __future__ import annotations

import math
from dataclasses import replace

from numba_ka.ir.derivatives.activity import Activity
from numba_ka.ir.derivatives.pointers import rebase, root_of
from numba_ka.ir.edit import Builder, Cursor
from numba_ka.ir.matmul import View
from numba_ka.ir.model import Buffer, Function, Instr, Param, Value, byte_size, constant_of, i64, zero
from numba_ka.ir.passes.running_items import group_extents
from numba_ka.ir.reports.check_sites import ArraySite
from numba_ka.ir.reports.sites import Site
from numba_ka.source import Frame, Location
from numba_ka.specialization import ArraySpec, Parameter, Specialization, leaves

# `debug` checks the user's accesses by their marks, and skips all others at the same location.
_UNMARKED = Frame(__file__, 0, "derivative")
_MOST_WRITTEN_OUT = 64  # stores that clear a private array


def dual_parameters(function: Function, specialization: Specialization) -> dict[Param, Param]:
    """For the data of each array that takes part, or the value of each scalar, its derivative's data."""
    derivative = specialization.options.derivative
    assert derivative is not None
    places = {path: (derivative.first + number,) for number, path in enumerate(derivative.paths)}
    return {
        param: function.param(Parameter("data", "ptr", places[param.parameter.path]))
        for param in list(function.params)
        if param.parameter.path in places and param.parameter.role in ("data", "value")
    }


def shadow_location(instr: Instr) -> Location:
    return instr.location and (*instr.location, _UNMARKED)


class Shadows:
    def __init__(self, activity: Activity, duals: dict[Param, Param], specialization: Specialization) -> None:
        self.activity, self.specialization = activity, specialization
        self.function = activity.memory.regions.function
        self._specs = dict(leaves(specialization.arguments))
        self.scalars = {p: shadow for p, shadow in duals.items() if p.type != "ptr" and p in activity}
        self.buffers = {b: replace(b) for b in self.function.buffers() if b in activity}
        self._of = dict[Value, Value]([*duals.items(), *self.buffers.items()])

    def pointer(self, builder: Builder, pointer: Value) -> Value:
        return rebase(builder, pointer, self._of[root_of(pointer)])

    def view(self, builder: Builder, view: View) -> View:
        return view._replace(data=self.pointer(builder, view.data))

    def scalar_type(self, scalar: Param) -> str:
        return "float" if self._spec(self.scalars[scalar]).dtype.itemsize == 4 else "double"

    def _spec(self, shadow: Param) -> ArraySpec:
        spec = self._specs[shadow.parameter.path]
        assert isinstance(spec, ArraySpec)
        return spec

    def name_buffers(self, builder: Builder, sites: dict[int, Site]) -> None:
        """For the messages of `debug`."""
        marks = (instr for instr in self.function.instructions() if instr.op == "check_array")
        for root, site in {root_of(mark.args[1]): sites[constant_of(mark.args[0])] for mark in marks}.items():
            if root in self.buffers and isinstance(site, ArraySite):
                site = replace(site, name=f"{site.name}.derivative", is_fresh=False)
                sites[site.id] = site
                builder.emit("check_array", "void", i64(site.id), self._of[root])

    def clear_buffers(self, cursor: Cursor) -> None:
        """Before any item has left. A barrier must follow, if any of them is shared."""
        for buffer, shadow in self.buffers.items():
            cursor.location = buffer.location and (*buffer.location, _UNMARKED)
            loads = (read for read in self.activity.memory.reads[buffer] if read in self.activity)
            type = next((load.type for load in loads if load.op == "load"), "float")
            type = type if math.gcd(buffer.size, buffer.alignment) % byte_size(type) == 0 else "i8"
            count, size = buffer.size // byte_size(type), byte_size(type)

            def clear(index: Value, shadow: Buffer = shadow, type: str = type, size: int = size) -> None:
                place = cursor.emit("ptradd", "ptr", shadow, cursor.binary("mul", index, size))
                cursor.emit("store", "void", place, zero(type), attr=size)

            if buffer.space == "private" and count <= _MOST_WRITTEN_OUT:
                for index in range(count):
                    clear(i64(index))
                continue
            first, step = self._share(cursor) if buffer.space == "shared" else (i64(0), i64(1))
            with cursor.counting(first, i64(count), step) as counter:
                clear(counter)

    def _share(self, builder: Builder) -> tuple[Value, Value]:
        return rank_and_count(self.function, builder, self.specialization)


def rank_and_count(
    function: Function, builder: Builder, specialization: Specialization
) -> tuple[Value, Value]:
    """An item's place among those of its group that lie within ndrange, and their number."""
    extents = group_extents(function, builder, specialization)
    ids = [builder.emit("local_id", "i64", attr=axis) for axis in range(len(extents))]
    count = extents[0]
    for extent in extents[1:]:
        count = builder.binary("mul", count, extent)
    return builder.row_major(ids, extents), count
