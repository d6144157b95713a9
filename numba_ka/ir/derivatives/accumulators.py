"""Finds the loops whose rounds may be reversed in any order, and so in their own, with nothing remembered.

Their active variables must be *accumulators*: each round only adds to one, keeps it or replaces it. Every
round since the last replacement then has the cotangent that the variable has after the loop.
"""

from __future__ import annotations

from collections import defaultdict
from typing import NamedTuple

from numba_ka.ir.analysis.cfg import Loop
from numba_ka.ir.derivatives.activity import Activity
from numba_ka.ir.model import Instr, Value, constant_of, i64


class Accumulator(NamedTuple):
    phi: Instr  # of the header
    result: Instr  # a phi after the loop
    replaced: Instr | None  # the last round that replaced it, or -1. None if no round can


def find_accumulators(activity: Activity) -> dict[Loop, list[Accumulator]]:
    """For each loop that qualifies. It adds the instructions that compute `replaced`."""
    regions = activity.memory.regions
    users: dict[Value, list[Instr]] = defaultdict(list)
    for instr in regions.function.instructions():
        for operand in activity.operands(instr):
            users[operand].append(instr)
    found = {}
    for loop in regions.loops:
        if regions.meets(loop) or not _accesses_commute(loop, activity):
            continue
        phis = [phi for phi in loop.header.phis if phi in activity]
        chains = [chain for phi in phis if (chain := _chain(phi, loop, users, activity))]
        if len(chains) == len(phis) and len({chain[-1] for chain in chains}) == len(chains):
            found[loop] = [Accumulator(c[0], c[-1], _track_replacement(c, loop, activity)) for c in chains]
    return found


def _accesses_commute(loop: Loop, activity: Activity) -> bool:
    """Reads commute with reads, and adds with adds."""
    memory = activity.memory
    for root in filter(activity.__contains__, list(memory.writes)):
        writes = [w for w in memory.writes[root] if memory.regions.is_inside(w, loop)]
        only_adds = all(write.op == "atomic" or write in memory.updates for write in writes)
        own = {memory.updates[write][0] for write in writes if write in memory.updates} | set(writes)
        reads = [r for r in memory.reads[root] if memory.regions.is_inside(r, loop) and r not in own]
        if writes and (reads or not only_adds) and not memory.differs_by_round(root, loop):
            return False
    return True


def _chain(phi: Instr, loop: Loop, users: dict[Value, list[Instr]], activity: Activity) -> list[Instr] | None:
    """The phi, all that its derivative passes to, and last the one phi by which that leaves the loop."""
    regions, members = activity.memory.regions, {phi: None}
    results, pending = set[Instr](), [phi]
    while pending:
        for user in users[pending.pop()]:
            if not regions.is_inside(user, loop):
                results.add(user)
            elif user not in members:
                members[user] = None
                pending.append(user)
    if len(results) != 1 or not all(_passes_on(instr, members) for instr in members):
        return None
    return (
        None
        if any(other in members for other in loop.header.phis if other is not phi)
        else [*members, *results]
    )


def _passes_on(instr: Instr, members: dict[Instr, None]) -> bool:
    """Whether its derivative with respect to the accumulator is 1 or 0."""
    positions = [n for n, arg in enumerate(instr.args) if arg in members]
    if instr.op == "differential":
        return positions == [0] or (positions == [1] and constant_of(instr.args[2]) == 1)
    allowed = {"fadd": ([0], [1]), "fsub": ([0],), "fma": ([2],), "fpext": ([0],), "fptrunc": ([0],)}
    return instr.op in ("phi", "select") or positions in allowed.get(instr.operation, ())


def _track_replacement(chain: list[Instr], loop: Loop, activity: Activity) -> Instr | None:
    regions, members = activity.memory.regions, set(chain)
    start = chain[0].blocks.index(regions.preheader(loop))
    choices = [instr for instr in chain if instr.op in ("phi", "select")]
    inputs = [
        arg
        for i in choices
        for n, arg in enumerate(i.args)
        if arg.type != "i1" and (i, n) != (chain[0], start)
    ]
    if members.issuperset(inputs):
        return None
    twins = {choice: Instr(choice.op, "i64", blocks=choice.blocks) for choice in choices}

    def twin_of(value: Value) -> Value:
        while isinstance(value, Instr) and value in members and value not in twins:
            value = next(arg for arg in value.args if arg in members)
        return twins[value] if isinstance(value, Instr) and value in twins else regions.counters[loop]

    for choice, twin in twins.items():
        twin.args = [arg if arg.type == "i1" else twin_of(arg) for arg in choice.args]
        regions.add(twin, beside=choice)
    twins[chain[0]].args[start] = i64(-1)
    return twins[chain[-1]]
