"""bfloat16, the upper half of a float32, is a storage type like float16."""

import numpy as np
import pytest

import numba_ka as ka
from numba_ka import element_types
from numba_ka.interface import torch_tensors
from numba_ka.targets.cuda import arrays as cuda_arrays
from numba_ka.targets.cuda import dlpack

ml_dtypes = pytest.importorskip("ml_dtypes")
bfloat16 = ml_dtypes.bfloat16


def assert_same(actual, expected):
    """Bit for bit, but any NaN will do for another."""
    actual, expected = (np.asarray(array).astype(np.float32) for array in (actual, expected))
    np.testing.assert_array_equal(actual, expected)
    numbers = ~np.isnan(expected)
    np.testing.assert_array_equal(np.signbit(actual[numbers]), np.signbit(expected[numbers]))


def nearest(numbers):
    """Of float64 numbers in the normal range: scaled to 8 bits, rounded once, and scaled back."""
    fraction, exponent = np.frexp(numbers)
    return np.ldexp(np.rint(fraction * 256), exponent - 8)


@pytest.mark.filterwarnings("ignore:invalid value:RuntimeWarning")
def test_it_is_loaded_stored_and_rounded(backend):
    @ka.kernel
    def convert(stored, singles, doubles, integers, widened, narrowed):
        i = ka.index()
        widened[0, i] = stored[i]
        widened[1, i] = bfloat16(singles[i])
        widened[2, i] = stored.dtype.type(doubles[i])
        narrowed[0, i] = singles[i]
        narrowed[1, i] = doubles[i]
        narrowed[2, i] = integers[i]

    random, count = np.random.default_rng(0), 1024
    edges = [0, 0x8000, 1, 0x7F, 0x80, 0x7F7F, 0xFF7F, 0x7F80, 0xFF80, 0x7FC0]
    upper = np.concatenate([np.repeat(edges, 4), random.integers(2**16, size=count - 40)]).astype(np.uint32)
    stored = upper.astype(np.uint16).view(bfloat16)
    singles = (upper << 16 | np.resize(np.uint32([0, 0x7FFF, 0x8000, 0x8001]), count)).view(np.float32)
    ties, nudges = random.integers(128, 256, count) + 0.5, random.integers(-1, 2, count)
    doubles = (ties + nudges * 2.0**-30) * random.choice([-(2.0**-40), 1, 2.0**90], count)
    integers = (ties * 2**30).astype(np.int64) + nudges
    widened, narrowed = np.zeros((3, count), np.float32), np.zeros((3, count), bfloat16)
    convert(stored, singles, doubles, integers, widened, narrowed, ndrange=count)
    assert_same(widened, [stored.astype(np.float32), singles.astype(bfloat16), nearest(doubles)])
    assert_same(narrowed, [singles.astype(bfloat16), nearest(doubles), nearest(integers)])


def test_it_is_a_scalar_a_constant_a_field_and_a_buffer(backend, capfd):
    minus_zero, record = bfloat16(-0.0), np.dtype([("tag", "u1"), ("weight", bfloat16)])

    @ka.kernel
    def use(out, records, scalar, static: ka.Static):
        buffer = ka.shared(2, bfloat16)
        buffer[0], buffer[1] = scalar * 3, 0.1
        records[0].weight += 1
        records[1] = records[0]
        out[0], out[1], out[2] = buffer[0], buffer[1], buffer.sum()
        out[3] = static if scalar > 100 else minus_zero
        out[4] = ka.random.uniform(1, 2, bfloat16)
        out[5] = ka.random.uniform(1, 2)
        print(records[1].weight)

    for scalar in map(bfloat16, (1.0078125, 2.5)):  # the second launch is a warm one
        out, records = np.zeros(6, np.float32), np.array([(7, 0.5), (0, 0)], record)
        use(out, records, scalar, bfloat16(0.0), ndrange=1)
        triple, tenth = np.float32(bfloat16(float(scalar) * 3)), np.float32(bfloat16(0.1))
        assert_same(out[:5], [triple, tenth, triple + tenth, -0.0, np.floor(out[5] * 256) / 256])
        assert records.tolist() == [(7, 1.5), (7, 1.5)]
        assert capfd.readouterr().out == "1.5\n"


@pytest.mark.not_on("python", "debug")
def test_the_algorithms_take_it(backend):
    x = np.float32([3, -np.inf, np.nan, 0.5, -2, 1e30, -np.nan, 1e-30]).astype(bfloat16)
    assert_same(abs(ka.algorithms.sort(x)), abs(np.sort(x.astype(np.float32))))
    total = ka.algorithms.sum(np.ones(1000, bfloat16))  # partial sums of 8 bits would stop at 256
    assert (total.dtype, float(total)) == (bfloat16, 1000)


def test_torch_and_dlpack_name_it():
    torch = pytest.importorskip("torch")

    @ka.kernel
    def triple(x):
        x[ka.index()] *= 3

    x = torch.linspace(-2, 2, 50, dtype=torch.bfloat16)
    expected = x * 3
    triple(x, ndrange=50, backend="cpu")
    assert torch.equal(x, expected)
    assert dlpack.export(x, None).dtype == bfloat16
    assert_same(torch_tensors.share(x), x.float().numpy())


def test_the_cuda_array_interface_names_it_by_the_array_s_own_dtype():
    array = np.zeros(2, [("weight", bfloat16)])
    for view in array, array["weight"]:
        assert cuda_arrays._interface_dtype(view, view.__array_interface__) == view.dtype


@pytest.mark.parametrize("name", ["float8_e4m3fn", "float8_e5m2"])  # the second's dtype has the kind "f"
def test_a_type_without_a_row_is_refused(name):
    @ka.kernel
    def clear(x):
        x[0] = 0

    with pytest.raises(ka.LaunchError, match=f"'x' has dtype {name}, but kernels take"):
        clear(np.ones(1, name), ndrange=1, backend="cpu")


def test_each_row_agrees_with_its_dtype():
    for row in element_types.ELEMENT_TYPES.values():
        digits = ml_dtypes.finfo(row.dtype).nmant + 1 if row.kind in "fc" else 0
        assert (row.bits, row.digits) == (8 * row.dtype.itemsize, digits)
        if row.module == "numpy":
            assert row.kind == row.dtype.kind
            assert dlpack.export(np.zeros(1, row.dtype), None).dtype == row.dtype
