"""A compiled kernel's entry on plain words, which the fast path and `@njit` code share."""

from __future__ import annotations

import ctypes
from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from numba_ka import element_types
from numba_ka.interface import conditions, fit
from numba_ka.interface.launch import Launch, Path
from numba_ka.specialization import ArraySpec, Parameter, leaves
from numba_ka.targets.cpu.native.library import library
from numba_ka.targets.cpu.native.records import (
    ArrayRecord,
    ArraySource,
    Check,
    EntryRecord,
    GeometryRecord,
    Plan,
    Precedent,
    Range,
)

if TYPE_CHECKING:
    from numba_ka.ir.program import Facts


class Entry:
    """Runs launches whose objects are of the same kinds as those of `launch` (see `fit.kinds`).

    The caller answers for the kinds, and for written arrays being writable. The words are each axis's extent,
    then each axis's first index, and then from `first_words[path]` on what `words_of` gives.
    """

    def __init__(
        self,
        launch: Launch,
        facts: Facts,
        plan: Plan,
        updated: Sequence[Path],
        on_report: Callable[[int, int], None],
        owner: object,
    ) -> None:
        specialization = launch.specialization
        self._owners = [owner, plan, on_report]
        self.updated = updated  # the arrays that atomics write
        self._rank = len(specialization.groupsize)
        self._specs = dict(leaves(specialization.arguments))
        self.first_words: dict[Path, int] = {}
        self.word_count = 2 * self._rank
        for path, spec in self._specs.items():
            self.first_words[path] = self.word_count
            self.word_count += 1 + (2 * spec.ndim if isinstance(spec, ArraySpec) else spec.dtype.kind == "c")

        answers, subjects = fit.answers(launch, facts.uses_groups, on_cpu=True), fit.subjects(launch)
        sources, ranges = [], []
        for path, spec in self._specs.items():
            if isinstance(spec, ArraySpec):
                words = subjects[path]
                fixed = self.first_words[path], words.ndim, words.itemsize, words.own_alignment, spec.const
                sources.append(
                    ArraySource(*fixed, self._checks(answers[path]), self._precedent(2 * words.ndim))
                )
            elif spec.dtype.kind in "iu":
                ranges.append(Range(self.first_words[path], *fit.integer_range(launch.scalars[path])))
        arrays = [path for path, spec in self._specs.items() if isinstance(spec, ArraySpec)]
        # After the words come the numbers of groups, what the conditions read, and `entry.foreign_flag`.
        records = 8 * (self.word_count + self._rank)
        end = records + ctypes.sizeof(GeometryRecord) + len(sources) * ctypes.sizeof(ArrayRecord)
        self.record = EntryRecord(
            entry_plan=plan.address,
            handler=id(on_report),
            word_count=self.word_count,
            area_words=end // 8 + 1,
            records=records,
            order=self.table(ctypes.c_int64, map(self._place_of, facts.parameters)),
            axes=self._rank,
            sizes=self.table(ctypes.c_int64, specialization.groupsize),
            full_groups=launch.full_groups,
            uses_groups=facts.uses_groups,
            wide=launch.wide_alignment,
            low_bits=conditions.address_mask(launch.wide_alignment),
            sources=self.table(ArraySource, sources),
            array_count=len(sources),
            overlapping=not specialization.disjoint,
            geometry_checks=self._checks(answers[()]),
            geometry_precedent=self._precedent(2 * self._rank),
            ranges=self.table(Range, ranges),
            range_count=len(ranges),
            updated=self.table(ctypes.c_int64, map(arrays.index, updated)),
        )
        self.address = self.record.address

    def words_of(self, launch: Launch, path: Path) -> tuple[int, ...]:
        """An array's address, shape and strides; an integer; or the bits of a number's parts."""
        spec = self._specs[path]
        if isinstance(spec, ArraySpec):
            view = launch.arrays[path]
            return view.address, *view.shape, *view.strides
        if spec.dtype.kind in "biu":
            return (int(launch.scalars[path]),)
        number = np.array([launch.scalars[path]], element_types.of(spec.dtype).computed.dtype)
        return tuple(number.view(f"u{number.real.itemsize}").tolist())

    def table(self, kind: Any, rows: Iterable[Any]) -> int:
        """The address of an array that lives as long as this does."""
        listed = list(rows)
        self._owners.append(array := (kind * len(listed))(*listed))
        return ctypes.addressof(array)

    def _precedent(self, words: int) -> int:
        return self.table(ctypes.c_int64, [0] * (ctypes.sizeof(Precedent) // 8 + words))

    def _checks(self, answers: list[fit.Answer]) -> int:
        addresses = library().addresses
        checks = [(addresses[row.ask.__name__], -1 if axis is None else axis, n) for row, axis, n in answers]
        return self.table(Check, [*checks, ()])

    def _place_of(self, parameter: Parameter) -> int:
        role, _, path, axis = parameter
        if not path:
            return {"ndrange": 0, "range_start": self._rank, "num_groups": self.word_count}[role] + axis
        first, spec = self.first_words[path], self._specs[path]
        if isinstance(spec, ArraySpec):
            return first + {"data": 0, "shape": 1 + axis, "stride": 1 + spec.ndim + axis}[role]
        return -first if role == "narrowed" else first + (role == "imag")
