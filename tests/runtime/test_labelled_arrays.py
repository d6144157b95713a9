"""pandas' and xarray's objects as arguments."""

import numpy as np
import pytest

import numba_ka as ka
from tests.runtime.support import Counting

pd = pytest.importorskip("pandas")
xr = pytest.importorskip("xarray")
eq = np.testing.assert_array_equal


@ka.kernel
def copy(source, target):
    target[ka.indices()] = source[ka.indices()]


def two_blocks():
    frame = pd.DataFrame({"a": [1.0, 2, 3]})
    frame["b"] = [4.0, 5, 6]
    return frame


def labelled():
    return xr.DataArray(np.arange(6.0).reshape(3, 2), {"x": [7.0, 8, 9]}, ("x", "y"))


def test_they_are_read_by_position(backend):
    series, grid = pd.Series([1.0, 2, 3], index=[2, 0, 1]), np.arange(6.0).reshape(3, 2)
    sources = [series, series * 2, series[::-1], pd.Index([4.0, 5, 6]), pd.DataFrame(grid), two_blocks()]
    for source in [*sources, labelled(), labelled().T, labelled().x, labelled().variable]:
        out = np.zeros(source.shape)
        copy(source, out, ndrange=out.shape)
        eq(out, np.asarray(source))


def test_a_write_reaches_a_data_array(backend):
    dataset = labelled().to_dataset(name="heat")
    for value in (1.0, 2.0):
        copy(np.full(2, value), dataset.heat[1], ndrange=2)
        eq(dataset.heat, [[0, 1], [value, value], [4, 5]])


@pytest.mark.parametrize(
    ("make", "problem"),
    [
        (lambda: pd.Series([1.0, 2]), "is read-only.*copies on write"),
        (lambda: pd.Index([1.0, 2]), "is read-only"),
        (lambda: labelled().x, "is read-only"),
        (two_blocks, "only be exported as a copy"),
        (lambda: pd.DataFrame({"a": [1], "b": [0.5]}), r"several dtypes \(int64, float64\)"),
        (lambda: pd.Series([1, None], dtype="Int64"), "pandas' own dtype Int64"),
        (lambda: pd.Series([1, 2], dtype="category"), "pandas' own dtype category"),
        (lambda: pd.Series([[], []]), "holds Python objects"),
        (lambda: pytest.importorskip("dask") and labelled().chunk(1), r"\.load\(\)"),
        (lambda: labelled().to_dataset(name="heat"), "pass its variables"),
    ],
)
def test_a_write_that_would_be_lost_is_refused(make, problem):
    target = make()
    if "copies on write" in problem and target.values.flags.writeable:
        pytest.skip("this pandas lets a Series be written")
    shape = getattr(target, "shape", (1,))
    with pytest.raises(ka.LaunchError, match=f"argument 'target' .*{problem}"):
        copy(np.zeros(shape), target, ndrange=shape)


def test_a_warm_launch_makes_the_same_checks():
    backend, source = Counting(), np.ones((3, 2))
    for _ in range(2):
        copy(source, labelled(), ndrange=(3, 2), backend=backend)
    with pytest.raises(ka.LaunchError, match="read-only"):
        copy(source, xr.DataArray(np.broadcast_to(source, (3, 2))), ndrange=(3, 2), backend=backend)


def test_a_bound_launch_follows_their_memory():
    series, frame, array = pd.Series([1.0, 2]), two_blocks(), labelled()
    outputs = [np.zeros(x.shape) for x in (series, frame, array)]
    bound = [
        copy.bind(x, out, ndrange=out.shape) for x, out in zip((series, frame, array), outputs, strict=True)
    ]
    twin = series[:]  # so that pandas copies on the next write
    series[0], frame.loc[1, "b"], array.data = -1, -2, -array.data
    for launch, source, out in zip(bound, (series, frame, array), outputs, strict=True):
        launch()
        eq(out, source)
    assert len(twin) == 2
    series[2] = 0
    with pytest.raises(ka.LaunchError, match="bind it again"):
        bound[0]()


def test_algorithms_and_tools_take_them():
    series = pd.Series([3.0, 1, 2])
    assert ka.algorithms.reduce(lambda a, b: a + b, series, init=0.0) == 6
    array = labelled()
    ka.autotune(copy, np.ones((3, 2)), array, ndrange=(3, 2), groupsizes=[(1, 2), (2, 2)])
    eq(array, labelled())
    ka.copyto(array, 5)
    eq(array, 5)
