"""The methods that GPUs use for ka.group, run under the checker, which would choose another."""

from dataclasses import replace

import pytest

import numba_ka as ka
from tests.conformance import test_collectives as conformance


@pytest.mark.only_on("debug")
@pytest.mark.parametrize("native", [True, False], ids=["shuffles", "shared memory"])
@pytest.mark.parametrize(("ndrange", "groupsize"), [((533,), (250,)), ((7, 25), (4, 18))], ids=str)
def test_parallel_methods(backend, native, ndrange, groupsize):
    parallel = type(ka.backend(backend))()
    parallel.traits = replace(parallel.traits, serial_collectives=False, native_reductions=native)
    with ka.use(parallel):
        conformance.test_only_running_items_take_part_in_order(backend, ndrange, groupsize)
