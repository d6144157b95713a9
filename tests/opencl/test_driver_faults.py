"""Kernels that a driver or LLVM gets wrong unless they are steered. See docs/driver-faults.md."""

import itertools
import math

import numpy as np
import pytest

import numba_ka as ka
from numba_ka.targets.opencl import emitter
from tests.conformance.support import assert_rows, check_expressions, define, kernel_from

ITEMS = 128
NEGATIONS = [
    *("-a", "a * -1", "a / -1", "-0.0 - a", "0 - a", "-abs(a)", "-math.floor(a / 2) * 1.0", "max(-a, -3.0)"),
    *("b - a * b", "a * b - b", "a * b - abs(a)", "(a + 1j * b).conjugate().imag", "math.copysign(a, -1.0)"),
    *("with_last_sign(a)", "a * (-1.0 if rounds else 2.0)", "-a if rounds else 1.0"),
]


def with_last_sign(a):
    """Too long for numba-ka to unroll, but the driver finds the factor."""
    last = a
    for k in range(1000):
        last = a * (1 - 2 * (k % 2))
    return last


@pytest.mark.parametrize(("dtype", "fastmath"), [(np.float32, True), (np.float64, False)])
def test_negated_floats_outlive_barriers(device, dtype, fastmath):
    """Each is computed before a barrier, and again in a loop of barriers, out of which it can be hoisted."""
    rows = range(len(NEGATIONS))
    lines = [f"a{n}, b{n} = x[{n}, i], x[{n}, i ^ 1]" for n in rows]
    for n, text in enumerate(NEGATIONS):
        lines += [f"a, b = x[{n}, i ^ 2], x[{n}, i ^ 3]", f"kept{n} = {text}"]
    lines += ["for _ in range(rounds):", "    ka.synchronize()"]
    for n, text in enumerate(NEGATIONS):
        lines += [f"    a, b = a{n}, b{n}", f"    out[0, {n}, i] = {text}"]
        lines += [f"    out[1, {n}, i ^ 2] = kept{n}"]
    names = {"with_last_sign": ka.function(with_last_sign)}
    kernel = kernel_from("x, out, rounds", lines, names, groupsize=64, fastmath=fastmath)
    x, out = np.arange(1, ITEMS + 1, dtype=dtype), np.zeros((2, len(rows), ITEMS), dtype)
    kernel(np.tile(x, (len(rows), 1)), out, 2, ndrange=ITEMS)
    scope = {"math": math, "with_last_sign": with_last_sign, "rounds": 2}
    pairs = [{"a": a, "b": b} for a, b in zip(x.tolist(), x[np.arange(ITEMS) ^ 1].tolist(), strict=True)]
    for half in out:
        assert_rows(half, {text: [eval(text, scope, p) for p in pairs] for text in NEGATIONS})


@pytest.mark.parametrize(
    "expression",
    [
        "-1 - i - i",
        "~i - (i << n)",
        "-(i + i + j)",
        "n - (i - 1) - ((j + i) << 3)",
        "np.int64(np.float32(i * 100000007)) ^ me",
    ],
)
def test_values_that_are_linear_in_the_index(device, expression):
    """One to a kernel, since the fault depends on what else uses the index."""
    lines = ["j = i + 1", "out[i, 0] = x[j]", f"out[i, 1] = {expression.replace('me', 'ka.index(ka.Local)')}"]
    out, i = np.zeros((ITEMS, 2), np.int64), np.arange(ITEMS)
    kernel_from("x, out, n", lines, groupsize=64)(np.arange(ITEMS + 1), out, 5, ndrange=ITEMS)
    expected = eval(expression, {"np": np, "i": i, "j": i + 1, "me": i % 64, "n": 5})
    np.testing.assert_array_equal(out.T, [i + 1, expected])


@pytest.mark.parametrize(
    ("guard", "m", "first", "groupsize"),
    [("m - x >= 0", 7, 0, None), ("x + 3 > m", 0, -1, None), ("x == m", -1, 0, None), ("x <= m", 0, 0, 48)],
)
def test_a_guard_on_the_position(device, guard, m, first, groupsize):
    """One to a kernel, since it must be the way out of the whole kernel."""
    position = "x = ka.index(ka.Group) * 48 + ka.index(ka.Local)" if groupsize else "(x,) = ka.indices()"
    kernel = kernel_from("out, m", [position, f"if {guard}:", "    out[x + 200] = 1"], groupsize=groupsize)
    out, x = np.zeros(600, np.float32), np.arange(first, first + 129)
    kernel(out, m, ndrange=range(first, first + 129))
    np.testing.assert_array_equal(np.flatnonzero(out) - 200, x[eval(guard, {"x": x, "m": m})])


@pytest.mark.parametrize("kind", ["np.int64", "np.float32"])
def test_loops_that_subtract_from_a_total(device, kind):
    steps = [
        "v -= b[i, k]",
        f"v += -{kind}(b[i, k])",
        "v -= b[i, k] * b[i, k]",
        f"if b[i, k] > 9: v -= {kind}(i)",
    ]
    lines = []
    for row, step in enumerate(steps):
        lines += [f"v = {kind}(0)", "for k in range(b.shape[1]):", f"    {step}", f"out[{row}, i] = v"]
    b, out = np.random.default_rng(0).integers(0, 99, (37, 200)), np.zeros((len(steps), 37), np.int64)
    kernel_from("b, out", lines)(b.astype(np.uint8), out, ndrange=37)
    np.testing.assert_array_equal(out, -np.sum([b, b, b * b, np.arange(37)[:, None] * (b > 9)], axis=2))


def test_integer_casts_in_a_row(device):
    types = ["int8", "uint8", "int16", "uint16", "int32", "uint32", "int64"]
    values = np.random.default_rng(0).integers(-(2**63), 2**63, 16)
    arrays = {name: values.astype(name) for name in types[::2]}
    expected = {
        f"np.{last}(np.{middle}({first}[i])) ^ np.{last}(int8[i])": (
            arrays[first].astype(middle).astype(last) ^ arrays["int8"].astype(last)
        )
        for first, middle, last in itertools.product(arrays, types, types[::2])
    }
    check_expressions(expected, arrays, values.size)


NEST = ["if me > 0:", "    v = tile[me - 1]", "    if v > 100:", "        x[i] = 0"]
BARRIER = "ka.synchronize()"


def inside(heading, *lines):
    return [heading, *(f"    {line}" for line in lines)]


OPTIONAL_BARRIERS = {
    "if": inside("if n:", BARRIER, *NEST),
    "return": [*inside("if not n:", "return"), BARRIER, *NEST],
    "loop": inside("if n:", *inside("for _ in range(n):", BARRIER), *NEST),
    "break": inside("for k in range(n):", BARRIER, *inside("if k == 1:", *NEST, "break")),
}


@pytest.mark.parametrize("shape", OPTIONAL_BARRIERS)
def test_nested_branches_after_an_optional_barrier(device, shape):
    start = ["me, tile = ka.index(ka.Local), ka.shared(64, x.dtype)", "tile[me] = v = x[i]"]
    end = [] if shape == "return" else ["out[i] = v"]
    kernel = kernel_from("x, out, n", [*start, *OPTIONAL_BARRIERS[shape], *end], groupsize=64)
    i = np.arange(ITEMS)
    x, out = i.copy(), np.zeros_like(i)
    if device.profile.runtime == "pocl":  # fail here, rather than hang below
        assert kernel.inspect(x, out, 3, ndrange=ITEMS).report == "barriers: predicated"
    kernel(x, out, 3, ndrange=ITEMS)
    np.testing.assert_array_equal(x, np.where(i > 101, 0, i))
    np.testing.assert_array_equal(out, i - (i % 64 > 0) if end else 0)


BUMP = "out[i] = (out[i] * 3 + 2) & 65535"
SKIPPABLE = {
    "one branch": [
        *inside("if g == 1:", BUMP, "return"),
        *inside("if n:", BARRIER, *inside("if me < n:", "v = out[i]")),
    ],
    "loop after a barrier": inside(
        "if g & 1:",
        BARRIER,
        *inside("if n:", *inside("for _ in range(g):", BUMP), *inside("if v > 100:", BUMP)),
    ),
    "loops alone": [
        *inside("if n > 2:", *inside("for _ in range(n):", "continue")),
        *inside(
            "else:",
            *inside("for _ in range(n):", BUMP),
            *inside("if x[i] & 2:", *inside("if x[i] & 2:", "x[i] = v")),
            *inside("else:", "v = out[i] & 255", *inside("if me == 0:", BUMP)),
        ),
    ],
}


@pytest.mark.parametrize("shape", SKIPPABLE)
def test_items_go_their_own_ways_after_what_a_group_may_skip(device, shape):
    lines = ["g, me = i // 64, i % 64", "v = x[i]", *SKIPPABLE[shape], "out[i] += v"]
    expected = np.stack([np.arange(ITEMS), np.zeros(ITEMS, np.int64)])
    arrays = expected.copy()
    item = define("\n".join(inside("def item(x, out, n, i):", *lines)).replace(BARRIER, "pass"))["item"]
    for i in range(ITEMS):
        item(*expected, 2, i)
    lines[0] = "g, me = ka.index(ka.Group), ka.index(ka.Local)"
    kernel_from("x, out, n", lines, groupsize=64)(*arrays, 2, ndrange=ITEMS)
    np.testing.assert_array_equal(arrays, expected)


def test_items_in_different_states_wait_at_one_barrier(device):
    @ka.kernel(groupsize=100)
    def dispatched(out, start, zero):
        i = ka.index()
        for _ in range(start, i, 2):
            if i * zero == 0:
                ka.synchronize()
        out[i] = i

    out = np.zeros(179, np.int64)
    dispatched(out, 6, 0, ndrange=out.size)
    np.testing.assert_array_equal(out, np.arange(out.size))


def test_computed_indices_of_a_private_array(device):
    lines = ["own = ka.private((2, 3), np.int64)", "own[0] = 1", "own[1] = 1", "own[i % 2, 0] += 1"]
    out = np.zeros(16, np.int64)
    kernel_from("out", [*lines, "out[i] = own[1, i % 3]"])(out, ndrange=16)
    np.testing.assert_array_equal(out, 1 + (np.arange(16) % 6 == 3))


@pytest.mark.parametrize(
    "choice",
    [
        "row = a[0] if i % 2 else a[1]; row[0] += 1",
        "own = a if i % 2 else b; own[0, 0] += 1",
        "b[1, 1] = a[0, 1] if i % 3 == 1 else b[1, 0]",
        "b[1, 1] = a[0, 1] if out.size > 1 else b[1, i % 2]",
        "own = a if out.size > 1 else b; own[1, i % 2] += 1; (a[0], b[1], a[1])[i % 3][1] *= 2",
    ],
)
def test_a_choice_between_private_addresses(device, choice):
    lines = ["a[:] = 1", "b[0] = 2", "b[1] = i", choice, "out[i] = a[0, i % 3] * 100 + b[i % 2, i // 2 % 3]"]
    out, expected = np.zeros((2, 16), np.int64)
    arrays = [f"{name} = ka.private((2, 3), np.int8)" for name in "ab"]
    kernel_from("out", [*arrays, *lines])(out, ndrange=16)
    for i in range(16):
        exec("\n".join(lines), {"a": np.zeros((2, 3)), "b": np.zeros((2, 3)), "i": i, "out": expected})
    np.testing.assert_array_equal(out, expected)


def test_a_refused_module_is_not_put_down_to_the_driver_alone(cpu_device, monkeypatch):
    emit = emitter.binary
    monkeypatch.setattr(emitter, "binary", lambda llvm: emit(llvm.replace("@ka_", "@other_")))
    with pytest.raises(ka.CompileError, match="may be numba-ka's or the driver's") as caught:
        kernel_from("x", ["x[i] = 1"], cache=False)(np.zeros(4), ndrange=4)
    assert caught.value.log
