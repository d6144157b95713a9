"""Floats that hold whole numbers have float64's results, though a target may compute them in less."""

import math

import numpy as np

import numba_ka as ka


def filters(pixels, i):
    total, slope = 0.0, 0.0
    for k in range(3):
        total += pixels[i + k]
        slope += (k - 1.0) * pixels[i + k] if pixels[i] > 9 else -2.0 * pixels[i + k]
    dx, dy = float(pixels[i + 1]) - pixels[i], float(pixels[i + 2]) - pixels[i]
    huge = total * total * total * total * total * total + 1.0
    return (
        (total, slope, dx * dy, -3.0 * pixels[i] - 0.0, huge),
        (
            int(total / 3),
            round(total / 6),
            int(total * 0.25 + 0.5),
            int(min(math.sqrt(dx * dx + dy * dy), 255)),
        ),
    )


def test_filters_on_bytes(backend):
    @ka.kernel(fma=False)
    def kernel(pixels: ka.Const, reals, wholes):
        i = ka.index()
        reals[i], wholes[i] = filters(pixels, i)

    pixels = np.random.default_rng(0).choice(np.array([0, 0, 3, 4, 5, 12, 119, 120, 254, 255], np.uint8), 302)
    reals, wholes = np.ones((300, 5)), np.ones((300, 4), np.int64)
    kernel(pixels, reals, wholes, ndrange=300, backend=backend)
    expected_reals, expected_wholes = zip(*(filters(pixels.tolist(), i) for i in range(300)), strict=True)
    assert reals.tobytes() == np.array(expected_reals).tobytes()
    np.testing.assert_array_equal(wholes, expected_wholes)
