"""The loop form that divergence analysis and masking rely on."""

from __future__ import annotations

from collections.abc import Iterable

from numba_ka.ir.analysis.cfg import ControlFlow, Loop
from numba_ka.ir.checkpoints import ir_pass
from numba_ka.ir.edit import Builder, Cursor, funnel, rename_predecessor
from numba_ka.ir.model import TRUE, Block, Function, Instr, Value, zero
from numba_ka.ir.passes.simplify import remove_dead_code


@ir_pass
def normalize(function: Function) -> ControlFlow:
    """Give each loop one preheader, one latch and a block of its own for each exit edge.

    A value then leaves its loop only through a phi in such an exit block.
    """
    flow = ControlFlow(function)
    if not flow.loops:
        return flow
    exits = {edge: None for loop in flow.loops.values() for edge in loop.exits}
    for source, target in exits:
        if len(flow.predecessors[target]) > 1:
            funnel(function, [source], target)
    flow = ControlFlow(function)
    for header, loop in flow.loops.items():
        for sources in ([b for b in flow.predecessors[header] if b not in loop.blocks], loop.latches):
            if (
                len(sources) > 1
                or len(sources[0].successors) > 1
                or flow.loop_of.get(sources[0])
                not in (
                    loop,
                    loop.parent,
                )
            ):
                funnel(function, sources, header)
    flow = ControlFlow(function)
    function.blocks = list(flow.order)
    for loop in filter(_open_loops(flow).__contains__, reversed(flow.loops.values())):
        _close(loop, flow)
    remove_dead_code(function)
    return flow


def preheader(loop: Loop, flow: ControlFlow) -> Block:
    return next(block for block in flow.predecessors[loop.header] if block not in loop.blocks)


def copy_loop(
    function: Function, loop: Loop, flow: ControlFlow, given: dict[Value, Value]
) -> tuple[dict[Block, Block], dict[Value, Value]]:
    """Add a copy of a normalised loop, with the same exits and as yet no entry, and map originals to copies.

    The instructions in `given` are not copied: it says what stands for them.
    """
    blocks = {block: Block() for block in flow.order if block in loop.blocks}
    values = dict(given)
    for block, twin in blocks.items():
        originals = [instr for instr in block.instrs if instr not in given]
        twin.instrs = [instr.copy() for instr in originals]
        values.update(zip(originals, twin.instrs, strict=True))
    for twin in blocks.values():
        for instr in twin.instrs:
            instr.args = [values.get(arg, arg) for arg in instr.args]
            instr.blocks = [blocks.get(block, block) for block in instr.blocks]
    for source, target in loop.exits:
        for phi in target.phis:
            phi.args.append(values.get(phi.incoming(source), phi.incoming(source)))
            phi.blocks.append(blocks[source])
    function.blocks += blocks.values()
    return blocks, values


def _open_loops(flow: ControlFlow) -> set[Loop]:
    """Those that a value leaves other than through a phi of their exits."""
    loop_of: dict[Value, Loop] = {i: loop for block, loop in flow.loop_of.items() for i in block.instrs}
    found = set()
    for block in flow.order:
        for instr in block.instrs:
            for position, arg in enumerate(instr.args):
                loop = loop_of.get(arg)
                while loop and (instr.blocks[position] if instr.op == "phi" else block) not in loop.blocks:
                    found.add(loop)
                    loop = loop.parent
    return found


def _close(loop: Loop, flow: ControlFlow) -> None:
    home: dict[Value, Block] = {instr: block for block in loop.blocks for instr in block.instrs}
    escaping: dict[Value, list[tuple[Instr, int, Block]]] = {}
    for block in flow.order:
        if block in loop.blocks:
            continue
        for instr in block.instrs:
            for position, arg in enumerate(instr.args):
                place = instr.blocks[position] if instr.op == "phi" else block
                if arg in home and place not in loop.blocks:
                    escaping.setdefault(arg, []).append((instr, position, place))
    for value, uses in escaping.items():
        versions = _versions_outside(value, home[value], loop, flow)
        for user, position, place in uses:
            user.args[position] = versions[place]


def _versions_outside(value: Value, home: Block, loop: Loop, flow: ControlFlow) -> dict[Block, Value]:
    """What stands for a loop's value in each later block. Unused phis are left as dead code."""
    versions: dict[Block, Value] = {}
    dominated = {home}
    for block in flow.order[flow.position[home] + 1 :]:
        if flow.idom[block] not in dominated:
            continue
        dominated.add(block)
        if block in loop.blocks:
            continue
        sources = [s for s in flow.predecessors[block] if flow.position[s] < flow.position[block]]
        incoming = [versions.get(source, value) for source in sources]
        if incoming[0] is not value and len(set(incoming)) == 1:
            versions[block] = incoming[0]
        else:
            phi = Instr("phi", value.type, incoming, None, getattr(value, "location", ()), sources)
            block.instrs.insert(0, phi)
            versions[block] = phi
    return versions


def load_before(
    function: Function, flow: ControlFlow, loop: Loop, loads: Iterable[Instr], tested: bool
) -> dict[Instr, Instr]:
    """What each load gives in the first round, as a phi in a new preheader.

    If `tested`, they run only if the header's test lets that round start.
    """
    header, entry = loop.header, preheader(loop, flow)
    inside = {instr for block in loop.blocks for instr in block.instrs}.__contains__
    first: dict[Value, Value] = {phi: phi.incoming(entry) for phi in header.phis}
    cursor = Cursor(function, entry)
    cursor.move_to(entry)
    cursor.location = entry.instrs.pop().location
    enters = cursor.recompute(header.terminator.args[0], first, inside) if tested else TRUE
    if tested and header.successors[0] not in loop.blocks:
        enters = cursor.binary("xor", enters, 1)
    with cursor.only_if(enters):
        loading, copies = cursor.block, {load: cursor.recompute(load, first, inside) for load in loads}
    phis = {
        load: Builder(cursor.instrs, load.location).phi({entry: zero(load.type), loading: copy})
        for load, copy in copies.items()
    }
    cursor.jump(header)
    rename_predecessor(header, entry, cursor.block)
    function.blocks += cursor.added
    return phis
