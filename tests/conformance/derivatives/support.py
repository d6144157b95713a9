import numpy as np

import numba_ka as ka


def normal(*shape, dtype=np.float64):
    return np.random.default_rng(sum(shape)).normal(size=shape).astype(dtype)


def dual(value, fill=0.0):
    return ka.Dual(value, np.full(np.shape(value), fill, np.asarray(value).dtype))


def elementwise(function):
    @ka.kernel
    def each(x: ka.Const, out):
        i = ka.index()
        out[i] = function(x[i])

    return each


def slopes(function, x):
    """Those of a function of one number at each of these points, which both modes must agree on."""
    x, kernel = np.asarray(x), elementwise(function)
    forward, backward = dual(np.zeros_like(x)), dual(x)
    ka.jvp(kernel)(dual(x, 1), forward, ndrange=len(x))
    ka.vjp(kernel)(backward, dual(np.zeros_like(x), 1), ndrange=len(x))
    np.testing.assert_allclose(backward.derivative, forward.derivative, 100 * np.finfo(x.dtype).eps)
    return backward.derivative
