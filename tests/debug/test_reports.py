"""What a report says, and the back end's other duties."""

import pickle
import warnings
from collections import namedtuple
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numba import types
from numba.extending import intrinsic

import numba_ka as ka
from tests.debug.planted import CASES

Pair = namedtuple("Pair", "source target")


@ka.kernel(groupsize=(2, 4))
def spread(pair, row, column):
    r, c = ka.indices()
    if (r, c) == (3, 6):
        pair.target[1:][row, column] = 1
    if (r, c) == (12, 1):
        pair.target[0, 0] = pair.source[5, 2]


def launch_spread(row):
    matrix = np.zeros((4, 6))
    spread(Pair(matrix.T, matrix), row, 5, ndrange=(range(3, 13), 7), backend="debug")
    return matrix


def test_a_race_names_both_sides_in_the_terms_of_the_arguments():
    with pytest.raises(ka.RaceError) as caught:
        launch_spread(1)
    error = pickle.loads(pickle.dumps(caught.value))
    write, read = error.accesses
    assert (write.kind, write.array, write.index, write.shape) == ("write", "pair.target", (2, 5), (4, 6))
    assert (write.item, write.group, write.local) == ((3, 6), (0, 1), (0, 2))
    assert (read.kind, read.array, read.index, read.shape) == ("read", "pair.source", (5, 2), (6, 4))
    assert (read.item, read.group, read.local) == ((12, 1), (4, 0), (1, 1))
    assert read.location[-1].line == write.location[-1].line + 2
    for part in ("pair.target[1:][row, column] = 1", "`pair.source[5, 2]`", "overlap", "two launches"):
        assert part in str(error)


def test_launches_are_independent_also_on_several_threads():
    def outcome(row):
        try:
            return launch_spread(row).sum()
        except ka.RaceError:
            return "race"

    with ThreadPoolExecutor(4) as threads:
        assert list(threads.map(outcome, [1, 2] * 20)) == ["race", 1] * 20


def test_inspect_shows_the_checked_code():
    matrix = np.zeros((4, 6))
    assert "ka_touch" in spread.inspect(Pair(matrix, matrix), 1, 5, ndrange=(2, 4), backend="debug").llvm


@pytest.mark.parametrize(
    ("name", "remedy"),
    [
        ("the slots of absent items", "full_groups=True"),
        ("read after write in shared memory", r"Put ka.synchronize\(\) between"),
        ("no fence", r"ka.fence\(\)"),
        ("no guard under full_groups, in a helper", "rounded up"),
        ("a record's field", r"`x\[\d+\]\['value'\]`"),
    ],
)
def test_a_report_fits_its_cause(name, remedy):
    with pytest.raises(ka.KernelError, match=remedy):
        CASES[name].launch()


@intrinsic
def poke(context, array, index):
    def write(context, builder, signature, values):
        data = context.make_array(array)(context, builder, values[0]).data
        builder.store(context.get_constant(array.dtype, 7), builder.gep(data, [values[1]]))

    return types.void(array, index), write


def test_accesses_in_numba_extensions_are_checked_too():
    @ka.kernel
    def raw(out, stride):
        own = ka.private(1, out.dtype)
        poke(own, ka.index() * 0)
        poke(out, ka.index() * stride + own[0] - 7)

    for backend in ("cpu", "debug"):
        out = np.zeros(4, np.int64)
        raw(out, 1, ndrange=4, backend=backend)
        assert out.tolist() == [7] * 4
    with pytest.raises(ka.RaceError):
        raw(out, 0, ndrange=4, backend="debug")
    with pytest.raises(ka.BoundsError, match="byte 32 of `out`"):
        raw(out, 2, ndrange=4, backend="debug")


def test_too_much_shared_memory_for_a_gpu_is_a_warning():
    @ka.kernel
    def hoard(out, size: ka.Static):
        tile = ka.shared(size, np.float32)
        tile[0] = 1
        out[0] = tile[0]

    out = np.zeros(1)
    with warnings.catch_warnings(action="error"):
        hoard(out, 12 * 1024, ndrange=1, backend="debug")
    with pytest.warns(ka.PortabilityWarning, match="49,156 bytes of shared memory") as caught:
        hoard(out, 12 * 1024 + 1, ndrange=1, backend="debug")
    assert (caught[0].filename, caught[0].lineno) == (__file__, hoard.py_func.__code__.co_firstlineno + 2)
    assert out[0] == 1


@pytest.mark.parametrize("allocate", [ka.private, ka.shared], ids=["private", "shared"])
def test_assigning_to_a_view_does_not_read_it(allocate):
    @ka.kernel(groupsize=1)
    def stage(source, out):
        rows = allocate((4, 3), out.dtype)
        rows[0] = source
        rows[1, :] = (3.0, 4.0, 5.0)
        np.copyto(rows[2:], source[::-1])
        out[...] = rows

    out = np.zeros((4, 3))
    stage(np.arange(3.0), out, ndrange=1, backend="debug")
    assert out.tolist() == [[0, 1, 2], [3, 4, 5], [2, 1, 0], [2, 1, 0]]
