"""Reads the capsules that NumPy exports, which are laid out like a GPU array's. None of this needs a GPU."""

import ctypes

import numpy as np
import pytest

import numba_ka as ka
from numba_ka.interface import capsules
from numba_ka.targets.cuda import dlpack

pytestmark = pytest.mark.skipif(np.lib.NumpyVersion(np.__version__) < "2.1.0", reason="needs DLPack 1.0")

MAJOR_VERSION, TYPE_BITS = 0, 53  # byte offsets in DLManagedTensorVersioned


class Altered:
    """A producer whose capsule differs from NumPy's in one byte."""

    def __init__(self, array, offset, byte):
        self.array, self.offset, self.byte = array, offset, byte

    def __dlpack__(self, **options):
        capsule = self.array.__dlpack__(**options)
        address = capsules._capsule_pointer(capsule, b"dltensor_versioned")
        ctypes.c_uint8.from_address(address + self.offset).value = self.byte
        return capsule


@pytest.mark.parametrize("code", "?bBhHiIqQefdFD")
def test_a_view_has_the_arrays_place_shape_and_type(code):
    array = np.zeros((4, 6), code)[1:, ::-2]
    view = dlpack.export(array, None)
    assert view[:5] == (array.ctypes.data, array.shape, array.strides, array.dtype, False)


def test_a_read_only_array_stays_so():
    array = np.zeros(3)
    array.flags.writeable = False
    assert dlpack.export(array, None).readonly


def test_another_major_version_is_refused():
    with pytest.raises(ka.LaunchError, match="DLPack 2"):
        dlpack.export(Altered(np.zeros(3), MAJOR_VERSION, 2), None)


def test_a_type_that_numpy_lacks_is_refused():
    with pytest.raises(ka.LaunchError, match="convert it first"):
        dlpack.export(Altered(np.zeros(3, np.complex64), TYPE_BITS, 32), None)
