"""Feeds pytest-benchmark with times from any source: the wall clock, CUDA events or another process."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

from benchmarks.contestants.entry import Entry

FEWEST_ROUNDS = 7
MOST_ROUNDS = 500
FINALISTS = 2


class ReportedClock:
    """Stands still except when it is told how long something took."""

    def __init__(self) -> None:
        self.elapsed = 0.0

    def now(self) -> float:
        return self.elapsed

    def advance(self, timed_run: Callable[[], float]) -> None:
        self.elapsed += timed_run()


CLOCK = ReportedClock()


class Stopwatch:
    def __init__(self, benchmark: Any, seconds: float) -> None:
        self.benchmark = benchmark
        self.seconds = seconds

    def repeat(self, timed_run: Callable[[], float], rounds: int, **details: str) -> None:
        """Records the seconds that each call of `timed_run` returns."""
        self.benchmark.extra_info.update(details)
        self.benchmark.pedantic(CLOCK.advance, (timed_run,), rounds=rounds)

    def race(self, entry: Entry) -> None:
        """Finds the entry's fastest variant, checks its result, and times it."""
        label = finalists(entry)[0]
        timed_run = partial(entry.timer, entry.variants[label])
        rounds = min(max(FEWEST_ROUNDS, int(self.seconds / timed_run())), MOST_ROUNDS)
        self.repeat(timed_run, rounds, note=label, device=entry.device)


def finalists(entry: Entry) -> list[str]:
    """The fastest variants, best first, each with its result checked. Noise may still reorder them."""
    # The first turn includes compiling. Later turns drop what is plainly slower.
    best = {label: entry.timer(launch) for label, launch in entry.variants.items()}
    for turn in range(4 if len(best) > 1 else 0):
        limit = 2 * min(best.values())
        for label, launch in entry.variants.items():
            if turn == 0 or best[label] < limit:
                best[label] = min(best[label], entry.timer(launch))
    labels = sorted(best, key=best.__getitem__)[:FINALISTS]
    for label in labels:
        entry.poison()
        entry.variants[label]()
        entry.check()
    return labels
