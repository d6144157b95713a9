"""The caller's floating-point mode neither reaches a launch nor is changed by one."""

import ctypes
import platform
import sys
from contextlib import contextmanager

import numpy as np
import pytest

import numba_ka as ka
from numba_ka.native.float_mode import is_standard

IS_X86 = platform.machine() in ("x86_64", "AMD64")

pytestmark = pytest.mark.skipif(
    not (IS_X86 or platform.machine() in ("aarch64", "arm64")), reason="knows the layout of fenv_t"
)

if sys.platform == "win32":
    MODES = {"flush": 1 << 24, "upward": 0x200, "toward zero": 0x300}
elif IS_X86:
    MODES = {"flush": 0x8040, "upward": 0x4000, "toward zero": 0x6000}
    CONTROL_WORD = 1 if sys.platform == "darwin" else 7
else:
    MODES = {"flush": 1 << 24, "upward": 1 << 22, "toward zero": 3 << 22}
    CONTROL_WORD = 2 if sys.platform == "darwin" else 0


def swap_controls(new):
    """Sets the bits that `MODES` names, and gives those that were set."""
    mask = MODES["flush"] | MODES["toward zero"]
    if sys.platform == "win32":
        control = ctypes.CDLL("ucrtbase")._controlfp
        old = control(0, 0)
        control(new, mask)
    else:
        libm, words = ctypes.CDLL(None), (ctypes.c_uint32 * 8)()
        libm.fegetenv(words)
        old = words[CONTROL_WORD]
        words[CONTROL_WORD] = old & ~mask | new
        libm.fesetenv(words)
    return old & mask


@contextmanager
def float_mode(name):
    before = swap_controls(MODES[name])
    try:
        assert not is_standard()
        yield
    finally:
        left = swap_controls(before)
    assert left == MODES[name]


SMALL, ONE, NUDGE = np.float32(2e-38), np.float32(1), np.float32(2**-30)
SUBNORMAL = np.float32(1e-40)


def sums(x, out, tenth, seven_tenths, tiny):
    out[0], out[1], out[2] = x[0] * np.float32(0.25), x[1] + x[2], x[1] - x[2]
    out[3], out[4], out[5] = SMALL * np.float32(0.25), ONE + NUDGE, ONE - NUDGE  # these are folded
    out[6], out[7], out[8] = x[1] * tenth, x[1] * seven_tenths, tiny


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.not_on("oclgrind")  # which interprets a kernel in the thread that waits for it
def test_first_repeated_and_bound_launches(backend, mode):
    kernel, device = ka.kernel(cache=False)(sums), ka.backend(backend)
    expected = np.array([SMALL / 4, 1, 1] * 2 + [0.1, 0.7, SUBNORMAL], np.float32)
    host = np.array([SMALL, ONE, NUDGE])
    x, outs = device.asarray(host), [device.zeros(9, np.float32) for _ in range(3)]
    staged = np.zeros(9, np.float32)
    with float_mode(mode):
        kernel(x, outs[0], 0.1, 0.7, SUBNORMAL, ndrange=1)
        kernel(x, outs[1], 0.1, 0.7, SUBNORMAL, ndrange=1)
        kernel.bind(x, outs[2], 0.1, 0.7, SUBNORMAL, ndrange=1)()
        kernel.bind(host, staged, 0.1, 0.7, SUBNORMAL, ndrange=1)()
        device.synchronize()
    for out in (*outs, staged):
        np.testing.assert_array_equal(ka.to_numpy(out), expected)


@pytest.mark.only_on("cpu")
def test_workers_do_not_inherit_it(backend, monkeypatch):
    @ka.kernel
    def quarter(x, out):
        if x[ka.index()] < 0:
            raise ValueError("negative")
        out[ka.index()] = x[ka.index()] * 0.25

    monkeypatch.setenv("NUMBA_NUM_THREADS", "12")  # more than other tests have started
    x = np.full(2**22, SMALL)
    during, after = np.zeros_like(x), np.zeros_like(x)
    launch = quarter.bind(x, during, ndrange=x.size)
    with float_mode("flush"):
        launch()
        with pytest.raises(ValueError, match="negative"):
            quarter(-np.ones(4, np.float32), after, ndrange=4)
    quarter(x, after, ndrange=x.size)
    assert (during == SMALL / 4).all() and (after == SMALL / 4).all()
