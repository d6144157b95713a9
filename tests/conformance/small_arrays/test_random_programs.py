"""Random programs give what NumPy gives. $KA_RANDOM_SEEDS chooses other seeds."""

import os

import numpy as np
import pytest

import numba_ka as ka
from tests.conformance.support import define

from .programs import MODULUS, Program

ITEMS = 35
SEEDS = range(*map(int, os.environ.get("KA_RANDOM_SEEDS", "0:6").split(":")))


def arrays(program, seed):
    generator = np.random.default_rng(seed)
    return [
        tuple(
            generator.integers(0, MODULUS, (ITEMS, *shape)).astype(program.dtype) for shape in program.shapes
        )
        for _ in range(2)
    ]


@pytest.mark.slow
@pytest.mark.not_on("oclgrind")  # some take minutes there
@pytest.mark.parametrize("seed", SEEDS)
def test_same_as_numpy(backend, seed):
    program = Program(seed)
    expected, actual = arrays(program, seed), arrays(program, seed)
    plain = define(program.source, synchronize=lambda: None)["body"]
    for i in range(ITEMS):
        plain(i, *expected)
    body = define(program.source, synchronize=ka.synchronize)["body"]

    @ka.kernel(groupsize=16)
    def each(rows, results):
        body(ka.index(), rows, results)

    try:
        each(*actual, ndrange=ITEMS)
    except ka.CompileError as error:
        if program.mixes and "one dtype" in error.message:
            pytest.skip("a conversion that a write could expose is refused")
        raise
    np.testing.assert_equal(actual, expected, program.source)
