"""Gives each evaluation of a `fresh` an array of its own, from a fixed number of private buffers."""

from __future__ import annotations

import math
from functools import reduce

from numba_ka.ir.analysis.pointer_lifetimes import PointerLifetimes, base_of
from numba_ka.ir.checkpoints import ir_pass
from numba_ka.ir.edit import Builder, rewrite
from numba_ka.ir.model import Buffer, Const, Function, Instr, Value, constant_of
from numba_ka.ir.passes.simplify import simplify

_ELSEWHERE = Const("i32", -1)


@ir_pass
def place_fresh_arrays(function: Function) -> None:
    """One buffer serves a site, unless a loop still holds its earlier arrays when it runs again.

    Then the site has a buffer for each pointer that may, and one more. It takes one that none points into.
    """
    if not function.uses("fresh"):
        return
    lifetimes = PointerLifetimes(function)
    joins = [base for base in lifetimes.bases if base.op != "fresh"]
    rotations = {}
    for site in {site for join in joins for site in lifetimes.sites(join) if isinstance(site, Instr)}:
        related = [join for join in joins if site in lifetimes.points_to.of(join)]
        if held := [join for join in related if lifetimes.is_live_after(join, site)]:
            rotations[site] = related, held
    turns = {
        site: _take_turns(site, *rotations[site], lifetimes) for site in lifetimes.bases if site in rotations
    }

    def expand(instr: Instr, builder: Builder) -> Value | None:
        if instr.op != "fresh":
            return None
        pointer: Value = _buffer(instr)
        for number in range(len(rotations[instr][1]) if instr in rotations else 0):
            pointer = builder.select(builder.compare("eq", turns[instr], number + 1), _buffer(instr), pointer)
        return pointer

    rewrite(function, expand)
    simplify(function)


def _buffer(site: Instr) -> Buffer:
    """Only one that starts unwritten has a location, which is what makes a checker watch it."""
    alignment, itemsize, *shape = map(constant_of, site.args)
    location = site.location if site.attr == "unwritten" else ()
    return Buffer("private", itemsize * math.prod(shape), alignment, location, tuple(shape))


def _take_turns(site: Instr, related: list[Instr], held: list[Instr], lifetimes: PointerLifetimes) -> Value:
    """The number of the buffer to take. Each related pointer gets a twin that has the number of its own."""
    twins: dict[Value, Instr] = {
        join: Instr(join.op, "i32", (), None, join.location, join.blocks) for join in related
    }
    steps: list[Instr] = []
    builder = Builder(steps, site.location)
    turn: Value = Const("i32", len(held))
    for number in range(len(held)):
        tests = (builder.compare("ne", twins[join], number) for join in held)
        is_free = reduce(lambda a, b: builder.binary("and", a, b), tests)
        turn = builder.select(is_free, Const("i32", number), turn)
    numbers: dict[Value, Value] = {**twins, site: turn}
    for join in related:
        twins[join].args = [numbers.get(base_of(a), _ELSEWHERE) if a.type == "ptr" else a for a in join.args]
        _insert_before(join, [twins[join]], lifetimes)
    _insert_before(site, steps, lifetimes)
    return turn


def _insert_before(instr: Instr, added: list[Instr], lifetimes: PointerLifetimes) -> None:
    instrs = lifetimes.place[instr][0].instrs
    position = instrs.index(instr)
    instrs[position:position] = added
