"""mypy accepts a user's kernel, and finds mistakes in one."""

import re
import sys

import numpy as np
import pytest

import numba_ka as ka
from tests.product.support import ROOT, python, require

SOURCE = """
from typing import Any, assert_type

import numpy as np
from numpy.typing import NDArray

import numba_ka as ka

Floats = NDArray[np.float32]


@ka.function
def halve(value: float) -> float:
    return value / 2


@ka.kernel(groupsize=64)
def good(x: ka.Const[Floats], out: Floats, n: ka.Static[int]) -> None:
    assert_type(x, Floats)
    assert_type(n, int)
    assert_type(ka.index(ka.Local), int)
    assert_type(halve(1.0), float)
    assert_type(ka.group.sum(1.0), float)
    i, j = ka.indices()
    tile = ka.shared((n, n), x.dtype)
    tile[i, j] = x[i, j] + ka.random.uniform(1, i) + ka.subgroup.sum(x[i, j])
    ka.synchronize()
    ka.atomic.add(out, (i, j), tile[j, i])


@ka.kernel
def bad(x: ka.Const[Floats]) -> None:
    ka.index(0)  # wrong
    ka.syncronize()  # wrong
    ka.shared(64)  # wrong
    halve("one")  # wrong
    x.shpae  # wrong


x = np.ones((8, 8), np.float32)
good(x, x, 8, ndrange=x.shape, backend=ka.backend("cpu"))
good(x, x, 8, ndrange=(range(1, 7), 8), groupsize=ka.autotune(good, x, x, 8, ndrange=x.shape))
assert_type(ka.autotune(good, x, x, 8, ndrange=64, groupsizes=[32, 64]), int)
assert_type(good.inspect(x, x, 8, ndrange=64).asm, str)
ka.algorithms.sum(x)
ka.testing.compare(good, x, x, 8, ndrange=x.shape)
good(x, x, 8, ndrange=8 / 2)  # wrong
"""


def test_mypy_understands_a_kernel(tmp_path):
    require("mypy")
    (tmp_path / "user.py").write_text(SOURCE)
    options = "--strict", "--follow-imports=silent", "--config-file", ROOT / "pyproject.toml"
    output = python("-m", "mypy", *options, "user.py", cwd=tmp_path, status=1, MYPYPATH=str(ROOT))
    wrong = {number for number, line in enumerate(SOURCE.splitlines(), 1) if line.endswith("# wrong")}
    assert set(map(int, re.findall(r"user.py:(\d+): error", output))) == wrong, output


@pytest.mark.skipif(sys.version_info < (3, 14), reason="annotations are evaluated at once")
def test_annotations_may_name_what_only_type_checkers_import():
    @ka.function
    def halve(value: Unimported):  # noqa: F821
        return value / 2

    @ka.kernel
    def kernel(x: ka.Const[Unimported], out: Unimported):  # noqa: F821
        out[ka.index()] = halve(x[ka.index()])

    x, out = np.ones(4), np.zeros(4)
    ka.testing.compare(kernel, x, out, ndrange=4, backends=["cpu", "debug"])
    kernel(x, out, ndrange=4, groupsize=ka.autotune(kernel, x, out, ndrange=4, groupsizes=[2]))
    assert out.tolist() == [0.5] * 4
