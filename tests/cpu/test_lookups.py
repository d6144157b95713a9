"""Loads from small tables, which permute registers."""

import math
import zlib

import numpy as np
import pytest

import numba_ka as ka
from numba_ka.native import jit
from tests.cpu.test_codegen import PROCESSORS

RANDOM = np.random.default_rng(0)
BYTES = tuple(RANDOM.permutation(256).tolist())
SIGNED = tuple(RANDOM.integers(-128, 128, 100).tolist())
REMAINDERS = tuple(zlib.crc32(bytes([byte])) for byte in range(256))


@ka.kernel
def chained(words: ka.Const, table: ka.Const, out):
    i = ka.index()
    if words[i] % 5:  # idle lanes hold indices that are far out of range
        first = BYTES[words[i] & 255]
        out[i] = SIGNED[(first + words[i]) % 100] * 1000 + table[(first ^ words[i] >> 8) & 127]


@ka.kernel
def translated(text: ka.Const, table: ka.Const, out):
    out[ka.index()] = table[text[ka.index()]]


@ka.kernel
def checksums(text: ka.Const, out):
    out[ka.index()] = REMAINDERS[text[ka.index()]]


def test_tables_of_bytes_with_wide_indices():
    words, table = RANDOM.integers(-(2**31), 2**31, 2003, np.int32), RANDOM.integers(0, 256, 128, np.uint8)
    out = np.zeros(words.size, np.int32)
    chained(words, table, out, ndrange=words.size, backend="cpu")
    first = np.array(BYTES)[words & 255]
    expected = np.array(SIGNED)[(first + words) % 100] * 1000 + table[(first ^ words >> 8) & 127]
    np.testing.assert_array_equal(out, np.where(words % 5, expected, 0))


@pytest.mark.parametrize("entries", [256, 37])
def test_tables_of_bytes_with_bytes_as_indices(entries):
    table, text = RANDOM.integers(0, 256, entries, np.uint8), (np.arange(1003) * 7 % entries).astype(np.uint8)
    out = np.zeros_like(text)
    translated(text, table, out, ndrange=text.size, backend="cpu")
    np.testing.assert_array_equal(out, table[text])


def test_a_table_that_is_split():
    text, out = np.arange(259).astype(np.uint8), np.zeros(259, np.uint32)
    checksums(text, out, ndrange=text.size, backend="cpu")
    assert out.tolist() == [zlib.crc32(bytes([byte])) for byte in text]


@pytest.mark.parametrize("target", ["avx2", "avx512"])
def test_no_gather_is_left(monkeypatch, target):
    monkeypatch.setattr(jit, "host", lambda: jit.Processor(*PROCESSORS[target][0]))
    text = np.zeros(100, np.uint8)
    for kernel, arguments in (
        (translated, (np.zeros(256, np.uint8), text.copy())),
        (checksums, (np.zeros(100),)),
    ):
        assert "permuted load" in kernel.inspect(text, *arguments, ndrange=100, backend="cpu").report


@pytest.mark.parametrize("groups", [False, True])
def test_functions_of_small_integers(groups):
    @ka.kernel(groupsize=64)
    def tone(a: ka.Const, b: ka.Const, gamma, bytes_, reals):
        i = ka.index()
        if groups:
            ka.synchronize()
        bytes_[i] = round(255 * (a[i] / 255) ** gamma)
        if b[i] < a[i]:
            reals[i] = math.exp((b[i] - a[i]) / 100) + math.log(b[i] + 129)

    a, b = np.arange(1001).astype(np.uint8), RANDOM.integers(-128, 128, 1001, np.int8)
    a[-1], b[-1] = 255, -128
    for gamma in (2.2, 0.45):
        bytes_, reals = np.zeros_like(a), np.zeros(a.size)
        tone(a, b, gamma, bytes_, reals, ndrange=a.size, backend="cpu")
        np.testing.assert_array_equal(bytes_, np.rint(255 * (a / 255) ** gamma))
        expected = np.exp((b - a.astype(int)) / 100) + np.log(b + 129.0)
        np.testing.assert_allclose(reals, np.where(b < a, expected, 0), rtol=1e-14)


def test_a_function_of_small_integers_beside_atomics():
    @ka.kernel
    def weigh(pixels: ka.Const, gamma, totals):
        i = ka.index()
        ka.atomic.add(totals, i % 7, (pixels[i] / 255) ** gamma)

    pixels, totals = RANDOM.integers(0, 256, 30001, np.uint8), np.zeros(7)
    weigh(pixels, 2.2, totals, ndrange=pixels.size, backend="cpu")
    expected = np.bincount(np.arange(pixels.size) % 7, (pixels / 255) ** 2.2)
    np.testing.assert_allclose(totals, expected, rtol=1e-11)


def test_a_table_has_the_bits_of_its_formula():
    @ka.kernel
    def compare(pixels: ka.Const, reals: ka.Const, same):
        i = ka.index()
        same[i] = (pixels[i] / 257) ** 2.5 == (reals[i] / 257) ** 2.5

    pixels, same = np.arange(256, dtype=np.uint8), np.zeros(256, bool)
    compare(pixels, pixels.astype(float), same, ndrange=256, backend="cpu")
    assert same.all()


def test_one_row_of_a_larger_table():
    @ka.kernel
    def recode(text: ka.Const, tables: ka.Const, weights: ka.Const, rows, out):
        i, total = ka.index(), 0.0
        for row in range(rows):
            if text[i] != row:
                total += tables[256 * row + text[i]] + weights[20 * row + text[i] % 20]
        out[i] = total

    text, tables = RANDOM.integers(0, 256, 500, np.uint8), RANDOM.integers(0, 256, (40, 256), np.uint8)
    weights, out = RANDOM.integers(0, 99, (40, 20)).astype(np.float32), np.zeros(500, np.float32)
    recode(text, tables.ravel(), weights.ravel(), 40, out, ndrange=500, backend="cpu")
    terms = np.where(text != np.arange(40)[:, None], tables[:, text] + weights[:, text % 20], 0)
    np.testing.assert_array_equal(out, terms.sum(0))
