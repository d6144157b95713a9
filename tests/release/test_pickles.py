"""What the release pickled loads, and means what it did."""

import base64
import json
import pickle

import numpy as np
import pytest

import numba_ka as ka
from tests.release import samples


def load(name):
    return pickle.loads(base64.b64decode(json.loads(samples.FILE.read_text())[name]))


def test_a_kernel_keeps_its_settings():
    assert load("kernel by name") is samples.by_name
    kernel, out = load("kernel"), np.zeros(5, np.int64)
    fresh = ka.kernel(samples.local_indices, groupsize=3, fastmath=True, boundscheck=True)
    assert kernel.settings == fresh.settings
    kernel(out, ndrange=5, backend="cpu")
    assert out.tolist() == [0, 1, 2, 0, 1]


def test_a_helper_runs_on_the_host_and_in_a_kernel():
    doubled, out = load("helper"), np.zeros(3, np.int64)

    @ka.kernel
    def evens(out):
        out[ka.index()] = doubled(ka.index())

    evens(out, ndrange=3, backend="cpu")
    assert (doubled(4), out.tolist()) == (8, [0, 2, 4])


@pytest.mark.parametrize(("name", "expected"), [("from_cuda", 2.5), ("from_cuda with a signature", 2.0)])
def test_a_cuda_kernel_keeps_its_signature(name, expected):
    out = np.zeros(1)
    load(name)[1, 1](out, 2.5, backend="cpu")
    assert out[0] == expected


def test_back_ends_are_this_process_s_own():
    assert load("back ends") == [ka.backend("cpu"), ka.backend("debug")]


def test_errors_keep_their_classes_and_fields():
    race, _, barrier, bounds, _, launch, _ = errors = load("errors")
    assert list(map(type, errors)) == [
        *(ka.RaceError, ka.UninitializedError, ka.BarrierError, ka.BoundsError),
        *(ka.CompileError, ka.LaunchError, ka.BackendUnavailable),
    ]
    assert [(access.kind, access.item) for access in race.accesses] == [("write", (0,)), ("write", (1,))]
    assert [frames[0].function for frames in barrier.barriers] == ["diverges", "diverges"]
    assert (bounds.array, bounds.index, bounds.shape, launch.need) == ("out", 4, (4,), 8 * 2**30)
    assert str(bounds).startswith("kernel 'overruns': index 4 is out of bounds")
    assert "in overruns" in str(bounds)
