"""The inline math, compiled by llvmlite, against references of higher precision.

Run as a script, this file measures the errors that docs/cpu-math.md lists.
"""

import ctypes
import functools
import itertools
import math
import platform
import re

import llvmlite.binding as llvm
import numpy as np
import pytest

from numba_ka.targets.cpu import vecmath

llvm.initialize_all_targets()
llvm.initialize_all_asmprinters()

HOST = llvm.get_host_cpu_features()
HAS_FMA = HOST.get("fma", False) or platform.machine() in ("arm64", "aarch64")
HAS_AVX512 = HOST.get("avx512f", False)
ELEMENTS = {np.float32: "float", np.float64: "double", np.uint16: "i16"}
FLOATS = [np.float32, np.float64]
MODES = {
    "fma": {"fma": True, "avx512": HAS_AVX512, "fast": False},
    "plain": {"fma": False, "avx512": False, "fast": False},
    "fast": {"fma": HAS_FMA, "avx512": False, "fast": True},
}

# The bound in ULP, with or without fused multiply-add; and the range where the function does its work.
CASES = {
    "exp": (1.5, 750),
    "exp2": (1.5, 1080),
    "expm1": (2.5, 750),
    "log": (2, 4),
    "log2": (3, 4),
    "log10": (3, 4),
    "log1p": (2.5, 4),
    "pow": (2, 20),
    "cbrt": (1, 16),
    "hypot": (1.5, 4),
    "sin": (2.5, 2**17),
    "cos": (2.5, 2**17),
    "tan": (4, 2**17),
    "asin": (2.5, 1),
    "acos": (2, 1),
    "atan": (2.5, 4),
    "atan2": (3, 4),
    "sinh": (2.5, 750),
    "cosh": (2, 750),
    "tanh": (3, 20),
    "asinh": (3, 4),
    "acosh": (3, 4),
    "atanh": (3, 1),
    "erf": (3.5, 6),
    "erfc": (4, 28),
}
FAST_BOUND = 6
BINARY = ("pow", "hypot", "atan2")


def loop_text(name, element, lanes, **options):
    """A module whose function `run` maps the definition over arrays."""
    definition = vecmath.define(name, element, lanes, **options)
    result, parameters = re.match(r"define internal (.+) @.+\((.+)\)", definition.text).groups()
    operand = parameters.split(" %")[0]
    arguments = f"{operand} %a, {operand} %b" if name in BINARY else f"{operand} %a"
    declarations = "\n".join(definition.declarations)
    return f"""{declarations}
{definition.text}
define void @run(ptr %first, ptr %second, ptr %out, i64 %count) {{
entry:
  br label %loop
loop:
  %i = phi i64 [ 0, %entry ], [ %next, %loop ]
  %pa = getelementptr {operand}, ptr %first, i64 %i
  %pb = getelementptr {operand}, ptr %second, i64 %i
  %po = getelementptr {result}, ptr %out, i64 %i
  %a = load {operand}, ptr %pa, align 1
  %b = load {operand}, ptr %pb, align 1
  %value = call {result} @{definition.symbol}({arguments})
  store {result} %value, ptr %po, align 1
  %next = add i64 %i, 1
  %more = icmp ult i64 %next, %count
  br i1 %more, label %loop, label %end
end:
  ret void
}}"""


def optimised(text, machine):
    module = llvm.parse_assembly(text)
    module.verify()
    passes = llvm.create_pass_builder(machine, llvm.create_pipeline_tuning_options(speed_level=1))
    passes.getModulePassManager().run(module, passes)
    return module


@functools.cache
def compiled(name, dtype, mode="fma", lanes=16):
    if MODES[mode]["fma"] and not HAS_FMA:
        pytest.skip("this machine has no fused multiply-add")
    # The plain mode runs on the architecture's baseline: SSE2 on x86-64.
    cpu, features = ("", "") if mode == "plain" else (llvm.get_host_cpu_name(), HOST.flatten())
    machine = llvm.Target.from_default_triple().create_target_machine(cpu, features, jit=True)
    module = optimised(loop_text(name, ELEMENTS[dtype], lanes, **MODES[mode]), machine)
    engine = llvm.create_mcjit_compiler(module, machine)
    engine.finalize_object()
    signature = ctypes.CFUNCTYPE(None, *[ctypes.c_void_p] * 3, ctypes.c_int64)

    def function(*arrays):
        size = np.size(arrays[0])
        vectors = -(-size // lanes)
        padded = [np.resize(np.asarray(array, dtype), vectors * lanes) for array in arrays]
        out = np.empty(vectors * lanes, dtype)
        run = signature(engine.get_function_address("run"))
        run(padded[0].ctypes.data, padded[-1].ctypes.data, out.ctypes.data, vectors)
        return out[:size]

    return function


def special_values(dtype):
    info = np.finfo(dtype)
    whole = 2.0**info.nmant
    values = [0, np.inf, np.nan, 1, 0.5, 0.75, 1.5, 2, 3, 1 - info.epsneg, 1 + info.eps, 200, 1e4, 1e30]
    values += [info.smallest_subnormal, 3 * info.smallest_subnormal, info.tiny, info.max]
    values += [whole - 0.5, whole - 1, whole + 1, 2 * whole - 1, 2 * whole + 2]
    for edge in (math.log(info.max), math.log(info.smallest_subnormal), info.maxexp):
        values += [edge + step for step in (-1, -0.6, -0.01, 0, 0.01, 0.6, 1)]
    values = np.array(values, dtype)
    return np.concatenate([values, -values])


@np.errstate(all="ignore")
def arguments_for(name, dtype, count, seed=0):
    """Special values, random bit patterns, and `count` each of several kinds of ordinary value."""
    rng = np.random.default_rng(seed)
    reach = CASES[name][1]

    def ordinary():
        wide = rng.uniform(-reach, reach, count)
        near_one = 1 + rng.uniform(-1, 1, count) * 2.0 ** rng.uniform(-24, 0, count)
        any_bits = np.frombuffer(rng.bytes(count * np.dtype(dtype).itemsize), dtype)
        kinds = [
            wide,
            wide * 2.0 ** rng.uniform(-30, 0, count),
            wide / 7,
            rng.uniform(-2, 2, count),
            near_one,
        ]
        if name in ("sin", "cos", "tan"):
            kinds.append(np.rint(2.0 ** rng.uniform(0, 32, count)) * np.arccos(np.longdouble(0)))
        return np.concatenate([any_bits, *kinds], dtype=dtype)

    special = special_values(dtype)
    if name not in BINARY:
        return [np.concatenate([special, ordinary()])]
    x, y = ordinary(), rng.permutation(ordinary())
    if name == "pow":
        # Results all over the type's range magnify the error of the logarithm most.
        base = np.abs(ordinary())
        exponent = rng.uniform(-1.05, 1.05, base.size) * np.finfo(dtype).maxexp / np.log2(base)
        x, y = np.concatenate([x, base, x]), np.concatenate([y, exponent, np.rint(y)], dtype=dtype)
    grid = np.meshgrid(special, special)
    return [np.concatenate([grid[0].ravel(), x]), np.concatenate([grid[1].ravel(), y])]


def reference(name, arrays):
    wider = np.float64 if arrays[0].dtype == np.float32 else np.longdouble
    if np.finfo(wider).nmant <= np.finfo(arrays[0].dtype).nmant:
        pytest.skip("this machine has no type wider than float64")
    with np.errstate(all="ignore"):
        if not name.startswith("erf"):
            return getattr(np, name)(*(array.astype(wider) for array in arrays))
        # NumPy has no error function; the C library has, in every precision.
        kind = ctypes.c_double if wider is np.float64 else ctypes.c_longdouble
        function = ctypes.CDLL(None)[name if wider is np.float64 else f"{name}l"]
        function.argtypes = [kind]
        function.restype = type("Unconverted", (kind,), {})
        return np.frombuffer(b"".join(bytes(function(x)) for x in arrays[0].tolist()), wider)


def errors_in_ulp(actual, exact):
    """Infinite where a NaN, a zero or a sign is wrong. Infinity counts as the number after the largest."""
    info = np.finfo(actual.dtype)
    with np.errstate(all="ignore"):
        beyond = np.ldexp(exact.dtype.type(1), info.maxexp)
        got, wanted = np.clip(actual.astype(exact.dtype), -beyond, beyond), np.clip(exact, -beyond, beyond)
        exponent = np.clip(np.frexp(wanted)[1] - 1, info.minexp, info.maxexp - 1)
        errors = np.ldexp(np.abs(got - wanted), info.nmant - exponent)
    errors[((exact == 0) | np.isinf(exact)) & (actual != exact)] = np.inf
    errors[np.isnan(actual) | (np.signbit(actual) != np.signbit(exact))] = np.inf
    return np.where(np.isnan(exact), np.where(np.isnan(actual), 0, np.inf), errors)


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("name", CASES)
def test_error_bounds_and_special_values(name, dtype):
    arrays = arguments_for(name, dtype, 3000)
    exact = reference(name, arrays)
    for mode in MODES:
        errors = errors_in_ulp(compiled(name, dtype, mode)(*arrays), exact)
        worst = errors.argmax()
        bound = FAST_BOUND if mode == "fast" else CASES[name][0]
        assert errors[worst] <= bound, (mode, [array[worst] for array in arrays])


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("name", CASES)
def test_lane_count_does_not_change_a_result(name, dtype):
    arrays = arguments_for(name, dtype, 1000)
    expected = compiled(name, dtype)(*arrays)
    numbers = ~np.isnan(expected)
    for lanes in (1, 2, 128) if name in ("exp", "log", "sin") else (1,):
        actual = compiled(name, dtype, lanes=lanes)(*arrays)
        assert np.isnan(actual[~numbers]).all()
        assert actual[numbers].tobytes() == expected[numbers].tobytes()


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("dtype", FLOATS)
def test_the_short_exp_of_negative_numbers_has_the_same_bits(dtype, mode):
    edge = math.log(np.finfo(dtype).smallest_subnormal)
    with np.errstate(invalid="ignore"):
        x = np.concatenate([-abs(*arguments_for("exp", dtype, 1000)), np.linspace(edge - 2, edge + 40, 1000)])
        general, short = (compiled(name, dtype, mode)(x) for name in ("exp", "exp_of_negative"))
    np.testing.assert_array_equal(short, general)


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("dtype", FLOATS)
def test_results_that_users_expect_to_be_exact(dtype, mode):
    def check(name, expected, *arrays):
        np.testing.assert_array_equal(compiled(name, dtype, mode)(*arrays), np.asarray(expected, dtype), name)

    info = np.finfo(dtype)
    for name in ("exp", "cos", "cosh", "erfc"):
        check(name, [1], [0])
    for name in ("erf", "tanh"):
        check(name, [1, -1, 1], [20, -np.inf, info.max])
    check("erfc", [2, 0], [-np.inf, np.inf])
    check("expm1", [-1], [-np.inf])
    check("sin", [1, -1], [np.pi / 2, -np.pi / 2])
    check("cos", [-1], [np.pi])
    check("asin", [np.pi / 2], [1])
    check("acos", [np.pi, np.pi / 2], [-1, 0])
    check("atan", [np.pi / 4, np.pi / 2], [1, np.inf])
    check("atan2", [np.pi, np.pi / 2, -np.pi / 4], [0, 1, -2], [-1, 0, 2])
    check("hypot", [5, 13, 29], [3, 5, 20], [4, -12, 21])

    exponents = np.arange(info.minexp - info.nmant, info.maxexp)
    check("exp2", np.ldexp(1.0, exponents), exponents)
    check("log2", exponents, np.ldexp(1.0, exponents))
    check("pow", np.ldexp(1.0, exponents), np.full(exponents.size, 2), exponents)
    decades = range(23 if dtype is np.float64 else 11)
    check("log10", decades, [float(10**decade) for decade in decades])
    roots = np.arange(-255, 256)
    check("cbrt", roots, roots**3)
    check("pow", abs(roots), roots**2, np.full(roots.size, 0.5))

    pairs = itertools.product(range(-300, 300), range(54))
    powers = [(x**y, x, y) for x, y in pairs if abs(x**y) < 2 ** (info.nmant + 1)]
    check("pow", *zip(*powers, strict=True))
    [x] = arguments_for("log", dtype, 3000)
    check("pow", x, x, np.ones_like(x))


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("name", ["sin", "cos", "tanh", "erf"])
def test_bounded_functions_stay_within_one(name, dtype):
    for mode in MODES:
        assert np.abs(compiled(name, dtype, mode)(np.linspace(-20, 20, 100_001))).max() <= 1


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("dtype", FLOATS)
def test_vanishing_exp_avoids_the_slow_underflow(dtype, mode):
    function = compiled("exp", dtype, mode)
    # After a ufunc's loop, NumPy reads the processor's underflow flag.
    watched = np.frompyfunc(lambda x: function([x])[0], 1, 1)
    edge = math.log(np.finfo(dtype).smallest_subnormal)
    with np.errstate(all="ignore", under="raise"):
        for x in (edge - 2, 2 * edge, -1e30, -np.inf):
            assert watched(x) == 0
        with pytest.raises(FloatingPointError):
            watched(edge + 2)


@pytest.mark.parametrize(
    ("triple", "cpu", "fma", "avx512"),
    [
        ("x86_64-linux-gnu", "x86-64", False, False),
        ("x86_64-linux-gnu", "haswell", True, False),
        ("x86_64-linux-gnu", "skylake-avx512", True, True),
        ("aarch64-linux-gnu", "generic", True, False),
    ],
)
def test_code_for_other_machines_calls_no_library(triple, cpu, fma, avx512):
    machine = llvm.Target.from_triple(triple).create_target_machine(cpu, opt=1, codemodel="small")
    lanes = 16 if avx512 else 4
    definitions = [
        vecmath.define(name, element, lanes, fma=fma, avx512=avx512, fast=False)
        for name, element in itertools.product(sorted(vecmath.FUNCTIONS), ("float", "double"))
    ]
    lines = {line for definition in definitions for line in definition.declarations}
    text = "\n".join([*lines, *(definition.text.replace("internal ", "") for definition in definitions)])
    assembly = machine.emit_assembly(llvm.parse_assembly(text))
    called = re.findall(r"^\s+(?:callq|bl)\s+(\S+)", assembly, re.MULTILINE)
    assert {name.removesuffix("@PLT") for name in called} == {"sin", "cos", "tan"}


def test_every_function_is_tested():
    assert set(CASES) == vecmath.FUNCTIONS


@pytest.mark.parametrize("request_", [("gamma", "float", 4), ("exp", "half", 4), ("exp", "float", 3)])
def test_unknown_requests_are_refused(request_):
    with pytest.raises(ValueError, match="no inline"):
        vecmath.define(*request_, **MODES["plain"])


def print_measured_errors(count=100_000):
    for name in CASES:
        cells = []
        for dtype in FLOATS:
            arrays = arguments_for(name, dtype, count, seed=1)
            exact = reference(name, arrays)
            worst = [errors_in_ulp(compiled(name, dtype, mode)(*arrays), exact).max() for mode in MODES]
            cells += [f"{np.ceil(error * 10) / 10:.1f}" for error in worst]
        print(f"| `{name}` | {' | '.join(cells)} |")


if __name__ == "__main__":
    print_measured_errors()
