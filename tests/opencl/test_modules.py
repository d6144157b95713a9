"""What the modules ask of a device, and the process that emits them."""

import math
import re
import subprocess
import sys
import time

import numpy as np
import pytest

import numba_ka as ka
from numba_ka.runtime.kernel import Kernel
from numba_ka.runtime.prepare import Settings
from numba_ka.specialization import Options
from numba_ka.targets.opencl import compiler, emitter
from tests.conformance.support import check_like_python

from .support import lacking


@ka.kernel(cache=False)
def increment(x):
    x[ka.index()] += 1


def capabilities(inspection):
    return set(re.findall(r"OpCapability (\w+)", inspection.asm))


def test_float32_kernel_needs_no_float64(cpu_device):
    @ka.kernel
    def step(x, halves, dt, n):
        i = ka.index()
        weight = 0.5 * dt if i % 2 else 1 / n
        if dt * dt < 1 / x.size:
            weight = math.sqrt(dt)
        x[i] = x[i] * weight + int(dt * n) + halves[i] * math.exp(-dt)

    x, halves = np.arange(8, dtype=np.float32), np.ones(8, np.float16)
    assert capabilities(step.inspect(x, halves, 0.7, 3, ndrange=8)) <= {
        *("Kernel", "Addresses", "Linkage", "Int8", "Int16", "Int64")
    }
    for dt, weights in [(0.7, np.tile([1 / 3, 0.35], 4)), (0.25, 0.5)]:
        result = x.copy()
        step(result, halves, dt, 3, ndrange=8, backend=lacking(cpu_device, float64=False))
        np.testing.assert_allclose(result, x * weights + int(dt * 3) + math.exp(-dt), rtol=1e-6)


@pytest.mark.parametrize("module", ["numpy.float16", "ml_dtypes.bfloat16"])
def test_storing_a_python_number_in_16_bits_needs_no_float64(cpu_device, module):
    @ka.kernel
    def store(x, real, whole):
        x[0], x[1] = real / 2, whole + ka.index()

    package, name = module.split(".")
    x = np.zeros(2, getattr(pytest.importorskip(package), name))
    store(x, 3.0, 40, ndrange=1, backend=lacking(cpu_device, float64=False))
    assert x.tolist() == [1.5, 40]


def test_the_host_computes_as_the_device_would(cpu_device):
    floats = ["a / n", "a // b", "a % b", "-a * b + n", "max(a, b)", "abs(b)", "a**2", "n / 7 + (n << 2)"]
    floats += [f"math.{name}(a)" for name in ("sqrt", "log", "asin", "erf", "gamma", "lgamma", "tanh")]
    floats += ["math.remainder(a, b)", "math.fmod(a, b)", "math.atan2(a, b)", "math.copysign(a, b)"]
    others = ["a < b", "a != b", "math.floor(b)", "round(a * n)", "math.isnan(a)", "int(n * b)"]
    arguments = {"a": 0.7, "b": -0.3, "n": 5}
    check_like_python([*(f"np.float32({text})" for text in floats), *others], arguments, 1)


def test_every_float16_converts_exactly(device):
    @ka.kernel
    def convert(halves: ka.Const, wide: ka.Const, singles, from_single, from_double):
        i = ka.index()
        singles[i] = halves[i]
        from_single[i] = np.float32(wide[i])
        from_double[i] = wide[i]

    halves = np.tile(np.arange(2**16, dtype=np.uint16).view(np.float16), 3)
    with np.errstate(all="ignore"):
        above = np.nextafter(halves, np.float16(np.inf)).astype(np.float64)
        ties = (halves + np.minimum(above, 65536)) / 2
        wide = ties * np.repeat([1, 1 + 2.0**-40, 1 - 2.0**-20], 2**16)
        wide[:4] = np.inf, -1e300, 1e-300, -0.0
        expected = [halves.astype(np.float32), wide.astype(np.float32).astype(np.float16), wide.astype("f2")]
    results = [np.zeros_like(array) for array in expected]
    convert(halves, wide, *results, ndrange=halves.size)
    for result, wanted in zip(results, expected, strict=True):
        np.testing.assert_array_equal(result, wanted)
        assert np.all((np.signbit(result) == np.signbit(wanted)) | np.isnan(wanted))


def test_division_and_square_root_are_correctly_rounded(device):
    if device.capabilities.gpu and not device.profile.exact_division:
        pytest.skip("the device does not offer it")

    @ka.kernel
    def divide(x: ka.Const, y: ka.Const, out):
        i = ka.index()
        out[0, i], out[1, i], out[2, i] = x[i] / y[i], math.sqrt(x[i]), x[i] / 3

    x, y = np.random.default_rng(0).uniform(1e-3, 1e3, (2, 2**16)).astype(np.float32)
    out = np.zeros((3, x.size), np.float32)
    divide(x, y, out, ndrange=x.size)
    np.testing.assert_array_equal(out, [x / y, np.sqrt(x), x / 3])


@ka.kernel(groupsize=(2, 3, 2, 4))
def through_any_space(x, y, out):
    i, local = ka.index(), ka.index(ka.Local)
    front, back = ka.shared(48, np.int64), ka.shared(48, np.int64)
    own = ka.private(48, np.int64)
    front[local], back[local], own[local] = 3000, 4000, 5000
    for _ in range(x[0]):
        front, back = back, front
        ka.synchronize()
    chosen = (x[i - local :], y[i - local :], front, own)[i % 4]
    out[i] = chosen[local] + (10, 20, 30)[i % 3]


@pytest.mark.parametrize("as_for_a_gpu", [False, True])
def test_pointers_into_several_spaces_need_no_generic_space(device, as_for_a_gpu):
    if as_for_a_gpu:
        device = lacking(device, gpu=True, group_extents=(64, 64, 2))
    shape = (4, 6, 2, 4)
    x, y = np.ones(1000, np.int64), np.full(1000, 2000)
    out = np.zeros(math.prod(shape), np.int64)
    through_any_space(x, y, out, ndrange=shape, backend=device)
    i = np.arange(out.size)
    np.testing.assert_array_equal(out, np.array([1, 2000, 4000, 5000])[i % 4] + 10 * (i % 3 + 1))
    inspection = through_any_space.inspect(x, y, out, ndrange=shape, backend=device)
    assert "GenericPointer" not in capabilities(inspection)


def test_constant_tables(device):
    squares, cubes = np.arange(10.0) ** 2, np.arange(7.0) ** 3

    def look_up(out):
        i = ka.index()
        out[i] = (squares if i % 2 else cubes)[i % 7] + squares[3]

    out = np.zeros(20)
    Kernel(look_up, Settings(options=Options(freeze_globals=True)))(out, ndrange=20)
    assert out.tolist() == [(i % 7) ** (3 - i % 2) + 9 for i in range(20)]


def test_loops_that_are_unrolled_or_split_by_sign(device):
    @ka.kernel
    def sums(x: ka.Const, starts: ka.Const, out):
        i = ka.index()
        total = 0
        for k in range(starts[i], starts[i] + 4):
            total += x[k]
        for k in range(6):
            if k == i:
                break
            for j in range(k):
                total = 2 * total + j
        out[i] = total

    x, starts, out = np.arange(20) ** 2, np.arange(-6, 3), np.zeros(9, np.int64)
    sums(x, starts, out, ndrange=9)
    expected = [x[np.arange(start, start + 4)].sum() for start in starts]
    for i in range(9):
        for j in (j for k in range(min(i, 6)) for j in range(k)):
            expected[i] = 2 * expected[i] + j
    assert out.tolist() == expected


def test_loop_conditions_that_are_merged(device):
    def walk(value, step, limit):
        steps = 0
        while steps < limit and value * value < 900 and not (value == 11 or value == -7):
            steps, value = steps + 1, value + step
        return 100 * value + steps

    def count_down(steps):
        while steps != 0 and 12 // steps != 3:  # the division must stay behind its test
            steps -= 1
        return steps

    expressions = ["walk(i - 20, i - 9, limit)", "count_down(i % 7)"]
    check_like_python(expressions, {"limit": 6}, 40, functions=(walk, count_down))


def test_indices_become_floats_whatever_their_size(device):
    @ka.kernel
    def convert(out):
        i = ka.index()
        out[i, 0], out[i, 1], out[i, 2] = i - 3, (i - 3) * 2**31, np.uint64(i - 3)

    out, numbers = np.zeros((8, 3)), np.arange(8) - 3
    convert(out, ndrange=8)
    np.testing.assert_array_equal(out.T, [numbers, numbers * 2**31, numbers.astype(np.uint64)])


def test_a_kernel_may_have_any_name(device):
    def größe(x):
        tile = ka.shared(2, x.dtype)
        tile[ka.index(ka.Local)] = ka.index()
        ka.synchronize()
        x[ka.index()] = tile[1 - ka.index(ka.Local)]

    x = np.zeros(200_000, np.int64)
    ka.kernel(groupsize=2)(größe)(x, ndrange=x.size)
    np.testing.assert_array_equal(x, np.arange(x.size) ^ 1)


def test_what_kills_llvm_is_a_compile_error(cpu_device, monkeypatch):
    write = compiler.write_module
    fatal = "  %bad = call i32 @llvm.read_register.i32(metadata !0)\n  ret void"
    monkeypatch.setattr(compiler, "write_module", lambda *args: write(*args).replace("  ret void", fatal))
    x = np.zeros(4, np.int16)
    with pytest.raises(ka.CompileError, match="test_modules") as caught:
        increment(x, ndrange=4)
    assert caught.value.log and caught.value.log not in str(caught.value)
    monkeypatch.undo()
    increment(x, ndrange=4)
    assert x.tolist() == [1] * 4


def test_the_emitter_is_replaced_when_it_dies(cpu_device):
    emitter.start()
    emitter._server.kill()
    x = np.zeros(4, np.uint8)
    increment(x, ndrange=4)
    assert x.tolist() == [1] * 4


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_the_emitter_ends_with_its_parent():
    code = "from numba_ka.targets.opencl import emitter as e; import os; e.start(); print(e._server.pid)"
    pid = int(subprocess.check_output([sys.executable, "-u", "-c", code + "; os._exit(0)"]))

    def running():
        try:
            with open(f"/proc/{pid}/stat") as status:
                return status.read().rpartition(")")[2].split()[0] != "Z"
        except OSError:
            return False

    deadline = time.monotonic() + 30
    while running() and time.monotonic() < deadline:
        time.sleep(0.05)
    assert not running()
