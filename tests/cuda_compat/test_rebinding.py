"""A rebound variable takes effect here and not on a GPU, so it is reported."""

import sys
import warnings

import numpy as np
import pytest

import numba_ka as ka

RATE = 2


def test_it_warns_once_and_not_of_other_compiles(monkeypatch):
    def scaled(factor):
        return ka.from_cuda(lambda x: factor * x)

    double, triple = scaled(2), scaled(3)

    @ka.from_cuda
    def store(out):
        out[0] = double(triple(RATE))

    out = np.zeros(1)
    with warnings.catch_warnings(action="error"):
        store[1, 1](out, backend="cpu")
        store[1, 1](np.zeros(1, int), backend="cpu")
    monkeypatch.setattr(sys.modules[__name__], "RATE", 3)
    with pytest.warns(ka.PortabilityWarning, match="new value of the global `RATE`"):
        store[1, 1](out, backend="cpu")
    monkeypatch.setattr(sys.modules[__name__], "RATE", 4)
    with warnings.catch_warnings(action="error"):
        store[1, 1](out, backend="cpu")
    assert out[0] == 24
