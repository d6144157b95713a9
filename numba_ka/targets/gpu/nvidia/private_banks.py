"""Moves to shared memory the private arrays that cannot be registers, such as an item's own histogram.

Local memory serves lanes with different indices line by line, and all its stores go on to the L2 cache.
In shared memory each lane has its array in a bank of its own, so no index meets another lane's.
"""

from __future__ import annotations

from collections.abc import Iterable
from functools import partial, reduce
from typing import NamedTuple

from numba_ka.ir.analysis.addresses import split_pointer
from numba_ka.ir.analysis.cfg import ControlFlow
from numba_ka.ir.analysis.code_size import size_of
from numba_ka.ir.analysis.uniformity import Uniformity
from numba_ka.ir.checkpoints import ir_pass
from numba_ka.ir.edit import Builder, rewrite
from numba_ka.ir.model import Buffer, Function, Instr, Value, i64, operands_first
from numba_ka.ir.ops import ACQUIRING, PURE, accessed_type
from numba_ka.ir.passes.loop_form import normalize
from numba_ka.ir.passes.scalar_replacement import Access, private_accesses
from numba_ka.ir.passes.simplify import remove_dead_code
from numba_ka.targets.gpu.cached_loads import gathers, own_loads
from numba_ka.targets.gpu.grid import Arrangement
from numba_ka.targets.gpu.nvidia.hardware import BANK
from numba_ka.targets.gpu.nvidia.shared_room import whole_warps, with_room
from numba_ka.targets.gpu.thread_numbers import thread_number

_SMALL = 256  # bytes for each thread, which still leave a processor enough threads to hide latency
# The instructions that an access may stand among, if it is to be worth moving.
_FOR_SCATTERED, _FOR_SCATTERED_IF_LARGE, _FOR_SWEEPING = 100, 30, 50
_LEAST_REUSE = 2  # sweeping stores for each load from global memory, which few threads would wait for


class _Use(NamedTuple):
    """A guess at how often an item accesses an array with a run-time index."""

    scattered: int  # where its neighbours' index differs
    sweeping: int  # stores where it does not, as along a row of a dynamic programme
    follows_data: bool


@ir_pass
def bank_private_arrays(function: Function, arrangement: Arrangement) -> Arrangement:
    """Groups that wait for each other keep their room on the card, and products theirs in shared memory."""
    if not function.buffers("private") or function.uses("group_matmul", *ACQUIRING):
        return arrangement
    flow = normalize(function)
    arrays = {b: accesses for b, accesses in private_accesses(function).items() if _is_plain(b, accesses)}
    chosen, fitted = _choose(function, flow, arrays, arrangement)
    threads = whole_warps(fitted.threads)
    banks = {b: Buffer("shared", _padded(b, arrays[b]) * threads, _unit(arrays[b])) for b in chosen}
    homes = {access.instr: (banks[buffer], access) for buffer in chosen for access in arrays[buffer]}

    def expand(instr: Instr, builder: Builder) -> None:
        if instr in homes:
            bank, access = homes[instr]
            instr.args[0], instr.attr = _address(builder, bank, access, threads), access.size

    rewrite(function, expand)
    remove_dead_code(function)
    return fitted


def _is_plain(buffer: Buffer, accesses: list[Access]) -> bool:
    """Whether each access names this array alone, and cannot straddle two banks."""
    return buffer.size > 0 and all(
        split_pointer(access.instr.args[0])[0] is buffer
        and accessed_type(access.instr) != "ptr"
        and access.step % access.size == access.offset % access.size == 0
        for access in accesses
    )


def _choose(
    function: Function, flow: ControlFlow, arrays: dict[Buffer, list[Access]], arrangement: Arrangement
) -> tuple[list[Buffer], Arrangement]:
    """A stack's lanes are often at one depth, and leave most of it unused and so out of the L1 cache."""
    uniformity = Uniformity(function, flow)
    uses = {buffer: _use(accesses, flow, uniformity) for buffer, accesses in arrays.items()}
    runs = {instr: flow.assumed_runs(block) for block in flow.order for instr in block.instrs}
    work = sum(count * size_of(instr) for instr, count in runs.items())
    loads = sum(runs[load] for load in own_loads(function, flow, uniformity))
    needs_cache = bool(gathers(function, flow, uniformity))
    scattered, sweeping = sum(use.scattered for use in uses.values()), sum(u.sweeping for u in uses.values())
    chosen, each, fitted = list[Buffer](), 0, arrangement
    for buffer in sorted(arrays, key=lambda b: -(uses[b].scattered + uses[b].sweeping) / b.size):
        use, total = uses[buffer], each + _padded(buffer, arrays[buffer])
        if total <= _SMALL:
            suits = use.follows_data or use.sweeping or (use.scattered and not needs_cache)
        else:
            suits = use.follows_data or use.sweeping > _LEAST_REUSE * loads
        most = scattered * (_FOR_SCATTERED if total <= _SMALL else _FOR_SCATTERED_IF_LARGE)
        if (
            suits
            and work <= most + sweeping * _FOR_SWEEPING
            and (roomy := with_room(function, arrangement, total))
        ):
            chosen, each, fitted = [*chosen, buffer], total, roomy
    return chosen, fitted


def _use(accesses: list[Access], flow: ControlFlow, uniformity: Uniformity) -> _Use:
    apart = [a for a in accesses if not all(uniformity.is_uniform(value) for value, _ in a.terms)]
    stores = [a for a in accesses if a.terms and a.instr.op == "store" and a not in apart]
    scattered, sweeping = (sum(flow.assumed_runs(a.block) for a in some) for some in (apart, stores))
    return _Use(scattered, sweeping, _follows_data(apart))


def _follows_data(accesses: Iterable[Access]) -> bool:
    """Whether an index is made of a loaded number or a float, other than by comparing it."""

    def is_arithmetic(instr: Instr) -> bool:
        return instr.op == "phi" or (instr.op in PURE and instr.type != "i1")

    steps = (s for a in accesses for value, _ in a.terms for s in operands_first(value, (), is_arithmetic))
    return any(step.op in ("load", "fptosi") for step in steps)


def _unit(accesses: list[Access]) -> int:
    return max([BANK, *(access.size for access in accesses)])


def _padded(buffer: Buffer, accesses: list[Access]) -> int:
    return buffer.size + -buffer.size % _unit(accesses)


def _address(builder: Builder, bank: Buffer, access: Access, threads: int) -> Value:
    """The threads' first units come first, then their second ones, and so on."""
    unit, parts = bank.alignment, split_pointer(access.instr.args[0])[1]
    offset: Value = reduce(partial(builder.binary, "add"), parts or [i64(0)])
    thread = builder.resize(thread_number(builder, threads), "i64", "zext")
    own = builder.emit("ptradd", "ptr", bank, builder.binary("mul", thread, unit))
    if access.size < unit:
        own = builder.emit("ptradd", "ptr", own, builder.binary("and", offset, unit - 1))
        offset = builder.binary("and", offset, -unit)
    return builder.emit("ptradd", "ptr", own, builder.binary("mul", offset, threads))
