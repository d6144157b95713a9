from numba_ka.targets.opencl.tuning import _narrow_conversions
from tests.ir.passes.support import LAUNCH, check, check_unchanged


def test_a_small_integer_becomes_a_float_from_32_bits():
    after = "%low: i32 = trunc %n\n%a: float = sitofp %low\nret %a"
    check(_narrow_conversions, "%a: float = uitofp %n\nret %a", after, LAUNCH)


def test_one_that_may_be_large_stays():
    check_unchanged(_narrow_conversions, "%a: float = sitofp %k\nret %a", LAUNCH)
