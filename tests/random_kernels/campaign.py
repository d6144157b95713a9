"""Checks many seeds on several back ends at once, and shrinks the first failures."""

import collections
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

from . import cases
from .shrink import shrink
from .workers import Outcome, Worker


@dataclass(frozen=True)
class Settings:
    backends: tuple[str, ...]
    jobs: int = 1
    seconds: float = float("inf")  # after which no seed is begun, and shrinking stops
    shrinks: int = 4
    shrink_seconds: float = 120
    launch_seconds: float = 30  # some drivers compile during the first launch


class Campaign:
    def __init__(self, seeds, settings, check=cases.check):
        self.seeds, self.settings, self.check = iter(seeds), settings, check
        self.started = time.monotonic()
        self.deadline = self.started + settings.seconds
        self.lock = threading.Lock()
        self.outcomes = {backend: collections.defaultdict(list) for backend in settings.backends}
        self.shrunk = set()
        self.finished = 0

    def run(self):
        """Whether no seed failed."""
        with ThreadPoolExecutor(self.settings.jobs) as pool:
            try:
                for job in [pool.submit(self.work) for _ in range(self.settings.jobs)]:
                    job.result()
            finally:
                self.deadline = 0
        print(self.summary())
        for backend, outcomes in self.outcomes.items():
            for kind in sorted(outcomes.keys() - {"agrees", "illegal"}):
                print(f"{backend}, {kind}: seeds", *sorted(outcomes[kind]))
        return all(outcomes.keys() <= {"agrees", "illegal"} for outcomes in self.outcomes.values())

    def summary(self):
        words = {"agrees": "agree", "illegal": "left out"}
        counts = [
            f"{backend}: "
            + ", ".join(f"{len(seeds)} {words.get(kind, kind)}" for kind, seeds in outcomes.items())
            for backend, outcomes in self.outcomes.items()
        ]
        return f"{self.finished} seeds in {time.monotonic() - self.started:.0f} s. " + "; ".join(counts)

    def work(self):
        with Worker(self.check) as worker:
            while time.monotonic() < self.deadline:
                with self.lock:
                    seed = next(self.seeds, None)
                if seed is None:
                    return
                self.try_seed(worker, seed)

    def try_seed(self, worker, seed):
        program = worker.generate(seed)
        if isinstance(program, Outcome):
            raise RuntimeError(f"seed {seed} gave no program: {program.kind}, {program.detail}")
        for backend in self.settings.backends:
            outcome = worker.check(program, backend, self.settings.launch_seconds)
            with self.lock:
                self.outcomes[backend][outcome.kind].append(seed)
                if outcome.kind in ("agrees", "illegal"):
                    continue
                print(f"seed {seed} on {backend}: {outcome.kind}: {outcome.detail}", flush=True)
                # One fault shows on several back ends, and an exception's message says which fault it is.
                fault = (
                    seed if outcome.kind in ("wrong", "crash", "hang") else outcome.detail.splitlines()[-1]
                )
                if fault in self.shrunk or len(self.shrunk) == self.settings.shrinks:
                    continue
                self.shrunk.add(fault)
            small, outcome = self.shrink(worker, program, backend, outcome)
            with self.lock:
                print(f"\n# seed {seed} on {backend}, shrunk: {outcome.detail.splitlines()[-1]}")
                print(small.script(backend), end="\n\n", flush=True)
        with self.lock:
            self.finished += 1
            if self.finished % 100 == 0:
                print(self.summary(), flush=True)

    def shrink(self, worker, program, backend, outcome):
        settings, seen = self.settings, {program: outcome}
        end = time.monotonic() + settings.shrink_seconds
        patience = settings.launch_seconds / (6 if outcome.kind == "hang" else 1)

        def fails(candidate):
            seen[candidate] = worker.check(candidate, backend, patience)
            return seen[candidate].kind == outcome.kind

        small = shrink(program, fails, give_up=lambda: time.monotonic() > min(end, self.deadline))
        return small, seen[small]
