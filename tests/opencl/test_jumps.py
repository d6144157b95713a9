"""Items that part and meet again keep their own values. See Intel's runtime in docs/driver-faults.md."""

import textwrap

import numpy as np
import pytest

import numba_ka as ka
from tests.conformance.support import by_group, kernel_from
from tests.opencl.jumps import Jumps, check_source
from tests.opencl.nests import indented

SHAPES = {
    "a search with an else": """
        for _ in range(3):
            for _ in range(3):
                if x[i + 4] > 2:
                    for _ in range(n):
                        out[7, i] = 10
                    out[1, i] = 45
                    break
                if x[i + 5] > 7:
                    out[3, i] = 49
            else:
                for _ in range(i % 4):
                    out[0, i] = 6
                out[5, i] = 38
                r = 7
            out[0, i] += r
            out[1, i] += r + 1
            r = 12""",
    "a loop before a break": """
        for _ in range(n):
            if x[i + 6] > 4:
                for _ in range(n):
                    out[6, i] += 1
                    out[4, i] += 1
                r = 37
                break
            out[5, i] = 43
            r = 42
            out[0, i] += r
        out[0, i] += 64 * r""",
    "a loop on each way": """
        if x[i + 2] > 8 and x[i + 3] > 0:
            for _ in range(n):
                out[1, i] = 19
            out[4, i] = 20
            r = 46
        else:
            for _ in range(n):
                r = 47
                out[4, i] = 47
                out[0, i] += 1
            out[0, i] += r
            r = 49
        out[0, i] += 64 * r""",
    "the same test in each round": """
        for _ in range(n):
            out[1, i] += 1
            if x[i] > 1:
                r = 35
                out[0, i] += r
            else:
                out[6, i] += 1
        out[0, i] += 64 * r""",
    "counts in a row": """
        for k in range(n):
            out[0, i] += 30 if k == 0 else 1
        for k in range(n):
            out[0, i] += 30 if k == 0 else 1""",
    "a step that settles": """
        r = 29
        for _ in range(3):
            for _ in range(n):
                out[0, i] += r + 1
                r = 0""",
}


@pytest.mark.parametrize("shape", SHAPES)
def test_shape(device, shape):
    body = textwrap.indent(textwrap.dedent(SHAPES[shape]), "    ")
    check_source(f"def item(x, out, n, i):\n    r = 0{body}", device.name)


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(20))
def test_random_jumps(device, seed):
    check_source(Jumps(seed).source, device.name)


LOOP = ["for k in range(x[i]):", "    x[i] += k * x[k]"]


@pytest.mark.parametrize(
    ("lines", "one_by_one"),
    [
        (LOOP, False),
        (["if x[i] > 0:", "    for k in range(n):", "        x[i] += x[k]", "else:", "    x[0] = 1"], False),
        ([*LOOP, "ka.synchronize()", *LOOP], False),
        ([*LOOP, *LOOP], True),
        (["for _ in range(n):", *indented(LOOP)], True),
        (["for k in range(n):", "    if i % 2:", "        x[k] = i"], True),
    ],
)
def test_only_intels_runtime_gives_up_vectors_and_only_where_it_must(device, lines, one_by_one):
    kernel = kernel_from("x, n", lines, groupsize=16, full_groups=True)
    report = kernel.inspect(np.zeros(16, np.int64), 3, ndrange=16).report
    assert ("one by one" in report) == (one_by_one and device.profile.runtime == "intel-cpu")


def test_subgroups_work_where_items_run_one_by_one(device):
    @ka.kernel(groupsize=64)
    def total(out):
        i, value = ka.index(), 0
        for k in range(i % 3):
            value += out[0, k]
        for k in range(i % 5):
            value += out[0, k]
        out[1, i] = ka.subgroup.sum(value)

    out, i = np.ones((2, 128), np.int64), np.arange(128)
    total(out, ndrange=128)
    np.testing.assert_array_equal(out[1], by_group(np.sum, i % 3 + i % 5, 32))
