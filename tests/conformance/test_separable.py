"""Kernels in which every row, or every group, computes some of the same values."""

import math

import numpy as np
import pytest

import numba_ka as ka

from .support import random_integers


@pytest.mark.parametrize("shape", [(37, 45), (3, 4203)])
def test_pairs_of_points_through_a_window(backend, shape):
    @ka.kernel
    def weigh(a: ka.Const, b: ka.Const, order: ka.Const, out):
        y, x = ka.indices()
        window = math.cos(np.float32(x) / np.float32(out.shape[1]))
        out[y, x] = window * (a[y] - b[order[x], 0]) + math.sqrt(b[x, 2])

    h, w = shape
    a, b = random_integers(h, dtype=np.float32), random_integers((w, 3), 0, 90, dtype=np.float32)
    order, out = np.arange(w)[::-1].copy(), np.zeros(shape, np.float32)
    weigh(a, b, order, out, ndrange=shape)
    expected = np.cos(np.arange(w) / w) * (a[:, None] - b[order, 0]) + np.sqrt(b[:, 2])
    np.testing.assert_allclose(out, expected, atol=1e-4)


def test_a_range_of_columns_in_fortran_s_order(backend):
    @ka.kernel
    def damp(rates: ka.Const, field):
        x, y = ka.indices()
        field[x, y] *= math.exp(-rates[x - 5])

    rates, field = np.linspace(0, 1, 60, dtype=np.float32), np.ones((70, 9), np.float32, order="F")
    damp(rates, field, ndrange=(range(5, 65), 9))
    np.testing.assert_allclose(field.T, np.tile(np.r_[[1] * 5, np.exp(-rates), [1] * 5], (9, 1)), rtol=1e-5)


@pytest.mark.parametrize("width", [13, 24, 61])
def test_factors_of_a_place_in_the_group(backend, width):
    @ka.kernel(groupsize=(2, 24))
    def turn(factors: ka.Const, out):
        (y, x), (_, place) = ka.indices(), ka.indices(ka.Local)
        ka.synchronize()
        out[y, x] = y * math.sin(np.float32(place)) + factors[3 * (x % 8)]

    factors, out = np.arange(22, dtype=np.float32), np.zeros((5, width), np.float32)
    turn(factors, out, ndrange=out.shape)
    y, x = np.indices(out.shape)
    np.testing.assert_allclose(out, y * np.sin(x % 24) + 3 * (x % 8), atol=1e-5)


@pytest.mark.parametrize("width", [77, 2100])
def test_resampling_along_rows(backend, width):
    @ka.kernel
    def stretch(image: ka.Const, nearest, linear):
        y, x = ka.indices()
        nearest[y, x] = image[y, -1 - x * image.shape[1] // nearest.shape[1]]
        place = np.float32(x) / np.float32(64)
        left = min(max(int(place), 0), 38)
        linear[y, x] = image[y, left] + (place - left) * (image[y, left + 1] - image[y, left])

    image, x = random_integers((3, 40), dtype=np.float32), np.arange(width)
    nearest, linear = np.zeros((2, 3, width), np.float32)
    stretch(image, nearest, linear, ndrange=nearest.shape)
    np.testing.assert_array_equal(nearest, image[:, -1 - x * 40 // width])
    np.testing.assert_array_equal(linear, [np.interp(x / 64, np.arange(40), row) for row in image])


@pytest.mark.parametrize("points", [3, 5, 6])
def test_derivatives_within_elements_of_a_few_points(backend, points):
    @ka.kernel(groupsize=(points, points))
    def differentiate(u: ka.Const, matrix: ka.Const, out):
        (element, _), (i, j) = ka.indices(ka.Group), ka.indices(ka.Local)
        tile = ka.shared((points, points), np.float32)
        tile[i, j] = u[element, i, j]
        ka.synchronize()
        total = np.float32(0)
        for k in range(points):
            total += matrix[i, k] * tile[k, j] + matrix[j, k] * tile[i, k]
        out[element, i, j] = total

    u, matrix = (random_integers(s, -9, 9, np.float32) for s in ((7, points, points), (points, points)))
    out = np.zeros((8, points, points), np.float32)
    differentiate(u, matrix, out, ndrange=(7 * points, points))
    np.testing.assert_array_equal(out, np.r_[matrix @ u + u @ matrix.T, np.zeros_like(u[:1])])


@pytest.mark.parametrize("items", [30, 530])
def test_columns_of_a_flat_index(backend, items):
    @ka.kernel
    def scale(factors: ka.Const, width, out):
        i = ka.index()
        out[i] = np.float32(i // width) + math.sqrt(factors[i % width])

    factors, i, out = np.arange(100, dtype=np.float32) ** 2, np.arange(items), np.zeros(items, np.float32)
    scale(factors[:items], 100, out, ndrange=items)
    np.testing.assert_array_equal(out, i // 100 + i % 100)
