"""Flattens short nests of branches on data, as in `a == 3 or (a == 2 and x[i])`, which predict badly."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Container, Iterable
from functools import reduce

from numba_ka.ir.analysis.cfg import ControlFlow
from numba_ka.ir.analysis.data_flow import derived_from_data
from numba_ka.ir.analysis.uniformity import Uniformity
from numba_ka.ir.checkpoints import ir_pass
from numba_ka.ir.edit import Cursor
from numba_ka.ir.model import INTEGERS, TRUE, Block, Flags, Function, Instr, Value, zero
from numba_ka.ir.ops import can_speculate
from numba_ka.ir.passes.loop_form import normalize
from numba_ka.ir.passes.simplify import simplify
from numba_ka.ir.variants import LIBRARY_MATH

_LONGEST, _LONGEST_EAGER = 24, 48  # instructions
_MOST_BLOCKS, _FEW_STEPS = 8, 4
# Integer divisions would lose what the branch tells of their operands, and so need wider lanes.
_SLOW = ("fdiv", "sqrt", "udiv", "urem", *LIBRARY_MATH)


@ir_pass
def convert_ifs(function: Function, eager: Container[Block] = ()) -> None:
    """Loads keep a branch, which becomes their mask. Those of one arm share it, so that fields move together.

    In the `eager` blocks some lane takes most arms, so there it flattens any short stretch of arithmetic.
    """
    if sum(len(block.successors) == 2 for block in function.blocks) < 2:
        return
    flow = normalize(function)
    uniformity, from_data, taken = Uniformity(function, flow), derived_from_data(function), set[Block]()
    replacements: dict[Value, Value] = {}
    for head in flow.order:
        if head in taken or not head.terminator.args or not (found := _region(head, flow, head in eager)):
            continue
        inside, join = found
        tests = [test for block in (head, *inside) for test in block.terminator.args]
        if len(tests) > 1:
            worthwhile = from_data.issuperset(tests) or _chooses_an_index(inside, join)
        else:
            worthwhile = tests[0] in from_data and _only_steps_integers(inside, join)
        if (worthwhile or head in eager) and not any(map(uniformity.is_uniform, tests)):
            taken.update(inside)
            _flatten(function, head, inside, join, replacements)
    function.blocks = [block for block in function.blocks if block not in taken]
    function.replace(replacements)
    simplify(function)


def _region(head: Block, flow: ControlFlow, eager: bool) -> tuple[list[Block], Block] | None:
    """The blocks up to where all ways from a branch meet, and that block, which nothing else leads to."""
    inside: list[Block] = []
    frontier, room = set(head.successors), _LONGEST_EAGER if eager else _LONGEST
    while frontier and len(inside) <= _MOST_BLOCKS:
        block = min(frontier, key=flow.position.__getitem__)
        frontier.remove(block)
        if flow.loop_of.get(block) is not flow.loop_of.get(head) or block in flow.loops:
            return None
        if not all(source is head or source in inside for source in flow.predecessors[block]):
            return None
        if not frontier:
            return inside, block
        work = block.instrs[len(block.phis) : -1]
        if (
            (room := room - len(work)) < 0
            or not block.successors
            or not all(_is_cheap(i, eager) for i in work)
        ):
            return None
        inside.append(block)
        frontier.update(block.successors)
    return None


def _chooses_an_index(inside: list[Block], join: Block) -> bool:
    """As at a mirrored edge. Through selects, a target can still see that neighbours' indices are in line."""
    return all(phi.type == "i64" for phi in join.phis) and not any(
        instr.op == "load" for block in inside for instr in block.instrs
    )


def _only_steps_integers(inside: list[Block], join: Block) -> bool:
    """As in `if x > y: word |= 4`. As a select, it shows how narrow its lanes should be."""
    work = [instr for block in inside for instr in block.instrs[:-1]]
    return len(work) <= _FEW_STEPS and all(i.type in INTEGERS and i.op != "load" for i in (*work, *join.phis))


def _is_cheap(instr: Instr, eager: bool) -> bool:
    if eager:
        return can_speculate(instr) and instr.operation not in LIBRARY_MATH
    return (instr.op == "load" and instr.type != "ptr") or (
        can_speculate(instr) and instr.operation not in _SLOW
    )


def _flatten(
    function: Function, head: Block, inside: list[Block], join: Block, replacements: dict[Value, Value]
) -> None:
    cursor, edges = Cursor(function, head), dict[tuple[Block, Block], Value]()

    def leave(block: Block, branch: Instr, reached: Value) -> None:
        sides = [branch.args[0], cursor.binary("xor", branch.args[0], 1)] if branch.args else [TRUE]
        for target, side in zip(branch.blocks, sides, strict=True):
            edges[block, target] = cursor.binary("and", reached, side)

    def either(conditions: Iterable[Value]) -> Value:
        return reduce(lambda a, b: cursor.binary("or", a, b), conditions)

    def blend(block: Block) -> None:
        for phi in block.phis:
            ways: dict[Value, list[Value]] = {}
            for source in reversed([head, *inside]):  # the last `else` has the longest test, and needs none
                if source in phi.blocks:
                    ways.setdefault(phi.incoming(source), []).append(edges[source, block])
            value, *others = ways
            for other in others:
                value = cursor.select(either(ways[other]), other, value)
            replacements[phi] = value

    cursor.move_to(head)
    cursor.location = head.terminator.location
    leave(head, head.instrs.pop(), TRUE)
    for block in inside:
        arrivals = (edge for (_, target), edge in edges.items() if target is block)
        reached = either(arrivals)
        blend(block)
        for steps in _by_loads_behind(block.instrs[len(block.phis) : -1]):
            for instr in steps:
                instr.flags &= ~Flags.NO_WRAP  # which the branch may have vouched for
            cursor.instrs += [instr for instr in steps if instr.op != "load"]
            if loads := [instr for instr in steps if instr.op == "load"]:
                replacements.update(_load_if(cursor, reached, loads))
        leave(block, block.terminator, reached)
    blend(join)
    cursor.jump(join)
    function.blocks += cursor.added


def _by_loads_behind(work: list[Instr]) -> list[list[Instr]]:
    """Each list needs only the loads of those before it."""
    depths, lists = dict[Value, int](), defaultdict[int, list[Instr]](list)
    for instr in work:
        lists[depth := max((depths.get(arg, 0) for arg in instr.args), default=0)].append(instr)
        depths[instr] = depth + (instr.op == "load")
    return [lists[depth] for depth in sorted(lists)]


def _load_if(cursor: Cursor, condition: Value, loads: list[Instr]) -> dict[Value, Value]:
    before = cursor.block
    with cursor.only_if(condition):
        loading, copies = cursor.block, [cursor.copy(load, {}) for load in loads]
    return {
        load: cursor.phi({before: zero(load.type), loading: copy})
        for load, copy in zip(loads, copies, strict=True)
    }
