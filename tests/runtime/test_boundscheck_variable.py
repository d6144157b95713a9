"""$NUMBA_BOUNDSCHECK overrides the decorator, as in Numba."""

import numpy as np
import pytest

import numba_ka as ka


def fill(x):
    x[ka.index()] = 1


def is_caught(boundscheck):
    """A new kernel, which may find an earlier one's code in the disk cache."""
    try:
        ka.kernel(fill, boundscheck=boundscheck)(np.zeros(8)[:4], ndrange=6, backend="cpu")
    except ka.BoundsError:
        return True
    return False


def test_it_overrides_the_decorator_either_way(monkeypatch):
    for value, expected in [("", [False, True]), ("1", [True, True]), ("0", [False, False])]:
        monkeypatch.setenv("NUMBA_BOUNDSCHECK", value)
        assert [is_caught(False), is_caught(True)] == expected


def test_it_reaches_every_back_end(monkeypatch, backend):
    monkeypatch.setenv("NUMBA_BOUNDSCHECK", "1")
    with pytest.raises(ka.BoundsError):
        ka.kernel(fill)(np.zeros(4), ndrange=6)


def test_another_value_is_warned_of(monkeypatch):
    monkeypatch.setenv("NUMBA_BOUNDSCHECK", "yes")
    with pytest.warns(RuntimeWarning, match="NUMBA_BOUNDSCHECK"):
        assert is_caught(True)


def test_autotune_still_checks_the_sizes_that_it_tries(monkeypatch):
    monkeypatch.setenv("NUMBA_BOUNDSCHECK", "0")
    with pytest.raises(ka.BoundsError):
        ka.autotune(
            ka.kernel(fill, full_groups=True), np.zeros(4), ndrange=4, groupsizes=[4, 8], backend="cpu"
        )
