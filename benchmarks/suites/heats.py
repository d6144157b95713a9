"""Times a row's contestants in short alternating turns, so that a machine's slow spells hit them all alike.

Each lives in a process of its own, which keeps thread pools and runtime settings apart.
"""

from __future__ import annotations

import multiprocessing
import os
import time
from collections.abc import Callable, Sequence
from concurrent.futures import BrokenExecutor, ProcessPoolExecutor
from dataclasses import dataclass, field
from typing import Any, ClassVar
from unittest import mock

from benchmarks.contestants.entry import Entry
from benchmarks.suites.stopwatch import finalists
from numba_ka.targets.cpu.pool import thread_count

Enter = Callable[[str, str], Entry]  # takes a row and a contestant

TURNS = 20
_PAUSE = 0.01  # seconds, for the last contestant's threads to stop spinning


@dataclass
class Laps:
    """What one contestant did on one row."""

    device: str = ""
    seconds: dict[str, list[float]] = field(default_factory=dict)  # by variant
    error: Exception | None = None


class _Runner:
    """The side in the contestant's process."""

    entry: ClassVar[Entry | None] = None
    labels: ClassVar[list[str]] = []

    @staticmethod
    def start(threads: int) -> None:
        """Unless told otherwise, numba-ka takes one thread in a worker process."""
        os.environ.setdefault("NUMBA_NUM_THREADS", str(threads))

    @classmethod
    def prepare(cls, enter: Enter, row: str, contestant: str) -> str:
        cls.entry = None  # frees the last row's arrays first
        cls.entry = enter(row, contestant)
        cls.labels = finalists(cls.entry)
        return cls.entry.device

    @classmethod
    def take_turn(cls, seconds: float) -> dict[str, list[float]]:
        """At least two rounds a variant, since the first may find cold caches and sleeping threads."""
        assert cls.entry is not None
        laps: dict[str, list[float]] = {label: [] for label in cls.labels}
        for label, times in laps.items():
            while len(times) < 2 or sum(times) < seconds:
                times.append(cls.entry.timer(cls.entry.variants[label]))
        return laps


class Heats:
    def __init__(self, seconds: float) -> None:
        self.seconds = seconds
        self.pause = _PAUSE
        self.environments: dict[str, dict[str, str]] = {}  # for libraries that read them as they load
        self._processes: dict[str, ProcessPoolExecutor] = {}
        self._finished: dict[tuple[object, ...], dict[str, Laps]] = {}

    def run(self, enter: Enter, row: str, contestants: Sequence[str]) -> dict[str, Laps]:
        """A row runs once, however often it is asked for."""
        key = (enter, row, *contestants)
        if key not in self._finished:
            heat = self._finished[key] = {contestant: Laps() for contestant in contestants}
            for contestant, laps in heat.items():
                laps.device = self._call(contestant, laps, _Runner.prepare, enter, row, contestant)
            for _ in range(TURNS):
                for contestant, laps in heat.items():
                    time.sleep(self.pause)
                    turn = self._call(contestant, laps, _Runner.take_turn, self.seconds / TURNS)
                    for label, times in (turn or {}).items():
                        laps.seconds.setdefault(label, []).extend(times)
        return self._finished[key]

    def _call(self, contestant: str, laps: Laps, function: Callable[..., Any], *args: Any) -> Any:
        """A contestant that fails or crashes is out of this row only."""
        if laps.error is not None:
            return None
        if contestant not in self._processes:
            spawn, threads = multiprocessing.get_context("spawn"), thread_count()
            self._processes[contestant] = ProcessPoolExecutor(1, spawn, _Runner.start, (threads,))
        try:
            with mock.patch.dict(os.environ, self.environments.get(contestant, {})):
                return self._processes[contestant].submit(function, *args).result()
        except Exception as error:
            laps.error = error
            if isinstance(error, BrokenExecutor):
                self._processes.pop(contestant).shutdown()
            return None

    def close(self) -> None:
        for process in self._processes.values():
            process.shutdown()
