"""An item that walks along an array is usually followed by one that walks on."""

from __future__ import annotations

from collections.abc import Iterator

from numba_ka.ir.analysis.addresses import linear_terms, split_pointer
from numba_ka.ir.analysis.cfg import ControlFlow, Loop
from numba_ka.ir.analysis.uniformity import Uniformity
from numba_ka.ir.checkpoints import ir_pass
from numba_ka.ir.edit import Builder
from numba_ka.ir.model import Function, Instr, Param, Value, byte_size, defined_by, i64
from numba_ka.ir.passes.loop_form import preheader
from numba_ka.targets.cpu.codegen.emit.machine import CACHE_LINE
from numba_ka.targets.cpu.codegen.emit.ops import PREFETCH

_DISTANCE = 1024  # bytes


@ir_pass
def prefetch_walks(function: Function, flow: ControlFlow) -> None:
    """For scalar code in normal loop form: before each such loop, `prefetch` a line further on."""
    for loop, load, index in _walks(flow):
        entry, builder = preheader(loop, flow), Builder([], load.location)
        address, offsets = split_pointer(load.args[0])
        for term, scale in [*linear_terms(offsets), (i64(_DISTANCE), 1)]:
            distance = builder.binary("mul", index.incoming(entry) if term is index else term, scale)
            address = builder.emit("ptradd", "ptr", address, distance)
        builder.emit(PREFETCH, "void", address)
        entry.instrs[-1:-1] = builder.instrs


@ir_pass
def prefetch_next_walks(function: Function, flow: ControlFlow, lanes: int) -> None:
    """For vectors: each round asks for as much as all lanes take in one, beyond the last lane's start."""
    uniformity = Uniformity(function, flow)
    for loop, load, index in _walks(flow):
        if loop not in uniformity.divergence.loops or uniformity.is_uniform(index):
            continue
        entry, latch, size = preheader(loop, flow), loop.latches[0], byte_size(load.type)
        ahead = Instr("phi", "i64", [i64(CACHE_LINE)], None, load.location, [entry, latch])
        following = Instr("add", "i64", [ahead, i64((lanes - 1) * size)], None, load.location)
        ahead.args.append(following)
        loop.header.instrs.insert(0, ahead)
        latch.instrs.insert(-1, following)
        builder = Builder([], load.location)
        for offset in range(0, lanes * size, CACHE_LINE):
            address = builder.emit("ptradd", "ptr", load.args[0], builder.binary("add", ahead, offset))
            builder.emit(PREFETCH, "void", address)
        block = next(block for block in loop.blocks if load in block.instrs)
        block.instrs[-1:-1] = builder.instrs


def _walks(flow: ControlFlow) -> Iterator[tuple[Loop, Instr, Instr]]:
    """Each load that walks, with its loop and that loop's counter."""
    for loop in flow.loops.values():
        instrs = [instr for block in flow.order if block in loop.blocks for instr in block.instrs]
        inside = set[Value](instrs)
        for load in instrs:
            if load.op == "load" and (index := _index_of(load, loop, inside)):
                yield loop, load, index


def _index_of(load: Instr, loop: Loop, inside: set[Value]) -> Instr | None:
    """The loop's counter, if it alone moves the load, by one element a round."""
    start, offsets = split_pointer(load.args[0])
    moving = [(term, scale) for term, scale in linear_terms(offsets) if term in inside]
    if not isinstance(start, Param) or len(moving) != 1 or moving[0][1] != byte_size(load.type):
        return None
    index = defined_by(moving[0][0], "phi")
    return index if index and loop.increment(index) == i64(1) else None
