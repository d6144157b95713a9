"""Arrays that a kernel reads from globals, closures, defaults and attributes."""

import collections
import dataclasses
import functools
import types

import numba
import numpy as np
import pytest

import numba_ka as ka
from tests.conformance.support import check_expressions, define, kernel_from

eq = np.testing.assert_array_equal
Tables = collections.namedtuple("Tables", "scale values")


@dataclasses.dataclass(frozen=True)
class Model:
    values: np.ndarray
    history: list

    def at(self, i):
        return self.values[i]


def reader_of(array):
    return lambda i: array[i]


def test_every_route_sees_each_change_with_one_compile(backend):
    arrays = [np.arange(4.0) + 10 * n for n in range(11)]
    module = types.ModuleType("tables")
    module.W = arrays[1]
    names = define(
        """
        @numba.njit
        def jitted(i):
            return IN_NJIT[i]

        @ka.function
        def defaulted(i, w=DEFAULT):
            return w[i]

        def build(captured):
            @ka.kernel(cache=False)
            def read(out, given):
                i = ka.index()
                out[0, i], out[1, i], out[2, i], out[3, i] = W[i], module.W[i], jitted(i), defaulted(i)
                out[4, i], out[5, i], out[6, i] = PAIR[1][i], NAMED.values[i], captured[i]
                out[7, i], out[8, i], out[9, i], out[10, i] = MODEL.at(i), held(i), given(i), method(i)

            return read
        """,
        numba=numba,
        module=module,
        W=arrays[0],
        IN_NJIT=arrays[2],
        DEFAULT=arrays[3],
        PAIR=(1, arrays[4]),
        NAMED=Tables(2, arrays[5]),
        MODEL=Model(arrays[7], []),
        held=functools.partial(lambda w, i: w[i], arrays[8]),
        method=Model(arrays[10], []).at,
    )
    read, given = names["build"](arrays[6]), reader_of(arrays[9])
    out = ka.backend(backend).zeros((11, 4))
    with ka.profile() as profile:
        for array in [*arrays, arrays[0]]:
            array[1:3] += 0.5
            read(out, given, ndrange=4)
            eq(ka.to_numpy(out), arrays)
        arrays[0] = names["W"] = -np.arange(4.0)
        arrays[9] = np.ones(4)
        read(out, reader_of(arrays[9]), ndrange=4)
        eq(ka.to_numpy(out), arrays)
    assert profile.rows[0].compiles == 1


def test_layouts_dtypes_and_ranks(backend):
    grid = np.arange(600, dtype=np.int32).reshape(100, 6)
    records = np.zeros(5, [("name", "U3"), ("flag", "u1"), ("mass", "f8"), ("at", "f4", 2)])
    records["mass"], records["at"] = np.arange(5) / 2, np.arange(10).reshape(5, 2)
    unaligned = np.zeros(41, np.uint8)[1:].view(np.float64)
    unaligned[:] = np.arange(5)
    names = {
        "GRID": grid,
        "TURNED": grid.T,
        "SPARSE": grid[::-3, 1::2],
        "SPREAD": np.broadcast_to(np.arange(6), (70, 6)),
        "EMPTY": np.zeros((0, 3)),
        "POINT": np.array(2.5),
        "HALVES": np.arange(5, dtype=np.float16),
        "FLAGS": np.arange(5) % 2 == 0,
        "ROOTS": 1j ** np.arange(5),
        "RECORDS": records,
        "RECORD": records[3],
        "OWN": records[2].copy(),
        "UNALIGNED": unaligned,
        "MATRIX": np.arange(25).reshape(5, 5).view(np.recarray),
        "BOTH": (grid[0], grid[1, :5]),
    }
    expressions = [
        *("GRID[i + 70, -1]", "TURNED[2, i]", "SPARSE[i, 1]", "SPREAD[69, i]", "len(EMPTY) + EMPTY.shape[1]"),
        *("POINT[()]", "HALVES[i]", "FLAGS[i]", "ROOTS[i]", "RECORDS[i]['mass']", "RECORDS['at'][i, 1]"),
        *("RECORD['mass']", "OWN['at'][1]", "UNALIGNED[i]", "MATRIX[i, i]", "GRID.size", "GRID[i].sum()"),
        *("BOTH[i % 2][i]", "len(BOTH[i % 2])", "(GRID if i else TURNED)[1, 2]", "len(SPARSE)"),
    ]
    expected = {e: np.array([eval(e, dict(names, i=i)) for i in range(5)]) for e in expressions}
    check_expressions(expected, {}, 5, names=names)


def test_rebinding_and_changes_of_form(backend):
    read = kernel_from("out", ["out[i] = W[-1 - i] + 1000 * len(W) + 100 * (W is None)"], {"W": None})
    names, out = read.py_func.__globals__, ka.backend(backend).zeros(2)

    def check():
        for _ in range(2):
            read(out, ndrange=2)
            eq(ka.to_numpy(out), names["W"][:-3:-1] + 1000.0 * len(names["W"]))

    with ka.profile() as profile:
        for length in (100, 10**5, 65):
            names["W"] = np.arange(length)
            check()
    assert sum(row.compiles for row in profile.rows) <= 1
    names["W"] = np.arange(4)
    check()
    names["W"].resize(7, refcheck=False)
    check()
    names["W"].dtype = np.int32
    check()


def test_a_long_extent_is_a_constant_where_a_small_array_needs_it(backend):
    names = define("doubled = lambda i: (2 * LONG)[-1 - i]", ROWS=np.arange(6000.0).reshape(-1, 3))
    read = kernel_from("x, out", ["out[i] = doubled(i) + ROWS[i + 1500] @ (x[i] + 1)"], names)
    x, out = np.arange(6.0).reshape(2, 3), np.zeros(2)
    for length in (70, 90, 70):
        names["LONG"] = np.arange(length)
        read(x, out, ndrange=2)
        eq(out, 2 * names["LONG"][:-3:-1] + (names["ROWS"][1500:1502] * (x + 1)).sum(1))


def test_the_library_may_call_a_function_that_holds_one(backend):
    table, out = np.zeros(4), np.zeros(4)
    combine = functools.partial(lambda w, a, b: a + b + w[0], table)
    total = kernel_from("out", ["out[i] = ka.group.reduce(1.0, combine)"], {"combine": combine}, groupsize=4)
    for step in (1, 2):
        table[:] = step
        total(out, ndrange=4)
        eq(out, 4 + 3 * step)
        eq(ka.algorithms.map(functools.partial(lambda w, k: w[k], table), np.arange(4)), table)


def test_a_bound_launch_keeps_the_contents(backend):
    table = np.arange(3.0)
    read = kernel_from("out", ["out[i] = W[i]"], {"W": table})
    for out in (np.zeros(3), ka.backend(backend).zeros(3)):
        before, bound = table.copy(), read.bind(out, ndrange=3)
        table += 5
        read(out, ndrange=3)
        eq(ka.to_numpy(out), before + 5)
        bound()
        eq(ka.to_numpy(out), before)


@pytest.mark.parametrize("length", [8, 2**16])
def test_a_global_that_is_also_written_is_read_as_it_was(backend, length):
    table, other = np.arange(float(length)), np.zeros(length)
    flip = kernel_from("out, spare", ["out[i] = W[7 - i] + 1"], {"W": table})
    for out, spare in [(other, None), (table, None), (other, other), (table, table)]:
        for _ in range(3):
            expected = table[7::-1] + 1
            flip(out, spare, ndrange=8)
            eq(out[:8], expected)


def test_a_kernel_with_no_other_array_blocks(backend, capsys):
    kernel_from("", ["print(W[1])"], {"W": np.arange(3) + 6})(ndrange=1)
    assert capsys.readouterr().out == "7\n"


def test_bounds_are_checked(backend):
    read = kernel_from("out", ["out[i] = W[i + 99]"], {"W": np.arange(100)}, boundscheck=True)
    with pytest.raises(ka.BoundsError, match="W"):
        read(np.zeros(2), ndrange=2)


@pytest.mark.parametrize(
    "line",
    [
        *("WEIGHTS[0] = 1", "WEIGHTS[1:][i] += 1", "ka.atomic.add(WEIGHTS, 0, 1)", "clear(WEIGHTS)"),
        *("WEIGHTS.fill(0)", "(WEIGHTS if i else out)[0] = 1", "MORE_WEIGHTS[0][0] = 1", "WEIGHTS_0.a = 1"),
    ],
)
def test_a_write_is_refused_by_name(line):
    names = define("def clear(x):\n x[0] = 0", WEIGHTS=np.ones(3), MORE_WEIGHTS=(np.ones(3),))
    names["WEIGHTS_0"] = np.zeros(1, [("a", "f8")])[0]
    with pytest.raises(ka.CompileError, match=r"WEIGHTS.* is global.*read-only"):
        kernel_from("out", [line], names)(np.zeros(1), ndrange=1, backend="cpu")


@pytest.mark.parametrize(
    ("value", "problem"),
    [
        (np.array([None]), "holds Python objects"),
        (np.ma.ones(2), "is a masked array"),
        (np.ones(2, ">f8"), "is byte-swapped"),
        (np.array(["a"]), "has dtype <U1"),
    ],
)
def test_an_array_that_no_kernel_takes_is_refused_by_name(value, problem):
    with pytest.raises(ka.CompileError, match=f"`W` {problem}"):
        kernel_from("out", ["out[i] = W[0]"], {"W": value})(np.zeros(1), ndrange=1, backend="cpu")


@pytest.mark.not_on("cpu", "debug", "python")
def test_a_device_gets_it_only_when_it_has_changed(backend):
    table = np.arange(1000.0)
    first = kernel_from("out", ["out[i] = W[i] * SIGN"], {"W": table, "SIGN": 1})
    second = kernel_from("out", ["out[i] = W[i] + 1"], {"W": table})
    out = ka.backend(backend).zeros(1000)

    def bytes_copied():
        with ka.profile() as profile:
            for kernel in (first, first, second, second):
                kernel(out, ndrange=1000)
        eq(ka.to_numpy(out), table + 1)
        return sum(row.bytes_copied for row in profile.rows)

    assert [bytes_copied(), bytes_copied()] == [8000, 0]
    table[-1] = -1
    assert bytes_copied() == 8000
    first.py_func.__globals__["SIGN"] = -1
    assert bytes_copied() == 0


def test_inspect_autotune_and_compare(backend):
    table = np.arange(64.0)
    read, out = kernel_from("out", ["out[i] = W[i]"], {"W": table}), np.zeros(64)
    assert "float64 array" in read.inspect(out, ndrange=64).typed
    assert ka.autotune(read, out, ndrange=64, groupsizes=[32]) == 32
    ka.testing.compare(read, out, ndrange=64, backends=[backend, "cpu"])
    assert not out.any()
