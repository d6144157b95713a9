"""Every fast path takes a launch only if the general path would give it the same code."""

import dataclasses
import random
from functools import cache
from types import SimpleNamespace

import numpy as np
import pytest

import numba_ka as ka
from numba_ka.interface import conditions, fit
from numba_ka.interface.arrays import ArrayView
from numba_ka.interface.base import Executable
from numba_ka.interface.conditions import Condition
from numba_ka.ir.program import Facts
from numba_ka.specialization import ArraySpec, argument_parameters
from numba_ka.targets.cpu.native import library
from numba_ka.targets.cuda import arrays, driver, fast_path
from numba_ka.targets.cuda.backend import CudaBackend
from numba_ka.targets.cuda.kernel_abi import varies
from tests.runtime import short_axes
from tests.runtime.support import Recorder

MEMORY = np.zeros(4096, np.uint8)


def body(a: ka.Const, b: ka.Const, c, number):
    pass


class Host(Recorder):
    """Logs a specialisation for each launch, by way of the native guard."""

    def __init__(self, wide_alignment):
        super().__init__()
        self.wide_alignment = wide_alignment


class Device(Host):
    """The same, by way of the fast path that CUDA generates, here for NumPy arrays."""

    variant, general_variant = CudaBackend.variant, CudaBackend.general_variant
    accumulates = False

    def build(self, request):
        return DeviceExecutable(self, request)


class DeviceExecutable(Executable):
    device, fire = SimpleNamespace(closed=False, reopened=False, index=0, queue=None), None

    def __init__(self, target, request):
        parameters = argument_parameters(request.specialization.arguments)
        super().__init__(
            request.name, Facts(tuple(parameters), {}, (), True, 0, 0, accumulates=target.accumulates)
        )
        self.backend, self.request = target, request
        self.varying = [parameter for parameter in parameters if parameter.role in ("data", "value")]
        self.host_inputs = sorted((p for p in parameters if p.type != "ptr"), key=varies)
        self.compute = bytes  # so an order ends in what the host would compute from

    def submit(self, orders, *_):
        self.backend.log.append((self.request.specialization, self.request.variant, orders))

    def launch(self, launch):
        self.backend.general_launches += 1
        self.submit([launch.pack([*self.varying, *self.host_inputs])])

    def prefixes(self, launch):
        return [b""]

    def route(self, launch):
        return SimpleNamespace(direct=None)

    def shortcut(self, launch):
        return fast_path.make_shortcut(self, launch)


@pytest.fixture(params=[(Host, 0), (Host, 16), (Device, 16)], ids=["cpu", "cpu-wide", "cuda"])
def target(request, monkeypatch):
    form = "{0}.shape, {0}.strides, {0}.dtype"
    family = arrays.Family("{0}.ctypes.data", form, lambda array, _: ArrayView.of_numpy(array))
    monkeypatch.setattr(arrays, "family_of", lambda array: family)
    monkeypatch.setattr(driver, "device_count", lambda: 1)
    kind, wide_alignment = request.param
    return kind(wide_alignment)


def random_array(rng):
    shape = rng.choices([0, 1, 2, 3, 4, 2**30], [1, 4, 6, 6, 6, 1], k=2)
    packed = [(4 * shape[1], 4), (4, 4 * shape[0])]
    strides = rng.choice([*packed * 3, (32, 4), (-32, 4), (24, 4), (32, 8), (0, 4), (34, 6), (16, -4)])
    if 2**30 in shape:
        strides = (0, 0)
    return np.ndarray(
        shape,
        rng.choice("ffffffi"),
        MEMORY,
        128 + rng.choice([1, 2, 4, 8, *[16] * 4]) * rng.randrange(100),
        strides,
    )


def test_a_fast_path_agrees_with_the_general_path(target):
    rng, kernel = random.Random(14), ka.kernel(body)
    target.accumulates = True
    numbers = [0, 5, -1, 2**31, 2**63, *map(np.int8, (-3, 3)), *map(np.uint64, (3, 2**40, 2**63)), 0.5, True]
    ndranges = [(16, 16), (32, 16), (3, 7), (3, 9), (range(-1, 15), 16), (range(2, 18), 16), (2**20, 2**20)]
    makers = [random_array] * 3 + [lambda rng: rng.choice(numbers), lambda rng: rng.choice(ndranges)]
    rounds, picks = 400, [make(rng) for make in makers]
    for _ in range(rounds):
        # One change at a time, so that there is always a fast path that nearly fits.
        position, trial = rng.randrange(len(picks)), picks.copy()
        trial[position] = makers[position](rng)
        kernel(*trial[:-1], ndrange=trial[-1], backend=target)
        kernel.bind(*trial[:-1], ndrange=trial[-1], backend=target)()
        assert target.log[-2] == target.log[-1]
        picks = trial if rng.random() < 0.1 else picks
    general_launches = target.general_launches - rounds * isinstance(target, Device)
    assert 0.1 * rounds < general_launches < 0.9 * rounds


def test_the_conditions_agree_with_numpy():
    rng = random.Random(15)
    for x, y in ((random_array(rng), random_array(rng)) for _ in range(500)):
        views = {(0,): ArrayView.of_numpy(x), (1,): ArrayView.of_numpy(y)}
        specs = tuple(fit.array_spec(view, False, 0) for view in views.values())
        assert specs[0].layout == ("C" if x.flags.c_contiguous else "F" if x.flags.f_contiguous else "A")
        assert x.size == 0 or x.ctypes.data % specs[0].alignment == 0
        assert bool(fit.overlapping_pairs(specs, views)) == np.may_share_memory(x, y)


@dataclasses.dataclass(frozen=True)
class SpecWithExtents(ArraySpec):
    extents: tuple[int, ...]


@pytest.fixture
def one_more_condition(monkeypatch):
    row = Condition("extents", short_axes.short_extent, int, per_axis=True)
    monkeypatch.setattr(conditions, "OF_ARRAYS", (*conditions.OF_ARRAYS, row))
    monkeypatch.setattr(fit, "ArraySpec", SpecWithExtents)
    # What this process has worked out from the table so far.
    monkeypatch.setattr(fit, "_ask", cache(fit._ask.__wrapped__))
    monkeypatch.setattr(library.library(), "addresses", library.source().load())


def test_a_new_condition_reaches_every_path(target, one_more_condition):
    kernel = ka.kernel(lambda x: None)
    for shape in [(10, 3), (20, 3), (10, 4), (20, 3), (10, 4), (10, 9), (30, 7)]:
        kernel(MEMORY[: np.prod(shape)].reshape(shape), ndrange=1, backend=target)
        assert target.specialization.arguments[0].extents == (0, shape[1] if shape[1] <= 4 else 0)
    assert target.general_launches == 3


def rows(*shape, order="C"):
    return np.ndarray(shape, np.uint8, MEMORY, order=order)


def fixed(target):
    return {(role, *path, axis): size for (role, _, path, axis), size in target.specialization.sizes}


def test_the_sizes_that_become_constants(target):
    def body(x, table: ka.Const):
        pass

    for x, table, ndrange, expected in [
        (rows(9, 3), rows(5), 999, {}),
        (rows(9, 3), rows(5), 1000, {("shape", 0, 1): 3, ("shape", 1, 0): 5}),
        (rows(9, 65), rows(1), 1000, {}),
        (rows(3, 9, order="F"), rows(65), 1000, {("shape", 0, 0): 3}),
        (
            rows(9, 4)[:, 2::-1],
            rows(99),
            1000,
            {("shape", 0, 1): 3, ("stride", 0, 0): 4, ("stride", 0, 1): -1},
        ),
        (rows(9, 300)[:, :70], rows(99), (32, 32, 3), {("ndrange", 1): 32, ("ndrange", 2): 3}),
    ]:
        ka.kernel(body)(x, table, ndrange=ndrange, backend=target)
        assert fixed(target) == expected


def test_small_launches_share_one_version_and_one_fast_path(target):
    kernel = ka.kernel(lambda x: None)
    for width in range(1, 40):
        kernel(rows(7, width), ndrange=7, backend=target)
    kernel(rows(7, 65), ndrange=5000, backend=target)
    assert target.general_launches == 1
    kernel(rows(7, 3), ndrange=5000, backend=target)
    assert fixed(target) == {("shape", 0, 1): 3}
    kernel(rows(7, 3), ndrange=7, backend=target)
    assert fixed(target) == {}


def test_a_size_that_keeps_changing_stops_being_a_constant(target):
    kernel = ka.kernel(lambda x: None)
    for _ in range(2):
        for width in range(2, 30):
            kernel(rows(7, width, 3), ndrange=5000, backend=target)
            assert fixed(target) == {("shape", 0, 2): 3} | ({("shape", 0, 1): width} if width < 6 else {})
    assert target.general_launches == 5
    kernel(rows(7, 9, 4), ndrange=5000, backend=target)
    assert fixed(target) == {}
