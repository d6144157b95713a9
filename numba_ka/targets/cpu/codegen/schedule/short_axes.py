"""Chooses between one long row of all items, and a loop over the short axes inside each item.

The row is best if its number is all that the kernel needs. Otherwise it would divide, and then gather.
"""

from __future__ import annotations

import math
from dataclasses import replace
from functools import partial, reduce

from numba_ka.ir.model import Function, defined_by
from numba_ka.ir.passes.declarations import fix_sizes
from numba_ka.ir.passes.loop_form import normalize
from numba_ka.ir.passes.simplify import simplify
from numba_ka.specialization import Parameter
from numba_ka.targets.cpu.codegen.emit.context import Context
from numba_ka.targets.cpu.codegen.emit.text import Code, Reg
from numba_ka.targets.cpu.codegen.passes.coarsen import coarsen
from numba_ka.targets.cpu.codegen.passes.flatten import flatten_items, launch_shaped_extents
from numba_ka.targets.cpu.codegen.passes.relinearise import relinearise_addresses
from numba_ka.targets.cpu.codegen.schedule.body import Body
from numba_ka.targets.cpu.codegen.schedule.traversal import choose_traversal

_LONGEST_AXIS, _MOST_ITEMS = 7, 64
_LONGEST_BODY = 400  # instructions
_GRAIN = 32  # of the new items, so that a thread's range holds whole vectors


def merge_short_axes(context: Context, function: Function) -> int:
    """Gives how many items now make one. The launch loses the axes that they lay along."""
    specialization = context.specialization
    sizes, rank = dict(specialization.sizes), len(specialization.groupsize)
    extents: dict[int, int] = {}
    for axis in range(rank - 1, 0, -1):
        extent = sizes.get(Parameter("ndrange", "i64", (), axis), 0)
        if not 0 < extent <= min(_LONGEST_AXIS, _MOST_ITEMS // math.prod(extents.values())):
            break
        extents = {axis: extent, **extents}
    items = math.prod(extents.values())
    if items == 1 or not _would_divide(context, function.copy(), rank):
        return 1
    coarsen(function, extents)
    context.specialization = replace(specialization, groupsize=specialization.groupsize[: -len(extents)])
    context.remarks.summarise(f"Each item does the work of {items} along the last axes.")
    return items


def _would_divide(context: Context, function: Function, rank: int) -> bool:
    specialization = context.specialization
    normalize(function)
    body = Body(function, specialization)
    if len(body.home) > _LONGEST_BODY or choose_traversal(body, rank).axes[-1] != rank - 1:
        return False
    function.replace(launch_shaped_extents(function, specialization))
    flatten_items(function, rank)
    fix_sizes(function, specialization)
    relinearise_addresses(function)
    simplify(function)
    divisions = (i for i in function.instructions() if i.op in ("udiv", "urem", "lshr", "and"))
    return any(defined_by(division.args[0], "global_id") for division in divisions)


def merged_number(code: Code, number: Reg, items: int, extents: list[Reg]) -> Reg:
    """Where the range of new items starts or ends, if that of the launch's own does so at `number`."""
    step = items * _GRAIN
    rounded = code.binary("mul", code.binary("udiv", code.offset(number, step - 1), step), _GRAIN)
    return code.intrinsic("umin", rounded, reduce(partial(code.binary, "mul"), extents))
