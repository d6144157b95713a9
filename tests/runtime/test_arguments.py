"""What a launch concludes from its arguments, and what it refuses."""

import array
import collections
import pickle
import typing

import numpy as np
import pytest

import numba_ka as ka
from numba_ka.specialization import ScalarSpec
from tests.runtime.support import Recorder

Pair = collections.namedtuple("Pair", "first second")
GRID = np.zeros((4, 6))


@ka.kernel
def one(x):
    pass


@ka.kernel
def fill(x, value=1):
    x[ka.index()] = value


class OnlyDLPack:
    def __init__(self, data):
        self.data = data

    def __dlpack__(self, **options):
        return self.data.__dlpack__(**options)

    def __dlpack_device__(self):
        return self.data.__dlpack_device__()


@pytest.mark.parametrize(
    ("x", "layout", "unit_stride", "alignment"),
    [
        (GRID, "C", True, 8),
        (GRID.T, "F", False, 8),
        (GRID[::2], "A", True, 8),
        (GRID[:, ::-1], "A", False, 8),
        (GRID[:1].T, "C", True, 8),
        (GRID[:0, ::2], "C", True, 8),
        (np.zeros(()), "C", True, 8),
        (np.zeros(17, np.uint8)[1:].view(np.float64), "C", True, 1),
        (np.zeros(3, [("a", "f8"), ("b", "i2")])["a"], "A", False, 2),
    ],
)
def test_array_layouts(recorder, x, layout, unit_stride, alignment):
    one(x, ndrange=1)
    (spec,) = recorder.specialization.arguments
    assert (spec.layout, spec.unit_stride, spec.alignment) == (layout, unit_stride, alignment)


@pytest.mark.parametrize(
    ("value", "dtype", "weak", "small"),
    [
        (3, "i8", False, True),
        (-3, "i8", False, False),
        (2**63, "u8", False, False),
        (True, "?", False, False),
        (0.5, "f8", True, False),
        (np.float64(0.5), "f8", False, False),
        (1j, "c16", True, False),
        (np.uint8(200), "u1", False, True),
    ],
)
def test_scalars(recorder, value, dtype, weak, small):
    one(Pair(value, None), ndrange=1)
    (pair,) = recorder.specialization.arguments
    assert pair.cls is Pair and pair.items[0] == ScalarSpec(np.dtype(dtype), weak, small)


def test_overlap_matters_unless_both_are_const(recorder):
    @ka.kernel
    def three(a: ka.Const, b: ka.Const, c):
        pass

    x = np.zeros(9)
    for arrays, disjoint in [
        ((x[:4], x[:4], x[4:]), True),
        ((x[:4], x[4::-1], x[4:]), False),
        ((x, x, x[3:3]), True),
    ]:
        three(*arrays, ndrange=1)
        assert recorder.specialization.disjoint is disjoint


def test_huge_arrays_and_ranges_are_not_small(recorder):
    for x, ndrange, small in [
        (GRID, 5, True),
        (np.broadcast_to(0.0, (2**16, 2**16)), 5, False),
        (GRID, (2**16, 2**16), False),
        (GRID, range(2**40, 2**40 + 1), False),
    ]:
        one(x, ndrange=ndrange)
        assert recorder.specialization.small is small


@pytest.mark.parametrize(
    "annotation",
    [
        ka.Const,
        ka.Const[np.ndarray],
        ka.Const[np.ndarray] | None,
        typing.Annotated[ka.Const[np.ndarray], "metres"],
        "ka.Const",
        "ka.Const[OnlyKnownToTypeCheckers] | None",
        "imported_locally.Const",
        "'ka.Const'",
    ],
)
def test_const_annotations(recorder, annotation):
    def read(x: annotation, y: "np.ndarray"):
        pass

    ka.kernel(read)(GRID, GRID, ndrange=1)
    assert [spec.const for spec in recorder.specialization.arguments] == [True, False]


@pytest.mark.filterwarnings("ignore::numba_ka.PerformanceWarning")
def test_each_static_value_compiles_once(recorder):
    @ka.kernel
    def constant(n: ka.Static):
        pass

    values = [
        1,
        1.0,
        True,
        0.0,
        -0.0,
        np.float32(1),
        (1, 2),
        (1, 2.0),
        Pair(1, 2),
        "a",
        np.dtype("f4"),
        np.nan,
        None,
    ]
    for value in values + pickle.loads(pickle.dumps(values)):
        constant(value, ndrange=1)
        assert repr(recorder.specialization.arguments[0].value) == repr(value)
    assert len(recorder.requests) == len(values)


def test_sizes_share_one_compile_unless_groups_are_used():
    for uses_groups, compiles in [(False, 1), (True, 2)]:
        recorder = Recorder(uses_groups)
        for items in (256, 100, 512, 7):
            one(GRID, ndrange=items, backend=recorder)
        assert len(recorder.requests) == compiles


def test_defaults_keywords_and_variadic_parameters():
    @ka.kernel
    def affine(self, *terms, scale=2, shift=0):
        self[0] = (terms[0] + terms[1]) * scale + shift

    x = np.zeros(1)
    affine(x, 1, 2, shift=10, ndrange=1)
    assert x[0] == 16
    for expected, arguments, keywords in [
        (1, (x,), {}),
        (5, (x,), {"value": 5}),
        (7, (), {"value": 7, "x": x}),
    ]:
        fill(*arguments, **keywords, ndrange=1)
        assert x[0] == expected


def test_foreign_host_arrays_are_written_in_place():
    shared, buffer = np.zeros(3), array.array("d", [0, 0, 0])
    fill(OnlyDLPack(shared), ndrange=2)
    fill(buffer, ndrange=2)
    assert shared.tolist() == buffer.tolist() == [1, 1, 0]


@pytest.mark.parametrize(
    ("ndrange", "groupsize", "expected"),
    [
        (10, None, (256,)),
        ((np.int32(3), np.uint64(5)), None, (16, 16)),
        ([2, range(1, 3), 4], None, (1, 16, 16)),
        ((2, 3, 4), np.int8(8), (1, 1, 8)),
        ((), None, (256,)),
    ],
)
def test_group_sizes(recorder, ndrange, groupsize, expected):
    one(None, ndrange=ndrange, groupsize=groupsize)
    assert recorder.specialization.groupsize == expected


@pytest.mark.parametrize("ndrange", [0, (4, 0), range(5, 2)])
def test_an_empty_launch_does_nothing(recorder, ndrange):
    one(GRID, ndrange=ndrange)
    one.bind(GRID, ndrange=ndrange)()
    assert not recorder.log


REFUSED_ARGUMENTS = [
    ([1.0], "'x' is a list.*np.asarray"),
    ((GRID, {}), r"'x\[1\]' is a dict"),
    ("text", "ka.Static"),
    (np.zeros(1, object), "Python objects"),
    (np.zeros(1, ">f4"), "byte-swapped"),
    (np.zeros(1, [("a", ">i4", 2)]), "byte-swapped"),
    (np.zeros(1, "M8[s]"), "view it as int64"),
    (np.zeros(1, "U3"), "dtype <U3"),
    (np.ma.zeros(2), "masked"),
    (np.timedelta64(1, "s"), "timedelta64"),
    (2**64, "64 bits"),
]
REFUSED_KEYWORDS = [
    ({"ndrange": None}, "ndrange= is missing"),
    ({"ndrange": -1}, "negative"),
    ({"ndrange": 2.0}, "float 2.0.*//"),
    ({"ndrange": True}, "bool"),
    ({"ndrange": range(0, 4, 2)}, "step 1"),
    ({"ndrange": (2**40, 2**40)}, "too large"),
    ({"groupsize": 0}, "at least 1"),
    ({"groupsize": 1.5}, "float 1.5"),
    ({"groupsize": (2, 2)}, "more axes"),
    ({"groupsize": 2048}, "2,048 items.*1,024"),
    ({"stream": 1}, "no streams"),
    ({"backend": ["cpu"]}, "a back end is a name"),
    ({"blocks": 4}, "unexpected keyword argument 'blocks'"),
    ({"x": GRID}, "multiple values"),
]


@pytest.mark.parametrize(
    ("arguments", "keywords", "message"),
    [
        *(((x,), {}, message) for x, message in REFUSED_ARGUMENTS),
        *(((GRID,), keywords, message) for keywords, message in REFUSED_KEYWORDS),
        ((), {}, r"missing a required argument: 'x'"),
        ((GRID, GRID), {}, r"takes \(x\), but got 2 positional"),
    ],
)
def test_refusals_name_the_kernel_the_cause_and_the_line(recorder, arguments, keywords, message):
    one(GRID, ndrange=4)
    for _ in range(2):
        with pytest.raises(ka.LaunchError, match=message) as caught:
            one(*arguments, **{"ndrange": 4, **keywords})
        assert "kernel 'one'" in str(caught.value) and "one(*arguments" in str(caught.value)
    assert len(recorder.log) == 1


def test_a_write_to_a_read_only_array_is_refused_with_both_lines():
    x = np.zeros(4)
    fill(x, 0, ndrange=4)
    x.flags.writeable = False
    with pytest.raises(ka.LaunchError, match="'x' is read-only") as caught:
        fill(x, 1, ndrange=4)
    assert "fill(x, 1" in str(caught.value) and "x[ka.index()] = value" in str(caught.value)
    assert not x.any()


def test_too_much_memory_is_refused_with_need_and_limit():
    @ka.kernel
    def greedy(x, in_shared: ka.Static, in_private: ka.Static):
        tile, own = ka.shared(in_shared, np.int8), ka.private(in_private, np.int8)
        tile[x[0]] = own[x[1]] = 1
        ka.synchronize()
        x[0] = tile[x[1]] + own[x[0]]

    for sizes, kind in [((2**40, 1), "shared"), ((1, 2**30), "private")]:
        with pytest.raises(ka.LaunchError, match=f"bytes of {kind} memory") as caught:
            greedy(np.zeros(2, int), *sizes, ndrange=1)
        assert caught.value.need >= max(sizes) > caught.value.limit


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda x, stream: None, "'stream' has the name of a launch keyword"),
        (lambda **rest: None, r"\*\*rest"),
        (lambda: (yield), "generator"),
        (256, "options go by keyword"),
    ],
)
def test_bad_definitions(function, message):
    with pytest.raises(ka.CompileError, match=message):
        ka.kernel(function)


def test_errors_pickle_with_their_fields():
    with pytest.raises(ka.LaunchError) as caught:
        one(GRID, ndrange=1, groupsize=4096)
    copy = pickle.loads(pickle.dumps(caught.value))
    assert (type(copy), str(copy), copy.need) == (ka.LaunchError, str(caught.value), 4096)
