"""Runs the expansions of ops, on a back end that is the CPU's but lacks those ops."""

from dataclasses import replace

import numpy as np
import pytest

import numba_ka as ka
from numba_ka.ir.passes.expand import expand_where, mark_whole_groups
from numba_ka.ir.passes.state_machine import cut_at_barriers
from numba_ka.targets.cpu.backend import CpuBackend

LACKING = (
    "from_half",
    "to_half",
    "group_reduce",
    "whole_group_reduce",
    "subgroup_reduce",
    "tree_reduce",
    "shuffle_xor",
    "atomic",
)


class Lacking(CpuBackend):
    def __init__(self, subgroup_size=32):
        super().__init__()
        self.traits = replace(self.traits, subgroup_size=subgroup_size)
        self.expanded = set()

    def cache_key(self):
        return None

    def generate(self, program, variant):
        function, specialization = program.function.copy(), program.specialization
        if specialization.whole_groups and not cut_at_barriers(function, specialization).early_exit:
            mark_whole_groups(function)
        self.expanded |= {instr.op for instr in function.instructions()} & {*LACKING}
        expand_where(function, specialization, lambda instr: instr.op in LACKING)
        return super().generate(replace(program, function=function), variant)


def awkward(count, group):
    """Whole numbers, so that sums are exact. Some groups have only signed zeros, and some have NaN."""
    random = np.random.default_rng(count)
    x = random.integers(-99, 99, count).astype(np.float32)
    kind = np.arange(count) // group % 4
    x = np.where(kind == 1, np.copysign(0, x), x)
    x[(kind >= 2) & (random.random(count) < 0.4)] = np.nan
    return x


def assert_reduced(actual, x, runs, groups, reduce):
    expected = np.zeros_like(actual)
    for items in groups:
        if running := [i for i in items if runs[i]]:
            expected[running] = reduce(x[running])
    np.testing.assert_array_equal(actual, expected)
    np.testing.assert_array_equal(np.signbit(actual[actual == 0]), np.signbit(expected[actual == 0]))


def chunks(items, size):
    return [items[start : start + size] for start in range(0, len(items), size)]


@pytest.mark.parametrize(("width", "group"), [(4, 14), (16, 48), (64, 160)])
def test_reductions_of_the_items_that_still_run(width, group):
    @ka.kernel(groupsize=group)
    def reduce(x, runs, lowest, highest, total):
        i = ka.index()
        if not runs[i]:
            return
        lowest[i] = ka.subgroup.min(x[i])
        highest[i] = ka.group.max(x[i])
        total[i] = ka.group.sum(i * i)

    count = 40 * group - group // 2
    x, items = awkward(count, group), np.arange(count)
    runs = np.random.default_rng(0).random(count) < np.array([1, 0.7, 0.1])[items // group % 3]
    runs[5 * group : 5 * group + width] = False
    lowest, highest, total = np.zeros_like(x), np.zeros_like(x), np.zeros_like(items)
    with ka.use(backend := Lacking(width)):
        reduce(x, runs, lowest, highest, total, ndrange=count)
    assert backend.expanded == {"subgroup_reduce", "group_reduce"}
    groups = chunks(items, group)
    assert_reduced(lowest, x, runs, [lanes for members in groups for lanes in chunks(members, width)], min)
    assert_reduced(highest, x, runs, groups, max)
    assert_reduced(total, items * items, runs, groups, sum)


@pytest.mark.parametrize(("width", "group"), [(8, 20), (16, 256)])
def test_reductions_of_whole_groups(width, group):
    @ka.kernel(groupsize=group)
    def reduce(x, lowest, total):
        i = ka.index()
        lowest[i] = ka.group.min(x[i])
        total[i] = ka.group.sum(np.int32(i))

    x, items = awkward(24 * group, group), np.arange(24 * group)
    lowest, total = np.zeros_like(x), np.zeros_like(items)
    with ka.use(backend := Lacking(width)):
        reduce(x, lowest, total, ndrange=len(x))
    assert backend.expanded == {"whole_group_reduce"}
    assert_reduced(lowest, x, items >= 0, chunks(items, group), min)
    assert_reduced(total, items, items >= 0, chunks(items, group), sum)


def test_atomics_as_loops():
    @ka.kernel
    def update(x, floats, words, tickets):
        i = ka.index()
        ka.atomic.max(floats, 0, x[i])
        ka.atomic.add(floats, 1, x[i])
        ka.atomic.or_(words, 0, 1 << i % 40)
        tickets[i] = ka.atomic.add(words, 1, 1)

    x, floats, words = awkward(1000, 250), np.zeros(2, np.float32), np.zeros(2, np.int64)
    tickets = np.zeros(1000, np.int64)
    with ka.use(backend := Lacking()):
        update(x, floats, words, tickets, ndrange=1000)
    assert backend.expanded == {"atomic"}
    np.testing.assert_array_equal(floats, [np.nanmax(x), np.nan])
    assert words.tolist() == [2**40 - 1, 1000] and sorted(tickets) == list(range(1000))


def assert_converts(x, dtype, op):
    @ka.kernel
    def convert(x, out):
        out[ka.index()] = x[ka.index()]

    out = np.empty(len(x), dtype)
    with ka.use(backend := Lacking()):
        convert(x, out, ndrange=len(x))
    assert backend.expanded == {op}
    with np.errstate(all="ignore"):
        np.testing.assert_array_equal(out, x.astype(dtype))
    np.testing.assert_array_equal(np.signbit(out), np.signbit(x))


def test_from_half_on_every_value():
    assert_converts(np.arange(2**16).astype(np.uint16).view(np.float16), np.float32, "from_half")


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_to_half_on_every_value_and_around_every_tie(dtype):
    exact = np.append(np.arange(0x7C00, dtype=np.uint16).view(np.float16).astype(dtype), dtype(65536))
    points = np.concatenate([exact, (exact[:-1] + exact[1:]) / 2])
    far = np.array([np.nan, np.inf, np.finfo(dtype).max, np.finfo(dtype).tiny, 1e6], dtype)
    x = np.concatenate([points, np.nextafter(points, 0), np.nextafter(points, np.inf), far])
    assert_converts(np.concatenate([x, -x]), np.float16, "to_half")
