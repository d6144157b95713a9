import pytest

from numba_ka.targets.cpu.codegen.passes.fast_math import settle_fast_math
from tests.ir.passes.support import check


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("fdiv arcp %f, 4.0:float", "fmul %f, 0.25:float"),
        ("fdiv arcp %f, 0.0:float", "fdiv %f, 0.0:float"),
        ("fdiv %f, 4.0:float", "fdiv %f, 4.0:float"),
    ],
)
def test_only_a_permitted_division_by_an_ordinary_constant_becomes_a_product(before, after):
    check(settle_fast_math, *(f"%r: float = {step}\nstore[4] %p, %r\nret" for step in (before, after)))
