"""On the scalar path, an item that walks along an array is usually followed by one that walks on."""

from __future__ import annotations

from numba_ka.ir.analysis.addresses import linear_terms, split_pointer
from numba_ka.ir.analysis.cfg import ControlFlow, Loop
from numba_ka.ir.checkpoints import ir_pass
from numba_ka.ir.edit import Builder
from numba_ka.ir.model import Function, Instr, Param, Value, byte_size, defined_by, i64
from numba_ka.ir.passes.loop_form import preheader
from numba_ka.targets.cpu.codegen.emit.ops import PREFETCH

_DISTANCE = 1024  # bytes


@ir_pass
def prefetch_walks(function: Function, flow: ControlFlow) -> None:
    """Before each such loop, `prefetch` a line further on. The function must be in normal loop form."""
    for loop in flow.loops.values():
        entry = preheader(loop, flow)
        instrs = [instr for block in flow.order if block in loop.blocks for instr in block.instrs]
        inside = set[Value](instrs)
        for load in instrs:
            if load.op != "load" or (index := _index_of(load, loop, inside)) is None:
                continue
            address, offsets = split_pointer(load.args[0])
            builder = Builder([], load.location)
            for term, scale in [*linear_terms(offsets), (i64(_DISTANCE), 1)]:
                distance = builder.binary("mul", index.incoming(entry) if term is index else term, scale)
                address = builder.emit("ptradd", "ptr", address, distance)
            builder.emit(PREFETCH, "void", address)
            entry.instrs[-1:-1] = builder.instrs


def _index_of(load: Instr, loop: Loop, inside: set[Value]) -> Instr | None:
    """The loop's counter, if it alone moves the load, by one element a round."""
    start, offsets = split_pointer(load.args[0])
    moving = [(term, scale) for term, scale in linear_terms(offsets) if term in inside]
    if not isinstance(start, Param) or len(moving) != 1 or moving[0][1] != byte_size(load.type):
        return None
    index = defined_by(moving[0][0], "phi")
    return index if index and loop.increment(index) == i64(1) else None
