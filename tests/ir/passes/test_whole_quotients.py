import math

import pytest

from numba_ka.ir.passes.whole_quotients import divide_as_integers
from tests.ir.passes.interpreter import row, run_group
from tests.ir.passes.support import LAUNCH, find, transformed

ROUNDINGS = {
    "freeze %y": int,
    "math[floor] %y": math.floor,
    "math[ceil] %y": math.ceil,
    "math[rint] %y": round,
    "fadd %y, 0.5:double": lambda y: int(y + 0.5),
}


def scaled(step, rounding, source="%n"):
    rounded = "%y" if rounding == "freeze %y" else "%z"
    body = f"%x: double = sitofp {source}\n%y: double = {step}:double\n%z: double = {rounding}\n"
    return transformed(divide_as_integers, f"{body}%r: i64 = fptosi {rounded}\nstore[8] %p, %r\nret", LAUNCH)


@pytest.mark.parametrize("rounding", ROUNDINGS)
def test_each_rounding_is_pythons(rounding):
    for op, constant in ("fdiv", 9.0), ("fdiv", 10.0), ("fdiv", 2.5), ("fdiv", 65535.0), ("fmul", 0.375):
        function = scaled(f"{op} %x, {constant}", rounding)
        assert not find(function, op)
        for n in *range(60), 65535 * 32767, 65535 * 32767 - 1, 2**31 - 2**11 + 5:
            exact = n / constant if op == "fdiv" else n * constant
            assert run_group(function, row(1), {(1,): n})[0,][0] == ROUNDINGS[rounding](exact)


@pytest.mark.parametrize(
    ("step", "source"),
    [("fdiv %x, 0.1", "%n"), ("fmul %x, 0.1", "%n"), ("fdiv %x, -3.0", "%n"), ("fdiv %x, 3.0", "%k")],
)
def test_other_constants_and_unbounded_integers_stay_floats(step, source):
    assert find(scaled(step, "freeze %y", source), "fptosi")
