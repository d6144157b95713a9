"""What reaches the host from a kernel: prints, exceptions and bounds errors."""

import numpy as np
import pytest

import numba_ka as ka

from .support import define, kernel_from, marked_line


def test_printed_text(backend, capsys):
    @ka.kernel(groupsize=8)
    def talk(f: ka.Const, u: ka.Const):
        i = ka.index()
        ka.print("%d {} \\ é", i, -(2**40) * i, i > 3, f[i], i / 3, u[i])
        if i % 5 == 0:
            print("fifth", i)
        if i == 2:
            print()

    f = np.float32([0.5, -0.0, np.inf, np.nan, 2.25] * 4)
    talk(f, np.full(20, 2**64 - 1, np.uint64), ndrange=20)
    expected = [f"%d {{}} \\ é {i} {-(2**40) * i} {i > 3} {f[i]} {i / 3} {2**64 - 1}" for i in range(20)]
    expected += ["", *(f"fifth {i}" for i in range(0, 20, 5))]
    assert sorted(capsys.readouterr().out.splitlines()) == sorted(expected)


def test_print_never_changes_a_result(backend, capsys):
    @ka.kernel(groupsize=16)
    def pascal(rows, loud: ka.Static):
        i = ka.index()
        for depth in range(1, i % 6 + 1):
            above = 0
            for k in range(depth + 1):
                if loud:
                    ka.print(i, depth)
                rows[i, k], above = rows[i, k] + above, rows[i, k]

    triangle = [[1], [1, 1], [1, 2, 1], [1, 3, 3, 1], [1, 4, 6, 4, 1], [1, 5, 10, 10, 5, 1]]
    for loud in (False, True):
        rows = np.tile([1, 0, 0, 0, 0, 0], (30, 1))
        pascal(rows, loud, ndrange=30)
        assert [list(filter(None, row)) for row in rows.tolist()] == triangle * 5
        assert len(capsys.readouterr().out.splitlines()) == loud * 5 * (2 + 5 + 9 + 14 + 20)


class OutOfFuel(Exception):
    pass


@ka.function
def burn(fuel):
    if fuel < 0:
        raise OutOfFuel("tank is empty")


# Defined from text, out of reach of pytest's rewriting of `assert`.
refuse_seven = ka.function(define("def check(v): assert v != 7, 'no sevens'")["check"])


def test_assert_in_a_module_that_pytest_has_rewritten(backend):
    @ka.kernel
    def positive(x):
        assert x[ka.index()] > 0, "must be positive"
        assert 0 < len(x) < 10 and x.size
        x[ka.index()] = 0

    x = np.ones(3)
    positive(x, ndrange=3)
    with pytest.raises(AssertionError, match="must be positive"):
        positive(x, ndrange=3)


def test_exceptions_reach_the_host_with_the_item_and_hang_nothing(backend):
    @ka.kernel(groupsize=32)
    def fussy(x):
        i = ka.index()
        for _ in range(2):
            refuse_seven(x[i])
            ka.synchronize()
            burn(x[i])
            if ka.group.max(x[i]) == 9:
                raise ZeroDivisionError
        x[i] = 1

    for value, error, text in [(7, AssertionError, "no sevens"), (-1, OutOfFuel, "tank is empty")]:
        x = np.zeros(1300, np.int64)
        x[1237] = value
        with pytest.raises(error, match=text) as caught:
            fussy(x, ndrange=x.size)
        assert "1237" in "\n".join([str(caught.value), *getattr(caught.value, "__notes__", ())])
    with pytest.raises(ZeroDivisionError):
        fussy(np.full(1300, 9), ndrange=1300)  # every item raises
    x = np.zeros(1300, np.int64)
    fussy(x, ndrange=x.size)
    assert x.all()


def test_boundscheck(backend):
    @ka.kernel(groupsize=8, boundscheck=True)
    def probe(m, case, k):
        tile, own = ka.shared(4, np.int64), ka.private(4, np.int64)
        if ka.index() != 5:
            return
        if case == 0:
            m[0, k] = 1  # axis
        elif case == 1:
            m[1, 0] = m[k, 1]  # load
        elif case == 2:
            m[0, :4][k] = 1  # view
        elif case == 3:
            tile[k] = 1  # shared
        elif case == 4:
            own[k] = 1  # private
        else:
            ka.atomic.add(m, (0, k), 1)  # atomic

    for case, mark in enumerate(["axis", "load", "view", "shared", "private", "atomic"]):
        for index in (4, -5, 2**32):
            m = np.zeros((4, 4), np.int64)
            with pytest.raises(ka.BoundsError, match=f"(?s)probe.*line {marked_line(mark)}"):
                probe(m, case, index, ndrange=8)
            assert not m.any()
        for index in (3, -4):
            probe(m, case, index, ndrange=8)


@pytest.mark.only_on("debug", "python")
def test_bounds_are_always_checked(backend):
    with pytest.raises(ka.BoundsError):
        kernel_from("x", ["x[i] = 1"])(np.zeros(9)[:8], ndrange=9)
