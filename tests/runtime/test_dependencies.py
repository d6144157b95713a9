"""No rebinding goes unseen, and equal values never compile twice."""

import enum
import functools
import textwrap
import types
from typing import NamedTuple

import numba
import numpy as np
import pytest
from numba.extending import overload

import numba_ka as ka
from numba_ka.runtime.dependencies import Snapshot, freshness_check

WAYS_TO_READ = {
    "global": "def read(): return VALUE",
    "attribute": "def read(): return settings.VALUE",
    "nested attribute": "def read(): return package.settings.VALUE",
    "module in a local": "def read():\n m = settings\n return m.VALUE",
    "module chosen by a branch": "def read(): return (settings if ka.index() == 0 else settings).VALUE",
    "module passed on": "@ka.function\ndef get(m): return m.VALUE\ndef read(): return get(settings)",
    "class attribute": "def read(): return Settings.VALUE",
    "nested function": "def read():\n def inner(): return VALUE\n return inner()",
    "helper of a helper": "@ka.function\ndef deep(): return VALUE\ndef read(): return deep()",
    "njit function": "@numba.njit\ndef deep(): return VALUE\ndef read(): return deep()",
    "tuple of helpers": "TABLE = (ka.function(lambda: VALUE),)\ndef read(): return TABLE[0]()",
    "default": "def read(f=ka.function(lambda: VALUE)): return f()",
    "overload": "def f(): pass\n@overload(f)\ndef _(): return lambda: VALUE\ndef read(): return f()",
    "partial": "f = functools.partial(lambda a: a * VALUE, a=1)\ndef read(): return f()",
    "enum method": "class E(enum.Enum):\n A = 1\n def get(e): return VALUE\ndef read(): return E.A.get()",
    "named tuple": "class P(NamedTuple):\n a: int\n b = property(lambda p: VALUE)\ndef read(): return P(1).b",
}


def define(source):
    """A namespace with `read`, and a function that rebinds each place where it may find VALUE."""
    settings, package = types.ModuleType("settings"), types.ModuleType("package")
    package.settings = settings
    holder = type("Settings", (), {})
    namespace = {"ka": ka, "numba": numba, "overload": overload, "__name__": "user"}
    namespace |= {"settings": settings, "package": package, "Settings": holder}
    namespace |= {"functools": functools, "enum": enum, "NamedTuple": NamedTuple}

    def rebind(value):
        namespace["VALUE"] = settings.VALUE = holder.VALUE = value

    rebind(1)
    exec(textwrap.dedent(source), namespace)
    return namespace, rebind


@pytest.mark.parametrize("way", WAYS_TO_READ)
def test_a_rebound_value_is_used_by_the_next_launch(way):
    namespace, rebind = define(WAYS_TO_READ[way])
    read = ka.function(namespace["read"])

    @ka.kernel
    def store(x):
        x[0] = read()

    x = np.zeros(1)
    for value in (1, 1, 2, 1):
        rebind(value)
        store(x, ndrange=1)
        assert x[0] == value
    assert len(set(store._versions._executables.values())) == 2


def test_a_function_argument_is_watched_and_bind_keeps_the_old_value():
    @ka.kernel
    def store(x, f):
        x[0] = f()

    namespace, rebind = define("read = lambda: VALUE")
    x = np.zeros(1)
    store(x, namespace["read"], ndrange=1)
    bound = store.bind(x, namespace["read"], ndrange=1)
    rebind(2)
    store(x, namespace["read"], ndrange=1)
    assert x[0] == 2
    bound()
    assert x[0] == 1


def test_equal_functions_share_a_compile(recorder):
    kernel = ka.kernel(lambda f: None)
    for factor in (2, 3, 2, 3, 2.0):
        kernel((lambda n: lambda x: n * x)(factor), ndrange=1)
    assert len(recorder.requests) == 3


def test_cells_code_defaults_and_shadowed_builtins_are_watched():
    def make():
        n = 1

        def read(a=1, *, b=1):
            return abs(n + a + b)

        return read

    changes = [
        lambda f: setattr(f.__closure__[0], "cell_contents", 2),
        lambda f: setattr(f, "__defaults__", (2,)),
        lambda f: f.__kwdefaults__.update(b=2),
        lambda f: setattr(f, "__code__", f.__code__.replace(co_firstlineno=1)),
        lambda f: f.__globals__.update(abs=min),
    ]
    for change in changes:
        original = make()
        read = types.FunctionType(original.__code__, {}, "read", original.__defaults__, original.__closure__)
        read.__kwdefaults__ = {"b": 1}
        before = Snapshot(read)
        fresh = freshness_check([before])
        assert fresh()
        change(read)
        assert not fresh()
        assert Snapshot(read).fingerprint.digest != before.fingerprint.digest


def test_a_deleted_global_is_noticed_and_an_unrelated_one_is_not():
    namespace, _ = define("def read(): return VALUE + read()")
    fresh = freshness_check([Snapshot(namespace["read"])])
    namespace["OTHER"] = 1
    assert fresh()
    del namespace["VALUE"]
    assert not fresh()


@pytest.mark.parametrize(
    "value", [object(), [1], np.zeros(1), type("Local", (), {}), numba.vectorize(lambda x: x)]
)
def test_what_another_process_cannot_recognise_has_no_digest(value):
    assert Snapshot(lambda: value).fingerprint.digest is None


def test_library_functions_and_plain_values_have_a_digest():
    values = (np.sqrt, np.float32, numba.int32, ValueError, ka.Local, np.dtype("f4"), range(3), 1j)
    assert Snapshot(lambda: (values, np.linalg.norm, ka.atomic.add, ka.group.sum, print)).fingerprint.digest


def test_numbas_own_overloads_are_not_dependencies():
    def add(a, b):
        return abs(a) + b

    assert {key for _, key in Snapshot(add).watches} == {"__code__", "abs"}


def test_an_assert_that_pytest_rewrote_is_still_cached_on_disk():
    def check(x):
        assert x[0] > 0

    assert Snapshot(check).fingerprint.digest


def test_the_methods_of_a_named_tuple_argument_are_watched():
    class Particle(NamedTuple):
        mass: float

        def weight(self):
            return self.mass * gravity

    @ka.kernel
    def weigh(out, particle):
        out[0] = particle.weight()

    out = np.zeros(1)
    for gravity in (10, 10, 2):
        weigh(out, Particle(3.0), ndrange=1)
        assert out[0] == 3 * gravity


def test_an_attribute_that_hasattr_missed_is_watched():
    class Settings:
        pass

    snapshot = Snapshot(lambda: hasattr(Settings, "late"))
    Settings.late = 1
    assert not freshness_check([snapshot])()
