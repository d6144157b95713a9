"""Spreads the prefetches for long rows over a kernel's arithmetic.

Asked for all at once, their lines would take every buffer for misses, and the loads would wait behind them.
"""

from __future__ import annotations

from collections.abc import Hashable

from numba_ka.ir.analysis.addresses import split_constant, split_pointer
from numba_ka.ir.analysis.interleave_groups import accessed_element
from numba_ka.ir.model import BITS, FLOATS, Instr, Param, Value, byte_size, operands_first
from numba_ka.ir.ops import PURE
from numba_ka.targets.cpu.codegen.emit.machine import CACHE_LINE
from numba_ka.targets.cpu.codegen.lanes.values import Values
from numba_ka.targets.cpu.codegen.memory.strides import find_steps

_FEWEST_LINES = 40  # a vector
_DISTANCE = 1024  # bytes, at least
_ARITHMETIC = ("fadd", "fsub", "fmul", "fdiv", "math")


class Pacer:
    """For one whole vector of a row. It serves the accesses outside loops whose addresses need no data."""

    def __init__(self, values: Values) -> None:
        self.values, self.served = values, set[Value]()
        self._after: dict[Instr, list[tuple[Value, int]]] = {}
        straight = [instr for instr in values.home if not values.in_loop(instr)]
        sites = [i for i in straight if i.op in _ARITHMETIC and i.type in FLOATS and not values.shapes.of(i)]
        if not values.context.machine.x86 or 2 * len(sites) < _FEWEST_LINES:
            return
        lines: dict[tuple[Hashable, int], tuple[Value, int]] = {}
        streams: dict[Hashable, tuple[Value, int]] = {}
        for instr in straight:
            if instr.op in ("load", "store") and (stride := self._stride(instr)):
                self.served.add(instr.args[0])
                key, fixed = split_constant(instr.args[0])
                leader, theirs = streams.setdefault(key, (instr.args[0], fixed))
                ahead = stride * values.lanes * -(-_DISTANCE // (stride * values.lanes))
                for place in range(fixed, fixed + stride * values.lanes, stride):
                    lines.setdefault((key, place // CACHE_LINE), (leader, ahead + place - theirs))
        order = {key: number for number, key in enumerate(streams)}
        wanted = [lines[k] for k in sorted(lines, key=lambda k: (order[k[0]], k[1]))]
        if not _FEWEST_LINES <= len(wanted) <= 2 * len(sites):
            self.served.clear()
            return
        for number, line in enumerate(wanted):
            self._after.setdefault(sites[number * len(sites) // len(wanted)], []).append(line)

    def _stride(self, access: Instr) -> int:
        pointer, shapes = access.args[0], self.values.shapes
        steps = find_steps(shapes, pointer) if shapes.of(pointer) else None
        if not (steps and steps.along and steps.along > byte_size(accessed_element(access))):
            return 0
        is_free = isinstance(split_pointer(pointer)[0], Param) and all(
            step.op in PURE and (pattern := shapes.of(step)) and not pattern.guess
            for step in operands_first(pointer, ())
        )
        return steps.along if is_free else 0

    def after(self, instr: Instr) -> None:
        values, code = self.values, self.values.code
        for pointer, distance in self._after.get(instr, ()):
            if any(i.op == "global_id" and not values.is_bound(i) for i in operands_first(pointer, ())):
                continue  # the kernel has yet to ask for its position
            vector = values.vector(instr)
            register = code.shuffle(vector, range(min(vector.lanes, 128 // BITS[vector.element])))
            # LLVM would schedule all prefetches first, were their addresses not to depend on the arithmetic.
            tied = code.let(
                "ptr",
                0,
                f'call ptr asm "", "=r,0,x"({values.in_lane(pointer, 0)}, {register}) nounwind memory(none)',
            )
            code.prefetch(code.offset(tied, distance))
