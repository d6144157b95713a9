import pytest

from numba_ka.ir.passes.tested_conversions import narrow_tested_conversions
from tests.ir.passes.support import LAUNCH, find, transformed


@pytest.mark.parametrize(
    ("low", "high", "sides", "type"),
    [
        ("fcmp[ole] 0.0:float, %f", "fcmp[olt] %f, %size", "inside, end", "i32"),
        ("fcmp[ogt] %f, 1.0:float", "fcmp[oge] 9.0:float, %f", "inside, end", "i32"),
        ("fcmp[ole] 0.0:float, %f", "fcmp[olt] %f, %size", "end, inside", "i64"),
        ("fcmp[ole] -1.0:float, %f", "fcmp[olt] %f, %size", "inside, end", "i64"),
        ("fcmp[ule] 0.0:float, %f", "fcmp[ult] %f, %size", "inside, end", "i64"),
        ("fcmp[ole] 0.0:float, %f", "fcmp[olt] %f, %any", "inside, end", "i64"),
        ("fcmp[ole] 0.0:float, %f", f"fcmp[ole] %f, {2.0**31}:float", "inside, end", "i64"),
    ],
)
def test_a_conversion_needs_both_bounds(low, high, sides, type):
    body = f"""
        %size: float = sitofp %n
        %any: float = sitofp %k
        %low: i1 = {low}
        %high: i1 = {high}
        %both: i1 = and %low, %high
        br %both, {sides}
    inside:
        %whole: i64 = fptosi %f
        store[8] %p, %whole
        br end
    end:
        ret"""
    (conversion,) = find(transformed(narrow_tested_conversions, body, LAUNCH), "fptosi")
    assert conversion.type == type
