import numpy as np

from numba_ka.ir.passes.host_values import move_float64_to_host
from tests.ir.passes.support import check, check_unchanged

STEP = "%dt: double = param value path=6\n"


def test_float64_work_on_arguments_becomes_a_parameter():
    before = STEP + "%third: double = fdiv %dt, 3.0:double\n%a: float = fptrunc %third\nret %a"
    host = check(move_float64_to_host, before, "%a: float = param value path=-2,0\nret %a")
    assert list(host.compute(lambda parameter: 0.1).values()) == [np.float32(0.1 / 3)]


def test_a_truth_travels_as_a_byte():
    before = STEP + "%a: i1 = fcmp[olt] %dt, 1.0:double\nret %a"
    after = "%byte: i8 = param value path=-2,0\n%a: i1 = icmp[ne] %byte, 0:i8\nret %a"
    host = check(move_float64_to_host, before, after)
    assert [list(host.compute(lambda _, dt=dt: dt).values()) for dt in (0.5, np.nan)] == [[1], [0]]


def test_an_items_choice_is_made_between_rounded_values():
    test = "%mine: i1 = load[1] %p\n"
    before = STEP + test + "%wide: double = select %mine, %dt, 0.5:double\n%a: float = fptrunc %wide\nret %a"
    after = test + "%dt: float = param value path=-2,0\n%a: float = select %mine, %dt, 0.5:float\nret %a"
    check(move_float64_to_host, before, after)


def test_work_on_data_stays():
    body = "%x: double = load[8] %p\n%wide: double = fmul %x, %dt\n%a: float = fptrunc %wide\nret %a"
    assert not check_unchanged(move_float64_to_host, STEP + body).results


def test_the_bits_of_a_constant_need_no_parameter():
    assert not check(
        move_float64_to_host, "%a: i64 = bitcast 2.0:double\nret %a", f"ret {1 << 62}:i64"
    ).results
