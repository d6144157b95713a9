"""Makes a program tell the checker where a rule of the language changes a value."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection

from numba_ka.ir.analysis.points_to import PointsTo
from numba_ka.ir.edit import Builder, rewrite
from numba_ka.ir.model import BITS, Buffer, Function, Instr, Value, constant_of, defined_by, i64
from numba_ka.ir.ops import PURE
from numba_ka.ir.program import Program
from numba_ka.ir.reports.check_sites import SurpriseSite
from numba_ka.source import Location
from numba_ka.targets.debug.calls import Calls
from numba_ka.targets.debug.native.records import SURPRISE_WORDS
from numba_ka.targets.debug.pointers import Pointers
from numba_ka.targets.debug.tables import Notice


def keep_python_subtractions(program: Program) -> None:
    """uint64 wraps in NumPy too, so going below zero surprises only in what came from `int()`."""
    function = program.function
    found: set[Value] = {instr for instr in function.instructions() if instr.op == "check_python_int"}
    count = 0
    while count != len(found):
        count = len(found)
        for instr in function.instructions():
            if (
                instr.type == "i64"
                and (instr.op in PURE or instr.op == "phi")
                and not found.isdisjoint(instr.args)
            ):
                found.add(instr)
    for instr in function.instructions():
        if instr.op == "check_surprise" and found.isdisjoint(instr.args[1:]):
            site = program.facts.reports[instr.site][0]
            if isinstance(site, SurpriseSite) and site.surprise == "below zero":
                instr.args[0] = i64(0)
    rewrite(function, lambda instr, _: instr.args[0] if instr.op == "check_python_int" else None)


class _Generations(Pointers):
    """In place of its root, a pointer has the run of `ka.private` that gave it, or 0."""

    def _derive(self, instr: Instr, builder: Builder) -> None:
        if instr.op == "ptradd" and defined_by(instr.args[1], "check_generation"):
            self._derived[instr] = instr.args[1], i64(0)
            instr.args[1] = i64(0)
        else:
            super()._derive(instr, builder)


class Surprises:
    """`marked` has the places of the accesses that follow a `check_access`."""

    def __init__(
        self, program: Program, calls: Calls, points_to: PointsTo, marked: Collection[Location]
    ) -> None:
        self.notices: list[Notice] = []
        self._reports, self._calls, self._points_to, self._marked = (
            program.facts.reports,
            calls,
            points_to,
            marked,
        )
        function = program.function
        self._generations = _Generations(function, {})
        self._doubtful = dict(self._reads_of_earlier_generations(function))
        self._reused = set(self._doubtful.values())
        for block in function.blocks:
            instrs, block.instrs = block.instrs, []
            for instr in instrs:
                self._precede(instr, Builder(block.instrs, instr.location))
                block.instrs.append(instr)
        rewrite(function, self._count_generation)

    def _private_arrays(self, access: Instr) -> list[Buffer]:
        points_to = self._points_to.of(access.args[0]) if access.location in self._marked else ()
        arrays = (origin for origin in points_to if isinstance(origin, Buffer) and origin.space == "private")
        return sorted(arrays, key=lambda array: array.location)

    def _reads_of_earlier_generations(self, function: Function) -> list[tuple[Instr, Buffer]]:
        """A generation that arrives through no phi is the latest, unless its loop was unrolled."""
        copies = Counter(
            instr.location for instr in function.instructions() if instr.op == "check_generation"
        )
        found = []
        for load in (instr for instr in function.instructions() if instr.op == "load"):
            generation = self._generations.of(load.args[0])[0]
            if isinstance(generation, Instr) and (
                generation.op != "check_generation" or copies[generation.location] > 1
            ):
                found += [(load, array) for array in self._private_arrays(load)]
        return found

    def _precede(self, instr: Instr, builder: Builder) -> None:
        calls = self._calls
        if instr.op == "check_surprise" and constant_of(instr.args[0]) != 0:
            site, location = self._reports[instr.site]
            assert isinstance(site, SurpriseSite)
            self._note(builder, Notice(site, location), *instr.args)
        elif instr in self._doubtful:
            is_stale = calls.call(builder, "ka_is_stale", calls.local, self._generations.of(instr.args[0])[0])
            place = _call_that_reuses(self._doubtful[instr].location, instr.location)
            self._note(builder, Notice(SurpriseSite((), "private"), place, instr.location), is_stale)
        elif instr.op == "store" and not self._reused.isdisjoint(self._private_arrays(instr)):
            pointer, new = instr.args
            old = builder.emit("load", new.type, pointer, attr=instr.alignment)
            word = f"i{BITS[new.type]}"
            bits = (x if x.type == word else builder.emit("bitcast", word, x) for x in (old, new))
            generation = builder.select(
                builder.compare("ne", *bits), self._generations.of(pointer)[0], i64(0)
            )
            calls.call(builder, "ka_changed", calls.local, generation)

    def _note(self, builder: Builder, notice: Notice, *words: Value) -> None:
        padding = [i64(0)] * (SURPRISE_WORDS - len(words))
        self._calls.call(builder, "ka_surprise", i64(len(self.notices)), *words, *padding)
        self.notices.append(notice)

    def _count_generation(self, instr: Instr, builder: Builder) -> Value | None:
        if instr.op != "check_generation":
            return None
        return self._calls.call(builder, "ka_new_generation") if self._reused else i64(0)


def _call_that_reuses(allocation: Location, read: Location) -> Location:
    """The innermost call that leads to both, or else the kernel's line that leads to the allocation."""
    shared = next((n for n, (a, b) in enumerate(zip(allocation, read, strict=False)) if a != b), 0)
    return allocation[: max(shared, 1)]
