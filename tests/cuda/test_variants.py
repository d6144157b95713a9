"""The lengths of short arrays cost a compile only where a block may keep a copy. None of this needs a GPU."""

import numpy as np
import pytest

import numba_ka as ka
from numba_ka.interface import registry
from numba_ka.targets.cuda import BACKEND
from tests.shadow import Idle, Shadow


class Noting(Shadow, BACKEND):
    build = BACKEND.build

    def cache_key(self):
        return "noting"

    def compile(self, program, variant):
        self.bounds.append([bound for _, bound in variant.short_arrays])
        return variant

    def load(self, code, name, facts):
        return Idle(name, facts)


def marks(out):
    out[ka.index() % out.size] = 1


def counts(out):
    ka.atomic.add(out, ka.index() % out.size, 1)


def counts_by_group(out):
    ka.synchronize()
    ka.atomic.add(out, ka.index() % out.size, 1)


@pytest.mark.parametrize(
    ("function", "bounds"),
    [(marks, [[1024]]), (counts_by_group, [[1024]]), (counts, [[1024], [], [4096]])],
)
def test_compiles_for_three_lengths(monkeypatch, tmp_path, function, bounds):
    backend = Noting(None)
    backend.bounds = []
    monkeypatch.setitem(registry._opened, ("cuda", 0), backend)
    monkeypatch.setenv("KA_CACHE_DIR", str(tmp_path))
    for lengths in (200, 9000, 900, 201), (900, 9000, 200):  # the second kernel finds them on disk
        kernel = ka.kernel(function, cache=True)
        for length in lengths:
            kernel(np.zeros(length, np.int32), ndrange=2**16, backend="cuda")
    assert backend.bounds == bounds
