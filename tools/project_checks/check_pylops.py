"""Each operator of pylops that has engine="cuda", against engine="numpy". Its wheel has no tests."""

import cupy
import numpy as np
import pytest
from pylops import signalprocessing, waveeqprocessing

import numba_ka as ka

RANDOM = np.random.default_rng(0)
TIMES = 0.004 * np.arange(40)
OFFSETS = 10.0 * np.arange(-4, 5)
SLOPES = np.linspace(-2e-4, 2e-4, 5)


def compare(make, tolerance=1e-10):
    """`make` takes the array module and the engine."""
    on_cpu, on_gpu = make(np, "numpy"), make(cupy, "cuda")
    for name, size in zip(("rmatvec", "matvec"), on_cpu.shape, strict=True):
        x = RANDOM.standard_normal(size)
        expected = getattr(on_cpu, name)(x)
        assert abs(expected).max() > 0
        found = getattr(on_gpu, name)(cupy.asarray(x))
        np.testing.assert_allclose(found.get(), expected, atol=tolerance * abs(expected).max())


def radon(rank, band):
    def make(xp, engine):
        axes = [xp.asarray(axis) for axis in (OFFSETS, SLOPES) for _ in range(rank - 1)]
        # The kernels take the band's upper end to be included, and the NumPy code does not.
        limits = band and (band[0], band[1] - (engine == "cuda"))
        # In 3-d it divides the first axis by the second's threads, so the default block leaves rows out.
        block = (4, 4, 16) if rank == 3 else (32, 32)
        operator = getattr(signalprocessing, f"FourierRadon{rank}D")
        return operator(TIMES, *axes, 64, limits, engine=engine, num_threads_per_blocks=block)

    return make


@pytest.mark.parametrize("rank", [2, 3])
def test_fourier_radon_within_a_band(rank):
    compare(radon(rank, (2, 30)), 1e-5)


@pytest.mark.skipif(ka.backend().name != "debug", reason="it reads and writes past the last frequency")
@pytest.mark.parametrize("rank", [2, 3])
def test_fourier_radon_by_default(rank):
    compare(radon(rank, None), 1e-5)


@pytest.mark.parametrize("rank", [2, 3])
def test_nonstationary_convolution(rank):
    filters = RANDOM.standard_normal((2,) * rank + (3,) * rank)
    operator = getattr(signalprocessing, f"NonStationaryConvolve{rank}D")
    shape, places = (11, 9, 10)[:rank], [(2, 6)] * rank
    compare(lambda xp, engine: operator(shape, xp.asarray(filters), *places, engine=engine))


@pytest.mark.parametrize("dynamic", [False, True])
def test_kirchhoff(dynamic):
    z, x = 4.0 * np.arange(10), 4.0 * np.arange(12)
    sources, receivers = (np.stack([np.linspace(5, 40, count), np.full(count, 1.0)]) for count in (3, 4))
    wavelet = np.array([-0.5, 1.0, -0.5])

    def make(xp, engine):
        geometry = z, x, TIMES, sources, receivers, 1000.0, xp.asarray(wavelet), 1
        return waveeqprocessing.Kirchhoff(*geometry, mode="analytic", dynamic=dynamic, engine=engine)

    compare(make, 1e-5)  # the kernels take the time step as a float32
