"""Chooses the loops that `row_tiles` takes through shared memory, and the shapes of their tiles."""

from __future__ import annotations

from typing import NamedTuple

from numba_ka.ir.analysis.cfg import ControlFlow
from numba_ka.ir.analysis.code_size import size_of
from numba_ka.ir.analysis.uniformity import Uniformity
from numba_ka.ir.model import Function, constant_of
from numba_ka.ir.ops import ACCESSES
from numba_ka.ir.passes.loop_form import preheader
from numba_ka.specialization import Specialization
from numba_ka.targets.gpu.cached_loads import gathers, row_loads
from numba_ka.targets.gpu.grid import SECTOR
from numba_ka.targets.gpu.nvidia.hardware import BANK, WARP
from numba_ka.targets.gpu.row_windows import RowLoop, RowLoops, Window

FEWEST_ROUNDS = 24
_MOST_BYTES = 272  # of a thread's rows of all tiles
_WIDEST = WARP * BANK  # bytes in a tile's row
_MOST_LOOPS = 4
_MOST_WORK = 100  # instructions for each element


class Tile(NamedTuple):
    window: Window
    columns: int  # a power of two

    @property
    def width(self) -> int:
        return self.columns * self.window.size

    @property
    def pitch(self) -> int:
        """An odd number of banks or elements keeps the lanes' rows apart."""
        return max(self.width, 2 * BANK) + max(self.window.size, BANK)


class Plan(NamedTuple):
    found: RowLoop
    tiles: list[Tile]
    rounds: int  # in a stretch
    sector: int = 1  # rounds. Each lane's stretches start where its leading row enters a sector

    @property
    def bytes(self) -> int:
        """For each thread."""
        return sum(tile.pitch for tile in self.tiles)

    @property
    def leading(self) -> Window:
        """Stores suffer the most from sectors that two stretches share."""
        return max(
            (tile.window for tile in self.tiles), key=lambda window: (bool(window.stored), window.size)
        )


def plan_tiles(function: Function, specialization: Specialization, flow: ControlFlow) -> list[Plan]:
    """Inner loops come first. There are none if other loads would miss the cache that the tiles take."""
    uniformity, plans = Uniformity(function, flow), list[Plan]()
    for found in reversed([*RowLoops(function, specialization, flow, uniformity)]):
        is_apart = all(found.inside.isdisjoint(plan.found.inside) for plan in plans)
        if is_apart and len(plans) < _MOST_LOOPS and _pays(found, flow) and (plan := _largest_plan(found)):
            plans.append(_aligned(plan, uniformity))
    if not plans:
        return []
    tiled = {access for plan in plans for tile in plan.tiles for access in tile.window.places}
    return (
        plans if tiled >= gathers(function, flow, uniformity) | row_loads(function, flow, uniformity) else []
    )


def _pays(found: RowLoop, flow: ControlFlow) -> bool:
    """Narrow stores would fill few sectors whole, which `combine_stores` does better."""
    loop, windows = found.loop, found.windows
    start, limit = constant_of(found.counter.incoming(preheader(loop, flow))), constant_of(found.limit)
    is_short = start is not None and limit is not None and abs(limit - start) < 2 * FEWEST_ROUNDS
    work = sum(flow.assumed_runs(block) * sum(map(size_of, block.instrs)) for block in loop.blocks)
    elements = sum(min(abs(window.step), len(window.places)) for window in windows)
    is_light = work <= _MOST_WORK * flow.assumed_runs(loop.header) * elements
    is_dense = all(abs(w.step) <= max(SECTOR // w.size, 2 * len(w.places)) for w in windows)
    return is_light and is_dense and not is_short and not any(w.stored and w.size < BANK for w in windows)


def _largest_plan(found: RowLoop) -> Plan | None:
    for rounds in range(WARP, 1, -1):
        spans = ((window, window.length + (rounds - 1) * abs(window.step)) for window in found.windows)
        plan = Plan(found, [Tile(window, 1 << (span - 1).bit_length()) for window, span in spans], rounds)
        if plan.bytes <= _MOST_BYTES and all(t.columns <= WARP and t.width <= _WIDEST for t in plan.tiles):
            return plan if max(tile.width for tile in plan.tiles) >= SECTOR else None
    return None


def _aligned(plan: Plan, uniformity: Uniformity) -> Plan:
    """That puts lanes in different rounds, which would scatter any accesses that they make side by side."""
    windows, sector = [tile.window for tile in plan.tiles], SECTOR // plan.leading.size
    others = plan.found.inside.difference(*(window.places for window in windows))
    only_shares = all(i.op == "load" and uniformity.is_uniform(i) for i in others if i.op in ACCESSES)
    if only_shares and plan.rounds >= 2 * sector and all(abs(window.step) == 1 for window in windows):
        return plan._replace(rounds=plan.rounds - plan.rounds % sector, sector=sector)
    return plan
