"""What @njit code that launches keeps alive, caches and pickles, and what it costs those who have none."""

import copy
import gc
import pickle
import weakref

import numba
import numpy as np
import pytest

import numba_ka as ka
from tests.njit.support import add, repeat_add
from tests.runtime.support import run_script

OTHER = """
import numba_ka as ka

@ka.function
def far(v):
    return v + 1

@ka.kernel
def fill(x):
    x[0] = far(10)
"""
CACHED = """
import warnings
import numba, numpy as np, numba_ka as ka
from other import far, fill

@ka.function
def near(v):
    return v + 100

@ka.function
def by_way_of(v):
    return far(v)

x = np.zeros(1, int)
bound = fill.bind(x, ndrange=1)

@numba.njit(cache=True)
def own_file():
    return near(0)

@numba.njit(cache=True)
def other_file():
    return by_way_of(0)

@numba.njit(cache=True)
def passed(helper):
    return helper(0)

@numba.njit(cache=True)
def launches(kernel, x):
    kernel(x, ndrange=1)
    return x[0]

@numba.njit(cache=True)
def repeats(x):
    x[0] = 0
    bound()
    return x[0]

for function, *args in (own_file,), (other_file,), (passed, far), (launches, fill, x), (repeats, x):
    with warnings.catch_warnings(record=True) as caught:
        result = function(*args)
    print(result, len(function.stats.cache_hits), "Cannot cache" in str([w.message for w in caught]))
"""


def test_a_site_keeps_none_of_its_arrays():
    out, x = np.zeros(3), np.ones(3)[::-1]  # a layout of its own, so that the site is new
    repeat_add(out, x, 1.0, 3)
    references = weakref.ref(out), weakref.ref(x)
    del out, x
    assert [reference() for reference in references] == [None, None]


def test_a_bound_launch_lives_as_long_as_code_that_can_reach_it():
    def make():
        out = np.zeros(2)
        bound = add.bind(out, np.ones(2), ndrange=2)
        inner = numba.njit(lambda: bound())
        outer = numba.njit("void()")(lambda: inner())
        outer()
        inner = bound = None
        return outer, weakref.ref(out)

    outer, out = make()
    gc.collect()
    outer()
    assert out().tolist() == [2, 2]
    del outer
    for _ in range(3):  # Numba lets go in finalizers
        gc.collect()
    assert out() is None


@pytest.mark.slow
def test_a_bound_launch_in_a_typed_list_is_kept():
    out = np.zeros(2)
    launches = numba.typed.List([add.bind(out, np.ones(2), factor, ndrange=2) for factor in (1.0, 10.0)])
    gc.collect()
    numba.njit(lambda launches: [launch() for launch in launches] and None)(launches)
    assert out.tolist() == [11, 11]
    reference = weakref.ref(out)
    del launches, out
    gc.collect()
    assert reference() is None


def test_a_bound_launch_is_copied_but_not_pickled():
    bound = add.bind(np.zeros(2), np.ones(2), ndrange=2)
    assert copy.deepcopy([bound]) == [bound]
    with pytest.raises(TypeError, match="pass the kernel and its arguments"):
        pickle.dumps(bound)


@pytest.mark.slow
def test_a_caller_is_pickled_with_its_kernel(tmp_path):
    @ka.function
    def double(v):
        return 2 * v

    @ka.kernel
    def fill(x, v):
        x[ka.index()] = double(v)

    run = numba.njit(lambda x: fill(x, double(3), ndrange=x.size))
    run(np.zeros(2))
    script = f"import pickle, numpy\npickle.loads({pickle.dumps(run)})(x := numpy.zeros(2))\nprint(*x)"
    assert run_script(tmp_path / "load.py", script) == "12.0 12.0\n"


@pytest.mark.slow
def test_numbas_cache_is_right_or_says_no(tmp_path):
    (tmp_path / "other.py").write_text(OTHER)
    first = run_script(tmp_path / "cached.py", CACHED).splitlines()
    assert first == ["100 0 False", "1 0 True", "1 0 True", "11 0 True", "11 0 True"]
    (tmp_path / "other.py").write_text(OTHER.replace("v + 1", "v + 20"))
    second = run_script(tmp_path / "cached.py").splitlines()
    assert second == ["100 1 False", "20 0 True", "20 0 True", "30 0 True", "30 0 True"]


@pytest.mark.slow
@pytest.mark.parametrize("imports", ["numba, numba_ka as ka", "numba_ka as ka, numba"])
def test_either_may_be_imported_first(tmp_path, imports):
    script = f"""
        import sys, numpy as np, {imports}

        @ka.kernel
        def fill(x):
            x[0] = 5

        numba.njit(lambda: 1)()
        print([name for name in sys.modules if ".njit_" in name or "call_site" in name])
        numba.njit(lambda x: fill(x, ndrange=1))(x := np.zeros(1))
        print(*x)
    """
    assert run_script(tmp_path / "order.py", script) == "[]\n5.0\n"
