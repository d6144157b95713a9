import itertools

import numpy as np
import pytest

from numba_ka.ir.analysis.magnitudes import moderate_floats
from numba_ka.ir.edit import rewrite
from numba_ka.ir.model import wrap
from numba_ka.ir.passes.folding import integer_operation
from numba_ka.ir.passes.host_code import HostValues
from numba_ka.ir.passes.integer_divisions import multiply_by_reciprocals, shorten_remainders
from numba_ka.specialization import Parameter
from numba_ka.targets.gpu.nvidia.delay_divisions import delay_divisions
from numba_ka.targets.gpu.nvidia.ops import ARITHMETIC
from numba_ka.targets.gpu.nvidia.quick_math import shorten_math
from numba_ka.targets.gpu.nvidia.rare_paths import high_word
from tests.ir.passes.interpreter import row, run_group
from tests.ir.passes.support import (
    LAUNCH,
    check,
    check_unchanged,
    compute,
    counted_loop,
    find,
    parse,
    transformed,
)


def divide_by_reciprocals(function):
    shorten_math(function, LAUNCH)


def delay_all(function):
    delay_divisions(function, find(function, "fdiv"))


def read_high_words(instr, builder):
    if instr.op == ARITHMETIC:
        assert instr.attr == "high_word"
        return builder.reinterpret(high_word(builder, instr.args[0]), "float")
    return None


def as_python(function, **results):
    """The entry block as a function of `%v`, which stands in for the load, and of `%d`."""
    (load,) = find(function, "load")
    function.replace({load: function.param(Parameter("value", load.type, (8,)))})
    steps = function.blocks[0].instrs[:-1]
    host = HostValues(steps, {Parameter("value", t, (-2, n)): v for n, (t, v) in enumerate(results.items())})
    paths = [parameter.path for parameter in host.inputs]
    return lambda v, d: compute(host, *(v if path == (8,) else d for path in paths))


def division(type, op="fdiv", divisor="%d"):
    return (
        f"%d: {type} = param value path=7\n%v: {type} = load[4] %p\n%y: {type} = {op} %v, {divisor}\nret %y"
    )


@pytest.mark.parametrize("op", ["udiv", "urem", "sdiv", "srem"])
@pytest.mark.parametrize("bits", [32, 64])
def test_integer_results_are_exact(op, bits):
    type, half = f"i{bits}", 2 ** (bits - 1)
    function = transformed(multiply_by_reciprocals, division(type, op))
    assert [(instr.op, instr.args[0].value) for instr in find(function, op, "udiv")] == [("udiv", -1)]
    run = as_python(function, **{type: function.blocks[0].terminator.args[0]})
    numbers = [1, 2, 3, 7, 641, 2**16, 2**30 + 1, half // 3, half - 1, -half, -half + 1, -7, -2, -1]
    for v, d in itertools.product([0, *numbers], numbers):
        assert run(v, d) == [wrap(integer_operation(op, type, v, d), type)]


@pytest.mark.parametrize("period", [1, 3, 64, 998244353, 2**31 - 1])
def test_a_long_remainder_is_pythons(period):
    body = f"""
        %v: i64 = load[8] %p
        %rest: i64 = srem %v, {period}:i64
        %is_negative: i1 = icmp[slt] %rest, 0:i64
        %raised: i64 = add %rest, {period}:i64
        %y: i64 = select %is_negative, %raised, %rest
        store[8] %q, %y
        ret"""
    function = transformed(shorten_remainders, body, LAUNCH)
    assert not find(function, "srem", "urem", "udiv")
    multiples = [n * period + step for n in (0, 1, -1, 2**63 // period - 1) for step in (-1, 0, 1)]
    for v in 2**63 - 1, -(2**63), *multiples:
        assert run_group(function, row(1), arrays={(0,): {0: v}})[2,] == {0: v % period}


def test_an_integer_division_by_an_items_value_stays():
    check_unchanged(multiply_by_reciprocals, "%v: i64 = load[8] %p\n%y: i64 = udiv %n, %v\nret %y")


def quick_form(type, **parts):
    """Gives the quotient, and whether the test sends it the slow way."""
    function = transformed(divide_by_reciprocals, division(type, **parts))
    rewrite(function, read_high_words)
    entry, (phi,) = function.blocks[0], find(function, "phi")
    return as_python(function, **{type: phi.incoming(entry), "i8": entry.terminator.args[0]})


@pytest.mark.parametrize(("type", "dtype"), [("float", np.float32), ("double", np.float64)])
def test_a_float_quotient_that_passes_its_test_is_exact(type, dtype):
    run, limits, random = quick_form(type), np.finfo(dtype), np.random.default_rng(1)
    edges = [0, 3, 2 - limits.eps, limits.max, limits.tiny * 3, limits.smallest_subnormal * 9, np.inf, np.nan]
    pairs = list(itertools.product(np.array(edges + [-edge for edge in edges], dtype), repeat=2))
    exponents = random.integers(limits.minexp - 20, limits.maxexp - 1, (600, 2))
    pairs += list(np.ldexp(random.uniform(-2, 2, exponents.shape), exponents).astype(dtype))
    with np.errstate(all="ignore"):
        for v, d in pairs:
            quotient, is_slow = run(v, d)
            assert is_slow or quotient.tobytes() == (v / d).tobytes()
    ordinary = [(0, 3), (-0.0, 1e-19), (1e-20, -7), (1e20, 1e19), *random.uniform(-9, 9, (100, 2))]
    assert all(run(v, d) == [v / d, 0] for v, d in np.array(ordinary, dtype))


def test_a_negative_constant_gives_zero_its_sign():
    run = quick_form("float", divisor="-3.0:float")
    assert [str(run(v, None)) for v in (0.0, -0.0)] == [str([np.float32(v), np.int8(0)]) for v in (-0.0, 0.0)]


@pytest.mark.parametrize(("type", "dtype"), [("float", np.float32), ("double", np.float64)])
@pytest.mark.parametrize("divisor", [3.0, -18.0, 255.0, 2.0**20 - 1])
def test_a_short_constant_takes_two_products(type, dtype, divisor):
    run, limits, random = (
        quick_form(type, divisor=f"{divisor}:{type}"),
        np.finfo(dtype),
        np.random.default_rng(1),
    )
    exponents = random.integers(limits.minexp - 20, limits.maxexp - 1, 200)
    dividends = [0, -0.0, np.inf, limits.max, *np.ldexp(random.uniform(-2, 2, 200), exponents)]
    for v in np.array(dividends, dtype):
        quotient, is_slow = run(v, None)
        assert not 1e-9 < abs(v) < 1e30 if is_slow else quotient.tobytes() == (v / dtype(divisor)).tobytes()


@pytest.mark.parametrize(
    ("step", "is_tested"),
    [
        ("fadd %x, 65.0:float", False),
        (f"fadd %x, {2.0**-70}:float", True),
        ("fadd %x, %f", True),
        ("fmul %x, 2.0:float", True),
    ],
)
def test_a_dividend_that_cannot_be_tiny_needs_no_test(step, is_tested):
    body = f"%x: float = load[4] %p\n%y: float = {step}\n%z: float = fdiv %y, 18.0:float\nret %z"
    assert bool(find(transformed(divide_by_reciprocals, body), "fdiv")) == is_tested


def test_the_rare_path_repeats_a_root_and_its_divisions_which_share_a_reciprocal():
    body = "%x: float = load[4] %p\n%r: float = math[sqrt] %x\n%c: float = fmul %r, %x\n".replace(
        "%c", "%cube"
    )
    body += "%a: float = fdiv %x, %cube\n%b: float = fdiv %f, %cube\n%s: float = fadd %a, %b\nret %s"
    quick, rare, end = transformed(divide_by_reciprocals, body).blocks
    assert [i.attr[:3] for i in quick.instrs if i.op == ARITHMETIC] == ["rsq", "rcp"]
    assert [i.operation for i in rare.instrs if i.op != "pinned"] == ["sqrt", "fmul", "fdiv", "fdiv", "br"]
    assert [i.op for i in end.instrs] == ["phi", "phi", "fadd", "ret"]


WHOLE = "%i: i8 = load[1] %p\n%wide: i64 = zext %i\n%x: float = sitofp %wide\n"


@pytest.mark.parametrize(
    ("step", "is_moderate"),
    [
        ("fadd %x, 0.5:float", True),
        ("fmul %x, %x", True),
        (f"fmul %x, {2.0**-33}:float", False),
        (f"fmul %x, {2.0**57}:float", False),
        ("fadd %x, inf:float", False),
        ("fadd %x, %f", False),
    ],
)
def test_floats_that_are_made_of_integers_need_no_test(step, is_moderate):
    body = f"{WHOLE}%y: float = {step}\n"
    function = parse(body + "ret %y")
    assert (function.blocks[0].terminator.args[0] in moderate_floats(function)) == is_moderate
    function = transformed(
        divide_by_reciprocals, body + "%z: float = fdiv %y, 0.30000001192092896:float\nret %z"
    )
    assert bool(find(function, "fdiv")) != is_moderate


def test_neighbouring_divisions_share_a_branch_even_if_one_needs_the_other():
    body = "%x: float = load[4] %p\n%a: float = fdiv %x, %f\n"
    body += "%b: float = fdiv {}, 3.0:float\nstore[4] %q, %a\nret %b"
    counts = [len(transformed(divide_by_reciprocals, body.format(name)).blocks) for name in ("%x", "%a")]
    assert counts == [3, 3]


def loop(work):
    return "%own: float = load[4] %p\n" + counted_loop(
        "0:i64", "%n", f"%x: float = load[4] %q\n{work}\nstore[4] %q, %y"
    )


def test_a_loop_divides_by_its_invariant_only_where_the_operands_are_extreme():
    reciprocal, rare = find(transformed(divide_by_reciprocals, loop("%y: float = fdiv %x, %own")), "fdiv")
    assert reciprocal.args[0].value == 1 and [arg.op for arg in rare.args] == ["pinned"] * 2


@pytest.mark.parametrize(
    "work", ["%own, %x", "afn %x, %f", "%x, 4.0:float", "%x, 0.0:float", "%f, 3.0:float"]
)
def test_other_float_divisions_stay(work):
    check_unchanged(divide_by_reciprocals, loop(f"%y: float = fdiv {work}"))


def test_loads_pass_a_division_and_its_users():
    first, second = "%x: float = load[4] %p\n", "%z: float = load[4] %q\n"
    work, end = "%a: float = fdiv %f, %x\n%b: float = fneg %a\n", "%s: float = fadd %b, %z\nret %s"
    check(delay_all, first + work + second + end, first + second + work + end)
    check_unchanged(delay_all, first + work + "store[4] %q, %b\n" + second + end)
    lookup = "%i: i64 = fptosi %b\n%at: ptr = ptradd %q, %i\n%z: float = load[4] %at\n"
    check_unchanged(delay_all, first + work + lookup + end)
