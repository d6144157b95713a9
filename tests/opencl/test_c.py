"""OpenCL C: how it reads, and where C's own rules would change a result."""

import math
import re

import numpy as np
import pytest

import numba_ka as ka
from numba_ka.runtime.kernel import Kernel
from numba_ka.runtime.prepare import Settings
from numba_ka.specialization import Options
from numba_ka.targets.gpu.nvidia.hardware import TRAITS
from numba_ka.targets.opencl import tuning
from tests.conformance.support import check_like_python, define, kernel_from, marked_line

from .support import lacking


@pytest.fixture(autouse=True)
def in_c(device):
    with ka.use(lacking(device, format="c")) as twin:
        yield twin


def test_it_has_the_users_names_and_lines_and_plain_loops():
    @ka.kernel
    def row_sums(table: ka.Const, out):
        total = 0.0
        for k in range(table.shape[1]):
            if table[ka.index(), k] > 0:
                total += table[ka.index(), k]  # here
        out[ka.index()] = total

    table, out = np.arange(-6.0, 6).reshape(3, 4), np.zeros(3)
    row_sums(table, out, ndrange=3)
    assert out.tolist() == [0, 1, 14]
    text = row_sums.inspect(table, out, ndrange=3).asm
    assert f"// test_c.py:{marked_line('here')}: total += table[ka.index(), k]" in text
    assert "__kernel void ka_row_sums(" in text and "table_doubles[" in text and "table_shape1" in text
    assert "for (;;)" in text and "goto" not in text


def test_no_name_or_comment_can_change_the_code():
    source = """
        def main(int, barrier, x, x_bytes, xBytes, ka_reports, größe, v1):
            int[0] = \\
                barrier + x[0]  # größe ??/
            x_bytes[0] = xBytes[0] + ka_reports + größe[0] + v1  # */ \\
        """
    arrays = [np.array([value]) for value in (0, 2, 0, 4, 16)]
    ka.kernel(define(source)["main"])(arrays[0], 1, *arrays[1:4], 8, arrays[4], 32, ndrange=1)
    assert (arrays[0][0], arrays[2][0]) == (3, 60)


def test_views_of_other_types_alias():
    @ka.kernel
    def through_views(floats, bits, out):
        floats[0] = 1.0
        bits[0] += 1 << 23
        out[0] = floats[0]

    floats, out = np.zeros(1, np.float32), np.zeros(1, np.float32)
    through_views(floats, floats.view(np.int32), out, ndrange=1)
    assert out[0] == 2


@pytest.mark.parametrize("dtype", [np.uint16, np.int16, np.int32, np.int64])
def test_overflow_wraps(dtype):
    tests = ["T(x[i] * x[i]) < 2", "T(x[i] + T(1)) > x[i]", "T(-x[i]) < 0"]
    lines = [f"out[{row}, i] = {test}" for row, test in enumerate(tests)]
    x = np.array([np.iinfo(dtype).max, np.iinfo(dtype).min, 5], dtype)
    out = np.zeros((3, 3), bool)
    kernel_from("x, out", lines, {"T": dtype})(x, out, ndrange=3)
    np.testing.assert_array_equal(out, [x * x < 2, x + dtype(1) > x, -x < 0])


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_constants_keep_every_bit(dtype):
    limits = np.finfo(dtype)
    values = np.array(
        [0.1, -0.0, 1e22, 2**24 + 2, limits.max, limits.smallest_subnormal, -math.inf, math.nan], dtype
    )
    names = {f"c{n}": value for n, value in enumerate(values)}
    out = np.zeros_like(values)
    kernel_from("out", [f"out[{n}] = c{n}" for n in range(values.size)], names)(out, ndrange=1)
    assert out.tobytes() == values.tobytes()


def test_variables_that_change_places_in_a_loop():
    def rotate(rounds):
        a, b, c, d = 1, 2, 3, 4
        for _ in range(rounds):
            a, b, c, d = b, c + d, a, d + a
        return 10**9 * a + 10**6 * b + 10**3 * c + d

    def search(limit):
        for i in range(limit):
            for j in range(i):
                if i * j == 12:
                    return 100 * i + j
                if j == 5 - limit:
                    break
            else:
                continue
            limit += 1
        return -limit

    check_like_python(["rotate(i)", "search(i)"], {}, 9, functions=(rotate, search))


def test_branches_nest_deeper_than_c_allows():
    lines = ["if x[i] == 0: out[0] = 1", *(f"elif x[i] % 997 == {n}: out[{n}] = {n}" for n in range(1, 270))]
    x, out = np.array([0, 3, 100, 269 + 997, 500]), np.zeros(270, int)
    kernel_from("x, out", lines)(x, out, ndrange=5)
    assert {n: out[n] for n in np.flatnonzero(out)} == {0: 1, 3: 3, 100: 100, 269: 269}


@pytest.mark.parametrize("changes", [{"constant_bytes": 128}, {"gpu": True}])
def test_tables_that_become_buffers(in_c, changes):
    squares, cubes = np.arange(10.0) ** 2, np.arange(30.0) ** 3

    def look_up(out):
        i = ka.index()
        out[i] = (squares if i % 2 else cubes)[i % 7]

    kernel, out = Kernel(look_up, Settings(options=Options(freeze_globals=True))), np.zeros(20)
    kernel(out, ndrange=20, backend=lacking(in_c, format="c", **changes))
    assert out.tolist() == [(i % 7) ** (3 - i % 2) for i in range(20)]


def test_a_grid_that_is_too_large_goes_in_pieces(in_c, monkeypatch):
    @ka.kernel(cache=False)
    def number(out):
        out[ka.indices()] += ka.index()

    monkeypatch.setattr(tuning, "_LARGEST_GRID", (2**31 - 1, 2, 3))
    out = np.ones((9, 70, 130), np.int32)
    with ka.profile() as profile:
        number(out, ndrange=out.shape, backend=lacking(in_c, format="c", gpu=True, architecture=0))
    np.testing.assert_array_equal(out.ravel(), np.arange(out.size) + 1)
    assert profile.rows[0].launches == 1


def test_nvidias_dialect(in_c):
    @ka.kernel(groupsize=64)
    def mixed(x, halves, counts):
        i = ka.index()
        ka.atomic.add(x, 0, ka.subgroup.sum(x[i]) + halves[i])
        ka.fence()
        if counts[i] > 0:
            ka.synchronize()
            counts[i] = ka.subgroup.sum(counts[i])

    nvidia = lacking(in_c, format="c", runtime="nvidia", architecture=90, gpu=True)
    nvidia.traits = TRAITS
    texts = mixed.inspect(np.zeros(64), np.zeros(64, "f2"), np.zeros(64, "i4"), ndrange=64, backend=nvidia)
    used = set(re.findall(r"\b(atom|membar|shfl|redux|cvt|barrier|vote)\.", texts.asm))
    assert len(used) == 7 and "mem_fence" not in texts.asm and "subgroups: native" in texts.report
