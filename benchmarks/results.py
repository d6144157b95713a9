"""What a pytest session hands to the tables: one line of JSON for each row and contestant."""

from __future__ import annotations

import json
from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path


@dataclass(frozen=True)
class Outcome:
    row: str
    contestant: str
    status: str
    """One of "ok", "missing" (not installed) or "FAILED" (a wrong result, an error or a crash)."""
    seconds: float | None = None
    """The best round."""
    note: str = ""
    """The variant that won, or why there is no time."""
    device: str = ""

    def append_to(self, path: Path) -> None:
        with path.open("a") as file:
            print(json.dumps(asdict(self)), file=file)


def read_outcomes(path: Path) -> list[Outcome]:
    return [Outcome(**json.loads(line)) for line in path.read_text().splitlines()]


class Results:
    """Outcomes by row and contestant. A later one replaces an earlier one."""

    def __init__(self, outcomes: Iterable[Outcome]) -> None:
        self.outcomes = {(outcome.row, outcome.contestant): outcome for outcome in outcomes}

    def rows(self, among: Sequence[str]) -> list[str]:
        present = {row for row, _ in self.outcomes}
        return [row for row in among if row in present]

    def seconds(self, row: str, contestant: str) -> float | None:
        outcome = self.outcomes.get((row, contestant))
        return outcome.seconds if outcome else None

    def ratio(self, row: str, over: Sequence[str], under: str) -> float | None:
        """The time of the fastest of `over`, divided by that of `under`. None unless all of them ran."""
        times = [self.seconds(row, contestant) for contestant in (*over, under)]
        measured = [time for time in times if time is not None]
        return min(measured[:-1]) / measured[-1] if len(measured) == len(times) else None
