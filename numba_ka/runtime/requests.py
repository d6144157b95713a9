"""The requests that the runtime makes of a back end: by way of the disk cache, or for `inspect`."""

from __future__ import annotations

import os
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING

from numba_ka.dependencies.descriptions import Fingerprint
from numba_ka.dependencies.observed import Recording
from numba_ka.interface.base import Backend, Inspection
from numba_ka.interface.request import Assumptions, Request, assumptions, possible_assumptions
from numba_ka.runtime import disk_table
from numba_ka.specialization import ArgumentSpec, StaticSpec, TupleSpec

if TYPE_CHECKING:
    from numba_ka.ir.program import Facts, FrontEndModule, Program


class _Unrecognisable(Exception):
    """Something in a key means nothing to another process."""


@dataclass(frozen=True)
class CachedRequest(Request):
    """Takes the code from the disk cache, or leaves it there."""

    recording: Recording = field(kw_only=True)  # of what the front end reads

    def compile(self, backend: Backend) -> tuple[object, Facts]:
        entry = self._from_disk(backend)
        if entry is None:
            entry = super().compile(backend)
            key = self._key(backend, assumptions(self.specialization, self.variant, backend, entry[1]))
            if key is not None:
                disk_table.add(key, self.recording.finish(), entry)
        return entry

    def _from_disk(self, backend: Backend) -> tuple[object, Facts] | None:
        if os.environ.get("KA_DUMP_IR"):  # a cached kernel would run no passes
            return None
        for assumed in possible_assumptions(self.specialization, self.variant, backend):
            if (key := self._key(backend, assumed)) is None:
                break
            found = disk_table.find(key, self.recording.trace.roots)
            if found and assumed == assumptions(self.specialization, self.variant, backend, found[0][1]):
                entry, self.recording.trace = found
                return entry
        return None

    def _key(self, backend: Backend, assumed: Assumptions) -> str | None:
        return disk_key(replace(self, specialization=assumed[0], variant=assumed[1]), backend)


@dataclass(frozen=True)
class InspectionRequest(Request):
    """Keeps the text of the program that it hands out, before the back end has changed it."""

    texts: list[str] = field(default_factory=list)
    remarks: list[str] = field(default_factory=list)

    def program(self, module: FrontEndModule | None = None) -> Program:
        from numba_ka.ir.text_writer import write_text

        program = super().program(module)
        self.texts.append(write_text(program.function))
        self.remarks[:] = program.remarks
        return program

    def inspect(self, backend: Backend) -> Inspection:
        found = backend.inspect(self)
        report = "\n".join(filter(None, [*self.remarks, found.report]))
        return replace(found, ir="".join(self.texts[:1]), report=report)


def disk_key(request: Request, backend: Backend) -> str | None:
    """The name in the disk cache, or None if another process could not recognise this kernel."""
    if (device := backend.cache_key()) is None:
        return None
    try:
        code = [_digest(Fingerprint(request.function)), *map(_spell, request.specialization.arguments)]
    except _Unrecognisable:
        return None
    target = type(backend).__module__, type(backend).__qualname__, device, request.variant
    return repr((target, code, replace(request.specialization, arguments=())))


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
