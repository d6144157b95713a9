"""Passes a constant table as a buffer, where constant memory is too small or too slow for it."""

from __future__ import annotations

from numba_ka.ir.analysis.points_to import PointsTo
from numba_ka.ir.analysis.uniformity import Uniformity
from numba_ka.ir.checkpoints import ir_pass
from numba_ka.ir.model import Function, Value
from numba_ka.ir.passes.loop_form import normalize
from numba_ka.specialization import Parameter
from numba_ka.targets.opencl.profile import Profile

TABLES = -3  # starts their paths, and no argument's
_MOST_CONSTANT_TABLES = 8  # each may count as a constant argument, of which a device need allow no more


@ir_pass
def move_tables_to_buffers(function: Function, profile: Profile) -> dict[Parameter, bytes]:
    """Gives the contents for the parameters that the function gains."""
    tables = function.buffers("constant")
    scattered = _read_at_several_places(function) if tables and profile.gpu else set()
    room, places = profile.constant_bytes, _MOST_CONSTANT_TABLES
    moved: dict[Value, Value] = {}
    contents: dict[Parameter, bytes] = {}
    for table in sorted(tables, key=lambda table: table.size):
        size = table.size + -table.size % max(table.alignment, 16)
        if table not in scattered and size <= room and places:
            room, places = room - size, places - 1
            continue
        parameter = Parameter("data", "ptr", (TABLES, len(contents)))
        moved[table], contents[parameter] = function.param(parameter), table.data.ljust(size or 1, b"\0")
    function.replace(moved)
    return contents


def _read_at_several_places(function: Function) -> set[Value]:
    """A GPU's constant cache serves one address at a time."""
    copy = function.copy()
    uniformity, points_to = Uniformity(copy, normalize(copy)), PointsTo(copy)
    loads = (i for i in copy.instructions() if i.op == "load" and not uniformity.is_uniform(i.args[0]))
    return {root for load in loads for root in points_to.of(load.args[0])}
