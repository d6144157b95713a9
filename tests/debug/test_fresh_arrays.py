"""Each evaluation of `np.empty` in a kernel gives an array that nothing has written."""

import numpy as np
import pytest

import numba_ka as ka


@ka.kernel
def chain(out, writes):
    previous = np.zeros(2)
    for k in range(out.shape[1]):
        new = np.empty(2)
        if k < writes:
            new[0] = k
        out[ka.index(), k] = previous[0] + new[0]
        previous = new


def test_a_write_to_an_earlier_evaluation_does_not_count():
    out = np.zeros((3, 5))
    chain(out, 5, ndrange=3, backend="debug")
    assert out.tolist() == [[0, 1, 3, 5, 7]] * 3
    with pytest.raises(ka.UninitializedError, match=r"reads `new\[0\]`"):
        chain(out, 4, ndrange=3, backend="debug")
