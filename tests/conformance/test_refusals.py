"""A refused launch names its cause, writes nothing, is refused again and leaves the back end usable."""

import numpy as np
import pytest

import numba_ka as ka

from .support import kernel_from


@ka.kernel
def fill_both(out, other):
    out[ka.index()] = 1
    other[ka.index()] = 2


@ka.function
def overwrite(array):
    array[0] = 1


def assert_refused(launch, error, pattern):
    """Gives the message with which `launch(out)` is refused."""
    out, messages = np.zeros(4), []
    for _ in range(2):
        with pytest.raises(error, match=f"(?is){pattern}") as caught:
            launch(out)
        messages.append(str(caught.value))
    assert messages[0] == messages[1]
    assert not out.any()
    fill_both(out, np.zeros(4), ndrange=4)
    assert out.all()
    return messages[0]


ARGUMENTS = {
    "list": ([0.0] * 4, "list"),
    "string": ("text", "str"),
    "object array": (np.zeros(4, object), "object"),
    "byte-swapped": (np.zeros(4, np.dtype(float).newbyteorder()), "byte.?(order|swap)|endian"),
    "read-only": (np.frombuffer(bytes(32)), "read.only"),
    "huge integer": (2**70, "64"),
}


@pytest.mark.parametrize("case", ARGUMENTS)
def test_bad_argument(backend, case):
    value, cause = ARGUMENTS[case]
    message = assert_refused(lambda out: fill_both(out, value, ndrange=4), ka.KernelError, cause)
    assert "fill_both" in message and "other" in message


LAUNCHES = [
    ({"ndrange": -1}, "ndrange"),
    ({"ndrange": (2, -2)}, "ndrange"),
    ({"ndrange": 2.5}, "ndrange"),
    ({"ndrange": range(0, 4, 2)}, "step"),
    ({"ndrange": (2**40, 2**40)}, "ndrange"),
    ({}, "ndrange"),
    ({"ndrange": 4, "groupsize": 0}, "group"),
    ({"ndrange": 4, "groupsize": -4}, "group"),
    ({"ndrange": 4, "groupsize": 1.5}, "group"),
    ({"ndrange": 4, "groupsize": (2, 2)}, "group"),
    ({"ndrange": 4, "groupsize": 2**20}, "group"),
    ({"ndrange": 4, "colour": 1}, "colour"),
]


@pytest.mark.parametrize(("keywords", "cause"), LAUNCHES, ids=str)
def test_bad_launch(backend, keywords, cause):
    assert "fill_both" in assert_refused(
        lambda out: fill_both(out, np.zeros(4), **keywords), ka.LaunchError, cause
    )


def test_wrong_argument_count(backend):
    assert_refused(lambda out: fill_both(out, ndrange=4), ka.LaunchError, "other")
    assert_refused(lambda out: fill_both(out, out, out, ndrange=4), ka.LaunchError, "argument")


BAD_LINES = {
    "x[i] = 1": "Const|read.only",
    "x[1:][0] += 1": "Const|read.only",
    "overwrite(x[::2])": "Const|read.only",
    "ka.atomic.add(x, 0, 1)": "Const|read.only",
    "out[i] = np.zeros(n)[0]": "alloc|heap",
    "out[i] = ka.shared(n, np.int32).size": "constant|compile.time",
    "out[i] = ka.private(i + 1, np.int32).size": "constant|compile.time",
    "out[i] = nowhere": "not defined|undefined",
    "out[i] = x[0.5]": "index|indices",
    "return n": "nothing|None|value",
}


@pytest.mark.parametrize("line", BAD_LINES)
def test_bad_code(backend, line):
    kernel = kernel_from("out, x: ka.Const, n", ["out[i] = 1", line], {"overwrite": overwrite})
    message = assert_refused(
        lambda out: kernel(out, np.zeros(4), 3, ndrange=4), ka.CompileError, BAD_LINES[line]
    )
    assert "generated" in message and "line 4" in message


@pytest.mark.parametrize("space", ["shared", "private"])
def test_too_much_memory(backend, space):
    lines = [f"big = ka.{space}(2**28, np.float64)", "big[i] = 1", "ka.synchronize()", "out[i] = big[i]"]
    kernel = kernel_from("out", lines)
    assert_refused(lambda out: kernel(out, ndrange=4), ka.KernelError, space)


@pytest.mark.parametrize("name", ["ndrange", "groupsize", "backend", "stream"])
def test_parameter_named_like_a_launch_keyword(backend, name):
    assert_refused(lambda out: kernel_from(name, ["pass"])(out, ndrange=4), ka.CompileError, name)


@pytest.mark.parametrize("call", ["index()", "synchronize()", "shared(4, int)", "group.sum(1)", "fence()"])
def test_intrinsic_called_on_the_host(call):
    with pytest.raises(ka.KernelError, match="kernel"):
        eval(f"ka.{call}")


def test_error_classes():
    names = (
        "CompileError LaunchError BackendUnavailable BarrierError RaceError UninitializedError BoundsError"
    )
    assert all(issubclass(getattr(ka, name), ka.KernelError) for name in names.split())
    assert issubclass(ka.BoundsError, IndexError)
