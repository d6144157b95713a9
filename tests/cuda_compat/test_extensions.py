"""What is registered for Numba's `cuda` target."""

import numba
import numpy as np
import pytest
from llvmlite import ir
from numba import types

import numba_ka as ka
from numba_ka.targets.cuda import toolkit

pytest.importorskip("numba_cuda")

from numba.cuda import cgutils, extending

toolkit.numba_cuda()  # which lets it load under NumPy 2.5


def which(x):
    raise NotImplementedError


@extending.overload(which, target="generic")
def _anywhere(x):
    return lambda x: 1


@extending.overload(which)
def _on_a_gpu(x):
    if not isinstance(x, types.Integer):
        raise TypeError("only integers")
    return lambda x: 2


@numba.njit
def which_through_njit(x):
    return which(x)


@extending.register_jitable
def plus_one(x):
    return x + 1


@extending.overload_method(types.Array, "second")
def _second(array, scale=1):
    return lambda array, scale=1: scale * array[1]


@numba.extending.overload_attribute(types.Array, "last", target="cuda")
def _last(array):
    return lambda array: array[-1]


@extending.overload_classmethod(types.Array, "twice")
def _twice(cls, x):
    return lambda cls, x: 2 * x


@extending.intrinsic
def swapped_bytes(context, x):
    return x(x), lambda context, builder, signature, args: builder.or_(
        builder.shl(args[0], args[0].type(8)), builder.lshr(args[0], args[0].type(8))
    )


class Span:
    pass


class SpanType(types.Type):
    def __init__(self):
        super().__init__("Span")


@extending.register_model(SpanType)
class _SpanModel(extending.core_models.StructModel):
    def __init__(self, manager, type_):
        super().__init__(manager, type_, [("low", types.float64), ("high", types.float64)])


extending.make_attribute_wrapper(SpanType, "low", "low")
extending.make_attribute_wrapper(SpanType, "high", "high")


@extending.type_callable(Span)
def _type_span(context):
    return lambda low, high: SpanType()


@extending.lower_builtin(Span, types.Float, types.Float)
def _make_span(context, builder, signature, args):
    span = cgutils.create_struct_proxy(signature.return_type)(context, builder)
    span.low, span.high = args
    return span._getvalue()


@extending.overload_attribute(SpanType, "width")
def _width(span):
    return lambda span: span.high - span.low


def test_extensions(backend):
    def kernel(x, out):
        out[0], out[1], out[2] = which(1), which(1.5), which_through_njit(1)
        out[3], out[4], out[5] = plus_one(x[0]), x.second(scale=3), x.last
        out[6] = swapped_bytes(np.uint16(x[0]))
        span = Span(x[0], x[2]) if x[0] > 0 else Span(x[1], x[1])
        out[7], out[8], out[9] = span.high, span.width, types.Array.twice(4)

    out = np.zeros(10)
    ka.from_cuda(kernel)[1, 1](np.array([3.0, 5.0, 10.0]), out)
    assert out.tolist() == [2, 1, 2, 4, 15, 10, 0x300, 10, 7, 8]


def test_a_ka_kernel_takes_the_generic_overload():
    @ka.kernel
    def kernel(out):
        out[0] = which(1)

    out = np.zeros(1)
    kernel(out, ndrange=1, backend="cpu")
    assert out[0] == 1


@extending.intrinsic
def clock(context):
    def emit(context, builder, signature, args):
        return builder.asm(ir.FunctionType(ir.IntType(32), []), "mov.u32 $0, %clock;", "=r", [], True)

    return types.uint32(), emit


def test_inline_ptx_is_refused_by_name():
    def kernel(out):
        out[0] = clock()

    with pytest.raises(ka.CompileError, match=r"(?s)clock\(\) emits inline PTX.*out\[0\] = clock"):
        ka.from_cuda(kernel)[1, 1](np.zeros(1), backend="cpu")


@extending.intrinsic
def picky(context, x):
    raise TypeError("it needs a pair")


def test_an_intrinsic_s_objection_is_shown():
    with pytest.raises(ka.CompileError, match=r"picky\(\) refuses the arguments \(int64\): it needs a pair"):
        ka.from_cuda(lambda: picky(1))[1, 1](backend="cpu")


def test_a_stub_s_body_never_stands_in_for_an_overload_that_declines():
    def clear(array):
        pass

    extending.overload(clear)(lambda array: None)
    with pytest.raises(ka.CompileError, match=r"clear\(\) is not supported .* \(1-d float64 array\)"):
        ka.from_cuda(lambda x: clear(x))[1, 1](np.ones(1), backend="cpu")
