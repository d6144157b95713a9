"""Makes a program tell the checker of each access, barrier and fence."""

from __future__ import annotations

import itertools
import math
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from numba_ka.interface.launch import Path
from numba_ka.ir.analysis.points_to import PointsTo
from numba_ka.ir.checkpoints import checkpoint
from numba_ka.ir.edit import Builder
from numba_ka.ir.model import Buffer, Instr, Param, Value, byte_size, constant_of, i64
from numba_ka.ir.ops import ACCESSES, ATOMICS, CHECKS, FENCES, OPS, Scope, accessed_type, pointers_accessed
from numba_ka.ir.passes import declarations
from numba_ka.ir.passes.expand import expand_where
from numba_ka.ir.passes.simplify import simplify
from numba_ka.ir.program import Program
from numba_ka.ir.reports.check_sites import AccessSite, ArraySite
from numba_ka.targets.cpu.codegen.emit.ops import CALL
from numba_ka.targets.debug.absent_lanes import track_absent_lanes
from numba_ka.targets.debug.calls import Calls
from numba_ka.targets.debug.native import records
from numba_ka.targets.debug.pointers import DERIVATIONS, Pointers
from numba_ka.targets.debug.rule_warnings import Surprises, keep_python_subtractions
from numba_ka.targets.debug.tables import Notice, Place, Root, Tables

_BARRIER_HOOKS = {Scope.GROUP: "ka_barrier", Scope.SUBGROUP: "ka_subgroup_barrier"}
_PART_SALT = 0x2545F4914F6CDD1D  # odd, and with no pattern in its bits


class _Access(NamedTuple):
    kind: int
    size: int
    effects: int
    parts: Sequence[Value] = ()  # what a plain write stores, if that is known


def instrument(original: Program, unwritten: Collection[Path]) -> tuple[Program, Tables]:
    """The result always has groups, since the checker tells items apart by them.

    Arguments that are only read go unchecked, but for those in `unwritten`.
    """
    function, specialization = original.function.copy(), original.specialization
    expand_where(function, specialization, _eludes_checker)
    declarations.expand_global_ids(function, specialization.groupsize)
    for axis in range(len(specialization.groupsize)):
        declarations.geometry(function, "num_groups", axis)
    program = replace(original, function=function)
    keep_python_subtractions(program)
    instrumenter = _Instrumenter(program, unwritten)
    notices = instrumenter.run()
    checkpoint(function, "instrument")
    parameters = tuple(param.parameter for param in function.params)
    program.facts = replace(original.facts, parameters=parameters, uses_groups=True)
    return program, Tables(instrumenter.roots, instrumenter.calls.places, instrumenter.fenced, notices)


def _eludes_checker(instr: Instr) -> bool:
    """The checker must know which bytes an op touches, and where a pointer that it passes on leads."""
    if OPS[instr.op].forwards and instr.op not in DERIVATIONS:
        return True
    return instr.op not in ACCESSES and bool(pointers_accessed(instr))


class _Instrumenter:
    def __init__(self, program: Program, unwritten: Collection[Path]) -> None:
        self.program = program
        self.unwritten = unwritten
        self.function = function = program.function
        self.points_to = PointsTo(function)
        self.used = {arg for instr in function.instructions() for arg in instr.args}
        self.sites = {i: program.facts.reports[i.site][0] for i in function.instructions() if i.op in CHECKS}
        self.marked = {instr.location for instr, site in self.sites.items() if isinstance(site, AccessSite)}
        self.fenced = function.uses(*FENCES) and any(
            instr.op in ATOMICS and instr in self.used for instr in function.instructions()
        )
        self.roots = [Root("unchecked")]
        self.numbers: dict[Value, int] = {}
        self.stored = {mark: parts for block in function.blocks for mark, parts in self._stored(block.instrs)}
        self._find_roots()
        self.calls = Calls(function, program.specialization.groupsize)

    def run(self) -> list[Notice]:
        # First, so that an unspecified index is reported as that and not as whatever it leads to.
        derivative = self.program.specialization.options.derivative
        if not (
            derivative and derivative.reverse
        ):  # which keeps such values, and branches on them, harmlessly
            track_absent_lanes(self.program, self.calls)
        surprises = Surprises(self.program, self.calls, self.points_to, self.marked)
        pointers = Pointers(self.function, self.numbers)
        for block in self.function.blocks:
            instrs, block.instrs = block.instrs, []
            for instr in instrs:
                builder = Builder(block.instrs, instr.location)
                if access := self._access_of(instr):
                    self._touch(builder, instr.args[0], pointers, access)
                elif isinstance(site := self.sites.get(instr), ArraySite) and site.is_fresh:
                    self.calls.call(builder, "ka_renew", self.calls.local, pointers.of(instr.args[0])[0])
                if instr.op not in CHECKS:
                    block.instrs.append(instr)
                if instr.op in FENCES and instr.op != CALL and self.fenced:
                    self.calls.call(builder, "ka_fence", self.calls.local)
                elif hook := _BARRIER_HOOKS.get(OPS[instr.op].orders):
                    self.calls.call(builder, hook, self.calls.local)
        self.calls.finish()
        simplify(self.function)
        return surprises.notices

    def _find_roots(self) -> None:
        """The compiler's own buffers, which have no location, are left out."""
        sites = {
            buffer: site
            for instr, site in self.sites.items()
            if isinstance(site, ArraySite)
            for buffer in self.points_to.of(instr.args[0])
        }
        found: dict[Value, Root] = {
            param: Root("global", param.parameter.path)
            for param in self.function.params
            if param.type == "ptr"
        }
        for buffer in self.function.buffers():
            site = sites.get(buffer)
            if isinstance(site, ArraySite):
                found[buffer] = Root(buffer.space, (), site.name, buffer.shape, site.dtype, buffer.location)
            elif buffer.location:
                name = f"ka.{buffer.space}(...)"
                found[buffer] = Root(buffer.space, (), name, (buffer.size,), np.dtype("u1"), buffer.location)
        self.numbers = {value: number for number, value in enumerate(found, len(self.roots))}
        self.roots += found.values()

    def _stored(self, instrs: Sequence[Instr]) -> Iterator[tuple[Instr, list[Value]]]:
        """Each mark of a write, with the values of the stores that follow it, if they are ready by then."""
        positions: dict[Value, int] = {instr: position for position, instr in enumerate(instrs)}
        marks = [instr for instr in instrs if instr.op == "check_access"]
        for mark, following in itertools.zip_longest(marks, marks[1:]):
            between = instrs[positions[mark] : positions.get(following)]
            parts = [i.args[1] for i in between if i.op == "store" and i.location == mark.location]
            if all(positions.get(part, -1) < positions[mark] for part in parts):
                yield mark, parts

    def _access_of(self, instr: Instr) -> _Access | None:
        if instr.op == "check_access":
            site = self.sites[instr]
            return (
                _plain(site.writes, site.size, self.stored.get(instr, ()))
                if isinstance(site, AccessSite)
                else None
            )
        if instr.op not in ACCESSES:
            return None
        size = byte_size(accessed_type(instr))
        if instr.op in ATOMICS:
            return _atomic(instr, size, instr in self.used)
        is_marked = instr.op in ("load", "store") and instr.location in self.marked
        return (
            _plain(bool(OPS[instr.op].writes), size, instr.args[1:])
            if instr.location and not is_marked
            else None
        )

    def _can_be_faulty(self, origin: Value) -> bool:
        if isinstance(origin, Param) and self.program.specialization.disjoint:
            path = origin.parameter.path
            return path in self.program.facts.written or path in self.unwritten
        return isinstance(origin, Param | Buffer) and origin in self.numbers

    def _touch(self, builder: Builder, pointer: Value, pointers: Pointers, access: _Access) -> None:
        points_to = self.points_to.of(pointer)
        if not access.effects & records.POLLS and not any(map(self._can_be_faulty, points_to)):
            return
        numbers = sorted(self.numbers[origin] for origin in points_to if origin in self.numbers)
        for number in numbers:
            root = self.roots[number]
            root.kinds |= 1 << access.kind
            root.granule = math.gcd(root.granule, access.size)
        mark = self.calls.mark(builder, Place(builder.location, tuple(numbers)), access.kind)
        operands = (
            mark,
            *pointers.of(pointer),
            i64(access.size),
            i64(access.effects),
            _word(builder, access.parts),
        )
        must_end = self.calls.call(builder, "ka_touch", *operands)
        self.calls.exit_if(builder, builder.compare("ne", must_end, 0))


def _plain(writes: bool, size: int, parts: Sequence[Value]) -> _Access:
    if not writes:
        return _Access(records.READ, size, records.NEEDS_VALUE)
    are_numbers = all(part.type not in ("ptr", "i1") for part in parts)
    if are_numbers and sum(byte_size(part.type) for part in parts) == size:
        return _Access(records.WRITE, size, records.HAS_VALUE, parts)
    return _Access(records.WRITE, size, 0)


def _word(builder: Builder, parts: Sequence[Value]) -> Value:
    """The bits of one part, or a hash of several."""
    word: Value = i64(0)
    for part in parts:
        bits = builder.resize(builder.reinterpret(part, f"i{8 * byte_size(part.type)}"), "i64", "zext")
        for _ in range(2):  # a product alone would not spread the sign
            word = builder.binary(
                "mul", builder.binary("xor", word, builder.binary("lshr", word, 32)), _PART_SALT
            )
        word = builder.binary("xor", word, bits)
    return word


def _atomic(instr: Instr, size: int, is_used: bool) -> _Access:
    """An item that ignores the result would act the same whoever came first, so it acquires nothing."""
    op = OPS[instr.op]
    overwrites = not op.reads or (instr.op == "atomic" and instr.variant == "xchg")
    may_keep_value = instr.op != "atomic" or overwrites or constant_of(instr.args[1]) == 0
    effects = {
        records.NEEDS_VALUE: is_used or not overwrites,
        records.ACQUIRES: is_used,
        records.REPLACES: not op.reads,
        records.POLLS: is_used and may_keep_value,
    }
    kind = records.ATOMIC_WRITE if op.writes else records.ATOMIC_READ
    return _Access(kind, size, sum(effect for effect, holds in effects.items() if holds))
