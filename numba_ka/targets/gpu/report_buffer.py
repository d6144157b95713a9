"""The host's side of the buffer that `ir.reports.buffer_layout` describes."""

from __future__ import annotations

import itertools
import os
import warnings
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from numba_ka.errors import LaunchError
from numba_ka.interface.reports import deliver
from numba_ka.ir.reports.buffer_layout import ERROR_START, HEADER_CELLS, LARGEST_RECORD, LINES_START

if TYPE_CHECKING:
    from numba_ka.ir.program import Facts

Cells = np.ndarray[Any, np.dtype[np.uint32]]

VARIABLE = "KA_PRINT_BUFFER_MB"
_DEFAULT_MEGABYTES, _MOST_MEGABYTES = 64, 1024


def prints(facts: Facts) -> bool:
    return any(not site.fatal for site, _ in facts.reports)


def line_capacity() -> int:
    """The cells to set aside for lines. A buffer that only takes errors needs none."""
    text = os.environ.get(VARIABLE) or str(_DEFAULT_MEGABYTES)
    if not text.isdecimal() or not 1 <= int(text) <= _MOST_MEGABYTES:
        raise LaunchError(f"${VARIABLE} must be a whole number from 1 to {_MOST_MEGABYTES}, but is {text!r}")
    return int(text) * 2**18


def capacity_for(facts: Facts) -> int:
    return line_capacity() if prints(facts) else 0


class Mailbox(ABC):
    """A report buffer in a device's memory. A target allocates `size` bytes, and then calls `clear`."""

    def __init__(self, capacity: int) -> None:
        self.capacity = capacity
        self.size = 4 * (LINES_START + capacity + LARGEST_RECORD)
        self._empty_header = np.array([capacity, 0, 0, 0], np.uint32)

    @abstractmethod
    def write(self, cells: Cells) -> None:
        """Copy these to the buffer's start, before any later launch. They outlive the call."""

    @abstractmethod
    def read(self, cells: Cells) -> None:
        """Fill these from the buffer's start."""

    def clear(self) -> None:
        self.write(self._empty_header)

    def collect(self) -> Cells | None:
        """All that was reported, or None if nothing was."""
        self.read(header := np.empty(HEADER_CELLS, np.uint32))
        capacity, used, dropped, failed = header.tolist()
        if not (used or dropped or failed):
            return None
        self.read(cells := np.empty(LINES_START + min(used, capacity + LARGEST_RECORD), np.uint32))
        return cells

    def take(self) -> Cells | None:
        """Collect, and make the buffer ready for more."""
        if (cells := self.collect()) is not None:
            self.clear()
        return cells


def deliver_collected(cells: Cells, kernels: Mapping[int, tuple[str, Facts]]) -> None:
    """Print the lines, warn if some did not fit, and raise the error. `kernels` is keyed by tag."""
    capacity, used, dropped, failed = cells[:HEADER_CELLS].tolist()
    lines = _records(cells[LINES_START:], min(used, capacity), kernels)
    try:
        for tag, run in itertools.groupby(lines, key=lambda record: record[0]):
            deliver(*kernels[tag], (record[1:] for record in run))
        if dropped or used > capacity + LARGEST_RECORD:
            warnings.warn(
                f"{dropped:,} printed lines were dropped: they did not fit in the device's buffer of "
                f"{capacity // 2**18} MB. Print less, wait for launches more often, or raise ${VARIABLE}.",
                RuntimeWarning,
                stacklevel=2,
            )
    finally:
        if failed:
            tag, index, words = next(_records(cells[ERROR_START:LINES_START], 1, kernels))
            deliver(*kernels[tag], [(index, words)])


def _records(
    cells: Cells, end: int, kernels: Mapping[int, tuple[str, Facts]]
) -> Iterator[tuple[int, int, list[int]]]:
    words = cells[: len(cells) // 2 * 2].view(np.uint64)
    sizes: dict[int, int] = {}
    position = 0
    while 2 * position < end:
        head = int(words[position])
        index, tag = divmod(head, 2**32)
        if head not in sizes:
            sizes[head] = 1 + kernels[tag][1].reports[index][0].words
        yield tag, index, words[position + 1 : position + sizes[head]].tolist()
        position += sizes[head]
