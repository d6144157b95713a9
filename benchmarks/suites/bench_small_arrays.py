"""The examples that use small arrays, on one CPU thread and on a GPU."""

from functools import partial

import numba
import numpy as np
import pytest

import numba_ka as ka
from benchmarks.contestants import cuda
from benchmarks.contestants.entry import Entry, wall_time
from benchmarks.small_arrays import loops, problems, scalars
from benchmarks.tables import SMALL_ARRAY_ROWS


def enter(row, contestant):
    name, dtype = row.split(", ")
    style, _, target = contestant.partition("-")
    if target:
        cuda.load_cupy(), cuda.require_our_target()
    numba.set_num_threads(1)
    backend, size = ka.backend(target or "cpu"), "gpu" if target else "cpu"
    (start, ndrange), (own, _) = (problems.arguments(name, dtype, size) for _ in range(2))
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


@pytest.mark.parametrize(
    ("row", "contestant"),
    [
        (row, contestant)
        for row in SMALL_ARRAY_ROWS
        for contestant in ("arrays", "scalars", "njit")
        if contestant != "njit" or row.endswith("64")
    ],
)
def test_one_thread(side_by_side, row, contestant):
    side_by_side(enter)


@pytest.mark.parametrize("contestant", ["arrays-cuda", "scalars-cuda"])
@pytest.mark.parametrize("row", SMALL_ARRAY_ROWS)
def test_cuda(stopwatch, row, contestant):
    stopwatch.race(enter(row, contestant))
