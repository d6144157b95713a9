"""datashader's curvilinear quadmesh on CuPy, against NumPy, for a shape that its own tests lack."""

import cupy
import datashader
import numpy as np
import pytest
import xarray

import numba_ka as ka

pytestmark = pytest.mark.gpu
only_checked = pytest.mark.skipif(ka.backend().name != "debug", reason="it reads past the last column")


def rasterised(xp, rows, columns):
    y, x = np.indices((rows, columns), float)
    # Exact in binary: its two paths sum the corners in different orders, and then truncate them to pixels.
    coordinates = {"X": (("y", "x"), x + 0.25 * y), "Y": (("y", "x"), y + 0.125 * x)}
    mesh = xarray.DataArray(xp.asarray(x * y + 1), coordinates, ("y", "x"), name="Z")
    return datashader.Canvas(24, 24).quadmesh(mesh, "X", "Y", datashader.max("Z")).data


@pytest.mark.parametrize("shape", [(4, 4), pytest.param((6, 3), marks=only_checked)], ids=["square", "tall"])
def test_curvilinear_quadmesh(shape):
    expected = rasterised(np, *shape)
    assert np.isfinite(expected).any()
    np.testing.assert_array_equal(rasterised(cupy, *shape).get(), expected)
