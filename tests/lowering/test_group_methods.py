"""The methods that GPUs use for ka.group, run under the checker, which would choose another."""

from dataclasses import replace

import pytest

import numba_ka as ka
from tests.conformance import test_collectives as conformance
from tests.conformance import test_extremes as extremes


@pytest.fixture(params=[True, False], ids=["shuffles", "shared memory"])
def parallel(backend, request):
    variant = type(ka.backend(backend))()
    variant.traits = replace(variant.traits, serial_collectives=False, native_reductions=request.param)
    with ka.use(variant):
        yield


@pytest.mark.only_on("debug")
@pytest.mark.parametrize(("ndrange", "groupsize"), [((533,), (250,)), ((7, 25), (4, 18))], ids=str)
def test_parallel_methods(backend, parallel, ndrange, groupsize):
    conformance.test_only_running_items_take_part_in_order(backend, ndrange, groupsize)


@pytest.mark.only_on("debug")
def test_parallel_methods_with_nan(backend, parallel):
    extremes.test_tuples_and_scans(backend, "group")
