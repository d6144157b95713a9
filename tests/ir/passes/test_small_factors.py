import pytest

from numba_ka.ir.analysis.cfg import ControlFlow
from numba_ka.ir.analysis.ranges import Ranges
from numba_ka.ir.passes.small_factors import assume_small_factors
from tests.ir.passes.support import LAUNCH, check_unchanged, find, transformed


def weighing(factor="%k", use="store[8] %p, %product", before=""):
    return f"""
        %i: i64 = global_id[0]
        %own: ptr = ptradd %q, %i
        %byte: i8 = load[1] %own
        %pixel: i64 = zext %byte
        {before}
        %product: i64 = mul %pixel, {factor}
        {use}
        ret"""


def test_a_shared_factor_of_a_byte_is_tested():
    function = transformed(assume_small_factors, weighing(), LAUNCH)
    _, product = find(function, "expect", "mul")
    assert Ranges(function, LAUNCH, ControlFlow(function)).of(product) == (-255 * 2**15, 255 * (2**15 - 1))


@pytest.mark.parametrize(
    "changes",
    [
        {"factor": "%i"},
        {"factor": f"{2**40}:i64"},
        {"use": "%low: i32 = trunc %product\nstore[4] %p, %low"},
        {"use": "%row: ptr = ptradd %p, %product\nstore[1] %row, %byte"},
        {"before": "store[1] %own, 0:i8"},
    ],
)
def test_no_other_factor_is(changes):
    assert not check_unchanged(assume_small_factors, weighing(**changes), LAUNCH)
