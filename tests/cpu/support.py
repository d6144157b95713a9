import numpy as np

import numba_ka as ka


def agree(item, shape, *arrays):
    """`item` takes a position and the arrays, and is run as a helper and as Python."""

    @ka.kernel(cache=False)
    def kernel(arrays):
        item(ka.indices(), *arrays)

    ours, theirs = (tuple(array.copy() for array in arrays) for _ in range(2))
    kernel(ours, ndrange=shape, backend="cpu")
    for position in np.ndindex(shape):
        item(position, *theirs)
    for got, expected in zip(ours, theirs, strict=True):
        np.testing.assert_array_equal(got, expected)
