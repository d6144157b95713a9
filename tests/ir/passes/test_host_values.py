import math
from fractions import Fraction

import numpy as np
import pytest

from numba_ka.ir.passes.host_code import HostValues
from numba_ka.ir.passes.host_values import move_float64_to_host, move_slow_constants_to_host
from tests.ir.passes.support import check, check_unchanged, compute, find, parse, transformed

STEP = "%dt: double = param value path=6\n"


def test_float64_work_on_arguments_becomes_a_parameter():
    before = STEP + "%third: double = fdiv %dt, 3.0:double\n%a: float = fptrunc %third\nret %a"
    host = check(move_float64_to_host, before, "%a: float = param value path=-2,0\nret %a")
    assert compute(host, 0.1) == [np.float32(0.1 / 3)]


def test_a_truth_travels_as_a_byte():
    before = STEP + "%a: i1 = fcmp[olt] %dt, 1.0:double\nret %a"
    after = "%byte: i8 = param value path=-2,0\n%a: i1 = icmp[ne] %byte, 0:i8\nret %a"
    host = check(move_float64_to_host, before, after)
    assert [compute(host, dt) for dt in (0.5, np.nan)] == [[1], [0]]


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


def moved(body):
    host = HostValues()
    return transformed(move_slow_constants_to_host, STEP + body, host), host


def test_slow_work_on_arguments_moves_once_and_quick_work_stays():
    slow = "%a: double = fdiv %dt, 3.0:double\nstore[8] %p, %a\n"
    quick = "%b: float = fmul %f, %f\nstore[4] %q, %b\n%m: i64 = add %n, %k\nstore[8] %q, %m\n"
    function, host = moved(slow + slow.replace("%a", "%again") + quick + "ret")
    assert [instr.op for instr in function.instructions() if instr.type != "void"] == ["fmul", "add"]
    assert compute(host, 0.1) == [0.1 / 3]


@pytest.mark.parametrize(("flags", "moves"), [("", False), ("afn", True)])
def test_a_library_function_moves_only_under_fastmath(flags, moves):
    function, _ = moved(f"%a: double = math[exp] {flags} %dt\nret %a")
    assert bool(find(function, "math")) != moves


@pytest.mark.parametrize(("flags", "stays"), [("contract", True), ("", False)])
def test_a_product_that_fuses_with_an_items_value_stays(flags, stays):
    product = f"%x: double = load[8] %p\n%a: double = fmul {flags} %dt, %dt\n"
    function, _ = moved(product + "%b: double = fadd contract %x, %a\nret %b")
    assert bool(find(function, "fmul")) == stays


@pytest.mark.parametrize(("flags", "expected"), [("contract", -(2.0**-60)), ("", 0)])
def test_the_host_fuses_what_a_device_does(flags, expected):
    product = f"%a: double = fmul {flags} %dt, %dt\n"
    _, host = moved(product + f"%b: double = fsub {flags} {1 + 2.0**-29}:double, %a\nret %b")
    assert compute(host, 1 + 2.0**-30) == [expected]


def test_values_build_on_those_that_the_host_already_has():
    function = parse(
        STEP + "%a: float = fptrunc %dt\n%x: float = load[4] %p\n%b: float = fdiv %a, %x\nret %b"
    )
    host = move_float64_to_host(function)
    find(function, "fdiv")[0].args[1] = function.params[5]
    move_slow_constants_to_host(function, host)
    assert compute(host, 0.1, 3.0) == [np.float32(0.1), np.float32(0.1) / np.float32(3)]


def on_host(type, expression, source=None):
    """A function of three numbers."""
    names = "".join(f"%v{n}: {source or type} = param value path={7 + n}\n" for n in range(3))
    _, host = moved(f"{names}%a: {type} = {expression}\n%b: {type} = fdiv %a, 1.0:{type}\nret %b")
    return lambda *numbers: compute(host, *numbers)[0]


@pytest.mark.parametrize(("type", "dtype"), [("float", np.float32), ("double", np.float64)])
def test_the_host_has_ieee_results_and_never_raises(type, dtype):
    limits = np.finfo(dtype)
    numbers = np.array([0, -0.0, 0.1, -3, limits.max, limits.smallest_subnormal, np.inf, np.nan], dtype)
    cases = {"fadd": np.add, "fmul": np.multiply, "fdiv": np.divide, "math[fmod]": np.fmod}
    runs = {function: on_host(type, f"{op} %v0, %v1") for op, function in cases.items()}
    root = on_host(type, "math[sqrt] %v0")
    with np.errstate(all="ignore"):
        assert [str(root(a)) for a in numbers] == [str(np.sqrt(a)) for a in numbers]
        for function, run in runs.items():
            assert all(str(run(a, b)) == str(function(a, b)) for a in numbers for b in numbers)


def test_the_host_rounds_once():
    single, double = (on_host(type, "math[fma] %v0, %v1, %v2") for type in ("float", "double"))
    tie = 2.0**-24 + 2.0**-11 + 1  # the square of 1 + 2**-12, between two float32
    assert [single(1 + 2.0**-12, 1 + 2.0**-12, c) for c in (2.0**-80, -(2.0**-80))] == [
        tie + 2**-24,
        tie - 2**-24,
    ]
    assert double(0.1, 10, -1) == Fraction(0.1) * 10 - 1
    assert [double(1e308, 10, c) for c in (-math.inf, 1, 0)] == [-math.inf, math.inf, math.inf]
    assert double(1e308, 2, -1e308) == 1e308 and math.isnan(double(math.inf, 0, 1))
    assert on_host("float", "sitofp %v0", "i64")(2**60 + 2**36 + 1) == 2**60 + 2**37
