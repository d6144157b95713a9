"""Items that regroup after each round of a loop give what plain Python gives."""

import math

import numpy as np
import pytest

import numba_ka as ka
from numba_ka.native import jit
from numba_ka.targets.cpu.codegen import Machine

from .support import agree
from .test_interrupts import signalled

pytestmark = pytest.mark.skipif(not Machine.host().compresses, reason="this processor gets no wavefront")


@pytest.fixture(autouse=True)
def only_the_wavefront(choose_version):
    return choose_version(2)


def chains(size, seed=0):
    """Each element leads to an earlier one, and 0 ends a walk."""
    return (np.random.default_rng(seed).random(size) * np.arange(size)).astype(np.int32)


def walk_with_every_kind_of_value(position, links, weights, sums, bits, flags):
    y, x = position
    node = (y * 37 + x) % links.size
    total, wide, small, odd, other = 0.0, 1 << 40, np.int8(x % 5), False, 1.0
    while node:
        total, other = other + weights[node], total
        wide, small, odd = wide + (node << 20), np.int8(small ^ node % 64), not odd
        node = int(links[node])
    sums[y, x], bits[y, x], flags[y, x] = total, wide + int(small), odd


@pytest.mark.parametrize("shape", [(1, 1), (3, 701), (90, 19)])
def test_values_of_every_width_follow_their_items(shape):
    outputs = (np.zeros(shape, dtype) for dtype in (np.float64, np.int64, np.bool_))
    agree(walk_with_every_kind_of_value, shape, chains(500), np.arange(500) / 4, *outputs)


def nested_walks(position, links, starts, out):
    (i,) = position
    found = 0
    for start in starts:
        node = (start + i) % links.size
        if node % 7 == 0:
            continue
        while node:
            if node == 13:
                out[i] = -found
                return
            if node % 11 == 0:
                break
            found += 1
            node = int(links[node])
        else:
            found += 100
    out[i] = found


def test_nested_loops_leave_by_every_way():
    agree(nested_walks, (1500,), chains(300), np.array([5, 80, 211]), np.zeros(1500, np.int64))


def test_each_item_keeps_its_stack():
    @ka.kernel
    def subtree_sums(children: ka.Const, out):
        i = ka.index()
        stack = ka.private(16, np.int32)
        stack[0], top, total = i % len(children), 1, 0
        while top:
            top -= 1
            node = stack[top]
            total += node
            for side in range(2):
                if children[node, side]:
                    stack[top] = children[node, side]
                    top += 1
        out[i] = total

    children = np.arange(1, 201, dtype=np.int32).reshape(100, 2)
    children[children >= 100] = 0
    sums = np.arange(100)
    for node in range(99, 0, -1):
        sums[(node - 1) // 2] += sums[node]
    out = np.zeros(2000, np.int64)
    subtree_sums(children, out, ndrange=2000, backend="cpu")
    assert out.tolist() == np.tile(sums, 20).tolist()


@pytest.mark.parametrize("share", [0.01, 1])
def test_items_with_negative_indices_start_again_and_act_once(share):
    @ka.kernel
    def count_ends(links: ka.Const, firsts: ka.Const, counts):
        y, x = ka.indices()
        for attempt in range(3):
            node = firsts[y, x, attempt]
            while links[node]:
                node = links[node]
            if node % 2:
                break
        ka.atomic.add(counts, node, 1)

    rng, links = np.random.default_rng(1), chains(400)
    links[:20] = 0
    firsts = rng.integers(0, 400, (7, 300, 3), np.int32)
    ends = firsts.copy()
    while (going := links[ends] != 0).any():
        ends[going] = links[ends[going]]
    taken = np.where((ends % 2).any(2), (ends % 2).argmax(2), 2)
    expected = np.bincount(np.take_along_axis(ends, taken[..., None], 2).ravel(), minlength=400)
    firsts[rng.random(firsts.shape) < share] -= 400
    links[(rng.random(400) < share) & (links != 0)] -= 400
    counts = np.zeros(400, np.int32)
    count_ends(links, firsts, counts, ndrange=(7, 300), backend="cpu")
    assert counts.tolist() == expected.tolist()


def shrink(position, starts, steps):
    (i,) = position
    x = starts[i]
    count = 0
    while x > 2:
        x = math.floor(math.log2(x)) + math.floor(math.log10(x)) / 2
        count += 1
    steps[i] = count


def test_a_long_round_of_arithmetic_regroups_too(only_the_wavefront):
    agree(shrink, (900,), np.geomspace(0.3, 1e200, 900), np.zeros(900, np.int32))
    assert only_the_wavefront


def choose_children(position, keys, left, right, out):
    (i,) = position
    node = left.size - 1
    while node:
        node = int(left[node] if keys[i] >> node % 8 & 1 else right[node])
        out[i] += node


def test_two_gathers_become_one():
    keys = np.arange(600, dtype=np.int32) * 7
    agree(choose_children, (600,), keys, chains(200), chains(200, seed=1), np.zeros(600, np.int64))


def test_ctrl_c_ends_a_walk_in_circles():
    @ka.kernel
    def circle(links: ka.Const, flags):
        node = ka.index() + 1
        ka.atomic.store(flags, 0, 1)
        while node:
            node = links[node]

    flags = np.zeros(2, np.int32)
    with signalled(flags), pytest.raises(KeyboardInterrupt):
        circle(np.ones(20, np.int32), flags, ndrange=10, backend="cpu")


def test_it_compiles_for_avx512(monkeypatch):
    processor = jit.Processor(jit.host().triple, "icelake-server", "+avx2,+avx512f,+avx512bw,+fma")
    monkeypatch.setattr(jit, "host", lambda: processor)

    @ka.kernel
    def kernel(links, weights, sums, bits, flags):
        walk_with_every_kind_of_value(ka.indices(), links, weights, sums, bits, flags)

    outputs = (np.zeros((4, 40), dtype) for dtype in (np.float64, np.int64, np.bool_))
    found = kernel.inspect(chains(9), np.zeros(9), *outputs, ndrange=(4, 40), backend="cpu")
    assert "vpcompressd" in found.asm and "vcompresspd" in found.asm
    assert "regrouped after each round" in found.report


def test_fastmath_gives_the_same_bits_in_every_version(choose_version):
    links, x = chains(256), np.random.default_rng(0).normal(size=258).astype(np.float32)
    starts, results = np.arange(999) % 256, []
    for version in range(3):
        met = choose_version(version)

        @ka.kernel(fastmath=True)
        def sums(links, starts, x, out, version: ka.Static[int]):  # which compiles it anew
            i = ka.index()
            k, total = starts[i], np.float32(0)
            while k:
                k = int(links[k])
                total += x[k] * x[k + 1] + x[k + 2] * x[k] / 3 - x[3] / x[k]
            out[i] = total

        results.append(np.zeros(999, np.float32))
        sums(links, starts, x, results[-1], version, ndrange=999, backend="cpu")
        assert met
    terms, expected = x[:-2] * x[1:-1] + x[2:] * x[:-2] / 3 - x[3] / x[:-2], np.zeros(256)
    for k in range(1, 256):
        expected[k] = terms[links[k]] + expected[links[k]]
    np.testing.assert_allclose(results[0], expected[starts], rtol=1e-4, atol=1e-4)
    np.testing.assert_array_equal(results[1:], [results[0]] * 2)
