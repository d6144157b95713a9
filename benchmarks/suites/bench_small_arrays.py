"""The examples that use small arrays, on one CPU thread and on a GPU."""

from functools import cache, lru_cache, partial

import numba
import numpy as np
import pytest

import numba_ka as ka
from benchmarks.contestants import cuda
from benchmarks.contestants.entry import Entry, wall_time
from benchmarks.small_arrays import loops, problems, scalars
from benchmarks.suites.stopwatch import finalists
from benchmarks.tables import SMALL_ARRAY_ROWS

TURNS = 20


@lru_cache(maxsize=1)
def arrays_for(row, size):
    """All contestants use the same ones, since where they lie changes a time by a fifth."""
    name, dtype = row.split(", ")
    return [problems.arguments(name, dtype, size) for _ in range(2)]


def enter(row, contestant):
    name = row.partition(",")[0]
    style, _, target = contestant.partition("-")
    if target:
        cuda.load_cupy(), cuda.require_our_target()
    numba.set_num_threads(1)
    backend, size = ka.backend(target or "cpu"), "gpu" if target else "cpu"
    (start, ndrange), (own, _) = arrays_for(row, size)
    args = [a._make(map(backend.asarray, a)) if isinstance(a, tuple) else backend.asarray(a) for a in own]
    if style == "njit":
        launch = partial(getattr(loops, name), *args)
    else:
        kernel = getattr(scalars if style == "scalars" else problems.KERNELS[name], name)
        launch = kernel.bind(*args, ndrange=ndrange, backend=backend)

    def restore():
        for array, values in zip(args, start, strict=True):
            if isinstance(values, np.ndarray):
                ka.copyto(array, values)

    def timer(launch):
        restore()  # or the particles would leave the box
        return (cuda.event_time if target else wall_time)(launch)

    def check():
        problems.check(name, size, [a if isinstance(a, tuple) else ka.to_numpy(a) for a in args])

    return Entry({"": launch}, restore, check, cuda.describe_device() if target else repr(backend), timer)


@cache
def in_turns(row, seconds):
    """The times of both styles, which alternate so that a machine's slow spells hit them alike."""
    entries = {style: enter(row, style) for style in ("arrays", "scalars")}
    times = {style: [] for style in entries}
    for entry in entries.values():
        finalists(entry)  # checks its result
    while len(times["arrays"]) < TURNS or sum(times["arrays"]) < seconds:
        for style, entry in entries.items():
            times[style].append(entry.timer(entry.variants[""]))
    return times


@pytest.mark.parametrize("contestant", ["arrays", "scalars"])
@pytest.mark.parametrize("row", SMALL_ARRAY_ROWS)
def test_one_thread(stopwatch, row, contestant):
    times = in_turns(row, stopwatch.seconds)[contestant]
    stopwatch.repeat(iter(times).__next__, len(times), device=repr(ka.backend("cpu")))


@pytest.mark.parametrize("contestant", ["njit"])
@pytest.mark.parametrize("row", [row for row in SMALL_ARRAY_ROWS if row.endswith("64")])
def test_njit(stopwatch, row, contestant):
    stopwatch.race(enter(row, contestant))


@pytest.mark.parametrize("contestant", ["arrays-cuda", "scalars-cuda"])
@pytest.mark.parametrize("row", SMALL_ARRAY_ROWS)
def test_cuda(stopwatch, row, contestant):
    stopwatch.race(enter(row, contestant))
