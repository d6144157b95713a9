"""Clean-up: folding, common subexpressions, dead code and needless blocks."""

from __future__ import annotations

from collections import Counter

from numba_ka.ir.analysis.cfg import ControlFlow, reverse_postorder
from numba_ka.ir.analysis.intervals import within
from numba_ka.ir.analysis.ranges import Ranges
from numba_ka.ir.checkpoints import ir_pass
from numba_ka.ir.edit import Builder, forget_predecessor, rename_predecessor, rewrite
from numba_ka.ir.model import (
    FLOATS,
    INTEGERS,
    TRUE,
    Block,
    Const,
    Function,
    Instr,
    Value,
    constant_of,
    defined_by,
    resolve,
)
from numba_ka.ir.ops import PURE, ops_where
from numba_ka.ir.passes.folding import fold
from numba_ka.specialization import Specialization

_REMOVABLE = ops_where(lambda op: not op.has_effect)
_UNSIGNED_TWINS = {"sdiv": "udiv", "srem": "urem"}


@ir_pass
def simplify(function: Function) -> None:
    """Afterwards the blocks stand in reverse postorder."""
    _prune_blocks(function)
    while _fold_values(function) | _prune_blocks(function):
        pass
    remove_dead_code(function)


@ir_pass
def simplify_with_ranges(function: Function, specialization: Specialization) -> None:
    """Also drop the tests and conversions that ranges prove idle, such as negative-index wraparound."""
    simplify(function)
    for _ in range(3):
        if not _apply_ranges(function, specialization):
            return
        simplify(function)


@ir_pass
def remove_dead_code(function: Function) -> None:
    pending: list[Value] = [instr for instr in function.instructions() if instr.op not in _REMOVABLE]
    live = set()
    while pending:
        value = pending.pop()
        if isinstance(value, Instr) and value not in live:
            live.add(value)
            pending += value.args
    for block in function.blocks:
        block.instrs = [instr for instr in block.instrs if instr in live]


@ir_pass
def remove_dead_branches(function: Function) -> None:
    """Also those whose sides have nothing left to do."""

    def end(block: Block) -> Block:
        passed = set[Block]()
        while len(block.instrs) == len(block.successors) == 1 and block not in passed:
            passed.add(block)
            block = block.successors[0]
        return block

    while True:
        simplify(function)
        forks = ((block, {*map(end, block.successors)}) for block in function.blocks if block.terminator.args)
        idle = [block for block, ends in forks if len(ends) == 1 and not ends.pop().phis]
        if not idle:
            return
        for block in idle:
            block.terminator.args = [TRUE]


def _fold_values(function: Function) -> bool:
    flow = ControlFlow(function)
    replacements: dict[Value, Value] = {}
    computed: dict[tuple[object, ...], list[tuple[Instr, Block]]] = {}
    for block in flow.order:
        pending, block.instrs = block.instrs[::-1], []
        while pending:
            instr = pending.pop()
            if replacements:
                instr.args = [resolve(arg, replacements) for arg in instr.args]
            result: Value | None = None
            if instr.op == "phi":
                distinct = set(instr.args) - {instr}
                result = distinct.pop() if len(distinct) == 1 else None
            elif instr.op in PURE:
                added: list[Instr] = []
                result = fold(instr, Builder(added, instr.location))
                pending += added[::-1]
                if result is None:
                    # Flags let a float's value change. On an integer they state what holds from there on.
                    flags = instr.flags if instr.type in FLOATS else None
                    twins = computed.setdefault((instr.op, instr.type, instr.attr, flags, *instr.args), [])
                    result = next((twin for twin, home in twins if flow.dominates(home, block)), None)
                    if result is None:
                        twins.append((instr, block))
            if result is None:
                block.instrs.append(instr)
            else:
                replacements[instr] = result
    function.replace(replacements)
    return bool(replacements)


def _prune_blocks(function: Function) -> bool:
    """Resolve constant branches, drop what is unreachable and merge straight runs."""
    changed = False
    for block in function.blocks:
        branch = block.terminator
        if len(branch.blocks) == 2 and isinstance(branch.args[0], Const):
            forget_predecessor(branch.blocks.pop(constant_of(branch.args.pop())), block)
            changed = True
    order = reverse_postorder(function.blocks[0], lambda block: block.successors)
    for block in set(function.blocks) - set(order):
        for successor in block.successors:
            forget_predecessor(successor, block)
    function.blocks = order
    entries = Counter(successor for block in order for successor in block.successors)
    merged: set[Block] = set()
    for block in order:
        while block not in merged and len(block.successors) == 1:
            (successor,) = block.successors
            if entries[successor] > 1 or successor.phis:
                break
            block.instrs[-1:] = successor.instrs
            merged.add(successor)
            for target in block.successors:
                rename_predecessor(target, successor, block)
    function.blocks = [block for block in order if block not in merged]
    return changed


def _apply_ranges(function: Function, specialization: Specialization) -> bool:
    ranges = Ranges(function, specialization, ControlFlow(function))
    home = {instr: block for block in function.blocks for instr in block.instrs}
    changed = False

    def expand(instr: Instr, builder: Builder) -> Value | None:
        nonlocal changed
        block = home[instr]
        if instr.op in ("br", "select") and instr.args and not isinstance(instr.args[0], Const):
            low, high = ranges.of(instr.args[0], block)
            if low == high:
                instr.args[0], changed = Const("i1", low), True
        result = (
            _by_range(instr, builder, ranges, block) if instr.type in INTEGERS and instr.op in PURE else None
        )
        changed |= result is not None
        return result

    rewrite(function, expand)
    return changed


def _by_range(instr: Instr, builder: Builder, ranges: Ranges, block: Block) -> Value | None:
    low, high = ranges.of(instr)
    if low == high:
        return Const(instr.type, low)
    if any(arg.type not in INTEGERS for arg in instr.args):
        return None
    operands = [ranges.of(arg, block) for arg in instr.args]
    if instr.op in _UNSIGNED_TWINS and min(operands[0][0], operands[1][0]) >= 0:
        return builder.binary(_UNSIGNED_TWINS[instr.op], *instr.args)
    if instr.op == "urem" and within(operands[0], (0, operands[1][0] - 1)):
        return instr.args[0]
    mask = constant_of(instr.args[1]) if instr.op == "and" else None
    if mask is not None and mask & (mask + 1) == 0 and within(operands[0], (0, mask)):
        return instr.args[0]
    if instr.operation in ("smin", "smax"):
        for lesser in (0, 1):
            if operands[lesser][1] <= operands[1 - lesser][0]:
                return instr.args[lesser if instr.variant == "smin" else 1 - lesser]
    if instr.op in ("sext", "zext") and (narrowed := defined_by(instr.args[0], "trunc")):
        original = narrowed.args[0]
        keeps_sign = (instr.op == "sext" and narrowed.type != "i1") or (
            instr.op == "zext" and ranges.of(original, block)[0] >= 0
        )
        if original.type == instr.type and keeps_sign and ranges.fits(original, narrowed.type, block):
            return original
    return None
