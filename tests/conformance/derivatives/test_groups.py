"""Derivatives through barriers, shared memory, collectives and products."""

import math

import numpy as np
import pytest

import numba_ka as ka
from numba_ka.testing import check_gradients
from tests.conformance.derivatives.support import dual, normal


def test_tiles_that_each_round_overwrites(backend):
    @ka.kernel(groupsize=8, full_groups=True)
    def pairs(x: ka.Const, out):
        i, lane = ka.index(), ka.index(ka.Local)
        tile = ka.shared(8, x.dtype)
        own, total = x[min(i, x.size - 1)], 0.0
        for start in range(0, x.size, 8):
            if start + lane < x.size:
                tile[lane] = x[start + lane]
            ka.synchronize()
            for k in range(min(8, x.size - start)):
                total += math.sin(own - tile[k])
            ka.synchronize()
        if i < x.size:
            out[i] = total

    x, out = dual(normal(21)), ka.Dual(np.zeros(21), normal(21) ** 2)
    terms = out.derivative[:, None] * np.cos(x.value[:, None] - x.value)
    ka.vjp(pairs)(x, out, ndrange=21)
    np.testing.assert_allclose(x.derivative, terms.sum(1) - terms.sum(0))


def test_a_softmax_of_each_row(backend):
    @ka.kernel(groupsize=(1, 32))
    def softmax(x: ka.Const, out):
        row, lane = ka.indices()
        top, total = -math.inf, 0.0
        for k in range(lane, x.shape[1], 32):
            top = max(top, x[row, k])
        top = ka.group.max(top)
        for k in range(lane, x.shape[1], 32):
            out[row, k] = math.exp(x[row, k] - top)
            total += out[row, k]
        total = ka.group.sum(total)
        for k in range(lane, x.shape[1], 32):
            out[row, k] /= total

    x, weights = dual(normal(3, 70)), normal(3, 70)[::-1]
    ka.vjp(softmax)(x, ka.Dual(np.zeros((3, 70)), weights.copy()), ndrange=(3, 32))
    y = np.exp(x.value) / np.exp(x.value).sum(1, keepdims=True)
    np.testing.assert_allclose(x.derivative, y * (weights - (y * weights).sum(1, keepdims=True)), atol=1e-14)


def test_an_extreme_passes_its_derivative_to_the_item_that_won(backend):
    @ka.kernel(groupsize=4)
    def extremes(x: ka.Const, out):
        i = ka.index()
        out[i] = ka.group.max(x[i]) + 10 * ka.subgroup.min(x[i])

    x, out = dual(np.array([1.0, 5, 5, 1, math.nan, 2, 3, 3, math.nan])), dual(np.zeros(9), 1)
    ka.vjp(extremes)(x, out, ndrange=8)
    assert x.derivative.tolist() == [40, 4, 0, 0, 44, 0, 0, 0, 0]
    ka.jvp(extremes)(ka.Dual(x.value, np.arange(9.0)), out, ndrange=8)
    assert out.derivative[:8].tolist() == [1] * 4 + [44] * 4


def test_a_replayed_round_finds_the_same_winner(backend):
    """The forward sweep has no other use for each product, so it could fuse it where the replay does not."""

    @ka.kernel(groupsize=4)
    def winners(x: ka.Const, y: ka.Const, out):
        i = ka.index()
        for k in range(len(x)):
            p, q = x[k, i] * 0.7, y[k, i] * 0.7
            out[k, i] = ka.group.max(p + 0.3) + p * p + np.where(q + 0.3 == ka.group.max(q + 0.3), q * q, 0)

    x, y = dual(normal(60, 4)), dual(normal(60, 4))
    ka.vjp(winners)(x, y, dual(normal(60, 4), 1), ndrange=4)
    won = x.value == x.value.max(1, keepdims=True)
    np.testing.assert_allclose(x.derivative, 2.8 * won + 0.98 * x.value)
    np.testing.assert_allclose(y.derivative, 0.98 * won * y.value)


def test_shuffles_scans_and_broadcasts(backend):
    @ka.kernel(groupsize=32)
    def exchange(x):
        i, lane = ka.index(), ka.subgroup.lane()
        v = x[i] * ka.subgroup.shuffle(x[i], lane // 3) + ka.subgroup.shuffle_xor(x[i], 1)
        below = ka.subgroup.shuffle_up(v, 1)
        v = math.sin(v + below if lane else v)
        x[i] = ka.group.scan(v, lambda a, b: a + b - a * b * 0.1) * ka.group.broadcast(v, 1)

    check_gradients(exchange, normal(38), ndrange=38)


@pytest.mark.slow
def test_items_that_leave_between_barriers(backend):
    @ka.kernel(groupsize=8)
    def thin_out(x):
        i, lane = ka.index(), ka.index(ka.Local)
        tile = ka.shared(8, x.dtype)
        v, width = x[i], 8
        while width > 1:
            tile[lane] = v
            ka.synchronize()
            width //= 2
            if lane >= width:
                x[i] = v * v
                return
            v = math.sin(v * tile[lane + width]) + ka.group.sum(v) * ka.subgroup.max(v) * 0.1
        x[i] = v

    check_gradients(thin_out, normal(16), ndrange=16)


def test_one_subgroup_finishes_a_sum(backend):
    size = ka.backend().subgroup_size

    @ka.kernel(groupsize=2 * size)
    def squares(x: ka.Const, out):
        parts, total = ka.shared(2, x.dtype), ka.subgroup.sum(x[ka.index()] ** 2)
        if ka.subgroup.lane() == 0:
            parts[ka.subgroup.index()] = total
        ka.synchronize()
        if ka.subgroup.index() == 0:
            total = ka.subgroup.sum(parts[ka.subgroup.lane() % 2]) * 2 / size
            if ka.subgroup.lane() == 0:
                out[ka.index(ka.Group)] = total

    x = dual(normal(4 * size))
    ka.vjp(squares)(x, ka.Dual(np.zeros(2), np.array([1.0, 3])), ndrange=4 * size)
    np.testing.assert_allclose(x.derivative, np.repeat([2, 6], 2 * size) * x.value)


def test_sums_in_shared_memory_that_are_read_afterwards(backend):
    @ka.kernel(groupsize=16)
    def binned(x, bins: ka.Const, totals):
        i, lane = ka.index(), ka.index(ka.Local)
        sums = ka.shared(4, x.dtype)
        for _ in range(bins[0]):
            if lane < 4:
                sums[lane] = 1
            ka.synchronize()
            ka.atomic.add(sums, bins[i], x[i] ** 2)
            ka.synchronize()
            x[i] /= sums[bins[i]]
            ka.atomic.sub(totals, bins[i], x[i])
            ka.synchronize()

    check_gradients(binned, normal(24), (np.arange(24) + 2) % 4, normal(4), ndrange=24)


def test_a_product_is_reversed_by_products(backend):
    @ka.kernel(groupsize=8)
    def dense(a: ka.Const, b: ka.Const, out):
        rows = slice(4 * ka.index(ka.Group), 4 * ka.index(ka.Group) + 4)
        ka.group.matmul(a[rows], b, out[rows])

    a, b, out = dual(normal(7, 5)), dual(normal(5, 3)), ka.Dual(np.zeros((7, 3)), normal(7, 3))
    ka.vjp(dense)(a, b, out, ndrange=16)
    np.testing.assert_allclose(a.derivative, normal(7, 3) @ b.value.T)
    np.testing.assert_allclose(b.derivative, a.value.T @ normal(7, 3))
    assert not out.derivative.any() and not out.value.any()


@pytest.mark.slow
def test_a_product_of_sums_that_were_made_atomically(backend):
    @ka.kernel(groupsize=16)
    def pooled(x: ka.Const, w: ka.Const, out):
        i, sums = ka.index(), ka.shared((4, 4), x.dtype)
        sums[i // 4, i % 4] = 0
        ka.synchronize()
        ka.atomic.add(sums, (i % 4, i % 3), x[i])
        ka.group.matmul(sums, w, out)

    x, w, out = dual(normal(16)), normal(4, 32), dual(normal(4, 32), 1)
    ka.vjp(pooled)(x, w, out, ndrange=16)
    np.testing.assert_allclose(x.derivative, w.sum(1)[np.arange(16) % 3])


@pytest.mark.slow
def test_products_of_tiles_that_a_loop_overwrites(backend):
    @ka.kernel(groupsize=4)
    def layers(x, weights: ka.Const):
        lane, rows = ka.index(ka.Local), x[2 * ka.index(ka.Group) :][:2]
        hidden, total = ka.shared((2, 2), x.dtype), ka.shared((2, 2), x.dtype)
        for layer in range(len(weights)):
            ka.group.matmul(rows, weights[layer], hidden)
            hidden[lane // 2, lane % 2] = math.tanh(hidden[lane // 2, lane % 2])
            ka.group.matmul(hidden, hidden.T, total, accumulate=layer > 0)
        rows[lane // 2, lane % 2] = total[lane // 2, lane % 2]

    check_gradients(layers, normal(4, 2), normal(3, 2, 2), ndrange=8)
