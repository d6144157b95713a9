"""Times, ratios and targets as Markdown."""

from __future__ import annotations

import os
import platform
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from statistics import geometric_mean

from benchmarks.machine import processor
from benchmarks.results import Results

UNITS = {"s": 1, "ms": 1e3, "µs": 1e6}


@dataclass(frozen=True)
class Ratio:
    """A column: the time of the fastest of `over` divided by that of `under`, on `rows`."""

    title: str
    over: tuple[str, ...]
    under: str
    rows: Sequence[str]
    factor: float = 1.0

    def values(self, results: Results) -> dict[str, float]:
        ratios = {row: results.ratio(row, self.over, self.under) for row in self.rows}
        return {row: ratio * self.factor for row, ratio in ratios.items() if ratio is not None}


@dataclass(frozen=True)
class Target:
    """A bound on a ratio, for each of its rows or for their geometric mean."""

    ratio: Ratio
    at_least: float | None = None
    at_most: float | None = None
    mean: bool = False

    def cells(self, results: Results) -> list[str]:
        count = len(self.ratio.rows)
        scope = "" if count == 1 else f", geometric mean of {count}" if self.mean else f", each of {count}"
        bound = f"at least {self.at_least}" if self.at_most is None else f"at most {self.at_most}"
        return [self.ratio.title + scope, bound, *self._verdict(self.ratio.values(results))]

    def _holds(self, value: float) -> bool:
        return (self.at_least or 0) <= value <= (self.at_most or value)

    def _verdict(self, values: dict[str, float]) -> tuple[str, str]:
        if not values:
            return "", "not measured"
        count = len(self.ratio.rows)
        partly = f"only {len(values)} of {count} measured" if len(values) < count else ""
        if self.mean or count == 1:
            mean = geometric_mean(values.values())
            return f"{mean:.2f}", partly or ("met" if self._holds(mean) else "**missed**")
        worst = (min if self.at_most is None else max)(values, key=values.__getitem__)
        misses = ", ".join(row for row, value in values.items() if not self._holds(value))
        return f"{values[worst]:.2f} ({worst})", f"**missed**: {misses}" if misses else partly or "met"


@dataclass(frozen=True)
class Grid:
    """One table: a column of times for each contestant that ran, then the ratios."""

    rows: Sequence[str]
    titles: Mapping[str, str]
    """By contestant."""
    ratios: Sequence[Ratio]
    unit: str = "ms"

    def render(self, results: Results) -> str:
        rows = results.rows(self.rows)
        ran = [name for name in self.titles if any((row, name) in results.outcomes for row in rows)]
        if not ran:
            return ""
        ratios = {ratio.title: values for ratio in self.ratios if (values := ratio.values(results))}
        lines = [["", *(f"{self.titles[name]}, {self.unit}" for name in ran), *ratios]]
        for row in rows:
            times = [self._time(results, row, name) for name in ran]
            lines.append([row, *times, *(f"{v[row]:.2f}" if row in v else "" for v in ratios.values())])
        if ratios and len(rows) > 1:
            means = [f"**{geometric_mean(values.values()):.2f}**" for values in ratios.values()]
            lines.append(["**geometric mean**", *[""] * len(ran), *means])
        return table(lines, numeric=True)

    def _time(self, results: Results, row: str, contestant: str) -> str:
        outcome = results.outcomes.get((row, contestant))
        if outcome is None or outcome.seconds is None:
            return outcome.status if outcome else "not run"
        value = outcome.seconds * UNITS[self.unit]
        return f"{value:.3f}" if value < 1 else f"{value:.2f}" if value < 100 else f"{value:.0f}"


def table(lines: Sequence[Sequence[str]], numeric: bool = False) -> str:
    """The first line is the heading. Cells are padded, so that it also reads well in a terminal."""
    widths = [max(3, *map(len, column)) for column in zip(*lines, strict=True)]
    right = [numeric and position > 0 for position in range(len(widths))]
    rule = ["-" * (width - 1) + (":" if flush else "-") for width, flush in zip(widths, right, strict=True)]

    def render(cells: Sequence[str]) -> str:
        padded = (
            c.rjust(w) if flush else c.ljust(w) for c, w, flush in zip(cells, widths, right, strict=True)
        )
        return f"| {' | '.join(padded)} |"

    return "\n".join(map(render, [lines[0], rule, *lines[1:]]))


def verdicts(targets: Sequence[Target], results: Results) -> str:
    return table([["Target", "Bound", "Measured", "Result"], *(target.cells(results) for target in targets)])


def footnotes(results: Results) -> str:
    """The hardware and software, then every reason why a time is absent."""
    notes = [f"Host: {processor()}, {os.cpu_count()} CPUs, Python {platform.python_version()}"]
    for outcome in results.outcomes.values():
        if outcome.status == "ok":
            notes.append(outcome.device)
        else:
            where = f" on {outcome.row}" if outcome.status == "FAILED" else ""
            notes.append(f"`{outcome.contestant}` {outcome.status}{where}: {outcome.note}")
    notes.append("Each time is the best round, and each result was checked against NumPy")
    return "\n".join(f"- {note}" for note in dict.fromkeys(notes) if note)
