"""What a compiled kernel says of its atomics, and the tables that native code reads of that."""

from __future__ import annotations

import ctypes
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from numba_ka.interface.launch import Launch, Path
from numba_ka.targets.cpu.native.update_records import Atomics, Copy, Log, Span

# A record's first fields. A string is the name of a function in the kernel's code.
Fields = Mapping[str, int | str]


class AtomicsCode(NamedTuple):
    arrays: tuple[Path, ...] = ()  # that atomics write, the privatised ones first
    may_unlock: bool = False
    copies: tuple[Fields, ...] = ()
    logs: tuple[Fields, ...] = ()

    @property
    def routines(self) -> set[str]:
        return {name for row in (*self.copies, *self.logs) for name in row.values() if isinstance(name, str)}


class AtomicsTables:
    def __init__(self, code: AtomicsCode, addresses: Mapping[str, int]) -> None:
        def table(kind: Any, rows: tuple[Fields, ...]) -> Any:
            records = [
                kind(**{key: addresses[word] if isinstance(word, str) else word for key, word in row.items()})
                for row in rows
            ]
            return (kind * len(rows))(*records)

        self.arrays = code.arrays
        self._copies, self._logs = table(Copy, code.copies), table(Log, code.logs)
        self._record = Atomics(
            span_count=len(code.arrays),
            may_unlock=code.may_unlock,
            copy_count=len(code.copies),
            copy_table=ctypes.addressof(self._copies),
            log_count=len(code.logs),
            log_table=ctypes.addressof(self._logs),
        )
        self.address = self._record.address if code.arrays else 0

    def spans(self, launch: Launch) -> bytes:
        views = (launch.arrays[path] for path in self.arrays)
        return b"".join(bytes(Span(view.address, *view.span, _is_foreign(view.owner))) for view in views)


def _is_foreign(array: Any) -> bool:
    """What NumPy did not allocate may be a file or shared memory. `native.guard` asks the same."""
    while type(array) is np.ndarray and not array.flags.owndata:
        array = array.base
    return type(array) is not np.ndarray
