"""Atomics that a thread merges by address, and those that it must not."""

import numpy as np
import pytest

import numba_ka as ka

ITEMS = 200_000
OPERATIONS = {"add": np.add, "min": np.minimum, "max": np.maximum, "xor": np.bitwise_xor}


def is_merged(kernel, *arguments):
    return "merged by address" in kernel.inspect(*arguments, ndrange=ITEMS, backend="cpu").report


@pytest.mark.parametrize("dtype", [np.int32, np.uint64])
@pytest.mark.parametrize("name", OPERATIONS)
def test_few_and_many_addresses(name, dtype):
    operation = getattr(ka.atomic, name)

    @ka.kernel
    def tally(places: ka.Const, values: ka.Const, out):
        i = ka.index()
        if i % 5:
            operation(out, places[i], values[i])

    rng, taking_part = np.random.default_rng(0), np.arange(ITEMS) % 5 != 0
    values = rng.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, ITEMS, dtype)
    for bins in (1, 300, 3000, 100_000):
        places, out = rng.integers(bins, size=ITEMS), np.full(bins, 2**20, dtype)
        expected = out.copy()
        OPERATIONS[name].at(expected, places[taking_part], values[taking_part])
        tally(places, values, out, ndrange=ITEMS, backend="cpu")
        np.testing.assert_array_equal(out, expected)
    assert is_merged(tally, places, values, out)


def test_an_item_sees_its_own_atomics_in_order():
    @ka.kernel
    def steps(mixed, read, aliased, alias, out):
        i = ka.index()
        ka.atomic.add(mixed, i, 5)
        ka.atomic.max(mixed, i, 7)
        ka.atomic.add(mixed, i, 1)
        ka.atomic.add(read, i, 2)
        ka.atomic.add(aliased, i, 30)
        out[i] = read[i] + alias[i]

    for overlapping in (False, True):
        mixed, read, aliased, other, out = np.zeros((5, ITEMS), np.int32)
        steps(mixed, read, aliased, aliased if overlapping else other, out, ndrange=ITEMS, backend="cpu")
        assert (mixed == 8).all() and (aliased == 30).all() and (out == 2 + 30 * overlapping).all()


def test_float_sums_keep_their_order_without_fastmath():
    def cancel(out):
        i = ka.index()
        ka.atomic.add(out, i, 1e20)
        ka.atomic.add(out, i, -1e20)

    out = np.ones(ITEMS, np.float32)
    ka.kernel(cancel)(out, ndrange=ITEMS, backend="cpu")
    assert not out.any()
    assert is_merged(ka.kernel(cancel, fastmath=True), out)


def test_an_error_loses_no_earlier_atomic():
    @ka.kernel
    def count(out):
        i = ka.index()
        ka.atomic.add(out, i % 7, 1)
        if i == 0:
            raise ValueError("stop")

    out = np.zeros(7, np.int64)
    with pytest.raises(ValueError, match="stop"):
        count(out, ndrange=7, backend="cpu")
    assert out[0] == 1
