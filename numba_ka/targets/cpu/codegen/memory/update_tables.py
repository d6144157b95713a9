"""Prepares a kernel's module for its atomics, and describes them to the code that will load it."""

from __future__ import annotations

from numba_ka.ir.analysis.privatisation import privatisable_arrays
from numba_ka.ir.model import Function
from numba_ka.targets.cpu.atomics import AtomicsCode, Fields
from numba_ka.targets.cpu.codegen.emit.context import Context
from numba_ka.targets.cpu.codegen.emit.logs import EntryKind
from numba_ka.targets.cpu.codegen.memory import privatisation
from numba_ka.targets.cpu.codegen.memory.update_routines import Routines
from numba_ka.targets.cpu.native.update_records import COPY_BYTES, UPDATER_BYTES, Updater


class UpdateTables:
    """Made before anything else takes scratch memory."""

    def __init__(self, context: Context, function: Function) -> None:
        self.context, self.arrays = context, privatisation.updated_arrays(function)
        if not self.arrays:
            return
        if context.specialization.disjoint:
            context.privatised = privatisable_arrays(function)
        places = {array: place for place, array in enumerate(context.privatised)}
        self.arrays.sort(key=lambda array: places.get(array, len(places)))
        assert not context.scratch and not Updater.alone.offset
        updater = context.reserve(UPDATER_BYTES + COPY_BYTES * len(context.privatised))
        context.alone = updater if privatisation.may_unlock(function) else None

    def describe(self) -> AtomicsCode:
        """Once the kernel is written, so that its logs are known."""
        context, copies, logs = self.context, list[Fields](), list[Fields]()
        for array in self.arrays[: len(context.privatised)]:
            kind = EntryKind.of(context.privatised[array], 1, context.specialization.small)
            routines = Routines(context, kind)
            copies.append(
                {
                    "fill": routines.fill(),
                    "merge": routines.merge(),
                    "merge_locked": routines.merge_locked(),
                    "ordered": kind.operation in privatisation.ORDERED,
                }
            )
        for (root, _), log in context.logs.items():
            routines = Routines(context, log.kind)
            logs.append(
                {
                    "apply": routines.apply(),
                    "apply_locked": routines.apply_locked(),
                    "bounds": routines.bounds(),
                    "log_offset": context.scratch[log.area],
                    "copy_number": [*context.privatised].index(root),
                    "offset_bytes": log.kind.offset_bytes,
                    "value_bytes": log.kind.value_bytes,
                }
            )
        paths = tuple(array.parameter.path for array in self.arrays)
        return AtomicsCode(paths, context.alone is not None, tuple(copies), tuple(logs))
