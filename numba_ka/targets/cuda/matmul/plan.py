"""Chooses a product's instructions, its tile and the depth of its pipeline."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Literal

from numba_ka.element_types import ElementType
from numba_ka.ir.matmul import Matmul, MatmulTypes, View
from numba_ka.ir.model import Function, constant_of
from numba_ka.specialization import Specialization
from numba_ka.targets.cuda.matmul.layouts import ALIGNMENT, CHUNK, PANEL, Layout
from numba_ka.targets.gpu.nvidia.hardware import WARP

Method = Literal["wgmma", "mma", "fma"]

AMPERE = 80  # brought asynchronous copies, bfloat16 and tf32
HOPPER = 90  # alone has wgmma
STEP = 2 * CHUNK  # bytes of the inner axis that one tensor instruction takes
TEAMS = {"wgmma": 4 * WARP, "mma": WARP, "fma": WARP}  # the threads that share a part of the tile
_LEAST_PARTS = {"wgmma": (64, 64), "mma": (16, 16), "fma": (32, 16)}
_LONGEST_SIDE = 256
_FMA_DEPTH = 64  # bytes. The multiply-adds of a stage are written out, and must fit the instruction cache


@dataclass(frozen=True)
class Plan:
    types: MatmulTypes
    method: Method
    reason: str  # why a faster method does not serve
    asynchronous: bool  # the card copies to shared memory in the background
    fused: bool
    k_major: tuple[bool, bool]  # see `layouts`; for `a` and for `b`
    rows: int  # of the tile
    columns: int
    depth: int  # the steps of the inner axis in one stage
    stages: int
    workers: int  # the first threads of the group; the others only wait

    @property
    def staged(self) -> ElementType:
        """What shared memory holds."""
        return self.types.total if self.method == "fma" else self.types.a

    @property
    def itemsize(self) -> int:
        return self.staged.bits // 8

    @property
    def layouts(self) -> list[Layout]:
        shapes = [
            (side, self.depth) if k_major else (self.depth, side)
            for k_major, side in zip(self.k_major, (self.rows, self.columns), strict=True)
        ]
        return [
            Layout(k_major, lines, length * self.itemsize, self.method != "fma")
            for k_major, (lines, length) in zip(self.k_major, shapes, strict=True)
        ]

    @property
    def stage_bytes(self) -> int:
        return sum(layout.size for layout in self.layouts)

    @property
    def shared_bytes(self) -> int:
        return self.stages * self.stage_bytes

    @property
    def part(self) -> tuple[int, int]:
        """The rows and columns that one team sums. wgmma is fastest on long rows, the others on squares."""
        rows, columns = self.rows, self.columns
        least_rows, least_columns = _LEAST_PARTS[self.method]
        for _ in range((self.workers // TEAMS[self.method]).bit_length() - 1):
            if rows > least_rows and (self.method == "wgmma" or rows >= columns or columns == least_columns):
                rows //= 2
            else:
                columns //= 2
        return rows, columns

    def __str__(self) -> str:
        how = f"tensor cores ({self.method}{', as tf32' * (self.staged.name == 'float32')})"
        return (
            f"{'multiply-adds in registers' if self.method == 'fma' else how}{self.reason}; "
            f"tiles of {self.rows} by {self.columns} by {self.depth} on {self.workers} threads, "
            f"{self.stages} stage{'s' * (self.stages > 1)} in {self.shared_bytes:,} bytes of shared memory"
        )


def free_shared_bytes(function: Function, specialization: Specialization, limit: int) -> int:
    """What is left by the kernel's arrays, and by a chunk a warp for its reductions."""
    used = sum(buffer.size + -buffer.size % CHUNK for buffer in function.buffers("shared"))
    free = limit - used - CHUNK * (math.prod(specialization.groupsize) // WARP + 1)
    return free - free % ALIGNMENT


def make_plan(
    product: Matmul, extents: tuple[int, ...], specialization: Specialization, capability: int, room: int
) -> Plan:
    """The best for views of these usual `extents` within `room` bytes of shared memory, or else the least."""
    for plan in _plans(product, extents, specialization, capability):
        if plan.shared_bytes <= room:
            break
    return plan


def _plans(
    product: Matmul, extents: tuple[int, ...], specialization: Specialization, capability: int
) -> Iterator[Plan]:
    """From the fastest to the smallest."""
    method, reason = _method(product.types, extents, specialization, capability)
    plan = _fastest(product, extents, specialization, capability, method, reason)
    yield from _shrinking(plan)
    if method == "wgmma":
        reason = ", since shared memory is too short for wgmma"
        yield from _shrinking(_fastest(product, extents, specialization, capability, "mma", reason))


def _method(
    types: MatmulTypes, extents: tuple[int, ...], specialization: Specialization, capability: int
) -> tuple[Method, str]:
    options, name, threads = specialization.options, types.a.name, math.prod(specialization.groupsize)
    if types.a is not types.b:
        return "fma", ", since tensor cores need inputs of one type"
    if name not in ("float16", "bfloat16", "float32", "int8"):
        return "fma", f", which is the method for {name}"
    if name != "int8" and not options.fma:
        return "fma", ", unfused, since the kernel has fma=False"
    if name in ("bfloat16", "float32") and capability < AMPERE:
        return "fma", f", since this card's tensor cores lack {name}"
    if name == "float32" and not options.fastmath:
        return "fma", ", since float32 keeps all its bits without fastmath=True"
    if capability != HOPPER:
        return "mma", ""
    if not TEAMS["wgmma"] <= threads <= 512:  # a larger group leaves each thread too few registers
        return "mma", ", since wgmma needs a group of 128 to 512 items"
    if min(extents[:2]) <= 32:
        return "mma", ", since wgmma needs over 32 rows and columns"
    return "wgmma", ""


def _fastest(
    product: Matmul,
    extents: tuple[int, ...],
    specialization: Specialization,
    capability: int,
    method: Method,
    reason: str,
) -> Plan:
    types, threads = product.types, math.prod(specialization.groupsize)
    itemsize = (types.total if method == "fma" else types.a).bits // 8
    # Tensor cores can transpose only 16-bit numbers. Multiply-adds want a step's numbers side by side.
    k_major = [
        method != "fma" and (itemsize != 2 or not runs_down(view, element))
        for view, element in ((product.a, types.a), (product.b.T, types.b))
    ]
    workers = 1 << threads.bit_length() - 1
    registers = 128 if threads <= 256 else 16 if threads > 512 else 32 if method == "fma" else 64  # for sums
    if capability < AMPERE:
        registers = min(registers, 64)  # the next stage waits in registers too
    least_rows, least_columns = _LEAST_PARTS[method]
    most = max(workers * registers * 32 // types.total.bits, workers // WARP * 512)
    rows, columns = _covering(extents[0], least_rows), _covering(extents[1], least_columns)
    while rows * columns > most:
        rows, columns = (rows // 2, columns) if rows >= columns else (rows, columns // 2)

    depth = (_FMA_DEPTH if method == "fma" else PANEL) // itemsize
    stages = 4 if method == "wgmma" and rows * columns > 128 * 128 else 3 if capability >= AMPERE else 2
    if extents[2] <= depth * (1 if method == "fma" else 2):  # too short for a pipeline to fill
        depth, stages = _covering(extents[2], STEP // itemsize), 1
    plan = Plan(
        *(types, method, reason, capability >= AMPERE, specialization.options.fma, (k_major[0], k_major[1])),
        *(rows, columns, depth, stages, workers),
    )
    return _without_idle_workers(plan)


def runs_down(view: View, element: ElementType) -> bool:
    """Whether its columns are known to be contiguous, and its rows are not."""
    return constant_of(view.row_stride) == element.bits // 8 != constant_of(view.column_stride)


def _covering(extent: int, least: int) -> int:
    return min(max(1 << (extent - 1).bit_length(), least), _LONGEST_SIDE)


def _without_idle_workers(plan: Plan) -> Plan:
    teams = plan.rows * plan.columns // math.prod(_LEAST_PARTS[plan.method])
    return replace(plan, workers=min(plan.workers, teams * TEAMS[plan.method]))


def _shrinking(plan: Plan) -> Iterator[Plan]:
    """None needs more shared memory than the one before."""
    least_rows, least_columns = _LEAST_PARTS[plan.method]
    while True:
        yield plan
        if plan.stages > 1:
            plan = replace(plan, stages=plan.stages - 1)
        elif plan.depth * plan.itemsize > PANEL:
            plan = replace(plan, depth=plan.depth // 2)
        elif plan.rows > least_rows and plan.rows >= plan.columns:
            plan = _without_idle_workers(replace(plan, rows=plan.rows // 2))
        elif plan.columns > least_columns:
            plan = _without_idle_workers(replace(plan, columns=plan.columns // 2))
        elif plan.depth * plan.itemsize > STEP:
            plan = replace(plan, depth=plan.depth // 2)
        else:
            return
