"""What the checker has found in launches that went on."""

from __future__ import annotations

import json
import os
import textwrap
from typing import Any, NamedTuple

from numba_ka.targets.debug.policy import SAME_VALUE


def _counted(number: int, noun: str) -> str:
    ending = "" if number == 1 else "es" if noun.endswith(("s", "ch")) else "s"
    return f"{number:,} {noun}{ending}"


class Finding(NamedTuple):
    """All races between two lines, or all uninitialised reads of one."""

    fault: str  # "race" or "uninitialized"
    lines: tuple[tuple[Any, ...], ...]  # each one's file, number and function
    arrays: tuple[str, ...]
    count: int  # type: ignore[assignment]  # of accesses that raced with an earlier one, or that read nothing
    launches: int
    same_value: bool  # each race was between two stores of one value
    example: str  # the error that one of them would have raised

    @property
    def heading(self) -> str:
        places = dict.fromkeys(f"{os.path.basename(file)}:{line}" for file, line, _ in self.lines)
        what = "Race" if self.fault == "race" else "Uninitialised read"
        where = f"{'between' if len(places) > 1 else 'at'} {' and '.join(places)}"
        arrays = ", ".join(f"`{array}`" for array in self.arrays)
        counts = f"{_counted(self.count, 'access')} in {_counted(self.launches, 'launch')}"
        return f"{what} {where}, on {arrays}: {counts}{', all storing the same value' * self.same_value}"


class Summary:
    """`findings` has one entry for each pair of lines. `launches` and `waived` accesses are counts."""

    def __init__(self, launches: int = 0, waived: int = 0) -> None:
        self.launches = launches
        self.waived = waived
        self._findings: dict[tuple[Any, ...], Finding] = {}

    @property
    def findings(self) -> list[Finding]:
        return list(self._findings.values())

    def add(self, finding: Finding, *, same_launch: bool = False) -> None:
        if (known := self._findings.get(finding.lines)) is not None:
            worse = finding if known.same_value and not finding.same_value else known
            finding = worse._replace(
                arrays=tuple(dict.fromkeys(known.arrays + finding.arrays)),
                count=known.count + finding.count,
                launches=known.launches + (0 if same_launch else finding.launches),
            )
        self._findings[finding.lines] = finding

    def update(self, other: Summary) -> None:
        self.launches += other.launches
        self.waived += other.waived
        for finding in other.findings:
            self.add(finding)

    def to_json(self) -> str:
        return json.dumps([self.launches, self.waived, self.findings])

    @classmethod
    def from_json(cls, text: str) -> Summary:
        launches, waived, findings = json.loads(text)
        summary = cls(launches, waived)
        for fault, lines, arrays, *rest in findings:
            summary.add(Finding(fault, tuple(map(tuple, lines)), tuple(arrays), *rest))
        return summary

    def __str__(self) -> str:
        parts = [
            f"{number}. {finding.heading}. For example:\n{textwrap.indent(finding.example, '   ')}"
            for number, finding in enumerate(self.findings, 1)
        ]
        total = f"numba-ka checked {_counted(self.launches, 'launch')}: {_counted(len(parts), 'finding')}"
        total += f", and {_counted(self.waived, 'racing access')} waived." if self.waived else "."
        if not self.launches:
            total += " Only launches on the back end 'debug' are checked."
        if any(finding.fault == "race" for finding in self.findings):
            total += f" If a race is meant, waive its array, one of its lines, or {SAME_VALUE!r}."
        return "\n\n".join([*parts, total])
