"""bfloat16, the upper half of a float32, is a storage type like float16."""

import os
import subprocess
import sys

import numpy as np
import pytest
from numba import types
from numba.extending import overload

import numba_ka as ka
from numba_ka import element_types
from numba_ka.interface import capsules, torch_tensors
from numba_ka.targets.cuda import arrays as cuda_arrays
from numba_ka.targets.cuda import dlpack
from numba_ka.testing import comparison

from .support import is_interpreted

ml_dtypes = pytest.importorskip("ml_dtypes")
bfloat16 = ml_dtypes.bfloat16


def assert_same(actual, expected):
    """Bit for bit, but any NaN will do for another."""
    actual, expected = (np.asarray(array).astype(np.float32) for array in (actual, expected))
    np.testing.assert_array_equal(actual, expected)
    numbers = ~np.isnan(expected)
    np.testing.assert_array_equal(np.signbit(actual[numbers]), np.signbit(expected[numbers]))


def widened(bits):
    return (np.asarray(bits, np.uint32) << 16).view(np.float32)


def finite_bits(backend):
    """Every positive finite number, or a sample with the subnormals' end and the largest."""
    bits = np.arange(0x7F80)
    return (
        np.concatenate([bits[:3], bits[126:130], bits[::257], bits[-2:]]) if is_interpreted(backend) else bits
    )


def around_ties(bits, tie, below, above):
    """Numbers at and beside the ties between `bits` and their successors, and what those round to."""
    numbers, nearest = np.concatenate([below, tie, above]), np.concatenate([bits, bits + bits % 2, bits + 1])
    return numbers, widened(nearest)


@ka.kernel
def convert(source, stored, cast):
    i = ka.index()
    stored[i] = source[i]
    cast[i] = bfloat16(source[i])


def assert_converts(source, expected):
    stored, cast = np.zeros(source.size, bfloat16), np.zeros(source.size, np.float32)
    convert(source, stored, cast, ndrange=source.size)
    assert_same(widened(stored.view(np.uint16)), expected)
    assert_same(cast, expected)


def test_every_value_is_loaded_and_stored_exactly(backend):
    bits = np.arange(0, 2**16, 127 if is_interpreted(backend) else 1).astype(np.uint16)
    assert_converts(bits.view(bfloat16), widened(bits))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_floats_round_once_to_nearest_even(backend, dtype):
    bits = finite_bits(backend)
    tie = (bits.astype(np.uint32) << 16 | 0x8000).view(np.float32).astype(dtype)
    numbers, expected = around_ties(bits, tie, np.nextafter(tie, dtype(0)), np.nextafter(tie, dtype(np.inf)))
    limits, word = np.finfo(dtype), f"u{tie.itemsize}"
    infinity = dtype(np.inf).view(word)
    nans = np.array([infinity + 1, infinity | (infinity - 1)], word).view(dtype)  # the least and most payload
    numbers = np.concatenate(
        [numbers, np.array([0, limits.smallest_subnormal, limits.max, np.inf], dtype), nans]
    )
    expected = np.concatenate([expected, np.float32([0, 0, np.inf, np.inf, np.nan, np.nan])])
    assert_converts(np.concatenate([numbers, -numbers]), np.concatenate([expected, -expected]))


@pytest.mark.parametrize("dtype", [np.int16, np.int32, np.uint32, np.int64, np.uint64])
def test_integers_round_once_to_nearest_even(backend, dtype):
    bits, limits = finite_bits(backend), np.iinfo(dtype)
    bits = bits[(widened(bits) >= 2**8) & (widened(bits) < float(limits.max))]
    tie = (bits.astype(np.uint32) << 16 | 0x8000).view(np.float32).astype(dtype)
    numbers, expected = around_ties(bits, tie, tie - dtype(1), tie + dtype(1))
    numbers = np.concatenate([numbers, np.array([1, 255, limits.max], dtype)])
    expected = np.concatenate([expected, np.float32([1, 255, limits.max + 1])])
    if limits.min:
        numbers, expected = np.concatenate([numbers, -numbers]), np.concatenate([expected, -expected])
    ends = np.array([0, limits.min], dtype)
    assert_converts(np.concatenate([numbers, ends]), np.concatenate([expected, ends.astype(np.float32)]))


def test_constants_and_python_numbers_round_once(backend):
    @ka.kernel
    def store(out, real, whole):
        out[0], out[1], out[2], out[3] = 1 + 2**-8 + 2**-40, 2**62 + 2**54 + 1, 1e39, -(2.0**-134) * 1.001
        out[4], out[5], out[6] = real, whole, bfloat16(1 + 2**-8)

    out = np.zeros(7, bfloat16)
    store(out, 1 + 2**-8 + 2**-40, 2**62 + 2**54 + 1, ndrange=1)
    assert_same(out, [1 + 2**-7, 2.0**62 + 2**55, np.inf, -(2.0**-133), 1 + 2**-7, 2.0**62 + 2**55, 1])


def test_the_host_rounds_constants_as_numpy_does():
    halves = np.arange(0, 0x7C00, 7, dtype=np.uint16).view(np.float16).astype(np.float64)
    with np.errstate(over="ignore"):
        ties = halves + np.spacing(halves.astype(np.float16)) / np.float64(2)
        numbers = np.concatenate([ties, -np.nextafter(ties, 0), np.nextafter(ties, np.inf), [65520, 1e308]])
        expected = numbers.astype(np.float16)
    assert_same(list(map(element_types.ELEMENT_TYPES["float16"].nearest, numbers.tolist())), expected)


WEIGHTS = np.float32([0.5, -1.5, 3, 2]).astype(bfloat16)


def test_global_private_and_small_arrays_and_views(backend):
    @ka.kernel
    def use(out, x):
        i = ka.index()
        own, row = ka.private(4, x.dtype), x[i] * WEIGHTS
        own[:] = row + 2**-10
        out[i, 0] = own[i] + WEIGHTS[i]
        out[i, 1] = row.astype(bfloat16) @ np.ones(4, bfloat16)
        out[i, 2] = x.view(np.uint16)[i, 0]
        out[i, 3] = np.searchsorted(x[i], 6.5)  # which is Numba's overload

    values, out = np.arange(1, 17, dtype=np.float32).reshape(4, 4).T, np.zeros((4, 4), np.float32)
    use(out, values.astype(bfloat16), ndrange=4)
    weights = WEIGHTS.astype(np.float32)
    columns = (values.diagonal() + 1) * weights, values @ weights, values[:, 0].view(np.uint32) >> 16
    assert_same(out.T, [*columns, (values < 6.5).sum(1)])


def test_an_overload_sees_a_float_also_in_a_record():
    def weigh(records, x): ...

    @overload(weigh)
    def choose(records, x):
        if isinstance(x.dtype, types.Float) and records.dtype.typeof("weights").dtype == x.dtype:
            return lambda records, x: records[0].weights[1] * x[2]

    @ka.kernel
    def use(out, records, x):
        out[0] = weigh(records, x)

    out, records = np.zeros(1), np.array([(7, (1, 2.5))], [("tag", "u1"), ("weights", bfloat16, 2)])
    use(out, records, WEIGHTS, ndrange=1, backend="cpu")
    assert out[0] == 7.5


@pytest.mark.shares_words
def test_atomics(backend):
    @ka.kernel(groupsize=64)
    def update(x, old):
        i, tile = ka.index(), ka.shared(2, bfloat16)
        if i < 2:
            tile[i] = 0
        ka.synchronize()
        ka.atomic.add(tile, i % 2, 0.25)
        ka.atomic.add(x, 0, 2)
        ka.atomic.sub(x, 1, bfloat16(0.5))
        ka.atomic.max(x, 2, i * 1e30)
        ka.atomic.min(x, 3, -i)
        ka.synchronize()
        if i == 0:
            old[0], old[1] = ka.atomic.exch(x, 4, tile[1]), ka.atomic.cas(x, 5, 1, 1 + 2**-8 + 2**-40)

    x, old = np.ones(6, bfloat16), np.zeros(2, np.float32)
    update(x, old, ndrange=64)
    assert_same(x, [129, -31, bfloat16(63e30), -63, 8, 1 + 2**-7])
    assert old.tolist() == [1, 1]


def test_the_back_end_s_own_arrays(backend):
    device, values = ka.backend(backend), np.float32([1e30, -0.0, 3, 2**-130]).astype(bfloat16)
    source, stored, cast = device.asarray(values), device.empty(4, bfloat16), device.zeros(4, np.float32)
    for _ in range(2):  # the second launch is a warm one
        ka.copyto(stored, 1.5)
        assert_same(ka.to_numpy(stored), [1.5] * 4)
        convert(source, stored, cast, ndrange=4, backend=backend)
        assert ka.to_numpy(stored).dtype == bfloat16
        assert_same([ka.to_numpy(stored), ka.to_numpy(cast)], [values, values])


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
def test_it_is_sorted_and_summed(backend):
    x = np.float32([3, -np.inf, np.nan, 0.5, -2, 1e30, -np.nan, 1e-30]).astype(bfloat16)
    assert_same(abs(ka.algorithms.sort(x)), abs(np.sort(x.astype(np.float32))))
    total = ka.algorithms.sum(np.ones(1000, bfloat16))  # partial sums of 8 bits would stop at 256
    assert (total.dtype, float(total)) == (bfloat16, 1000)


@pytest.mark.slow
@pytest.mark.only_on("cpu", "cuda")
def test_the_other_algorithms_take_it(backend):
    values = np.random.default_rng(0).integers(-8, 9, (3, 700)).astype(np.float32)
    x = values.astype(bfloat16)
    assert_same(ka.algorithms.cumsum(x, axis=1), values.cumsum(1).astype(bfloat16))
    assert_same(ka.algorithms.max(x, axis=0), values.max(0))
    assert_same(ka.algorithms.map(lambda a, b: a * b, x, bfloat16(0.5)), values / 2)
    assert_same(ka.algorithms.argsort(x[0]), np.argsort(values[0], kind="stable"))
    edges = np.float32([-8, -0.5, 2, 7])
    assert_same(ka.algorithms.searchsorted(edges.astype(bfloat16), x), np.searchsorted(edges, values))
    assert_same(ka.algorithms.histogram(x, edges)[0], np.histogram(values, edges)[0])


def test_compare_allows_for_its_last_place():
    @ka.kernel
    def fill(x):
        x[ka.index()] = 0.1

    ka.testing.compare(fill, np.zeros(4, bfloat16), ndrange=4, backends=["cpu", "debug"])
    one, others = np.ones(2, bfloat16), np.float32([1 + 2**-7, 1 + 2**-4]).astype(bfloat16)
    assert comparison._differences(one, others, None, None).tolist() == [False, True]


@pytest.mark.slow
def test_a_jax_array_on_the_host_is_read_in_place():
    jax = pytest.importorskip("jax")
    x = jax.device_put(WEIGHTS, jax.devices("cpu")[0])
    view = ka.to_numpy(x)
    assert (view.dtype, view.ctypes.data) == (bfloat16, x.unsafe_buffer_pointer())
    stored, cast = np.zeros(4, bfloat16), np.zeros(4, np.float32)
    convert(x, stored, cast, ndrange=4, backend="cpu")
    assert_same([stored, cast], [WEIGHTS, WEIGHTS])
    with pytest.raises(ka.LaunchError, match="'stored' is read-only"):
        convert(stored, x, cast, ndrange=4, backend="cpu")


def test_any_dlpack_producer_on_the_host_is_written_in_place():
    class Producer:
        def __dlpack_device__(self):
            return 1, 0

        def __dlpack__(self, **options):
            capsule = bits[::-2].__dlpack__(**options)
            capsules.tensor_in(capsule, self)[0].code = element_types.DLPackCode.BFLOAT
            return capsule

    bits = np.zeros(8, np.uint16)
    convert(WEIGHTS, Producer(), np.zeros(4, np.float32), ndrange=4, backend="cpu")
    assert_same(widened(bits), [0, 2, 0, 3, 0, -1.5, 0, 0.5])


WITHOUT_AN_IMPORT = """
import sys
import numpy as np, torch
import numba_ka as ka

@ka.kernel
def double(x):
    x[ka.index()] *= 2

double(np.ones(2, np.float16), ndrange=2, backend="cpu")
assert "ml_dtypes" not in sys.modules
x = torch.full((2,), 1e30, dtype=torch.bfloat16)
try:
    sys.modules["ml_dtypes"] = None
    double(x, ndrange=2, backend="cpu")
except ka.LaunchError as error:
    print(error)
del sys.modules["ml_dtypes"]
with ka.profile() as profile:
    double(x, ndrange=2, backend="cpu")
print(torch.equal(x, 2 * torch.full_like(x, 1e30)), sum(row.compiles for row in profile.rows))
"""


@pytest.mark.slow
def test_ml_dtypes_is_imported_when_needed_and_code_is_kept_on_disk(tmp_path):
    pytest.importorskip("torch")
    (script := tmp_path / "script.py").write_text(WITHOUT_AN_IMPORT)
    environment = os.environ | {"KA_CACHE_DIR": str(tmp_path / "cache")}
    for compiles in (1, 0):
        output = subprocess.check_output([sys.executable, script], env=environment, text=True)
        assert "argument 'x'" in output and "pip install ml_dtypes" in output
        assert output.endswith(f"True {compiles}\n")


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
