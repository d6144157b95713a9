from numba_ka.ir.passes.simplify import simplify
from numba_ka.targets.opencl.element_offsets import index_by_element
from tests.ir.passes.support import check, check_unchanged


def index_and_tidy(function):
    index_by_element(function)
    simplify(function)


def test_whole_elements_are_counted_and_the_rest_stays_in_bytes():
    before = "%bytes: i64 = mul %k, 12:i64\n%sum: i64 = add %bytes, 2:i64\n%at: ptr = ptradd %p, %sum"
    after = """
        %index: i64 = mul %k, 3:i64
        %field: ptr = ptradd %p, 2:i64
        %at: ptr = element[float] %field, %index"""
    check(index_and_tidy, before + "\nstore[4] %at, %f\nret", after + "\nstore[4] %at, %f\nret")


def test_an_access_at_a_root_stays():
    check_unchanged(index_by_element, "store[4] %p, %f\nret")
