"""From a function and a specialisation to an executable, by way of the disk cache."""

from __future__ import annotations

import logging  # noqa: F401  Its fork handler must come after ours, since a compile may need its lock.
import os
import threading
from collections.abc import Hashable
from dataclasses import dataclass, field, replace
from types import FunctionType
from typing import TYPE_CHECKING

from numba_ka.dependencies.descriptions import Fingerprint
from numba_ka.dependencies.observed import Recording
from numba_ka.errors import LaunchError
from numba_ka.interface.base import Backend, Executable, Inspection
from numba_ka.runtime import disk_table
from numba_ka.specialization import ArgumentSpec, Specialization, StaticSpec, TupleSpec

if TYPE_CHECKING:
    from numba_ka.ir.program import Facts, FrontEndModule, Program

# One compile at a time. A fork waits for it, since the child would inherit LLVM's locks half taken.
compiling = threading.RLock()


def _release_in_child() -> None:
    compiling._at_fork_reinit()  # type: ignore[attr-defined]


if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=compiling.acquire, after_in_parent=compiling.release, after_in_child=_release_in_child
    )


class _Unrecognisable(Exception):
    """Something in a key means nothing to another process."""


@dataclass(frozen=True)
class Request:
    """One version of a kernel that a back end is asked for."""

    function: FunctionType
    specialization: Specialization
    variant: Hashable = None
    recording: Recording | None = None  # of what the front end reads; None keeps the result off the disk

    @property
    def name(self) -> str:
        return self.function.__name__

    def module(self) -> FrontEndModule:
        from numba_ka.lowering.translate import translate

        return translate(self.function, self.specialization)

    def program(self, module: FrontEndModule | None = None) -> Program:
        from numba_ka.ir.pipeline import build_program

        program = build_program(module or self.module(), self.specialization)
        if not program.facts.uses_groups:
            program.specialization = for_any_ndrange(program.specialization)
        return program

    def compile_and_load(self, backend: Backend) -> Executable:
        entry = self._from_disk(backend)
        if entry is None:
            program = self.program()
            check_memory(program.facts, backend)
            entry = backend.compile(program, self.variant), program.facts
            general = not program.facts.uses_groups
            key = self._key(backend, for_any_ndrange(self.specialization) if general else self.specialization)
            if self.recording and key is not None:
                disk_table.add(key, self.recording.finish(), entry)
        code, facts = entry
        return backend.load(code, self.name, facts)

    def _from_disk(self, backend: Backend) -> tuple[object, Facts] | None:
        if self.recording is None or (key := self._key(backend, self.specialization)) is None:
            return None
        if os.environ.get("KA_DUMP_IR"):  # a cached kernel would run no passes
            return None
        roots = self.recording.trace.roots
        found = disk_table.find(key, roots)
        if found is None and self.specialization.whole_groups:
            found = disk_table.find(str(self._key(backend, for_any_ndrange(self.specialization))), roots)
            if found is not None and found[0][1].uses_groups:
                return None  # right, but slower than one made for whole groups
        if found is None:
            return None
        entry, self.recording.trace = found
        return entry

    def _key(self, backend: Backend, specialization: Specialization) -> str | None:
        return disk_key(self.function, specialization, backend, self.variant)


@dataclass(frozen=True)
class InspectionRequest(Request):
    """Keeps the text of the program that it hands out, before the back end has changed it."""

    texts: list[str] = field(default_factory=list)

    def program(self, module: FrontEndModule | None = None) -> Program:
        from numba_ka.ir.text_writer import write_text

        program = super().program(module)
        self.texts.append(write_text(program.function))
        return program

    def inspect(self, backend: Backend) -> Inspection:
        return replace(backend.inspect(self), ir="".join(self.texts[:1]))


def disk_key(
    function: FunctionType, specialization: Specialization, backend: Backend, variant: Hashable
) -> str | None:
    """The name in the disk cache, or None if another process could not recognise this kernel."""
    if (device := backend.cache_key()) is None:
        return None
    try:
        code = [_digest(Fingerprint(function)), *map(_spell, specialization.arguments)]
    except _Unrecognisable:
        return None
    target = type(backend).__module__, type(backend).__qualname__, device, variant
    return repr((target, code, replace(specialization, arguments=())))


def _digest(fingerprint: Fingerprint) -> str:
    if fingerprint.digest is None:
        raise _Unrecognisable
    return fingerprint.digest


def _spell(spec: ArgumentSpec) -> object:
    if isinstance(spec, StaticSpec):
        return _digest(spec.key)
    if isinstance(spec, TupleSpec):
        return spec.key and _digest(spec.key), *map(_spell, spec.items)
    return spec


def for_any_ndrange(specialization: Specialization) -> Specialization:
    """A kernel that does not use groups gains too little from whole ones to compile twice."""
    return replace(specialization, whole_groups=False)


def check_memory(facts: Facts, backend: Backend) -> None:
    for kind, owner, need, limit in (
        ("shared", "a group", facts.shared_bytes, backend.limits.shared_bytes),
        ("private", "an item", facts.private_bytes, backend.limits.private_bytes),
    ):
        if need > limit:
            raise LaunchError(
                f"it needs {need:,} bytes of {kind} memory {owner}, but back end {backend.name!r} allows "
                f"{limit:,}; make its ka.{kind} arrays smaller, or pass a scratch array as an argument",
                need=need,
                limit=limit,
            )
