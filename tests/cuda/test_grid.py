"""The host's arithmetic for blocks and grids."""

import math

import pytest

from numba_ka.interface.geometry import make_geometry
from numba_ka.targets.gpu.grid import Arrangement, fold_axes
from numba_ka.targets.gpu.nvidia.hardware import HARDWARE

SHAPES = [(1,), (10**12,), (1, 1), (3, 10**6), (10**8, 3), (999, 300), (10**7, 1, 1), (7, 5, 3, 130)]


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize(("items", "in_row"), [(1, False), (4, False), (4, True)])
@pytest.mark.parametrize("width", [8, 128])
def test_free_blocks_cover_ndrange_within_cudas_limits(shape, items, in_row, width):
    pieces = list(
        Arrangement(HARDWARE, False, (256, 1, 1), width, items, 1, in_row).pieces(
            make_geometry(shape, None, False)
        )
    )
    for grid, block, _ in pieces:
        assert grid[0] < 2**31 and max(grid[1:]) < 2**16 and math.prod(block) <= 256 and block[2] <= 64
    grid, block, first = pieces[-1]
    counts = [start + count for start, count in zip(first, grid, strict=True)]
    assert sum(math.prod(piece[0]) for piece in pieces) == math.prod(counts)
    for axis, extent in enumerate(fold_axes(shape)):
        step = block[axis] * (items if axis == min(len(shape) - 1, not in_row) else 1)
        assert (counts[axis] - 1) * step < extent <= counts[axis] * step


def test_a_deep_group_is_folded_into_rows():
    assert Arrangement.of_groups(HARDWARE, (64, 2, 4)).block == (4, 2, 64)
    assert Arrangement.of_groups(HARDWARE, (128, 2, 4)).block == (4, 256, 1)
