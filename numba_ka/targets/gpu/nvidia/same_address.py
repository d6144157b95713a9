"""Joins the atomics that a warp's lanes make on one element, where their results are not used.

The hardware would take them one after another. Sorted keys, regions of an image and neighbouring rays all
give such updates. A warp in which no lane has its predecessor's address pays one shuffle and one vote.
"""

from __future__ import annotations

from collections.abc import Container

from numba_ka.ir.analysis.addresses import split_constant
from numba_ka.ir.analysis.cfg import ControlFlow
from numba_ka.ir.analysis.points_to import PointsTo
from numba_ka.ir.analysis.privatisation import privatisable_arrays
from numba_ka.ir.checkpoints import ir_pass
from numba_ka.ir.edit import Cursor, merge_into_last
from numba_ka.ir.expansions.combine import FLOAT_EXTREMES, combine
from numba_ka.ir.model import BITS, FLOATS, TRUE, Const, Function, Instr, Value, constant_of, defined_by
from numba_ka.ir.passes.simplify import simplify
from numba_ka.specialization import Specialization
from numba_ka.targets.gpu.nvidia.add_runs import Run, find_add_runs, uniformity_in_warps
from numba_ka.targets.gpu.nvidia.hardware import WARP
from numba_ka.targets.gpu.nvidia.ops import ARITHMETIC, IN_WARP
from numba_ka.targets.gpu.nvidia.warp import Warp

_KEEPING_APART = ("ptradd", "add", "sub", "mul", "shl", "sext", "zext", "trunc", "freeze", "smin", "smax")
_MOST_TOGETHER = 8
_LINE, _FEWEST_JUMPS = 128, 12
_MOST_RUNS = 64  # each is some 60 instructions for the assembler


@ir_pass
def join_same_addresses(
    function: Function, specialization: Specialization, threads: int, exempt: Container[Value] = ()
) -> None:
    """A block has at most so many threads. The atomics on `exempt` arrays stay as they are."""
    if not (atomics := scattered_updates(function, specialization, exempt)):
        return
    runs: list[Run] = []
    for variant in dict.fromkeys(atomic.variant for atomic in atomics):  # unlike ones keep their order
        keys = {atomic: split_constant(atomic.args[0])[0] for atomic in atomics if atomic.variant == variant}
        for run in find_add_runs(function, specialization, keys):
            runs += [run[start : start + _MOST_TOGETHER] for start in range(0, len(run), _MOST_TOGETHER)]
    if len(runs) <= _MOST_RUNS:
        points_to = PointsTo(function)
        unread = privatisable_arrays(function) if specialization.disjoint else {}
        is_read = {run: unread.keys().isdisjoint(points_to.of(run[0].args[0])) for run in runs}
        merge_into_last(
            function,
            {run: run for run in runs},
            lambda cursor, run: _update_once(cursor, run, threads, is_read[run]),
        )
        simplify(function)


def scattered_updates(
    function: Function, specialization: Specialization, exempt: Container[Value]
) -> list[Instr]:
    """The atomics without a result whose lanes may have any addresses, which 32 bits tell apart."""
    used = function.use_counts()
    atomics = [
        instr
        for instr in function.instructions()
        if instr.op == "atomic" and instr.variant != "xchg" and BITS[instr.type] >= 32 and not used[instr]
    ]
    if not atomics:
        return []
    points_to, uniformity = PointsTo(function), uniformity_in_warps(function, specialization)
    own = _differing_by_lane(function, len(specialization.groupsize) - 1)

    def gains(atomic: Instr) -> bool:
        pointer = atomic.args[0]
        if not _has_short_address(pointer, points_to, specialization):
            return False
        if any(root in exempt for root in points_to.of(pointer)):
            return False
        if points_to.spaces(pointer) == {"shared"} and atomic.type == "i32":  # which the hardware joins
            return False
        if uniformity.is_uniform(pointer):  # `warp_sums` has float adds, and the assembler 32-bit integers
            return atomic.variant != "fadd" and atomic.type != "i32"
        return pointer not in own

    return list(filter(gains, atomics))


def _has_short_address(pointer: Value, points_to: PointsTo, specialization: Specialization) -> bool:
    """Whether its low 32 bits tell the elements apart."""
    spaces = points_to.spaces(pointer)
    is_short = spaces == {"shared"} or (spaces == {"global"} and specialization.small)
    return is_short and len(points_to.of(pointer)) == 1


def _differing_by_lane(function: Function, axis: int) -> set[Value]:
    """The integers and addresses that are likely to, since the item's position is a term of theirs."""
    flow, found = ControlFlow(function), set[Value]()
    for block in flow.order:
        for instr in block.instrs:
            if instr.op in ("global_id", "local_id"):
                differs = instr.axis == axis
            elif instr.op == "phi" and block in flow.loops:  # a counter, as in `range(lane, n, 32)`
                differs = flow.loops[block].increment(instr) is not None and not found.isdisjoint(instr.args)
            elif instr.op == "select" and any(defined_by(arg, IN_WARP) for arg in instr.args):
                differs = True  # `spread_rows` has dealt it out
            elif instr.op in ("phi", "select"):
                differs = found.issuperset(instr.args[instr.op == "select" :])
            elif instr.op in ("urem", "srem", "floor_rem"):
                differs = instr.args[0] in found and not 0 < (constant_of(instr.args[1]) or 0) < WARP
            else:
                differs = instr.operation in _KEEPING_APART and not found.isdisjoint(instr.args)
            if differs:
                found.add(instr)
    return found


def _update_once(cursor: Cursor, run: Run, threads: int, is_read: bool) -> None:
    """Of the lanes that are here together, the first with each address updates it for all."""
    warp = Warp(cursor, threads)
    key = cursor.resize(cursor.emit("ptrtoint", "i64", run[0].args[0]), "i32")
    earlier = cursor.binary("and", warp.lanes, warp.below)
    follows = cursor.compare("ne", earlier, 0)
    previous_key = warp.shuffle(key, cursor.emit(ARITHMETIC, "i32", earlier, attr="bfind.u32"))
    repeats = warp.ballot(cursor.binary("and", follows, cursor.compare("eq", previous_key, key)))
    start, values = cursor.block, [atomic.args[1] for atomic in run]
    with cursor.only_if(cursor.compare("ne", repeats, 0)):
        step = cursor.binary("add", cursor.binary("sub", key, previous_key), _LINE)
        jumps = warp.ballot(cursor.binary("and", follows, cursor.compare("ugt", step, 2 * _LINE)))
        is_scattered = cursor.compare("uge", cursor.math("ctpop", jumps), _FEWEST_JUMPS)
        later, is_first = _peers(cursor, warp, key, repeats, is_scattered)
        joined, end = _join(cursor, warp, run[0].variant, values, later), cursor.block
    values = [cursor.phi({start: own, end: total}) for own, total in zip(values, joined, strict=True)]
    with cursor.only_if(cursor.phi({start: TRUE, end: is_first})):
        for atomic, value in zip(run, values, strict=True):
            cursor.emit("atomic", atomic.type, atomic.args[0], value, attr=atomic.variant)
    if is_read:  # a lane's later accesses and fences must come after what another has done for it
        cursor.emit(IN_WARP, "void", warp.lanes, attr="bar.warp.sync")


def _peers(
    cursor: Cursor, warp: Warp, key: Value, repeats: Value, is_scattered: Value
) -> tuple[Value, Value]:
    """The later lanes with this lane's address, and whether no earlier one has it.

    Matching takes about as long as atomics on a dozen cache lines. With fewer, only runs of lanes are joined.
    """
    starts = cursor.binary("and", cursor.binary("xor", warp.lanes, repeats), warp.above)
    before_next = cursor.binary("and", cursor.binary("add", starts, -1), cursor.binary("xor", starts, -1))
    in_order = cursor.binary("and", repeats, before_next), cursor.binary("and", repeats, warp.own)
    start = cursor.block
    with cursor.only_if(is_scattered):
        peers = cursor.emit(IN_WARP, "i32", key, warp.lanes, attr="match.any.sync.b32")
        matched, end = (peers, cursor.binary("and", peers, warp.below)), cursor.block
    later, earlier = [cursor.phi({start: a, end: b}) for a, b in zip(in_order, matched, strict=True)]
    return cursor.binary("and", later, warp.above), cursor.compare("eq", earlier, 0)


def _join(cursor: Cursor, warp: Warp, operation: str, values: list[Value], later: Value) -> list[Value]:
    """Each lane's values combined with those of the `later` lanes, by pointer jumping."""
    if operation in ("add", "fadd") and all(isinstance(value, Const) for value in values):
        count = cursor.binary("add", cursor.math("ctpop", later), 1)
        if values[0].type in FLOATS:
            return [cursor.binary("fmul", cursor.emit("uitofp", v.type, count), v) for v in values]
        return [cursor.binary("mul", cursor.resize(count, v.type, "zext"), v) for v in values]
    first, start = cursor.math("cttz", later), cursor.block
    body, after = cursor.new_block(), cursor.new_block()
    cursor.jump(body)
    cursor.move_to(body)
    phis = [cursor.phi({start: value}) for value in (first, *values)]
    source, *totals = phis
    has_next = cursor.compare("ult", source, WARP)
    results = [cursor.select(has_next, warp.shuffle(source, source), source)]
    for total in totals:
        other = warp.shuffle(total, source)
        # A NaN never wins an atomic's comparison, whichever lane has it.
        both = (
            cursor.math(operation, total, other)
            if operation in FLOAT_EXTREMES
            else combine(cursor, operation, total, other)
        )
        results.append(cursor.select(has_next, both, total))
    cursor.branch(cursor.compare("ne", warp.ballot(cursor.compare("ult", results[0], WARP)), 0), body, after)
    body.terminator.attr = 1  # rounds at a time: see `unroll_hints`
    for phi, result in zip(phis, results, strict=True):
        phi.args.append(result)
        phi.blocks.append(body)
    cursor.move_to(after)
    return list(results[1:])
