"""Frozen dataclasses, jitclass instances, records and methods' instances, as arguments and constants."""

import dataclasses
import functools
import pickle
from typing import NamedTuple

import numba
import numpy as np
import pytest
from numba.experimental import jitclass

import numba_ka as ka
from tests.conformance.support import check_expressions, kernel_from

eq = np.testing.assert_array_equal
frozen = dataclasses.dataclass(frozen=True)


@dataclasses.dataclass(frozen=True, order=True, slots=True)
class Vector:
    x: float
    y: float = 0.5

    def __add__(self, other):
        return Vector(self.x + other.x, y=self.y + other.y)

    def __call__(self, t):
        return self.x + t * self.y


@frozen
class Body:
    GRAVITY = 10
    lid = None

    at: Vector
    masses: np.ndarray
    name: str = "stone"

    @property
    def height(self):
        return self.at.y

    def weight(self, i, scale=1):
        return self.GRAVITY * self.masses[i] * scale

    @staticmethod
    def half(value):
        return value / 2

    @classmethod
    def gravity(cls):
        return cls.GRAVITY


@dataclasses.dataclass(frozen=True, kw_only=True)
class Spring(Body):
    _k: np.float32
    size: ka.Static = 3
    rest: ka.Const = None
    log: list = dataclasses.field(default_factory=list)

    @functools.cached_property
    def double(self):
        return 2 * self._k

    @ka.kernel
    def pull(self, x, factor=1):
        x[ka.index()] += factor * self._k * self.masses[ka.index()]


def spring(k=2, **fields):
    return Spring(Vector(1.0, 4.0), np.arange(4.0), _k=np.float32(k), **fields)


def test_dataclasses_behave_as_in_python(backend):
    names = {"Vector": Vector, "Body": Body, "replace": dataclasses.replace}
    names |= {"UP": Vector(0.0, 1.0), "AXES": (Vector(1.0, 0.0), Vector(0.0, 2.0))}
    arguments = {"s": spring(), "pair": (1, Vector(2.0, 3.0))}
    expressions = [
        *("s.at.x + s.masses[i]", "s.height", "s.weight(i, scale=2)", "s.half(i)", "s.gravity()", "s.double"),
        *("s.name == 'stone'", "s.lid is None", "s.rest is None", "s._k", "(s.at + pair[1]).y", "s.at(i)"),
        *("Vector(1.0 * i).y", "(UP + Vector(y=1.0, x=1.0 * i)).x", "AXES[i % 2].y", "replace(s.at, y=i).y"),
        *("s.at == Vector(1.0 * i, 4.0)", "s.at != UP", "Vector(1.0 * i, 5.0) < s.at", "s.at == None"),
        *("isinstance(s, Body)", "isinstance(s, tuple)", "type(UP) is Vector", "hasattr(s, 'height')"),
        *("hasattr(s, 'count')", "bool(s)", "(UP if i else s.at).y", "s.masses[: s.size].sum()"),
    ]
    scope = names | arguments
    expected = {e: np.array([eval(e, dict(scope, i=i)) for i in range(4)]) for e in expressions}
    setup = ["room = ka.private(s.size, np.int32)", "room[0] = 0"]
    check_expressions(expected, arguments, 4, setup, names)


def test_an_algorithm_takes_a_dataclass_as_its_function(backend):
    for y in (2.0, 3.0):
        eq(ka.algorithms.map(Vector(1.0, y), np.arange(3.0)), 1 + y * np.arange(3))


def test_matching_and_printing(backend, capsys):
    lines = ["match v:", "    case Vector(x, y=3.0):", "        print(v, x)"]
    kernel_from("v", lines, {"Vector": Vector})(Vector(2.0, 3.0), ndrange=1)
    assert capsys.readouterr().out == "Vector(x=2.0, y=3.0) 2.0\n"


def test_each_launch_reads_the_fields(backend):
    write = kernel_from("s", ["s.masses[i] = s.at.y + i + (s.name == 'stone')"])
    device = ka.backend(backend)
    for y, name in [(1.0, "stone"), (2.0, "stone"), (3.0, "clay"), (4, "clay"), (5.0, "stone")]:
        body = Body(Vector(0.0, y), device.zeros(3), name)
        write(body, ndrange=3)
        eq(ka.to_numpy(body.masses), y + np.arange(3) + (name == "stone"))


def test_a_changed_method_is_noticed(backend, monkeypatch):
    read, out = kernel_from("s, out", ["out[0] = s.weight(1)"]), np.zeros(1)
    for change, expected in [({}, 10), ({"GRAVITY": 3}, 3), ({"weight": lambda self, i: -i}, -1)]:
        for name, value in change.items():
            monkeypatch.setattr(Body, name, value)
        read(spring(), out, ndrange=1)
        assert out[0] == expected


@frozen
class Checked:
    value: float

    def __post_init__(self):
        assert self.value > 0


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("out[0] = len(s.log)", "the field `Spring.log` is a list"),
        ("out[0] = s.missing", "Spring has no attribute `missing`. Its fields are: at, masses"),
        ("s.at = s.at", "cannot assign `at`"),
        ("s.rest[0] = 1", "`s.rest` is declared ka.Const"),
        ("out[0] = s[0].x", "Spring does not support"),
        ("out[0] = len(s.at)", "Vector does not support len"),
        ("x, y = s.at", "Vector does not support unpacking"),
        ("out[0] = len(s.at * 2)", "Vector does not support"),
        ("out[0] = s.at == (1.0, 4.0)", "Vector does not support"),
        ("out[0] = s == s", "Spring does not support"),
        ("out[0] = Checked(1.0).value", "making a Checked does more"),
        ("out[0] = Spring(s.at, out, _k=1).size", "default_factory of `log`"),
    ],
)
def test_what_python_would_not_do_is_refused(line, message):
    refused = kernel_from("s, out", [line], {"Checked": Checked, "Spring": Spring})
    with pytest.raises(ka.CompileError, match=message):
        refused(spring(rest=np.ones(1)), np.zeros(1), ndrange=1, backend="cpu")


def test_refused_arguments_are_named():
    write = kernel_from("s", ["s.masses[i] = 0"])
    with pytest.raises(ka.LaunchError, match=r"'s.masses' is read-only"):
        write(Body(Vector(0.0), np.broadcast_to(1.0, 2)), ndrange=1, backend="cpu")
    with pytest.raises(ka.LaunchError, match=r"'s' is a Loose.*frozen=True"):
        write(dataclasses.make_dataclass("Loose", ["masses"])(np.ones(1)), ndrange=1, backend="cpu")


def test_a_dataclass_that_is_an_array_is_taken_as_one():
    @frozen
    class Wrapped:
        memory: np.ndarray
        __array_interface__ = property(lambda self: self.memory.__array_interface__)

    x = np.zeros(2)
    kernel_from("x", ["x[i] = 3"])(Wrapped(x), ndrange=2, backend="cpu")
    eq(x, 3)


@functools.cache
def particles_class():
    link = numba.deferred_type()
    fields = {"step": numba.float32, "_x": numba.float64[:], "limit": numba.optional(numba.int8)}

    @jitclass(fields | {"pair": numba.types.UniTuple(numba.uint8, 2), "next": numba.optional(link)})
    class Particles:
        def __init__(self, x):
            self.step, self._x, self.limit, self.next = 0.1, x, None, None
            self.pair = np.uint8(0), np.uint8(1)

        @property
        def third(self):
            return self.step / np.float32(3)

        def move(self, i):
            self._x[i] += self.third + self.twice(self.pair[1])
            if self.limit is not None:
                self._x[i] = min(self._x[i], self.limit)

        @staticmethod
        def twice(value):
            return 2 * value

    link.define(Particles.class_type.instance_type)
    return Particles


@pytest.mark.slow
def test_a_jitclass_is_read_at_each_launch(backend):
    move = kernel_from("p", ["p.move(i)"])
    x, expected = np.arange(3.0), np.arange(3.0)
    particles = particles_class()(x)
    particles.next = particles
    for step, limit in [(0.1, None), (0.7, None), (0.2, 7), (0.3, 8)]:
        particles.step, particles.limit = step, limit
        move(particles, ndrange=3)
        expected = np.minimum(expected + (np.float32(step) / np.float32(3) + np.float32(2)), limit or np.inf)
        np.testing.assert_allclose(x, expected, rtol=1e-7)
    for line, message in [("p.step = 1", "cannot assign `step`"), ("p.next.move(i)", "deferred type")]:
        with pytest.raises(ka.CompileError, match=message):
            kernel_from("p", [line])(particles, ndrange=1)


EVENT = np.dtype([("name", "U3"), ("code", "S5"), ("when", "M8[s]"), ("size", "f4"), ("at", "i2", 2)])


def events():
    return np.array([(f"n{n}", b"abcde"[n:], n * 10**8, n / 2, (n, -n)) for n in range(4)], EVENT)


def test_a_record_is_an_argument_that_can_be_written(backend):
    update = kernel_from("r, out", ["out[0] = r.size + r['at'][1]", "r.size += 1"])
    table, out = events(), np.zeros(1)
    own = table[3].copy()
    for record, expected in [(table[1], -0.5), (table[1], 0.5), (table[2], -1), (own, -1.5), (own, -0.5)]:
        update(record, out, ndrange=1)
        assert out[0] == expected
    update.bind(table[0], out, ndrange=1)()
    ka.autotune(update, table[0], out, ndrange=1, groupsizes=[1])
    ka.testing.compare(update, table[0], out, ndrange=1, backends=[backend, "cpu"])
    eq(table["size"], [1, 2.5, 2, 1.5])


def test_text_and_time_fields_are_carried_along(backend):
    source, target = events(), np.zeros(4, EVENT)
    lines = ["held = ka.private(1, a.dtype)", "held[0] = a[i]", "b[3 - i] = held[0]", "a[i].size *= 2"]
    kernel_from("a, b", lines)(source, target, ndrange=4)
    eq(target, events()[::-1])
    expected = events()
    expected["size"] *= 2
    eq(source, expected)


@pytest.mark.parametrize("line", ["a[i].when = 0", "x = a.name[i]", "x = a[i]['code']", "print(a[i].when)"])
def test_touching_a_text_or_time_field_is_refused(line):
    with pytest.raises(ka.CompileError, match=r"the field '(when|name|code)' has dtype"):
        kernel_from("a", [line])(events(), ndrange=1, backend="cpu")


class Shift(NamedTuple):
    amount: int

    @ka.kernel
    def apply(self, x):
        x[ka.index()] += self.amount


def fill(x, value):
    x[ka.index()] = value


class Simulation:
    gain = 1

    def __init__(self, state):
        self.state, self.dt, self.history, self.owner = state, 0.5, [], self
        self._fields, self._make = 3, 2  # names that a named tuple keeps for itself

    def rate(self):
        return self.gain * self.dt * (self._fields - self._make)

    @ka.kernel
    def step(self):
        self.state[ka.index()] += self.rate()

    held = ka.kernel(fill)
    outside = staticmethod(ka.kernel(fill))
    inside = ka.kernel(staticmethod(fill))

    @ka.kernel
    @classmethod
    def reset(cls, x):
        x[ka.index()] = cls.gain


def test_kernels_as_methods(backend):
    x, s = np.zeros(4), spring()
    s.pull(x, ndrange=4)
    spring(3).pull(x, factor=2, ndrange=4)
    s.pull.compile(x, ndrange=4)
    s.pull.bind(x, ndrange=4)()
    Spring.pull(s, x, ndrange=4)
    pickle.loads(pickle.dumps(s.pull))(x, ndrange=4)
    Shift(1).apply(x, ndrange=4)
    assert "Spring" in s.pull.inspect(x, ndrange=4).typed
    assert ka.autotune(s.pull, x, ndrange=4, groupsizes=[256]) == 256
    ka.testing.compare(s.pull, x, ndrange=4, backends=[backend, "cpu"])
    eq(x, 14 * np.arange(4) + 1)


def test_self_may_be_any_object(backend):
    simulation, total = Simulation(ka.backend(backend).zeros(2)), 0
    for changes, rate in [({}, 0.5), ({}, 0.5), ({"dt": 2.0}, 2), ({"gain": 3}, 6), ({"gain": 4}, 8)]:
        vars(simulation).update(changes)
        simulation.step(ndrange=2)
        eq(ka.to_numpy(simulation.state), total := total + rate)
    ka.autotune(simulation.step, ndrange=2, groupsizes=[128, 256])
    eq(ka.to_numpy(simulation.state), total)


def test_a_kernel_without_self_takes_no_instance(backend):
    simulation, x = Simulation(None), np.zeros(2)
    for value, kernel in enumerate([simulation.held, simulation.outside, simulation.inside], 2):
        kernel(x, value, ndrange=2)
        eq(x, value)
    simulation.reset(x, ndrange=2)
    eq(x, 1)


def test_a_slot_may_be_filled_between_launches(backend):
    class Counter:
        __slots__ = ("extra", "start")

        @ka.kernel
        def read(self, out):
            out[0] = self.start + (self.extra if hasattr(self, "extra") else 0)

    counter, out = Counter(), np.zeros(1)
    counter.start = 1
    for _ in range(3):
        counter.read(out, ndrange=1)
    assert out[0] == 1
    counter.extra = 2
    counter.read(out, ndrange=1)
    assert out[0] == 3
    assert counter.read == counter.read != Counter().read


def test_a_plain_subclass_of_a_frozen_dataclass_is_watched(backend):
    @dataclasses.dataclass(frozen=True)
    class Frozen:
        a: float

    class Open(Frozen):
        b = 1.0

    settings, out = Open(10.0), np.zeros(1)

    @ka.kernel
    def read(out):
        out[0] = settings.a + settings.b

    for b in (1.0, 2.0, 3.0):
        for _ in range(2):
            read(out, ndrange=1)
        assert out[0] == 10 + b
        settings.b = b + 1
