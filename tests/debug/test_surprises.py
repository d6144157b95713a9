"""Rules that change a value are kept, with one warning at the line. Where nothing changes there is none."""

import linecache
import warnings

import numpy as np
import pytest

import numba_ka as ka
from numba_ka import algorithms


def warned_lines(kernel, *arguments, ndrange=1):
    """Each line that two launches warn of, with the message."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        for _ in range(2):
            kernel(*arguments, ndrange=ndrange, backend="debug")
    assert all(warning.category is ka.PortabilityWarning for warning in caught)
    return [(linecache.getline(w.filename, w.lineno).strip(), str(w.message)) for w in caught]


def check_marked_lines_warn(kernel, quiet, loud, count, ndrange=1):
    """A line that must warn ends in a comment with a part of the message."""
    assert warned_lines(kernel, *quiet, ndrange=ndrange) == []
    found = warned_lines(kernel, *loud, ndrange=ndrange)
    for line, message in found:
        assert "  # " in line and line.partition("  # ")[2] in message
    assert len(found) == len(dict(found)) == count


def test_signed_32_bit_arithmetic_wraps():
    @ka.kernel
    def compute(x, out):
        n, lowest = x
        row = out[ka.index()]
        row[0] = n * n  # 50000 * 50000 in int32, which wraps to -1794967296
        row[1] = n + 2147483000 + n * n  # wraps
        row[2] = -lowest  # -(-2147483648)
        row[3] = abs(lowest)  # abs(-2147483648)
        row[4] = n << 20  # 50000 << 20
        row[5] = np.int32(2) ** (n // 500)  # 2 ** 100
        lowest -= 1  # -2147483648 - 1
        row[6] = int(n) * n + np.uint32(n) * np.uint32(n) * 7 + n**-1 + n ** (-n) + np.lcm(n, n - 1)

    out = np.zeros((100, 7), np.int64)
    check_marked_lines_warn(compute, (np.int32([9, -5]), out), (np.int32([50000, -(2**31)]), out), 7, 100)
    assert (out[:, 0] == 50000**2 - 2**32).all()


def test_wrapping_in_the_sum_of_a_tuple_or_the_update_of_a_view():
    @ka.kernel
    def compute(x, out):
        n = x[0]
        out[0] = sum((n, n, n))  # 1000000000 in int32
        out[1] = sum((n, n), n)  # wraps
        out[2] = np.prod((n, n))  # 1000000000 * 1000000000
        out[3:] = n
        out[3:] *= n  # wraps
        out[3:] = 2 * n
        out[3:] += x  # 2000000000 + 1000000000
        out[3] = max((n, n, n)) + sum((int(n), n, n)) + x.sum()

    out = np.zeros(5, np.int32)
    check_marked_lines_warn(compute, (np.int32([9, 9]), out), (np.int32([10**9, 10**9]), out), 5)


def difference(a, b):
    return a - b  # 3 - 5 as 18446744073709551614


def test_python_integers_from_uint64_go_below_zero():
    @ka.kernel
    def subtract(x, step, out):
        u, v = x
        out[0] = int(u) - int(v)  # np.int64()
        out[1] = difference(int(u), int(v))
        out[2] = 2 * int(u) - 7  # 6 - 7
        out[3] = int(u) + step  # 3 + -4
        out[4] = (v - u) * (u - v) + (np.int64(u) - np.int64(v))

    out = np.zeros(5)
    check_marked_lines_warn(subtract, (np.uint64([5, 3]), -4, out), (np.uint64([3, 5]), -4, out), 4)
    assert out[0] == 2.0**64


def find(u):
    if u > 4:
        return u, 0
    return -1, 0  # turns -1 into 18446744073709551615


def test_a_negative_constant_merges_with_uint64():
    @ka.kernel
    def choose(x, out):
        u = x[0]
        out[0] = u if u > 4 else -1  # turns -1
        found = -2  # turns -2
        if u > 4:
            found = u
        out[1] = found
        out[2] = find(u)[0]
        out[3] = np.where(u > 4, u, -3)  # turns -3
        out[4] = (-4, u)[u > 4]  # turns -4
        out[5] = max(u, -1) + (u & -2) + (u if u > 4 else 0)

    out = np.zeros(6)
    check_marked_lines_warn(choose, (np.uint64([5]), out), (np.uint64([3]), out), 5)


def test_a_range_passes_int64():
    @ka.kernel
    def visit(x, out):
        for k in range(x[0], x[0] + 4):  # takes 9223372036854775808
            out[0] = k

    out = np.zeros(1, np.uint64)
    check_marked_lines_warn(visit, (np.uint64([2**63 - 4]), out), (np.uint64([2**63 - 2]), out), 1)
    assert out[0] == 2**63 + 1


def swapped(v):
    result = ka.private(2, v.dtype)
    result[0], result[1] = v[1], 0
    result[1] = v[0]
    return result


def doubled(v):
    result = ka.private(2, v.dtype)
    result[:] = v
    for k in range(2):
        result[k] += v[k]
    return result


@pytest.mark.parametrize("dtype", [np.float32, np.complex128])
def test_a_private_result_is_passed_back(dtype):
    @ka.kernel
    def iterate(x, rounds, out):
        u = v = w = x
        own = ka.private(2, x.dtype)
        own[:] = x
        for _ in range(rounds):
            u = swapped(u)  # result[1] = v[0]
            v = doubled(v)
            own[:] = swapped(own)
        for _ in (0, 1):
            w = swapped(w) if rounds > 1 else w  # the same array each time
        out[ka.index()] = u[0] + v[0] + w[0] + own[0]

    x, out = np.array([1, 2], dtype), np.zeros(70, dtype)
    check_marked_lines_warn(iterate, (x, 1, out), (x, 3, out), 2, ndrange=70)


def test_values_from_absent_lanes_may_be_computed_with():
    @ka.kernel(groupsize=32)
    def neighbours(x, out):
        i = ka.index()
        v = ka.subgroup.shuffle_down(x[i], 1)
        result = np.int32(v) * np.int32(v) + 100 // int(v) + (1 << int(v) % 64)
        if i < 31:
            out[i] = result

    x, out = np.full(32, 2.0), np.zeros(32)
    x[0] = 1e6
    assert warned_lines(neighbours, x, out, ndrange=32) == []
    assert out[:31].tolist() == [58] * 31


def test_the_library_does_not_warn():
    x = np.full(100, 2**30 + 1, np.int32)
    with warnings.catch_warnings(action="error"):
        result = algorithms.map(np.multiply, x, x, backend="debug")
    assert (result == x * x).all()
