"""Gives each thread several items, where a kernel is a straight run of code behind some guards.

One 4-byte load a thread keeps too few bytes in flight to fill the memory bus. Items promise each other no
order, so their instructions can be dealt out in turn whatever the arrays overlap. That puts the loads side by
side, and LLVM merges those of neighbours into 16-byte accesses. If a guard stops any of a thread's items,
the thread runs them one at a time.
"""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping
from typing import NamedTuple

from numba_ka.ir.analysis.addresses import split_offset, split_pointer
from numba_ka.ir.analysis.cfg import ControlFlow, reverse_postorder
from numba_ka.ir.analysis.code_size import size_of
from numba_ka.ir.analysis.value_numbers import ValueNumbers
from numba_ka.ir.checkpoints import ir_pass
from numba_ka.ir.edit import Builder
from numba_ka.ir.model import (
    FLOATS,
    TRUE,
    Block,
    Const,
    Function,
    Instr,
    Param,
    Value,
    byte_size,
    constant_of,
    defined_by,
    i64,
)
from numba_ka.ir.ops import ACCESSES, DIVISIONS, PURE, accessed_type, can_speculate, ops_where
from numba_ka.ir.passes.reuse_loads import reuse_loads
from numba_ka.ir.passes.simplify import simplify
from numba_ka.ir.variants import LIBRARY_MATH
from numba_ka.specialization import ArraySpec, Specialization, leaves
from numba_ka.targets.gpu.grid import SECTOR, Arrangement

_ITEMS = 4  # or half as many, if they are 8 bytes wide
_LONGEST_GUARDS = 48  # instructions
_MOST_INSTRUCTIONS = 640  # of all a thread's items together
_MOST_ROW_BYTES = 96  # of all a thread's items; with more, lines leave the L1 cache half read
_MOST_SHARING = 6000  # the same, where they share loads
_FEWEST_LOADS, _MOST_FOR_A_LOAD, _SHARED_PART = 12, 20, 0.65
_LEAST_WORK, _SHARED_WORK = 128, 0.85  # with less, an item waits for memory
_SLOW_MATH = {"fdiv": 8, "sqrt": 8, "pow": 60}
_FLOAT64_DIVISION, _DIVISION = 12, 20
# A thread has this state once, so its items would see each other's.
_STATEFUL = ops_where(lambda op: op.state and op.name not in ("result", "expect"))


class _Run(NamedTuple):
    """The instructions of an item that passes every guard."""

    guards: list[Instr]
    conditions: list[tuple[Value, bool]]
    body: list[Instr]
    tail: list[Block]  # what follows the body, if it ends in a branch. Its own block comes first


@ir_pass
def coarsen(
    function: Function,
    specialization: Specialization,
    single: Arrangement,
    usual: Function | None = None,
    scatters: bool = False,
) -> Arrangement:
    """Afterwards `global_id` is the position of the thread's first item.

    Items that run together run `usual`, if it is given. The entry's second successor runs them one at a time.
    If the kernel `scatters` to global memory, neighbouring items stay in neighbouring lanes.
    """
    run = _straight_run(usual or function)
    if run is None or function.buffers("private") or not any(instr.op in ACCESSES for instr in run.body):
        return single
    later = [instr for block in run.tail[1:] for instr in block.instrs if instr.op != "phi"]
    if any(i.op in _STATEFUL for i in run.guards + run.body + later) or any(i.op == "expect" for i in later):
        return single
    rank, widest = len(specialization.groupsize), single.hardware.widest_access
    most = _MOST_INSTRUCTIONS // sum(map(_weight, run.guards + run.body + later))
    in_row = False
    wide = any(instr.op == "load" and byte_size(instr.type) == 8 for instr in run.body)
    items, spacing = _ITEMS // (1 + wide), single.threads if rank == 1 else 1
    if (
        rank == 1
        and not (run.tail or scatters)
        and (itemsize := _widest_if_consecutive(run, specialization, widest))
    ):
        items, spacing = max(2, widest // itemsize), 1
    elif in_row := _has_short_pixels(run, rank - 1):
        items, spacing = _ITEMS, 1
    axis = rank - 1 if in_row else max(rank - 2, 0)
    if row_bytes := _bytes_of_long_rows(run, rank - 1):
        most = min(most, _MOST_ROW_BYTES // row_bytes)
    elif not run.tail and (shared := _items_sharing(run, axis)) > min(items, most):
        items, spacing, most = shared, 1, shared
    while items > most:
        items //= 2
    if items < 2:
        return single
    test, together, apart = Block(), Block(), Block()
    copies: list[dict[Value, Value]] = [{} for _ in range(items)]
    builder = Builder(test.instrs)
    _deal(run.guards, copies, builder, axis, spacing)
    passed: Value = TRUE
    for condition, truth in run.conditions:
        for copy in copies:
            value = copy.get(condition, condition)
            passed = builder.binary("and", passed, value if truth else builder.binary("xor", value, TRUE))
    _deal(run.body, copies, Builder(together.instrs), axis, spacing)
    tails = _chain_tails(run.tail, copies, together)
    loop_over_items(function, {apart: i64(0)}, axis, items, i64(spacing))
    builder.branch(passed, together, apart)
    function.blocks = [test, together, apart, *tails, *function.blocks]
    if in_row:
        _show_multiple([test, together], axis, items)
    if usual is None and _work(run.body) >= _LEAST_WORK:  # LLVM would not merge math that has branches
        simplify(function)
        reuse_loads(function, specialization)
    return single._replace(items=items, spacing=spacing, in_row=in_row)


def may_share(instrs: Collection[Instr]) -> bool:
    """A quick test, which no version that only leaves instructions out could pass if these fail it."""
    return sum(instr.op == "load" for instr in instrs) >= _FEWEST_LOADS or _work(instrs) >= _LEAST_WORK


def shares_with_neighbours(function: Function, axis: int) -> bool:
    """Whether `coarsen` would find that a thread's items share enough."""
    run = _straight_run(function)
    return run is not None and not run.tail and _items_sharing(run, axis) > 1


def _items_sharing(run: _Run, axis: int) -> int:
    """How many neighbours of a long stencil to run together, if that spares enough loads or arithmetic."""
    instrs, items = run.guards + run.body, _ITEMS
    size = sum(_DIVISION if instr.op in DIVISIONS else size_of(instr) for instr in instrs)
    while items * size > _MOST_SHARING:
        items //= 2
    fewest = max(_FEWEST_LOADS, size // _MOST_FOR_A_LOAD)
    if items < 2 or (sum(i.op == "load" for i in instrs) < fewest and _work(instrs) < _LEAST_WORK):
        return 1

    def distinct(count: int) -> tuple[int, int]:
        """The loads and the work of so many items."""
        builder = Builder([])
        _deal(instrs, [{} for _ in range(count)], builder, axis, 1)
        builder.emit("ret", "void")
        simplify(together := Function([], [Block(builder.instrs)]))
        kinds = ValueNumbers(ControlFlow(together), lambda i: i.op in PURE or i.op == "load").forms.values()
        return sum(instr.op == "load" for instr in kinds), _work(kinds)

    (loads, work), (all_loads, all_work) = distinct(1), distinct(items)
    shares_loads = loads >= fewest and all_loads <= _SHARED_PART * items * loads
    return items if shares_loads or (work >= _LEAST_WORK and all_work <= _SHARED_WORK * items * work) else 1


def _work(instrs: Iterable[Instr]) -> int:
    """Of floats, in instructions on float32."""
    floats = (instr for instr in instrs if instr.type in FLOATS and instr.op != "load")
    return sum(
        _SLOW_MATH.get(instr.operation, size_of(instr)) * byte_size(instr.type) // 4 for instr in floats
    )


def _weight(instr: Instr) -> int:
    return _FLOAT64_DIVISION if instr.type == "double" and instr.operation in ("fdiv", "sqrt") else 1


def _straight_run(function: Function) -> _Run | None:
    instrs: list[Instr] = []
    run = _Run([], [], instrs, [])
    block = function.blocks[0]
    while not block.phis:
        instrs += block.instrs[:-1]
        onward = [target for target in block.successors if [i.op for i in target.instrs] != ["ret"]]
        if not onward:
            return run
        if len(onward) > 1:
            tail = reverse_postorder(block, lambda node: node.successors)
            return None if ControlFlow(function).loops else run._replace(tail=tail)
        if function.blocks.index(onward[0]) <= function.blocks.index(block):
            return None
        if block.terminator.args:
            steps = [instr for instr in instrs if instr.op != "expect"]
            if not all(map(_can_run_early, steps)) or len(run.guards + steps) > _LONGEST_GUARDS:
                return None
            run.guards.extend(steps)
            run.conditions.extend((instr.args[0], True) for instr in instrs if instr.op == "expect")
            run.conditions.append((block.terminator.args[0], onward[0] is block.successors[0]))
            instrs.clear()
        block = onward[0]
    return None


def _can_run_early(instr: Instr) -> bool:
    """Guards run together, and again if one fails. An earlier one may be what keeps a divisor from 0."""
    return can_speculate(instr) and instr.operation not in LIBRARY_MATH


def _widest_if_consecutive(run: _Run, specialization: Specialization, alignment: int) -> int | None:
    """The largest item size, if all that depends on the item's index is `x[i]` of aligned arrays."""
    specs = dict(leaves(specialization.arguments))
    indexed: set[Value] = set()
    sizes = []
    for instr in run.guards + run.body:
        if instr.op == "global_id" or (instr.op in PURE and not indexed.isdisjoint(instr.args)):
            indexed.add(instr)
        if instr.op not in ACCESSES or instr.args[0] not in indexed:
            continue
        base, offsets = split_pointer(instr.args[0])
        spec = specs.get(base.parameter.path) if isinstance(base, Param) else None
        varying = [offset for offset in offsets if not isinstance(offset, Const)]
        if instr.op not in ("load", "store") or not isinstance(spec, ArraySpec) or len(varying) != 1:
            return None
        product = defined_by(varying[0], "mul")
        index, stride = (product.args[0], constant_of(product.args[1])) if product else (varying[0], 1)
        if spec.alignment < alignment or stride != spec.dtype.itemsize or not defined_by(index, "global_id"):
            return None
        sizes.append(stride)
    return max(sizes, default=None)


def _bytes_of_long_rows(run: _Run, axis: int) -> int:
    """That an item loads from rows of its own, or 0 if it mostly loads from elsewhere."""
    loads = [instr for instr in run.body if instr.op == "load"]
    own = [load for load in loads if sum(_steps(load, axis)) >= SECTOR]
    return sum(byte_size(load.type) for load in own) if 3 * len(own) > len(loads) else 0


def _steps(access: Instr, axis: int) -> list[int]:
    """The constant distances by which the next item's address differs."""
    terms = split_offset(access.args[0])[1]
    return [scale for value, scale in terms if (i := defined_by(value, "global_id")) and i.axis == axis]


def _has_short_pixels(run: _Run, axis: int) -> bool:
    """Whether it moves only bytes or halves, which with those of its neighbours would make whole words."""

    def is_short(access: Instr) -> bool:
        return accessed_type(access) in ("i8", "i16") and _steps(access, axis) in ([1], [2], [3])

    return not run.tail and all(is_short(instr) for instr in run.body if instr.op in ACCESSES)


def _show_multiple(blocks: list[Block], axis: int, items: int) -> None:
    """Writes the first item's position as the product that it is, for those who look for alignment."""
    builder = Builder([])
    first = builder.binary(
        "mul", builder.binary("udiv", builder.emit("global_id", "i64", attr=axis), items), items
    )
    function = Function([], blocks)
    function.replace({i: first for i in function.instructions() if (i.op, i.attr) == ("global_id", axis)})
    blocks[0].instrs[:0] = builder.instrs


def _deal(
    instrs: list[Instr], copies: list[dict[Value, Value]], builder: Builder, axis: int, spacing: int
) -> None:
    for instr in instrs:
        for number, copy in enumerate(copies):
            twin = copy[instr] = instr.copy()
            twin.args = [copy.get(arg, arg) for arg in instr.args]
            builder.instrs.append(twin)
            if instr.op == "global_id" and instr.axis == axis:
                copy[instr] = builder.binary("add", twin, number * spacing)


def _chain_tails(tail: list[Block], copies: list[dict[Value, Value]], end: Block) -> list[Block]:
    """Each item in turn runs its own copy, after `end`."""
    added: list[Block] = []
    for copy in copies if tail else ():
        twins = {block: Block() for block in tail[1:]} | {tail[0]: end}
        end = Block()
        for block in tail:
            for instr in block.instrs[-1:] if block is tail[0] else block.instrs:
                twin = copy[instr] = instr.copy()
                twin.args = [copy.get(arg, arg) for arg in instr.args]
                twin.blocks = [twins[other] for other in instr.blocks]
                twins[block].instrs.append(Instr("br", "void", blocks=[end]) if instr.op == "ret" else twin)
        added += [*(twins[block] for block in tail[1:]), end]
    end.instrs.append(Instr("ret", "void"))
    return added


def loop_over_items(
    function: Function, firsts: Mapping[Block, Value], axis: int, items: int, spacing: Value
) -> None:
    """Each of these empty blocks then leads to the thread's items, one at a time from that number on."""
    header, latch, done = Block(), Block(), Block([Instr("ret", "void")])
    for source in firsts:
        Builder(source.instrs).jump(header)
    builder = Builder(header.instrs)
    number = builder.phi(firsts)
    offset = builder.binary("mul", number, spacing)
    position = builder.binary("add", builder.emit("global_id", "i64", attr=axis), offset)
    builder.jump(function.blocks[0])
    function.replace({i: position for i in function.instructions() if (i.op, i.attr) == ("global_id", axis)})
    for block in function.blocks:
        if block.terminator.op == "ret":
            block.instrs[-1] = Instr("br", "void", blocks=[latch])
    builder = Builder(latch.instrs)
    number.args.append(builder.binary("add", number, 1))
    number.blocks.append(latch)
    builder.branch(builder.compare("slt", number.args[-1], items), header, done)
    latch.terminator.attr = 1  # rounds at a time: see `unroll_hints`
    function.blocks = [header, *function.blocks, latch, done]
