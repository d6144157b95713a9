"""Each kind of value crosses into Numba's own data models and back."""

from collections import namedtuple

import numba
import numpy as np
import pytest
from numba import extending, types
from numba.core import imputils

import numba_ka as ka

POINT = np.dtype([("tag", np.int32), ("weight", np.float64)], align=True)
Pair = namedtuple("Pair", "first second")


@extending.intrinsic
def same(typingctx, value):
    value = types.unliteral(value)
    return value(value), lambda context, builder, signature, args: args[0]


def through(implementation, result):
    """An intrinsic that hands its arguments to Python code, by way of Numba's target."""

    @extending.intrinsic
    def call(typingctx, value):
        def codegen(context, builder, signature, args):
            return context.compile_internal(builder, implementation, signature, args)

        return (result or value)(value), codegen

    return call


@extending.intrinsic
def stop_of(typingctx, counted):
    def codegen(context, builder, signature, args):
        return context.make_helper(builder, counted, args[0]).stop

    return types.int64(counted), codegen


@extending.intrinsic
def or_minus_one(typingctx, value):
    optional = types.Optional(types.int64)

    def codegen(context, builder, signature, args):
        fields = context.make_helper(builder, optional, args[0])
        return builder.select(fields.valid, fields.data, fields.data.type(-1))

    return types.int64(optional), codegen


@extending.intrinsic
def scaled(typingctx, value, factor=2, dtype=None):
    def codegen(context, builder, signature, args):
        return builder.mul(args[0], args[1])

    return types.int64(types.int64, types.int64, dtype or types.none), codegen


@extending.intrinsic
def count(typingctx, *values):
    def codegen(context, builder, signature, args):
        return context.get_constant(types.int64, len(signature.args[0]))

    return types.int64(types.StarArgTuple.from_types(list(map(types.unliteral, values)))), codegen


@extending.intrinsic
def reversed_by_numba(typingctx, array):
    view = array.copy(layout="A")

    def codegen(context, builder, signature, args):
        flipped = context.compile_internal(builder, lambda a: a[::-1], view(array), args)
        return imputils.impl_ret_borrowed(context, builder, view, flipped)

    return view(array), codegen


swapped = through(lambda pair: (pair[1], pair[0]), None)
conjugated = through(lambda z: z.conjugate(), None)


def test_arrays_and_records(backend):
    @ka.kernel
    def kernel(x, points, out):
        i = ka.index()
        view = same(x[:, ::2])
        view[i, 1] += view.shape[1] + same(x).size
        same(points[i]).weight = same(points)[i].tag + 0.5
        out[i] = reversed_by_numba(x[i])[0]

    x, points, out = np.arange(8.0).reshape(2, 4), np.array([(3, 0), (4, 0)], POINT), np.zeros(2)
    kernel(x, points, out, ndrange=2)
    assert x.tolist() == [[0, 1, 12, 3], [4, 5, 16, 7]]
    assert points["weight"].tolist() == [3.5, 4.5]
    assert out.tolist() == [3, 7]


def test_tuples_complex_numbers_ranges_and_optionals(backend):
    @ka.kernel
    def kernel(z, out):
        i = ka.index()
        z[i] = conjugated(same(z[i]))
        pair = same(Pair(i, (z[i], 7)))
        maybe = same(i + 4 if i else None)
        out[i, 0] = pair.first + pair.second[1] + int(pair.second[0].imag)
        out[i, 1] = swapped((i, i + 5))[0]
        out[i, 2] = stop_of(range(1, i + 9))
        out[i, 3] = -2 if maybe is None else maybe
        out[i, 4] = or_minus_one(maybe) + or_minus_one(i) * 10 + or_minus_one(None) * 100
        out[i, 5] = scaled(i + 1, factor=3, dtype=np.int8) + count(i, 1.5, z[i])
        for j in same(range(i + 3)):
            out[i, 6] += j

    z, out = np.complex64([1 + 2j, 3 - 4j]), np.zeros((2, 7), np.int64)
    kernel(z, out, ndrange=2)
    assert z.tolist() == [1 - 2j, 3 + 4j]
    assert out.tolist() == [[5, 5, 9, -2, -101, 6, 3], [12, 6, 10, 5, -85, 9, 6]]


def test_numba_s_iterators_and_attributes(backend):
    @ka.kernel
    def kernel(x, out):
        for (row, column), value in np.ndenumerate(x):
            out[0] += (row + 2 * column) * value
        for value in x.T.flat:
            out[1] = out[1] * 2 + value
        out[2] = x.nbytes + x.flags.c_contiguous

    x, out = np.arange(4.0).reshape(2, 2), np.zeros(3)
    kernel(x, out, ndrange=1)
    assert out.tolist() == [13, 13, 33]


def test_signatures_and_declared_locals_cast(backend):
    @numba.njit(locals={"whole": numba.int32})
    def truncated(x):
        whole = x
        return whole

    pair = numba.njit("UniTuple(int64, 2)(UniTuple(int32, 2))")(lambda p: (p[1], p[0]))
    ufunc = numba.vectorize(["int64(int64)", "float64(float64)"])(lambda x: x / 2)

    @ka.kernel
    def kernel(x, out):
        out[0], out[1], out[2], out[3] = truncated(x[0]), pair((1, x[0]))[0], ufunc(x[0]), ufunc(7)

    out = np.zeros(4)
    kernel(np.array([2.5]), out, ndrange=1)
    assert out.tolist() == [2, 2, 1.25, 3]


@pytest.mark.parametrize(
    ("use", "message"),
    [
        (lambda x: same(x.view(np.float16)), "cannot be passed to a low-level Numba extension"),
        (lambda x: x.ka_test_absent, "has no attribute `ka_test_absent`"),
        (lambda x: through_the_heap(x), "needs heap allocation"),
    ],
)
def test_what_cannot_cross_is_refused(use, message):
    @ka.kernel
    def kernel(x):
        use(x)

    with pytest.raises(ka.CompileError, match=message):
        kernel(np.zeros(2, np.int16), ndrange=1, backend="cpu")


@extending.intrinsic
def through_the_heap(typingctx, value):
    def codegen(context, builder, signature, args):
        return context.nrt.allocate(builder, context.get_constant(types.intp, 8))

    return types.voidptr(value), codegen
