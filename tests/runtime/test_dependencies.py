"""No change goes unseen, in memory or through the disk, and equal values never compile twice."""

import collections
import dataclasses
import enum
import functools
import math
import os
import sys
import textwrap
import types
from typing import NamedTuple

import numba
import numpy as np
import pytest
from numba.extending import intrinsic, overload

import numba_ka as ka
from numba_ka import algorithms
from numba_ka.dependencies import observed
from numba_ka.dependencies.trace import Table
from tests.product.support import require
from tests.runtime.support import Counting, run_script

OVERLOAD = "def f(): pass\ndef read(): return f()\n@overload(f)\ndef _():\n v = {}\n return lambda: v\n"
MEMBER = "class E(enum.Enum):\n A = 1\n {}\n"

# Each defines `read`, which gives the last value that `change` got. By default, `change` rebinds VALUE.
WAYS_TO_READ = {
    "global": "def read(): return VALUE",
    "nested attribute": "def read(): return package.settings.VALUE",
    "module chosen by a branch": "def read(): return (settings if ka.index() == 0 else settings).VALUE",
    "module passed on": "@ka.function\ndef get(m): return m.VALUE\ndef read(): return get(settings)",
    "computed name": "START = 'VAL'\ndef read(): return getattr(settings, START + 'UE')",
    "module's __getattr__": "settings.__getattr__ = lambda name: box['v'] + 0.0\nread = lambda: settings.any",
    "hasattr": """
        def change(v): settings.late = 1; v == 1 or delattr(settings, "late")
        def read(): return 1 if hasattr(settings, "late") else 2""",
    "library's attribute": "def change(v): patch(math, 'tau', v)\ndef read(): return math.tau",
    "shadowed built-in": """
        def change(v): globals()["abs"] = lambda x: 2; v == 2 or globals().pop("abs")
        def read(): return abs(-1)""",
    "inherited class attribute": "class C(Settings): pass\ndef read(): return C.VALUE",
    "class attribute that comes to hide another": """
        class Base: v = 1
        class C(Base): pass
        def change(v): C.v = 2; v == 2 or delattr(C, "v")
        def read(): return C.v""",
    "metaclass": """
        class M(type): v = property(lambda cls: box["v"])
        class C(metaclass=M): pass
        def read(): return C.v""",
    "metaclass's __getattr__": """
        class M(type): __getattr__ = lambda cls, name: box[name]
        class C(metaclass=M): pass
        def read(): return C.v""",
    "class that is indexed": "class C: __class_getitem__ = lambda c, k: box[k]\ndef read(): return C['v']",
    "closure": """
        def make(v):
            def change(new): nonlocal v; v = new
            return lambda: v, change
        read, change = make(0)""",
    "code": """
        def read(): pass
        def change(v): read.__code__ = (lambda: 1).__code__ if v == 1 else (lambda: 2).__code__""",
    "default": "def read(v=0): return v\ndef change(v): read.__defaults__ = (v,)",
    "keyword default": "def read(*, v=0): return v\ndef change(v): read.__kwdefaults__['v'] = v",
    "function as a default": "def read(f=ka.function(lambda: VALUE)): return f()",
    "nested function": "def read():\n def inner(): return VALUE\n return inner()",
    "njit function": "@numba.njit(locals={'v': numba.int32})\ndef read():\n v = VALUE\n return v",
    "vectorize": "f = numba.vectorize(lambda x: x * VALUE)\ndef read(): return f(1)",
    "tuple of helpers": "TABLE = (ka.function(lambda: VALUE),)\ndef read(): return TABLE[0]()",
    "partial": "read = functools.partial(lambda a: a, a=0)\ndef change(v): read.keywords['a'] = v",
    "enum attribute": MEMBER.format("") + "def change(v): E.A.v = v\ndef read(): return E.A.v",
    "enum property": MEMBER.format("v = property(lambda e: box['v'] + 0.0)") + "def read(): return E.A.v",
    "enum method": MEMBER.format("def get(e): return VALUE") + "def read(): return E.A.get()",
    "enum operator": MEMBER.format("def __add__(e, n): return box['v'] + n") + "def read(): return E.A + 0",
    "named tuple's property": """
        class P(NamedTuple): a: int; b = property(lambda p: VALUE)
        def read(): return P(1).b""",
    "named tuple's default": """
        P = collections.namedtuple("P", "a")
        def change(v): P.__new__.__defaults__ = (v,)
        def read(): return P().a""",
    "named tuple's new operator": """
        P = collections.namedtuple("P", "a")
        def change(v): P.__len__ = lambda p: 2; v == 2 or delattr(P, "__len__")
        def read(): return len(P(0))""",
    "overload's implementation": OVERLOAD.format("0").replace("lambda: v", "lambda: VALUE"),
    "overload's dict": OVERLOAD.format("box['v']"),
    "overload's nested list": OVERLOAD.format("ROWS['a'][0]")
    + "ROWS = {'a': [0]}\ndef change(v): ROWS['a'][0] = v",
    "overload's array": OVERLOAD.format("float(A[0])") + "A = np.zeros(2)\nchange = A.fill",
    "overload's object": OVERLOAD.format("config.twice() / 2")
    + "@dataclasses.dataclass\nclass Config:\n v: int\n def twice(c): return 2 * c.v\n"
    + "config = Config(0)\ndef change(v): config.v = v",
    "overload's dict with attributes": OVERLOAD.format("box.v")
    + "class Box(dict): __getattr__ = dict.__getitem__\nbox = Box()",
    "overload's long chain": OVERLOAD.format("chain and box['v']")
    + "chain = functools.reduce(lambda rest, _: [rest], range(2000), [])",
    "overload's computed name": OVERLOAD.format("getattr(settings, 'value'.upper())"),
    "overload's environment": OVERLOAD.format("int(os.environ['TEST_VALUE'])")
    + "def change(v): setenv('TEST_VALUE', str(v))",
    "intrinsic's long dict": """
        box.update(dict.fromkeys(range(100)))
        @intrinsic
        def f(typing):
            return numba.int64(), lambda context, *_: context.get_constant(numba.int64, box["v"])
        def read(): return f()""",
}
# Another process could not recognise a plain class, or what Numba compiles itself.
ONLY_IN_MEMORY = ("class", "vectorize", "intrinsic")


@pytest.fixture
def define(monkeypatch, tmp_path):
    """Makes a module from source, with `read` and `change`."""
    monkeypatch.setenv("KA_CACHE_DIR", str(tmp_path))

    def define(source):
        user, settings, package = map(types.ModuleType, ("user", "settings", "package"))
        monkeypatch.setitem(sys.modules, "user", user)
        package.settings = settings
        modules = (collections, dataclasses, enum, functools, math, os, numba, settings, package)
        vars(user).update({module.__name__: module for module in modules}, ka=ka, np=np, box={})
        vars(user).update(overload=overload, intrinsic=intrinsic, NamedTuple=NamedTuple)
        vars(user).update(Settings=type("Settings", (), {}), setenv=monkeypatch.setenv)
        user.patch = monkeypatch.setattr

        def change(value):
            user.VALUE = settings.VALUE = user.Settings.VALUE = user.box["v"] = value

        user.change = change
        exec(textwrap.dedent(source), vars(user))
        return user

    return define


@pytest.mark.parametrize("way", WAYS_TO_READ)
def test_a_changed_value_is_used_by_the_next_launch(define, way):
    user, backend, x = define(WAYS_TO_READ[way]), Counting(), np.zeros(1)
    read = user.read

    def store(x):
        x[0] = read()

    kernel = ka.kernel(store)
    for value in (1, 2, 1):
        user.change(value)
        for _ in range(2):
            kernel(x, ndrange=1, backend=backend)
            assert x[0] == value
        assert kernel._state.fresh()
    assert backend.compiles == 2
    if not any(word in way for word in ONLY_IN_MEMORY):
        for value in (2, 1):
            user.change(value)
            ka.kernel(store)(x, ndrange=1, backend=backend)
            assert x[0] == value and backend.compiles == 2


@pytest.mark.parametrize(
    ("way", "argument", "expression"),
    [
        ("global", "read", "given()"),
        ("partial", "read", "given()"),
        ("overload's dict", "f", "given()"),
        ("enum property", "E.A", "given.v"),
        ("named tuple's property", "P(1)", "given.b"),
    ],
)
def test_reads_through_an_argument_are_watched_but_bind_keeps_them(define, way, argument, expression):
    user = define(textwrap.dedent(WAYS_TO_READ[way]) + f"\ndef store(x, given): x[0] = {expression}")
    kernel, given, x = ka.kernel(user.store), eval(argument, vars(user)), np.zeros(1)
    user.change(1)
    bound = kernel.bind(x, given, ndrange=1)
    for value in (1, 1, 2, 2):
        user.change(value)
        kernel(x, given, ndrange=1)
        assert x[0] == value
    bound()
    assert x[0] == 1


def test_equal_closures_share_a_compile():
    def times(n):
        return lambda x: n * x

    @ka.kernel(cache=False)
    def apply(x, f, g):
        x[0] = f(1) + 10 * g(1)

    backend, x, two = Counting(), np.zeros(1), times(2)
    for a, b in [(2, 3), (3, 2), (2, 3), (3, 2)]:
        apply(x, times(a), times(b), ndrange=1, backend=backend)
        assert x[0] == a + 10 * b
    assert backend.compiles == 2
    for other, expected in [(two, 22), (times(3), 32), (two, 22)]:
        apply(x, two, other, ndrange=1, backend=backend)
        assert x[0] == expected


def test_a_back_end_without_the_front_end_depends_on_all_that_it_could_read(recorder):
    kernel = ka.kernel(lambda f: None)
    for factor in (2, 3, 2, 3, 2.0):
        kernel((lambda n: lambda x: n * x)(factor), ndrange=1)
    assert len(recorder.requests) == 3


def test_a_deleted_global_is_noticed_and_an_unrelated_one_is_not(define):
    user, x = define("@ka.kernel\ndef store(x): x[0] = VALUE"), np.zeros(1)
    user.change(1)
    user.store(x, ndrange=1)
    user.OTHER = 1
    assert user.store._state.fresh()
    del user.VALUE
    with pytest.raises(ka.CompileError, match="VALUE"):
        user.store(x, ndrange=1)


def test_warm_launches_do_not_ask_an_overload_again(define):
    user, x = define(OVERLOAD.format("asked.append(1) or box['v']") + "asked = []"), np.zeros(1)
    user.change(5)
    read = user.read

    @ka.kernel
    def store(x):
        x[0] = read()

    for _ in range(3):
        store(x, ndrange=1)
        store(x.astype("f4"), ndrange=1)
    assert x[0] == 5 and len(user.asked) == 2


@pytest.mark.parametrize("source", ["box", "os.environ"])
def test_an_overload_that_makes_an_intrinsic_compiles_once_for_each_answer(monkeypatch, source):
    box, backend, x = {}, Counting(), np.zeros(1, np.int64)

    def read():
        raise NotImplementedError

    look_up = (lambda: box["KA_TEST_V"]) if source == "box" else (lambda: os.environ["KA_TEST_V"])

    @overload(read)
    def choose():
        value = int(look_up())

        @intrinsic
        def constant(typingctx):
            return numba.int64(), lambda context, *_: context.get_constant(numba.int64, value)

        return lambda: constant()

    @ka.kernel
    def store(x, function):
        x[0] = function()

    for value in (3, 3, 3, 4, 4):
        box["KA_TEST_V"] = str(value)
        monkeypatch.setenv("KA_TEST_V", str(value))
        store(x, lambda: read(), ndrange=1, backend=backend)
        assert x[0] == value
    assert backend.compiles == 2


def test_only_the_users_own_reads_are_watched():
    @ka.kernel
    def add(x):
        x[ka.index()] = abs(x[0] ** 2j) + ka.group.sum(x[0]) + x.max()

    add(np.ones(1), ndrange=1)
    tests = sorted(test for test, _ in add._state._watches.values())
    assert tests == ["'abs' not in {}", "{}.__code__ is {}", "{}['ka'] is {}"]


def test_the_dtype_of_a_map_follows_what_its_function_reads(define):
    user = define(WAYS_TO_READ["module's __getattr__"].replace(" + 0.0", ""))
    for value in (2, 2.5):
        user.change(value)
        result = algorithms.map(lambda x: x * user.read(), np.arange(3))
        np.testing.assert_array_equal(result, np.arange(3) * value, strict=True)


def test_a_table_drops_its_oldest_values():
    table, functions = Table(2), list(map(lambda n: lambda: n, range(3)))
    for function in functions:
        with observed.recording([function]) as recording:
            table.add("key", recording.trace, observed.closure_variable(function, 0) or "zero")
    assert table.find("key", functions[:1]) is None
    assert [table.find("key", [function]).value for function in functions[1:]] == [1, 2]


def test_a_new_process_replays_the_reads_without_numba(tmp_path):
    source = """
        import collections, enum, math, os, sys
        import numpy as np
        import numba_ka as ka
        import settings

        class Metal(enum.Enum):
            IRON = 0
            density = property(lambda _: float(os.environ["DENSITY"]))

        Pair = collections.namedtuple("Pair", "a b", defaults=[3])

        @ka.kernel
        def read(out, name: ka.Static, metal, f):
            assert metal == Metal.IRON and isinstance(Pair(0), Pair)
            out[0], out[1], out[2] = getattr(settings, name), metal.density, f(Pair(0).b)
            out[3] = ka.group.sum(np.float32(math.sqrt(out[2]))) + np.clip(out[:1].mean(), 0, 0)

        out = np.zeros(4)
        read(out, "gravity", Metal.IRON, lambda x: x * x, ndrange=1)
        print(*out, "numba" in sys.modules)
    """
    script = tmp_path / "main.py"
    for gravity, density, compiles in [(9, 7, True), (2, 7, True), (2, 8, True), (9, 7, False)]:
        (tmp_path / "settings.py").write_text(f"gravity = {gravity}")
        shown = run_script(script, source, DENSITY=str(density), KA_CACHE_DIR=str(tmp_path / "cache"))
        assert shown == f"{gravity}.0 {density}.0 9.0 3.0 {compiles}\n"


def test_autoreload_updates_imported_kernels_and_helpers(tmp_path):
    require("IPython")
    source = '''
        import os, pathlib, time
        from IPython.core.interactiveshell import InteractiveShell

        MODEL = """
        import numba_ka as ka
        SCALE = {}
        @ka.function
        def helper(): return {}
        @ka.kernel(groupsize={})
        def fill(x): x[0], x[1], x[2] = SCALE, {}, ka.groupsize()[0]
        """

        def save(*values, edits=[]):
            edits.append(values)
            path = pathlib.Path(__file__).with_name("model.py")
            path.write_text(MODEL.format(*values))
            os.utime(path, (time.time() + 5 * len(edits),) * 2)

        shell = InteractiveShell.instance()
        save(1, 1, 1, 1)
        shell.run_cell("%load_ext autoreload\\n%autoreload 2")
        shell.run_cell("import numpy as np, numba_ka as ka; from model import fill, helper")
        shell.run_cell("x = np.zeros(4, int)")
        shell.run_cell("@ka.kernel\\ndef own(x): x[3] = helper()")
        for values in [(1, 1, 1, 1), (2, 1, 1, 1), (2, 3, 1, 1), (2, 3, 4, 5)]:
            save(*values)
            shell.run_cell("fill(x, ndrange=1); own(x, ndrange=1); print(*x)")
    '''
    shown = run_script(tmp_path / "main.py", source, IPYTHONDIR=str(tmp_path / "ipython"))
    assert shown.splitlines() == ["1 1 1 1", "2 1 1 1", "2 1 1 3", "2 5 4 3"]
