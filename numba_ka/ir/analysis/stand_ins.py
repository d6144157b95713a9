"""Whether a copy of an array may stand in for it, which is so if no write could tell the two apart."""

from __future__ import annotations

from collections.abc import Iterator

from numba_ka.ir.analysis.pointer_lifetimes import PointerLifetimes, base_of
from numba_ka.ir.analysis.points_to import may_alias
from numba_ka.ir.model import Function, Instr, Value
from numba_ka.ir.ops import OPS, pointers_written
from numba_ka.specialization import Specialization


class StandIns:
    def __init__(self, function: Function, specialization: Specialization) -> None:
        self.lifetimes = PointerLifetimes(function)
        self._disjoint = specialization.disjoint
        self._writes = [(i, pointer) for i in function.instructions() for pointer in pointers_written(i)]
        self._meetings = [instr for instr in function.instructions() if OPS[instr.op].communicates]

    def is_safe(self, name: Instr, original: Value, copied_at: Instr) -> bool:
        """For a copy of `original` that all users of `name` get."""
        lifetimes = self.lifetimes
        sites = lifetimes.sites(original)
        lasting = lifetimes.points_to.of(original) - sites  # arrays that any code can name
        aliases = [
            base
            for base in lifetimes.bases
            if lifetimes.is_live_after(base, copied_at)
            and lifetimes.users[base] != [name]
            and base is not name
            and not sites.isdisjoint(lifetimes.points_to.of(base))
        ]
        if not aliases and not lasting:
            return True
        copies = lifetimes.derived([name])
        if any(base_of(pointer) in copies for _, pointer in self._writes):
            return False
        changes = self._changes(lifetimes.derived(aliases), lasting)
        return not any(lifetimes.is_live_after(copy, change) for change in changes for copy in copies)

    def _changes(self, aliases: set[Instr], lasting: frozenset[Value]) -> Iterator[Instr]:
        """Where the original may get new values, from this item or from others."""
        yield from (instr for instr, pointer in self._writes if base_of(pointer) in aliases)
        writes = [instr for instr, pointer in self._writes if self._may_reach(pointer, lasting)]
        yield from (*writes, *self._meetings) if writes else ()

    def _may_reach(self, pointer: Value, lasting: frozenset[Value]) -> bool:
        roots = self.lifetimes.points_to.of(pointer) - self.lifetimes.sites(pointer)
        return may_alias(roots, lasting, self._disjoint)
