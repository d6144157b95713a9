"""Items that walk a tree or a list as packets give what plain Python gives."""

import numpy as np
import pytest

import numba_ka as ka
from numba_ka.targets.cpu.codegen.passes import packets

from .support import agree

NODES = 255


@pytest.fixture(autouse=True)
def packets_always_pay(monkeypatch, summaries):
    monkeypatch.setattr(packets, "_GATHER_COST", 10**6)
    yield
    assert "packets" in summaries()


def mostly_sorted(size, limit, dtype=np.int32):
    """Neighbours agree, apart from those in the middle third."""
    keys = np.arange(size) * limit // size
    np.random.default_rng(0).shuffle(keys[size // 3 : 2 * size // 3])
    return keys.astype(dtype)


def intervals(dtype=np.int32):
    """A binary tree over [0, 128): each node's ends, and its first child or 0."""
    node = np.arange(NODES)
    level = np.log2(node + 1).astype(int)
    low = (node + 1 - 2**level) * (128 >> level)
    return np.c_[low, low + (128 >> level)], np.where(level < 7, 2 * node + 1, 0).astype(dtype)


def pop_first(position, ends, children, queries, out):
    """The result follows the order of the visits."""
    query, stack = queries[position], np.empty(16, np.int32)
    stack[0], top, trace = 0, 1, 0
    while top:
        top -= 1
        node = stack[top]
        if ends[node, 0] > query + 3 or ends[node, 1] < query - 3:
            continue
        trace = (31 * trace + int(node)) % 1000003
        if child := children[node]:
            near = int(query < ends[child, 1])
            stack[top], stack[top + 1] = child + near, child + 1 - near
            top += 2
    out[position] = trace


def pop_last(position, ends, children, queries, out):
    query, stack = queries[position], np.empty(16, np.int32)
    node = top = trace = 0
    while True:
        if ends[node, 0] <= query + 2 and ends[node, 1] > query:
            trace = (31 * trace + node) % 1000003
            if children[node]:
                stack[top] = children[node] + 1
                node, top = int(children[node]), top + 1
                continue
            if node % 29 == 0:
                out[position] = -trace
                return
        if top == 0:
            break
        top -= 1
        node = int(stack[top])
    out[position] = trace


@pytest.mark.parametrize("walk", [pop_first, pop_last])
@pytest.mark.parametrize("shape", [(1500,), (23, 37)])
def test_each_item_visits_its_own_nodes_in_its_own_order(walk, shape):
    queries = mostly_sorted(np.prod(shape), 128).reshape(shape)
    agree(walk, shape, *intervals(), queries, np.zeros(shape, np.int64))


def skip_subtrees(position, ends, skips, queries, out):
    query, node, trace = queries[position], 0, 0
    while node != -1:
        if ends[node, 0] <= query + 2 and ends[node, 1] > query and ends[node, 1] > ends[node, 0] + 1:
            trace = (31 * trace + node) % 1000003
            node += 1
        else:
            node = int(skips[node])
    out[position] = trace


@pytest.mark.parametrize("dtype", [np.int16, np.int64])
def test_a_tree_with_skip_links(dtype):
    ends = np.array(sorted(intervals()[0].tolist(), key=lambda pair: (pair[0], -pair[1])))
    following = np.arange(NODES) + 2 * (ends[:, 1] - ends[:, 0]) - 1
    skips = np.where(following < NODES, following, -1).astype(dtype)
    agree(skip_subtrees, (1500,), ends, skips, mostly_sorted(1500, 128), np.zeros(1500, np.int64))


def test_other_versions_take_the_items_that_do_not_agree(processor, monkeypatch):
    monkeypatch.setattr(packets, "_GATHER_COST", 1)
    agree(pop_first, (3001,), *intervals(), mostly_sorted(3001, 128), np.zeros(3001, np.int64))


def test_negative_nodes_count_from_the_end():
    ends, children = intervals()
    children[100:120] -= NODES
    agree(pop_first, (900,), ends, children, mostly_sorted(900, 128), np.zeros(900, np.int64))


def lists(count, dtype=np.int32):
    """Some are empty."""
    starts = np.r_[0, np.random.default_rng(1).integers(0, 9, count).cumsum()]
    return starts.astype(dtype), np.random.default_rng(2).integers(0, 50, starts[-1])


def two_lists(position, owners, starts, values, out):
    (i,) = position
    total, last = 0, 0
    for k in range(starts[owners[i]], starts[owners[i] + 1]):
        if values[k] == i % 97:
            out[i] = -total
            return
        if values[k] == i % 89:
            break
        total, last = 3 * total + int(values[k]), k % 20
    else:
        total += 1000
    for k in range(starts[last], starts[last + 1]):
        total += int(values[k]) * i
    out[i] = total


@pytest.mark.parametrize("dtype", [np.uint8, np.int32, np.int64])
def test_lists_are_left_by_every_way(dtype):
    agree(two_lists, (1300,), mostly_sorted(1300, 40), *lists(40, dtype), np.zeros(1300, np.int64))


def bins(position, cells, counts, members, out):
    (i,) = position
    for cell in range(max(cells[i] - 1, 0), min(cells[i] + 2, len(counts))):
        row = members[cell]
        for k in range(counts[cell]):
            out[i] = out[i] * 3 % 1009 + row[k] * i


def test_rows_of_bins_around_an_item():
    counts, members = np.arange(30) * 7 % 21, np.arange(600).reshape(30, 20)
    agree(bins, (1000,), mostly_sorted(1000, 30), counts, members, np.zeros(1000, np.int64))


def stack_with_a_float_top(position, owners, starts, values, ends, children, out):
    (i,) = position
    for k in range(starts[owners[i]], starts[owners[i] + 1]):
        stack, top = np.zeros(16, np.int32), 1.0
        while top:
            top -= 1
            node = stack[int(top)]
            if ends[node, 0] <= values[k] < ends[node, 1] and children[node]:
                stack[int(top)], stack[int(top) + 1] = children[node], children[node] + 1
                top += 2
                out[i] += node


def test_a_top_that_is_no_integer_is_no_key():
    arrays = mostly_sorted(200, 40), *lists(40), *intervals(), np.zeros(200, np.int64)
    agree(stack_with_a_float_top, (200,), *arrays)


def test_a_huge_bound_repeats_no_earlier_packet():
    @ka.kernel(cache=False)
    def count(owners: ka.Const, bounds: ka.Const, values: ka.Const, totals):
        owner = owners[ka.index()]
        for k in range(bounds[owner, 0], bounds[owner, 1]):
            ka.atomic.add(totals, values[k % 16], 1)

    bounds, owners, totals = (
        np.array([[0, 16], [2**40, 2**40 + 32]]),
        np.arange(640) // 5 % 2,
        np.zeros(16, int),
    )
    count(owners, bounds, np.arange(16), totals, ndrange=640, backend="cpu")
    assert (totals == 320 + 2 * 320).all()
