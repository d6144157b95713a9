"""What users have taught Numba works in kernels, and kernels leave Numba as it was."""

import cmath

import numba
import numpy as np
import pytest
from numba import extending
from numba.core import errors
from numba.cpython.unsafe.numbers import trailing_zeros
from numba.cpython.unsafe.tuple import tuple_setitem

import numba_ka as ka
from tests.lowering.harness import apply, run, type_name

F32 = np.float32(1)
OFFSET = 1


def halve(x, times=1):
    raise NotImplementedError


@extending.overload(halve, inline="always")
def _halve(x, times=1):
    if isinstance(x, numba.types.Float):
        return lambda x, times=1: x * 0.5**times + OFFSET
    if isinstance(x, numba.types.Integer):
        return lambda x, times=1: x >> times
    raise errors.TypingError("halve() needs a real number")


@extending.overload_method(numba.types.Array, "ka_test_last")
def _last(array, back):
    return lambda array, back: array[-back]


@extending.overload_attribute(numba.types.Array, "ka_test_first")
def _first(array):
    return lambda array: array[0]


@extending.register_jitable
def tripled(x):
    return 3.0 * x


@extending.intrinsic
def swap_bytes(typingctx, x):
    return x(x), lambda context, builder, signature, args: builder.bswap(args[0])


@extending.intrinsic
def checked_triple(typingctx, x):
    """Goes back through Numba's machinery for an overload, and raises as Numba's own code does."""

    def codegen(context, builder, signature, args):
        with builder.if_then(builder.fcmp_ordered("<", args[0], args[0].type(0))):
            context.call_conv.return_user_exc(builder, ValueError, ("negative",))
        function = typingctx.resolve_value_type(tripled)
        inner = function.get_call_type(typingctx, (x,), {})
        return context.cast(
            builder, context.get_function(function, inner)(builder, args), inner.return_type, x
        )

    return x(x), codegen


def test_overloads_follow_the_kernel_rules_and_see_current_globals(monkeypatch):
    assert type_name(lambda x: tripled(halve(x, times=2)), F32) == "float32"
    assert apply(halve, np.int64([9])) == 4
    assert apply(halve, np.float32([9])) == 5.5
    monkeypatch.setitem(globals(), "OFFSET", 2)
    assert apply(halve, np.float32([9])) == 6.5
    with pytest.raises(ka.CompileError, match="needs a real number"):
        apply(halve, np.complex64([9]))


def test_an_overload_for_the_ka_target_comes_first():
    def where():
        raise NotImplementedError

    extending.overload(where)(lambda: lambda: 1)
    extending.overload(where, target="ka")(lambda: lambda: 2)
    assert apply(lambda _: where(), np.zeros(1)) == 2


def test_overloaded_methods_and_attributes():
    def kernel(x):
        x[1] = x.ka_test_last(1) + x.ka_test_first

    x = np.array([1, 0, 10])
    run(kernel, x)
    assert x[1] == 11


def test_jitted_functions():
    loose = numba.njit(lambda x: x * 0.1)
    fixed = numba.njit("float64(int32)")(lambda x: x + 1)
    ufunc = numba.vectorize(lambda x: x + x)
    assert type_name(lambda x: ufunc(loose(x)), F32) == "float32"
    assert type_name(lambda x: fixed(x), F32) == "float64"
    assert apply(fixed, np.float32([2.75])) == 3


def test_intrinsics():
    assert apply(swap_bytes, np.uint32([0x01020304])) == 0x04030201
    assert apply(lambda v: trailing_zeros(v) + tuple_setitem((v, v), 1, 100)[1], np.int64([48])) == 104
    assert apply(checked_triple, np.float32([2])) == 6
    with pytest.raises(ValueError, match="negative"):
        apply(checked_triple, np.float32([-2]))


def test_numba_s_own_implementations():
    def kernel(x, out):
        for place in np.ndindex(x.shape):
            out[0] += x[place] * place[1]
        out[1] = np.searchsorted(x[0], 1.5) + np.ptp(x)
        out[2] = cmath.asin(x[0, 1] * 0.5j).imag

    x, out = np.arange(6.0).reshape(2, 3), np.zeros(3)
    run(kernel, x, out)
    np.testing.assert_allclose(out, [19, 7, np.arcsinh(0.5)])


def test_plain_njit_is_the_same_before_and_after():
    def use(x):
        return checked_triple(x) + tripled(x) * 0.1

    before = numba.njit(use)(F32)
    assert apply(use, np.float32([1]), dtype=np.float64) == np.float32(3) + np.float32(3) * np.float32(0.1)
    assert numba.njit(use)(F32) == before == 3 + 3 * 0.1
