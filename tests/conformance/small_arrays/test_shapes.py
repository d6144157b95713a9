"""Extents that become constants, statements that take arrays, and what is refused."""

import numpy as np
import pytest

import numba_ka as ka
from tests.conformance.support import kernel_from

from .support import ITEMS, sample


def test_each_extent_that_is_needed_compiles_once(backend):
    @ka.kernel(cache=False)
    def centre(x, table, out):
        i = ka.index()
        if i < len(x):
            spare = np.zeros(len(table) // 2)
            spare[-1] = table[0]
            out[i] = x[i] - x[i].mean() + spare.sum()

    def compiles(rows, columns, entries):
        x, out = np.arange(rows * columns, dtype=float).reshape(rows, -1) ** 2, np.zeros((rows, columns))
        with ka.profile() as profile:
            for _ in range(3):  # the later ones take a fast path
                centre(x, np.full(entries, 0.5), out, ndrange=rows)
        np.testing.assert_allclose(out, x - x.mean(1, keepdims=True) + 0.5, atol=1e-9)
        return profile.rows[0].compiles

    launches = [(5, 3, 2), (6, 3, 2), (5, 2, 2), (7, 3, 2), (5, 2, 4), (9, 2, 2)]
    assert [compiles(*launch) for launch in launches] == [1, 0, 1, 0, 1, 0]


@pytest.mark.only_on("cpu")
def test_the_disk_cache_keeps_extents_apart(backend):
    def double(x):
        x[0] = x[0] * 2

    def compiles(length):
        x = np.ones((1, length))
        with ka.profile() as profile:
            ka.kernel(double)(x, ndrange=1)
        assert (x == 2).all()
        return profile.rows[0].compiles

    assert [compiles(length) for length in (3, 5, 2, 5, 3, 2)][3:] == [0, 0, 0]


def test_the_start_of_an_array_of_any_length(backend):
    @ka.kernel
    def head(x, out):
        out[0] = (x[:3] * 2).sum()

    out = np.zeros(1)
    for length in (2000, 2, 3000, 1025, 1):
        head(np.ones(length), out, ndrange=1)
        assert out[0] == 2 * min(length, 3)


def test_atomics_take_an_array(backend):
    @ka.kernel
    def deposit(v, grid, most, tickets, drawn):
        i = ka.index()
        ka.atomic.add(grid, (i % 2, 1), 2 * v[i])
        ka.atomic.add(grid[0, 0], ..., (1, 2, 3))
        ka.atomic.max(most, (), v[i])
        drawn[i] = ka.atomic.add(tickets, slice(None), np.array([1, 2]))

    v, grid, most = sample(3), np.zeros((2, 2, 3)), np.full(3, -np.inf)
    drawn = np.zeros((ITEMS, 2), np.int32)
    deposit(v, grid, most, np.zeros(2, np.int32), drawn, ndrange=ITEMS)
    expected = [[np.array([1, 2, 3]) * ITEMS, 2 * v[::2].sum(0)], [np.zeros(3), 2 * v[1::2].sum(0)]]
    np.testing.assert_allclose(grid, expected)
    np.testing.assert_array_equal(most, v.max(0))
    np.testing.assert_array_equal(np.sort(drawn, 0), np.outer(np.arange(ITEMS), [1, 2]))


def test_unpacking_and_printing(backend, capsys):
    def show(m, k):
        (a, b), (c, *rest) = m, k * 2
        text = f"a is {a}"
        a[0] = 9
        print(text, m, (b, 1), c, *rest, k > 1, np.arange(1024.0))

    m, k = np.float32([[0.1, 2], [3, 4]]), np.int32([1, 2, 3])
    show(m.copy(), k)
    expected = capsys.readouterr().out
    ka.kernel(show)(m, k, ndrange=1)
    assert capsys.readouterr().out == expected


@pytest.mark.parametrize(
    ("line", "message"),
    [("out[0] = long[i - 1 : i + 2] * 2", "reaches beyond"), ("out[0] = long[: i + 2] * v", "broadcast")],
)
def test_a_length_that_turns_out_wrong_is_an_error(backend, line, message):
    with pytest.raises(ValueError, match=message):
        kernel_from("out, long, v", [line])(np.zeros((1, 3)), np.ones(50), np.ones(3), ndrange=1)


def test_a_row_is_unpacked_only_into_as_many_names(backend):
    kernel = kernel_from("x", ["a, b, c = x[i]", "x[i, 0] = a + b + c"])
    kernel(x := np.ones((2, 3)), ndrange=2)
    assert x[:, 0].tolist() == [3, 3]
    for columns in (2, 4):
        with pytest.raises(ValueError, match="expected 3 values"):
            kernel(np.ones((2, columns)), ndrange=2)


REFUSED = {
    "out[:] = long + long": r"shape \(2000,\).*limit is 1,024.*loop",
    "np.zeros((40, 40))": r"shape \(40, 40\).*1,600 elements",
    "np.zeros(i)": "known at compile time",
    "np.arange(i)": "known at compile time",
    "np.zeros(-1)": "negative",
    "long[i:] * 2": r"known at compile time.*\(\?,\)",
    "v + m[:, 0]": r"\(3,\) and \(2,\) do not broadcast",
    "out[0] = m * 2": r"\(2, 3\) cannot be stored.*\(3,\)",
    "m @ m": r"\(2, 3\) and \(2, 3\) do not fit",
    "np.array([[1, 2], [3]])": r"one shape, not \(2,\) and \(1,\)",
    "np.array(k for k in range(3))": r"tuple\(\)",
    "np.array([k for k in range(i)])": "length of a comprehension must be known",
    "np.array([x for x in v if x > 0])": "length of a list must be known",
    "{x for x in v}": "set or dict",
    "a = [1.0]; a.append(2.0)": "list that changes",
    "a = [1.0]; a[0] = 2.0": "only to make an array",
    "np.cross(v, m[:, 0])": "three elements",
    "np.linalg.inv(m)": r"square matrix, not the shape \(2, 3\)",
    "m.sum(i)": "axis must be an integer that is known",
    "m.sum(2)": "no axis 2",
    "v[v > 0]": "np.where",
    "m[[0, 1], [0, 1]]": "one array",
    "np.modf(v, v, v)": "one array",
    "np.add(v, v, out=np.arange(3))": "gives floats",
    "m.T.ravel()[0] = 1": "may be a copy",
    "long.reshape(2, -1).T.ravel()": "needs a C-contiguous array",
    "out[0, 0] = (v, 1) == (v, 1)": "np.array_equal",
    "out[0, 0] = 1.0 in (v, v)": "np.array_equal",
    "total = v if i else 0; out[0] = total": "start as an array",
    "max(v, 0)": "np.maximum",
    "math.sqrt(v)": "np.sqrt",
    "ka.group.broadcast(v, 0)": r"tuple\(\)",
    "np.linspace(v, 1, 2)": "from a number to a number",
    "np.linalg.qr(m)": "does not have.*cholesky",
    "out[0, 0] = 1 if v > 0 else 2": r"\.any\(\)",
    "a = np.array([1, 2, 3]); a += v": "in place with floats",
    "a = [1.0]; a += v": "only to make an array",
    "np.diag(m)[0] = 1": "diagonal.*read-only",
    "out[0] = np.array([1j, 0, 0])": "complex",
}


@pytest.mark.only_on("cpu")
@pytest.mark.parametrize("line", REFUSED)
def test_refusals_name_the_line_and_the_cause(backend, line):
    kernel = kernel_from("out, long, v, m", [line])
    with pytest.raises(ka.CompileError, match=f"(?s){REFUSED[line]}") as caught:
        kernel(np.zeros((1, 3)), np.ones(2000), np.ones(3), np.ones((2, 3)), ndrange=1)
    assert caught.value.location[0].line == 3
