"""Asks for array data before it is needed.

A group loads, then computes, so without this the memory system idles while it computes.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Container, Hashable
from typing import NamedTuple

from numba_ka.ir.analysis.addresses import linear_terms, split_constant, split_offset, split_pointer
from numba_ka.ir.model import Const, Instr, Param, Value, constant_of
from numba_ka.targets.cpu.codegen.emit.context import Context
from numba_ka.targets.cpu.codegen.emit.machine import CACHE_LINE
from numba_ka.targets.cpu.codegen.emit.text import Code, Reg, Variable, constant
from numba_ka.targets.cpu.codegen.lanes.values import Values
from numba_ka.targets.cpu.codegen.memory.paced_prefetch import Pacer
from numba_ka.targets.cpu.codegen.memory.strides import find_steps

_STREAM_DISTANCE = 1024
_UNDER_WAY = 6144  # bytes, of all streams; more would drive each other out of the nearest cache
_ROUNDS_AHEAD = 2
_LONGEST_WALKED = 8192  # bytes, of all lanes
_NEAR = 8192  # bytes
_SHORTEST_RUN, _RUN_DISTANCE = 256, 4096


def stream_of(pointer: Value) -> Hashable:
    """The same for addresses within about a cache line of each other, which one prefetch serves."""
    key, fixed = split_constant(pointer)
    return key, (fixed + CACHE_LINE // 2) // CACHE_LINE


def slides(values: Values, access: Instr) -> bool:
    """Whether a loop moves an access by less than a line a round, so that most rounds need nothing new."""
    loop = values.shapes.divergence.flow.loop_of.get(values.home[access])
    if loop is None:
        return False
    moved = 0
    for term, scale in linear_terms(split_pointer(access.args[0])[1]):
        if isinstance(term, Instr) and values.home[term] in loop.blocks and not values.is_invariant(term):
            if not isinstance(step := loop.increment(term), Const):
                return False
            moved += scale * step.value
    return abs(moved) < CACHE_LINE


def stays_near(values: Values, access: Instr) -> bool:
    """Whether an access never leaves a stretch that the nearest cache holds, such as a short table."""
    start, offsets = split_pointer(access.args[0])
    spans = (values.ranges.of(offset, values.home[access]) for offset in offsets)
    return isinstance(start, Param) and sum(high - low for low, high in spans) <= _NEAR


def _rounds_ahead(code: Code, pointer: Reg) -> Reg:
    previous, address = code.static("i64"), code.cast("ptrtoint", pointer, "i64")
    step = code.binary("sub", address, code.get(previous))
    code.set(previous, address)
    return code.binary("mul", step, _ROUNDS_AHEAD)


def prefetch_in_step(code: Code, address: Reg, length: int) -> None:
    """For a window that moves by the same distance each time."""
    ahead = code.offset(address, _rounds_ahead(code, address))
    for place in (*range(0, length, CACHE_LINE), length - 1):
        code.prefetch(code.offset(ahead, place))


def prefetch_walked_rows(values: Values, access: Instr) -> None:
    """For rows side by side, along which a loop walks: each round takes a share of the next ones."""
    code, pointer, lanes = values.code, access.args[0], values.lanes
    loop, steps = (
        values.shapes.divergence.flow.loop_of.get(values.home[access]),
        find_steps(values.shapes, pointer),
    )
    if loop is None or not (steps and steps.along and 0 < steps.along * lanes <= _LONGEST_WALKED):
        return
    moving = [
        (v, scale)
        for v, scale in split_offset(pointer)[1]
        if isinstance(v, Instr) and values.home[v] in loop.blocks
    ]
    key = "walked", split_constant(pointer)[0]
    if len(moving) != 1 or key in code.remembered or not values.shapes.is_uniform(moving[0][0]):
        return
    ((counter, scale),), code.remembered[key] = moving, True
    step = scale * (constant_of(loop.increment(counter) or counter) or 0)
    if CACHE_LINE // 2 <= step < steps.along:
        walked = code.binary("mul", values.scalar(counter), scale * (lanes - 1))
        share = code.offset(code.offset(values.in_lane(pointer, 0), walked), lanes * steps.along)
        for place in range(0, lanes * step, CACHE_LINE):
            code.prefetch(code.offset(share, place))


class Prefetcher:
    """For a row of items: each contiguous access moves steadily forward, or by a loop's own step."""

    def __init__(self, code: Code, needless: Container[Value] = (), streams: int = 1) -> None:
        self.code, self._needless = code, needless
        self._ahead = max(min(_UNDER_WAY // max(streams, 1), _STREAM_DISTANCE) & -CACHE_LINE, 2 * CACHE_LINE)
        self._in_tiles = False
        self.is_served: Callable[[Value], bool] = lambda pointer: False  # by something else

    def pace(self, values: Values) -> Pacer | None:
        pacer = Pacer(values)
        self.is_served = pacer.served.__contains__
        return pacer

    def touch(
        self, pointer: Value, windows: list[tuple[Reg, int]], in_loop: bool, wanted: Reg | None
    ) -> None:
        """`windows` are the addresses and lengths that a vector accesses now."""
        code, key = self.code, ("prefetched", stream_of(pointer))
        if key in code.remembered or pointer in self._needless:
            return
        code.remembered[key] = True
        distance = self._distance(pointer, windows[-1], in_loop)
        with code.when(wanted):
            for address, length in windows:
                ahead = code.offset(address, distance)
                # A window's first line may be the last of the window before, but its own last line is new.
                for last in range((length - 1) % CACHE_LINE, length, CACHE_LINE):
                    code.prefetch(code.offset(ahead, last))
            if self._in_tiles:  # a tile's row has no window before it
                start = code.cast("ptrtoint", windows[0][0], "i64")
                with code.when(code.compare("ne", code.binary("and", start, CACHE_LINE - 1), 0)):
                    for address, _ in windows:
                        code.prefetch(code.offset(address, distance))

    def _distance(self, pointer: Value, window: tuple[Reg, int], in_loop: bool) -> Reg:
        if not in_loop:
            return constant("i64", max(self._ahead, window[1]))
        return _rounds_ahead(self.code, window[0])


class _History(NamedTuple):
    latest: Variable
    previous: Variable
    distance: Variable


class StatePrefetcher(Prefetcher):
    """For a state: the next gang or group is expected as far ahead as this one was of the last.

    What it learns lies in scratch memory, to outlast a thread's chunk. Any leftover there is harmless.
    """

    def __init__(self, context: Context, is_relayed: Callable[[Value], bool]) -> None:
        super().__init__(context.code)
        self._context, self.is_served = context, is_relayed
        self._in_tiles = math.prod(context.specialization.groupsize[:-1]) > 1
        self._streams: dict[Hashable, _History] = {}

    def step(self, pointer: Value) -> Reg:
        return self.code.get(self._history(pointer).distance)

    def pace(self, values: Values) -> None:
        """See `schedule.prefetch_relay`."""

    def _history(self, pointer: Value) -> _History:
        if (stream := stream_of(pointer)) not in self._streams:
            lasting = (Variable(self._context.reserve(8), "i64", 0) for _ in range(2))
            self._streams[stream] = _History(self.code.static("i64"), *lasting)
        return self._streams[stream]

    def _distance(self, pointer: Value, window: tuple[Reg, int], in_loop: bool) -> Reg:
        self.code.set(self._history(pointer).latest, self.code.cast("ptrtoint", window[0], "i64"))
        return self.step(pointer)

    def leave(self) -> None:
        code = self.code
        for latest, previous, distance in self._streams.values():
            step = code.binary("sub", code.get(latest), code.get(previous))
            # A group that reads one short run is done before the next run could arrive.
            short = code.compare(
                "ult", code.binary("sub", step, _SHORTEST_RUN), _RUN_DISTANCE - _SHORTEST_RUN
            )
            further = code.intrinsic("smin", code.binary("mul", step, 4), _RUN_DISTANCE)
            code.set(distance, code.select(short, further, step))
            code.set(previous, code.get(latest))
