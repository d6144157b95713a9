"""ka.random, against published values and the documented formulas."""

import numpy as np
import pytest

import numba_ka as ka
from numba_ka.lowering.library.philox import philox

from .support import check_expressions

# Counter, key and result, from the known-answer tests of Random123.
KNOWN_ANSWERS = [
    ((0, 0, 0, 0), (0, 0), (0x6627E8D5, 0xE169C58D, 0xBC57AC4C, 0x9B00DBD8)),
    ((0xFFFFFFFF,) * 4, (0xFFFFFFFF,) * 2, (0x408F276D, 0x41C83B0E, 0xA20BC7C6, 0x6D5451FD)),
    (
        (0x243F6A88, 0x85A308D3, 0x13198A2E, 0x03707344),
        (0xA4093822, 0x299F31D0),
        (0xD16CFE09, 0x94FDCCEB, 0x5001E420, 0x24126EA1),
    ),
]


def reference(counter, key):
    (a, b, c, d), (k0, k1) = counter, key
    for _ in range(10):
        (high0, low0), (high1, low1) = divmod(0xD2511F53 * a, 2**32), divmod(0xCD9E8D57 * c, 2**32)
        a, b, c, d = high1 ^ b ^ k0, low1, high0 ^ d ^ k1, low0
        k0, k1 = (k0 + 0x9E3779B9) % 2**32, (k1 + 0xBB67AE85) % 2**32
    return a, b, c, d


def words_for(seeds, counters):
    def split(number):
        return divmod(int(number) % 2**64, 2**32)[::-1]

    pairs = np.broadcast(seeds, counters)
    return np.uint64([reference((*split(counter), 0, 0), split(seed)) for seed, counter in pairs]).T


SEEDS = np.array([0, 1, -1, 2**32, 2**63 - 1, -(2**63), *range(7, 65)])
COUNTERS = np.array([0, 2**64 - 1, 2**32 + 5, 2**63, *range(60)], np.uint64)
ARGUMENTS = {"s": SEEDS, "c": COUNTERS}


def test_published_values(backend):
    @ka.kernel
    def blocks(counters, keys, out):
        c, k = counters[ka.index()], keys[ka.index()]
        words = philox((c[0], c[1], c[2], c[3]), (k[0], k[1]))
        for n in range(4):
            out[ka.index(), n] = words[n]

    counters, keys, expected = map(np.uint32, zip(*KNOWN_ANSWERS, strict=True))
    out = np.zeros_like(expected)
    blocks(counters, keys, out, ndrange=3)
    np.testing.assert_array_equal(out, expected)
    assert all(reference(counter, key) == result for counter, key, result in KNOWN_ANSWERS)


@pytest.mark.parametrize("fastmath", [False, True])
def test_bits_and_uniform_are_exact(backend, fastmath):
    first, second, _, _ = words_for(SEEDS, COUNTERS)
    expected = {
        "ka.random.bits(0, 0)": np.full(64, 0x6627E8D5),
        "ka.random.bits(s[i], c[i])": first,
        "ka.random.bits(counter=np.int32(-i), seed=2**64 - 2)": words_for(-2, -np.arange(64))[0],
        "ka.random.uniform(s[i], c[i])": np.float32(first >> 8) / 2**24,
        "ka.random.uniform(s[i], c[i], np.float16)": np.float16((first >> 21) / 2**11),
        "ka.random.uniform(s[i], c[i], dtype=reals.dtype)": ((first << 32 | second) >> 11) / 2**53,
    }
    check_expressions(expected, ARGUMENTS, 64, fastmath=fastmath)


def test_normal_follows_its_formula(backend):
    @ka.kernel
    def draw(s, c, single, double):
        i = ka.index()
        single[i], double[i] = ka.random.normal(s[i], c[i]), ka.random.normal(s[i], c[i], np.float64)

    def box_muller(level, turn):
        return np.sqrt(-2 * np.log(np.float64(level))) * np.cos(2 * np.pi * turn)

    single, double = np.empty((2, 64))
    draw(SEEDS, COUNTERS, single, double, ndrange=64)
    a, b, c, d = words_for(SEEDS, COUNTERS)
    assert (single == np.float32(single)).all()
    np.testing.assert_allclose(single, box_muller((np.float32(a) + 1) / 2**32, (c >> 8) / 2**24), atol=3e-6)
    expected = box_muller((((a << 32 | b) >> 11) + 1) / 2**53, ((c << 32 | d) >> 11) / 2**53)
    np.testing.assert_allclose(double, expected, rtol=0, atol=1e-14)


@pytest.mark.not_on("python", "debug", "oclgrind")
def test_moments(backend):
    @ka.kernel
    def draw(u, z):
        u[ka.index()], z[ka.index()] = ka.random.uniform(3, ka.index()), ka.random.normal(4, ka.index())

    u, z = np.empty((2, 10**6))
    draw(u, z, ndrange=u.size)
    assert u.min() >= 0
    assert u.max() < 1
    moments = [u.mean(), u.var(), np.mean(u[1:] * u[:-1]), z.mean(), z.var(), np.mean(z**4) / 10]
    np.testing.assert_allclose(moments, [1 / 2, 1 / 12, 1 / 4, 0, 1, 0.3], atol=5e-3)


@pytest.mark.only_on("cpu")
@pytest.mark.parametrize(
    ("call", "message"),
    [
        ("bits(0.5, i)", "seed"),
        ("normal(1, 2**64)", "counter"),
        ("uniform(1, i, np.int32)", "ka.random.bits"),
    ],
)
def test_misuse_is_refused(backend, call, message):
    with pytest.raises(ka.CompileError, match=message):
        check_expressions({f"ka.random.{call}": 0}, {}, 4)
