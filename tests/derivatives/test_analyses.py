"""What the transform concludes about a kernel, where a run might not show a wrong conclusion."""

from contextlib import nullcontext

import numpy as np
import pytest

import numba_ka as ka
from tests.conformance.derivatives.support import dual, normal


def reverse(function, *arrays, ndrange, groupsize):
    kernel = ka.vjp(ka.kernel(function, groupsize=groupsize))
    return kernel.inspect(*map(dual, arrays), ndrange=ndrange, backend="python")


@pytest.mark.parametrize(("reach", "atomics"), [(0, False), (1, True)])
def test_a_grid_stride_loop_owns_its_own_elements_only(reach, atomics):
    def pairs(x, out):
        for i in range(ka.index(), out.size, ka.ndrange()[0]):
            out[i] = x[2 * i] * x[2 * i + 1 + reach]

    assert ("atomic" in reverse(pairs, normal(99), normal(40), ndrange=8, groupsize=4).ir) == atomics


def test_a_load_from_a_factor_is_not_an_items_own():
    def biased(a, w, out):
        i, group = ka.index(), ka.index(ka.Group)
        ka.group.matmul(a[group], w[0], out[group])
        out[group, 0, i % 2] += w[0, 0, i]

    code = reverse(biased, normal(2, 3, 3), normal(1, 3, 4), normal(2, 3, 4), ndrange=4, groupsize=2).ir
    assert "atomic[fadd]" in code


def test_a_shared_factor_that_repeats_its_elements_is_added_to_atomically():
    def repeated(x, w, out):
        row = ka.shared(4, x.dtype)
        row[ka.index()] = x[ka.index()]
        ka.group.matmul(np.broadcast_to(row, (4, 4)), w, out)

    found = reverse(repeated, normal(4), normal(4, 4), normal(4, 4), ndrange=4, groupsize=4)
    assert "the portable definition" in found.report and "group_matmul" not in found.ir


@pytest.mark.parametrize(
    ("is_here", "groupsize", "parts"),
    [
        (lambda: ka.subgroup.index() == 0, (64,), False),
        (lambda: ka.subgroup.index() == 1, (8, 8), False),
        (lambda: ka.index(ka.Local) < 32, (64,), False),
        (lambda: ka.index() // 32 % 3 == 0, (64,), False),
        (lambda: ka.indices()[0] % 2 == 0, (2, 32), False),
        (lambda: ka.index(ka.Local) <= 32, (64,), True),
        (lambda: ka.index() // 32 % 3 == 0, (48,), True),
        (lambda: ka.indices()[0] % 2 == 0, (4, 16), True),
    ],
)
def test_only_lanes_that_part_must_stay_on(is_here, groupsize, parts):
    def total(x, out):
        value = ka.group.sum(x[ka.index()])
        if is_here():
            out[ka.index()] = ka.subgroup.sum(value)

    ndrange = tuple(2 * size for size in groupsize)
    assert (
        "stay on" in reverse(total, normal(256), normal(256), ndrange=ndrange, groupsize=groupsize).report
    ) == parts


@pytest.mark.parametrize("is_flag", [False, True])
def test_a_contest_of_atomic_stores_cannot_be_retraced(is_flag):
    def elect(x, out):
        i, winner = ka.index(), ka.shared(1, np.int64)
        ka.atomic.store(winner, 0, 1 if is_flag else i)
        ka.synchronize()
        out[i] = x[winner[0]]

    with nullcontext() if is_flag else pytest.raises(ka.CompileError, match=r"(?s)prevails.*atomic.store"):
        reverse(elect, normal(4), normal(4), ndrange=4, groupsize=4)
