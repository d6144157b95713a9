"""Arrays that are copied, moved or still being written behind a launch's back."""

from importlib.util import find_spec
from unittest.mock import Mock

import numpy as np
import pytest

import numba_ka as ka
from tests.product.support import python


@ka.kernel
def double(x, out):
    out[ka.index()] = 2 * x[ka.index()]


class OnlyCopies:
    def __init__(self, array):
        self.array = array

    def __dlpack_device__(self):
        return 1, 0

    def __dlpack__(self, *, copy=None, **options):
        if copy is False:
            raise BufferError("only a copy can be exported")
        return self.array.__dlpack__(copy=True, **options)


def test_a_dlpack_copy_is_read_anew_and_never_written(backend):
    x, out = OnlyCopies(np.ones(4)), np.zeros(4)
    step = double.bind(x, out, ndrange=4)
    for value in (2, 3):
        x.array[:] = value
        step()
        assert out.tolist() == [2 * value] * 4
    with pytest.raises(ka.LaunchError, match="'out' can only be exported as a copy"):
        double(out, x, ndrange=4)
    with pytest.raises(ka.LaunchError, match="read-only"):
        ka.copyto(x, 0)
    with pytest.raises(ValueError, match="read-only"):
        ka.algorithms.map(abs, out, out=x)


def test_a_result_is_not_lost_in_a_conversion():
    class Converts:
        def __array__(self, dtype=None, copy=None):
            return np.array([0.0] * 4, dtype, copy=copy)

    with pytest.raises(TypeError, match="takes an array as `out`"):
        ka.algorithms.map(abs, np.ones(4), out=Converts())


def test_a_bound_numpy_array_cannot_be_resized_away(backend):
    x, out = np.ones(4), np.zeros(8)
    step = double.bind(x, out[4:], ndrange=4)
    for array in (x, out):
        with pytest.raises(ValueError, match="cannot resize"):
            array.resize(2**20, refcheck=False)
    step()
    assert out[4:].tolist() == [2] * 4


def test_a_bound_launch_follows_an_array_interface(backend):
    class Holder:
        array = np.zeros(4)
        __array_interface__ = property(lambda self: self.array.__array_interface__)

    step = double.bind(np.ones(4), out := Holder(), ndrange=4)
    out.array = np.zeros(4)
    step()
    assert (out.array.tolist(), Holder.array.tolist()) == ([2] * 4, [0] * 4)


@pytest.mark.skipif(find_spec("jax") is None, reason="JAX is missing")
def test_a_bound_launch_refuses_a_deleted_jax_array():
    body = """if True:
    import jax, numpy as np, pytest, numba_ka as ka
    from tests.runtime.test_foreign_arrays import double

    step = double.bind(x := jax.numpy.ones(4), out := np.zeros(4), ndrange=4)
    step()
    x.delete()
    with pytest.raises(ka.LaunchError, match="'x' has been deleted"):
        step()
    print(out.tolist())
    """
    # JAX's threads would make later forks of this process unsafe.
    assert "[2.0, 2.0, 2.0, 2.0]" in python("-c", body, JAX_PLATFORMS="cpu")


class Managed(np.ndarray):
    """Stands in for numba.cuda's array, of which only the first has a stream, and not its views."""

    __cuda_array_interface__ = None


@pytest.mark.not_on("cuda")
def test_a_managed_array_is_waited_for(backend):
    def queue_a_fill(value):
        whole.stream = Mock(synchronize=lambda: whole.fill(value))

    whole, out = np.zeros(8).view(Managed), np.zeros(4)
    whole.gpu_data = Mock()
    queue_a_fill(0)
    part = whole[4:]
    double(part.copy(), out, ndrange=4)
    reads = [
        lambda: double(part, out, ndrange=4),
        lambda: double(part, out, ndrange=4),
        double.bind(part, out, ndrange=4),
        lambda: np.multiply(ka.to_numpy(part), 2, out=out),
        lambda: ka.algorithms.map(lambda value: 2 * value, part, out=out),
    ]
    for value, read in enumerate(reads, 1):
        queue_a_fill(value)
        read()
        assert out.tolist() == [2 * value] * 4
