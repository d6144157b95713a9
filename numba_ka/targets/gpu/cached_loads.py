"""The loads that live off the L1 cache, of which shared memory takes a part."""

from __future__ import annotations

from numba_ka.ir.analysis.addresses import expand_address
from numba_ka.ir.analysis.cfg import ControlFlow
from numba_ka.ir.analysis.data_flow import derived_from_data
from numba_ka.ir.analysis.points_to import PointsTo
from numba_ka.ir.analysis.uniformity import Uniformity
from numba_ka.ir.model import Function, Instr
from numba_ka.targets.gpu.wide_walks import is_scattered


def gathers(function: Function, flow: ControlFlow, uniformity: Uniformity) -> set[Instr]:
    """The `own_loads` at addresses that each item's data decide."""
    from_data = derived_from_data(function)
    return {load for load in own_loads(function, flow, uniformity) if load.args[0] in from_data}


def row_loads(function: Function, flow: ControlFlow, uniformity: Uniformity) -> set[Instr]:
    """The `own_loads` from rows that lie far from the neighbours'."""
    loads = own_loads(function, flow, uniformity)
    return {load for load in loads if is_scattered(load, expand_address(load.args[0]), uniformity)}


def own_loads(function: Function, flow: ControlFlow, uniformity: Uniformity) -> list[Instr]:
    """Those of loops, from global memory, that differ between items."""
    points_to = PointsTo(function)
    loads = (instr for block in flow.loop_of for instr in block.instrs if instr.op == "load")
    return [i for i in loads if not uniformity.is_uniform(i) and "global" in points_to.spaces(i.args[0])]
