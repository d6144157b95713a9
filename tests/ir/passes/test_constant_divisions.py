import pytest

from numba_ka.ir.passes.constant_divisions import divide_by_short_constants
from tests.ir.passes.support import find, transformed


@pytest.mark.parametrize(
    ("dividend", "divisor", "divides"),
    [("sitofp %k", 255.0, False), ("sitofp %k", 0.1, True), ("sitofp %k", 0.0, True), ("fneg %f", 3.0, True)],
)
def test_only_what_cannot_be_tiny_is_multiplied_by_a_short_constants_reciprocal(dividend, divisor, divides):
    body = f"%x: float = {dividend}\n%y: float = fdiv %x, {divisor}:float\nstore[4] %p, %y\nret"
    assert bool(find(transformed(divide_by_short_constants, body), "fdiv")) == divides
