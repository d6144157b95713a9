"""What has no derivative is refused by name and line. The front end does that, so one back end will do."""

import re

import numpy as np
import pytest

import numba_ka as ka
from tests.conformance.derivatives.support import dual, normal
from tests.conformance.support import kernel_from


@ka.function
def blind(v, w):
    return v * w


@blind.derivative
def _(v, w):
    return w, None


@ka.function
def miscounted(v, w):
    return v * w


@miscounted.derivative
def _(v, w):
    return w


@ka.function
def stepped(v, step=1):
    return round(v / step)


@stepped.derivative
def _(v, step=2):
    return 1 / step, None


REFUSED = {
    "ka.atomic.exch on an array": ["ka.atomic.exch(out, 0, x[i])"],
    "ka.atomic.max on an array": ["ka.atomic.max(out, 0, x[i])"],
    "ka.atomic.store on an array": ["ka.atomic.store(out, i, 0.0)"],
    "ka.atomic.cas on an array": [
        "t = ka.shared(4, np.float64)", "t[i] = x[i]", "ka.atomic.cas(t, i, 0.0, 1.0)  #", "out[i] = t[i]"
    ],
    "result of ka.atomic.add": ["out[i] = ka.atomic.add(x, 0, 1.0)"],
    "result of ka.atomic.load": ["out[i] = ka.atomic.load(x, 0)"],
    "reads back from plain a value": ["plain[i] = x[i]", "out[i] = 2 * plain[i]"],
    "reads back from plain a value that": ["out[i] = ka.atomic.add(plain, 0, x[i])"],
    "takes the bits of a value": ["out[i] = x[i].view(np.int64) * 1e-18"],
    "reads the bits of an array": ["out[i] = x.view(np.int64)[i]"],
    "writes bits to an array": ["out.view(np.int64)[i] = 0"],
    "in 16 bits": ["t = ka.shared(4, np.float16)", "t[i] = x[i]  #", "ka.synchronize()", "out[i] = t[3 - i]"],
    "gives None for that": ["out[i] = blind(2.0, x[i])"],
    "each of its 2 parameters": ["out[i] = miscounted(2.0, x[i])"],
    "only floats take part": ["out[i] = stepped(x[i], 3)"],
    "the helper's parameters and defaults": ["out[i] = stepped(x[i])"],
    "free phase": ["out[i] = np.linalg.eigh(np.array([[1, 0], [x[i] * 1j, 2]]))[1][0, 0].real"],
}  # fmt: skip


def launch(mode, lines, backend="cpu"):
    helpers = {"blind": blind, "miscounted": miscounted, "stepped": stepped}
    kernel = kernel_from("x, out, plain, counts", lines, helpers, groupsize=4)
    x, out = dual(normal(4), mode is ka.jvp), dual(np.zeros(4), mode is ka.vjp)
    mode(kernel)(x, out, np.zeros(4), np.zeros(4, np.int64), ndrange=4, backend=backend)
    return (out if mode is ka.jvp else x).derivative.tolist()


@pytest.mark.parametrize("message", REFUSED)
@pytest.mark.parametrize(("mode", "target"), [(ka.jvp, "debug"), (ka.vjp, "cpu")])
def test_what_cannot_be_differentiated(mode, target, message):
    lines = REFUSED[message]
    with pytest.raises(ka.CompileError, match=re.escape(message)) as caught:
        launch(mode, lines, target)
    assert next((line for line in lines if line.endswith("#")), lines[-1]) in str(caught.value.location[0])


def test_what_only_looks_like_those(backend):
    lines = [
        "plain[i] += x[i]",
        "ka.atomic.add(counts, 0, 1)",
        "out[i] = blind(x[i], 3.0) + np.signbit(x[i]) + int(x[i])",
    ]
    assert launch(ka.jvp, lines, backend) == launch(ka.vjp, lines, backend) == [3] * 4


def test_only_vjp_refuses_what_depends_on_the_order_of_items():
    lines = ["out[ka.atomic.add(counts, 0, 1)] = 2 * x[i]"]
    assert launch(ka.jvp, lines) == [2] * 4
    with pytest.raises(ka.CompileError, match=r"ka\.atomic\.add depends on the order"):
        launch(ka.vjp, lines)


@ka.kernel
def double(x: ka.Const, out, factor: ka.Static = 2):
    out[ka.index()] = factor * x[ka.index()]


def test_arguments_that_do_not_suit():
    x, out = dual(np.ones(4)), dual(np.ones(4))
    ka.vjp(double)(x, out, ndrange=4)  # so that there is a fast path
    for message, args in {
        "no argument takes part": (x.value, out.value),
        r"'x' is a ka.Dual, but its value is of dtype int64": (dual(np.ones(4, np.int64)), out),
        r"'factor' is a ka.Dual, but its value is a constant": (x, out, dual(2.0)),
        r"must be a float64 array with shape \(4,\), but is float64 with shape \(3,\)": (
            ka.Dual(x.value, np.ones(3)),
            out,
        ),
        "but is float32": (ka.Dual(x.value, np.ones(4, np.float32)), out),
        "second derivatives": (ka.Dual(x, x.derivative), out),
        "but is no array": (ka.Dual(x.value, 0.0), out),
        "'x' and 'out' overlap": (x, ka.Dual(x.value, out.derivative)),
        "'x.derivative' and 'out.derivative' overlap": (x, ka.Dual(out.value, x.derivative)),
        "'out.derivative' is read-only": (x, ka.Dual(out.value, np.broadcast_to(1.0, 4))),
    }.items():
        with pytest.raises(ka.LaunchError, match=message) as caught:
            ka.vjp(double)(*args, ndrange=4)
        assert caught.value.location[0].filename == __file__
    with pytest.raises(ka.LaunchError, match=r"launch ka\.jvp\(kernel\)"):
        double(x, out, ndrange=4)
    with pytest.raises(ka.CompileError, match="second derivatives"):
        ka.jvp(ka.vjp(double))
