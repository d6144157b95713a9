"""Loop counters that pass the ends of their types, and loops with negated bounds."""

import numpy as np
import pytest

import numba_ka as ka

from .support import check_expressions, check_like_python, kernel_from

ITEMS = 40


def signed(number):
    return (number + 2**63) % 2**64 - 2**63


def wrapped_after(start, step, rounds):
    counter = start
    for _ in range(rounds):
        counter += step
    return counter


def counted_if_odd(start, rounds):
    counter = start
    for k in range(rounds):
        counter += k % 2 == 1
    return counter


@pytest.mark.parametrize(
    ("start", "step"), [(2**63 - 3, 1), (2**63 - 2000, 1000), (-(2**63) + 3, -1), (2**63 - 2**20, 2**18)]
)
def test_a_counter_wraps_around(backend, start, step):
    ends = np.array([signed(start + step * i) for i in range(ITEMS)])
    expected = {}
    for origin in (f"{start}", "start"):
        counter = f"wrapped_after({origin}, {step}, i)"
        expected |= {counter: ends, f"{counter} < 0": ends < 0, f"{counter} // 7": ends // 7}
    names = {"wrapped_after": wrapped_after}
    check_expressions(expected, {"start": start}, ITEMS, names=names)


def test_an_unsigned_counter_passes_the_sign_bit(backend):
    counter = "counted_if_odd(np.uint64(2**63 - 3), i)"
    ends = [2**63 - 3 + i // 2 for i in range(ITEMS)]
    expected = {
        f"{counter} == np.uint64(2**63 + 3)": np.array([end == 2**63 + 3 for end in ends]),
        f"{counter} % 1000": np.array([end % 1000 for end in ends]),
        f"{counter} >> 62": np.array([end >> 62 for end in ends]),
    }
    check_expressions(expected, {}, ITEMS, names={"counted_if_odd": counted_if_odd})


def test_a_counter_that_starts_anywhere_above_zero_may_wrap(backend):
    starts = np.array([2**63 - 1 - i // 2 for i in range(ITEMS)])
    ends = np.array([signed(int(start) + i) for i, start in enumerate(starts)])
    expected = {"wrapped_after(max(x[i], 0), 1, i) < -(2**62)": ends < -(2**62)}
    check_expressions(expected, {"x": starts}, ITEMS, names={"wrapped_after": wrapped_after})


@pytest.mark.parametrize(
    "rounds",
    [
        "range(0, -(g * 4 % 8), -2)",
        "range(0, -(g & 3), -1)",
        "range(0, -(i & 6), -2)",
        "range(-(g & 4), 0, 2)",
        "range(-(i & 3), (i & 3) + 1)",
    ],
)
def test_a_loop_with_a_negated_bound_takes_all_its_rounds(backend, rounds):
    """NVIDIA's assembler unrolls the outer loop, and has lost the sign in working out how often."""
    lines = [
        "g, total = ka.index(ka.Group), x[i]",
        f"for _ in {rounds}:",
        "    for _ in range(start, start + g * 2 % 64, 16):",
        "        total += 1",
        "        marks[i] = 7",
        "out[i] = total",
    ]
    x, marks, out = np.zeros((3, 384), int)
    kernel_from("x, marks, out, start", lines, groupsize=32)(x, marks, out, 2, ndrange=384)
    outer = [len(eval(rounds, {"g": i // 32, "i": i})) for i in range(384)]
    assert out.tolist() == [count * len(range(0, i // 32 * 2, 16)) for i, count in enumerate(outer)]


def test_negations_inside_extremes(backend):
    x = np.arange(-20, 20, dtype=np.int32)
    expressions = ["max(max(x[i], -x[i]), x[7])", "max(abs(x[i]), abs(x[~i]), 6)", "min(-x[i], x[~i], 3)"]
    check_like_python(expressions, {"x": x}, ITEMS)


def test_a_long_chain_of_uniform_steps_crosses_a_barrier(backend):
    steps = ["k = (k * 5 + 1) % 1009", "scale = scale * 0.5 + 1.0"] * 400
    lines = [*steps, "ka.synchronize()", "out[i] = np.float32(scale) + k"]
    out, k = np.zeros(4, np.float32), 3
    kernel_from("out, k, scale", lines, groupsize=4)(out, k, 2.0, ndrange=4)
    for _ in range(400):
        k = (k * 5 + 1) % 1009
    assert out.tolist() == [k + 2] * 4


def test_a_chain_of_remainders_as_an_index(backend):
    """NVIDIA's OpenCL compiler doubles its work at each link that it can see."""

    @ka.kernel
    def walk(table: ka.Const, out):
        i = ka.index()
        row = i % 4
        for _ in range(64):
            row = (row + 1) % 3
        out[i] = table[row, min(3 * i, 20)]

    table, out, i = np.arange(63).reshape(3, 21), np.zeros(10, int), np.arange(10)
    walk(table, out, ndrange=10)
    np.testing.assert_array_equal(out, table[(i % 4 + 64) % 3, np.minimum(3 * i, 20)])
