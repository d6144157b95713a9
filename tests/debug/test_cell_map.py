"""Shadow cells: which bytes share one, and how many there are."""

import random
import tracemalloc

import numpy as np
import pytest

import numba_ka as ka
from numba_ka.interface.arrays import ArrayView
from numba_ka.targets.debug.cell_map import lay_out
from numba_ka.targets.debug.elements import element_at
from tests.debug.planted import PAIR


def cell_of(layout, address):
    rest, cell = address - layout.low, 0
    for period, weight in layout.levels:
        cell, rest = cell + rest // period * weight, rest % period
    assert rest < layout.inner_span
    return cell + (rest >> layout.granule_shift if layout.slots is None else int(layout.slots[rest]))


def random_view(rng, memory):
    dtype = np.dtype(rng.choice(["u1", "i2", "f4", "f8"]))
    start = rng.choice([0, 0, 8, 3])
    view = memory[start : start + 480].view(dtype).reshape(rng.choice([(-1,), (6, -1), (3, 4, -1)]))
    view = view[tuple(slice(rng.randrange(2), None, rng.choice([1, 1, 2, 3, -1])) for _ in view.shape)]
    return ArrayView.of_numpy(view.T if rng.random() < 0.3 else view)


def test_elements_share_a_cell_exactly_if_they_share_a_byte():
    memory = np.zeros(512, np.uint8)
    for seed in range(300):
        rng = random.Random(seed)
        views = [random_view(rng, memory) for _ in range(rng.randint(1, 3))]
        layout = lay_out(views, min(view.dtype.itemsize for view in views))
        owners, cells = {}, {}
        for number, view in enumerate(views):
            for index in np.ndindex(view.shape):
                start = view.address + int(np.dot(index, view.strides))
                assert element_at("x", view, start + view.dtype.itemsize - 1).position == index
                for address in range(start, start + view.dtype.itemsize):
                    owners.setdefault(address, set()).add((number, index))
        for address, elements in owners.items():
            cell = cell_of(layout, address)
            assert 0 <= cell < layout.cell_count
            assert cells.setdefault(cell, elements) == elements, f"seed {seed}"


MATRIX = np.zeros((100, 1000), np.float32)


@pytest.mark.parametrize(
    ("arrays", "cells"),
    [
        ([MATRIX], 100_000),
        ([MATRIX.T], 100_000),
        ([MATRIX[:, 3]], 100),
        ([MATRIX[::-10, ::100]], 100),
        ([MATRIX[:, 3], MATRIX[:, 3:5]], 200),
        ([np.zeros(100, PAIR)], 500),
        ([np.zeros(100, PAIR)["value"]], 100),
    ],
)
def test_gaps_get_no_cells(arrays, cells):
    views = list(map(ArrayView.of_numpy, arrays))
    assert lay_out(views, 1 if arrays[0].dtype.names else arrays[0].itemsize).cell_count == cells


def test_a_large_launch_takes_at_most_32_bytes_an_element():
    @ka.kernel
    def fill(out, last):
        out[ka.index()] = 1
        if ka.index() == out.size - 1:
            out[last] = 2

    out = np.zeros(2**24, np.uint8)
    launch = fill.bind(out, 12_345, ndrange=out.size, backend="debug")
    tracemalloc.start()
    try:
        with pytest.raises(ka.RaceError) as caught:
            launch()
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert [access.item for access in caught.value.accesses] == [(12_345,), (2**24 - 1,)]
    assert 8 * out.size < peak <= 32 * out.size
