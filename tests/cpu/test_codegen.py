"""What the CPU target makes of kernels: the instructions, the report, and results on its special paths."""

import ctypes
import math
import mmap
import re

import numpy as np
import pytest

import numba_ka as ka
from benchmarks import kernels
from numba_ka.native import jit
from tests.random_kernels.cases import check_seed

PROCESSORS = {
    "avx512": (
        ("x86_64-unknown-linux-gnu", "sapphirerapids", "+avx2,+fma,+avx512f,+avx512bw"),
        r"vfmadd\w+ps.*zmm",
    ),
    "avx2": (("x86_64-unknown-linux-gnu", "znver3", "+avx2,+fma"), r"vfmadd\w+ps.*ymm"),
    "neon": (("aarch64-unknown-linux-gnu", "neoverse-n1", "+neon"), r"fmla\s+v\d+\.4s"),
}


def inspect_benchmark(name):
    case = kernels.load(name)
    problem = case.problem("tiny")
    return case.kernel.inspect(*problem.host_args(), ndrange=problem.ndrange, backend="cpu")


@pytest.mark.parametrize("name", ["matmul", "mandelbrot", "black_scholes"])
@pytest.mark.parametrize("target", PROCESSORS)
def test_arithmetic_is_packed_on_each_instruction_set(monkeypatch, target, name):
    processor, packed = PROCESSORS[target]
    monkeypatch.setattr(jit, "host", lambda: jit.Processor(*processor))
    asm = inspect_benchmark(name).asm
    assert re.search(packed, asm)
    assert not re.search(r"\b(expf|logf)\b", asm)


@pytest.mark.parametrize("seed", [104, 109])
def test_random_kernels_on_narrower_processors(processor, seed):
    check_seed(seed, backend="cpu")


@pytest.mark.parametrize("name", ["bitonic_sort", "convolution", "histogram", "transpose"])
def test_special_access_paths_on_narrower_processors(processor, name):
    case = kernels.load(name)
    problem = case.problem("tiny")
    arguments = problem.host_args()
    fresh = type(case.kernel)(case.kernel.py_func, case.kernel.settings)
    fresh(*arguments, ndrange=problem.ndrange, backend="cpu")
    problem.check(arguments)


def test_report_explains_each_line():
    @ka.kernel(groupsize=64)
    def mixed(x, order, out):
        i = ka.index()
        kept = x[i] * 2
        ka.synchronize()
        picked = x[order[i]]
        out[i] = kept + math.gamma(picked)

    x = np.ones(64, np.float32)
    report = mixed.inspect(x, np.arange(64), x.copy(), ndrange=64, backend="cpu").report
    remarks = {line.split(": ", 1)[1]: rest for line, *rest in map(str.splitlines, report.split("\n\n")[1:])}
    first_line = mixed.py_func.__code__.co_firstlineno
    assert f"Saved across barriers: 4 bytes an item, from test_codegen.py:{first_line + 3}" in report
    assert "    contiguous load" in remarks["kept = x[i] * 2"]
    assert any("gather" in remark for remark in remarks["picked = x[order[i]]"])
    assert any(
        "tgamma has no vector form" in remark for remark in remarks["out[i] = kept + math.gamma(picked)"]
    )


@pytest.mark.parametrize(
    ("name", "remark"),
    [
        ("tree_reduction", "a guard bounds the loop over items"),
        ("bitonic_sort", "permuted load|shuffled load"),
        ("histogram", "without a lock"),
        ("kmeans", "transposed load"),
        ("spmv", "or singly if that is faster"),
        ("mandelbrot", "masked: items may go different ways"),
    ],
)
def test_report_names_the_transform(name, remark):
    assert re.search(remark, inspect_benchmark(name).report)


@pytest.mark.parametrize("name", ["stencil_2d", "stencil_3d", "matmul", "block_scan", "softmax"])
def test_shifted_and_tiled_accesses_need_no_gather(name):
    assert not re.search(r"^ +(gather|scatter):", inspect_benchmark(name).report, re.MULTILINE)


def test_a_sine_and_cosine_of_one_angle_under_different_masks():
    @ka.kernel
    def circle(angles, out):
        i = ka.index()
        if i % 3:
            out[0, i] = math.sin(angles[i])
        out[1, i], out[2, i] = math.cos(angles[i]), math.sin(angles[i])

    angles, out = np.linspace(-50, 50, 103), np.zeros((3, 103))
    angles[[17, 18, 70, 102]] = np.nan, 1e22, -1e300, 3e9
    circle(angles, out, ndrange=103, backend="cpu")
    expected = [np.where(np.arange(103) % 3, np.sin(angles), 0), np.cos(angles), np.sin(angles)]
    np.testing.assert_allclose(out, expected, rtol=1e-15)


def test_square_root_is_correctly_rounded():
    @ka.kernel
    def root(x, out):
        out[ka.index()] = math.sqrt(x[ka.index()])

    every_mantissa = np.arange(0x3F800000, 0x40800000, dtype=np.uint32)
    every_exponent = np.arange(0, 2**32, 4099, dtype=np.uint32)
    for x in (every_mantissa.view(np.float32), every_exponent.view(np.float32)):
        out = np.empty_like(x)
        root(x, out, ndrange=x.size, backend="cpu")
        with np.errstate(invalid="ignore"):
            np.testing.assert_array_equal(out, np.sqrt(x))


def test_square_root_in_a_vector_of_several_registers():
    @ka.kernel
    def roots(x, rounds, out):
        value = x[ka.index()]
        for _ in range(rounds):
            value = math.sqrt(value)
        out[ka.index()] = value

    x = np.arange(0, 2**32, 1021, dtype=np.uint32).view(np.float32)
    out = np.empty_like(x)
    roots(x, 1, out, ndrange=x.size, backend="cpu")
    with np.errstate(invalid="ignore"):
        np.testing.assert_array_equal(out, np.sqrt(x))


@pytest.mark.parametrize("dtype", [np.float32, np.int64])
@pytest.mark.parametrize("group", [64, 100])
def test_shifted_reads_of_a_tile_that_a_short_loop_fills(processor, dtype, group):
    @ka.kernel(groupsize=group)
    def differences(x: ka.Const, out):
        i, local = ka.index(), ka.index(ka.Local)
        tile = ka.shared(group + 37, x.dtype)
        for k in range(local, tile.size, group):
            tile[k] = x[i - local + k]
        ka.synchronize()
        out[i] = tile[local + 1] + 2 * tile[local + 37] + (3 * tile[local - 19] if local >= 19 else 0)

    x, items = (np.arange(3 * group + 37) ** 2).astype(dtype), np.arange(3 * group)
    out = np.zeros(items.size, dtype)
    differences(x, out, ndrange=items.size, backend="cpu")
    behind = np.where(items % group >= 19, x[items - 19], 0)
    np.testing.assert_array_equal(out, x[items + 1] + 2 * x[items + 37] + 3 * behind)


@pytest.mark.parametrize("groupsize", [(16, 16), (6, 24)])
@pytest.mark.parametrize("ending", ["branch", "call", "barrier"])
def test_a_wide_gang_whose_rows_differ(groupsize, ending):
    @ka.kernel(groupsize=groupsize)
    def halve(x: ka.Const, out):
        (i, j), (row, column) = ka.indices(), ka.indices(ka.Local)
        odd = ka.shared(16, np.int32)
        if column == 0:
            odd[row] = row % 2
        ka.synchronize()
        value = x[i, j]
        for _ in range(24):
            value = value * 0.5 + 1
        if ending == "call":
            out[i, j] = value * (math.gamma(np.float32(odd[row] + 2)) - 1)
        elif ending == "barrier":
            kept = x[0, 0]
            ka.synchronize()
            out[i, j] = value * odd[row] + kept
        elif odd[row]:
            out[i, j] = value

    shape = 2 * groupsize[0], 2 * groupsize[1]
    x = np.arange(math.prod(shape), dtype=np.float32).reshape(shape) * 2**20
    out = np.zeros_like(x)
    halve(x, out, ndrange=shape, backend="cpu")
    np.testing.assert_allclose(out, (x / 2**24 + 2) * (np.arange(shape[0]) % 2)[:, None], rtol=1e-5)


def test_an_arm_that_no_item_takes_writes_nothing(processor):
    @ka.kernel(groupsize=64)
    def mark(x: ka.Const, far, out):
        i, local = ka.index(), ka.index(ka.Local)
        tile = ka.shared(64, np.int32)
        tile[local], extra = 1, 0
        if x[i] > 0:
            tile[np.uint64(local) + far] = 2
            extra = 10
        ka.synchronize()
        out[i] = tile[local] + extra

    out = np.zeros(256, np.int32)
    for x, far in [(np.zeros(256), 2**40), (np.arange(256) % 50 == 0, 0)]:
        mark(x, np.uint64(far), out, ndrange=256, backend="cpu")
        np.testing.assert_array_equal(out, 1 + 11 * x)


@pytest.mark.parametrize("shape", [(700, 130), (37, 5, 301)])
@pytest.mark.parametrize("orders", ["FF", "CF"])
def test_every_item_runs_once_in_any_traversal(shape, orders):
    @ka.kernel
    def add(x, out):
        out[ka.indices()] += x[ka.indices()] + ka.index()

    x = np.arange(math.prod(shape)).reshape(shape).copy(orders[0])
    out = np.zeros(shape, np.int64, orders[1])
    add(x, out, ndrange=shape, backend="cpu")
    np.testing.assert_array_equal(out, 2 * x)
    if orders == "FF":
        assert "along axis 0" in add.inspect(x, out, ndrange=shape, backend="cpu").report


@pytest.mark.skipif(not hasattr(mmap, "PROT_READ"), reason="needs mprotect")
def test_inactive_lanes_touch_nothing_beyond_an_array(processor):
    @ka.kernel(groupsize=(4, 16), full_groups=True)
    def reach(x, out):
        i = ka.index() - 19
        if 0 <= i < x.size:
            x[i] += 1
            out[0, i] = x[i] + ka.index(ka.Local)
        if 0 <= 3 * i < x.size:
            out[1, i] = i

    page = mmap.PAGESIZE
    memory = np.frombuffer(mmap.mmap(-1, 3 * page), np.int32)
    protect = ctypes.CDLL(None).mprotect
    protect.argtypes = [ctypes.c_size_t] * 3
    assert [protect(memory.ctypes.data + start, page, 0) for start in (0, 2 * page)] == [0, 0]
    x = memory[page // 4 : page // 2]
    out = np.zeros((2, x.size), np.int64)
    reach(x, out, ndrange=(x.size // 16 + 4, 16), backend="cpu")
    numbers = np.arange(x.size)
    np.testing.assert_array_equal(out[0], 1 + (numbers + 19) % 64)
    np.testing.assert_array_equal(out[1], np.where(3 * numbers < x.size, numbers, 0))

    @ka.kernel
    def column(text, shift, out):
        i = ka.index()
        if 0 <= 40 * i - shift < text.size:
            out[i] = text[np.uint64(40 * i - shift)]

    text, places = x.view(np.uint8), 40 * np.arange(256)
    text[:] = np.arange(page) % 251
    for shift in (0, 1, 200, 1500):
        found = np.zeros(256, np.uint8)
        column(text, shift, found, ndrange=256, backend="cpu")
        inside = (shift <= places) & (places < page + shift)
        np.testing.assert_array_equal(found, np.where(inside, (places - shift) % 251, 0))


def test_a_lock_that_every_item_takes_is_released():
    @ka.kernel
    def count(lock, total):
        while ka.atomic.cas(lock, 0, 0, 1) != 0:
            pass
        ka.fence()
        total[0] += 1
        ka.fence()
        ka.atomic.exch(lock, 0, 0)

    total = np.zeros(1)
    count(np.zeros(1, np.int32), total, ndrange=200, backend="cpu")
    assert total[0] == 200


def test_llvm_prints_no_warning_for_a_kernel_out_of_lockstep(capfd):
    @ka.kernel(groupsize=64, cache=False)
    def step(x):
        i = ka.index()
        if x[i] > 0:
            ka.synchronize()
            x[i] += 1
            ka.synchronize()
        if x[i] > 5:
            ka.synchronize()
        else:
            x[i] = 3
            ka.synchronize()
        x[i] = 1

    x = np.zeros(64, np.int64)
    step(x, ndrange=64, backend="cpu")
    assert (x == 1).all() and capfd.readouterr().err == ""


def test_idle_lanes_get_zeros_from_private_memory():
    @ka.kernel
    def product(x: ka.Const, counts: ka.Const, out):
        i, terms = ka.index(), ka.private(400, np.float32)
        for k in range(counts[i]):
            terms[k] = x[i] + k
        total = np.float32(0)
        for k in range(counts[i]):
            total += terms[k] * terms[counts[i] - 1]
        out[i] = total

    args = np.ones(64, np.float32), np.arange(64), np.empty(64, np.float32)
    product(*args, ndrange=64, backend="cpu")
    assert args[2].tolist() == [n * n * (n + 1) / 2 for n in range(64)]
    llvm = product.inspect(*args, ndrange=64, backend="cpu").llvm
    cleared = r"select .* \1, <\d+ x float> zeroinitializer|bitcast .* \1 to .*\n.* = freeze .*\n.* = and "
    assert re.search(rf"(%\w+) = load <\d+ x float>.*\n.* = ({cleared})", llvm)


def test_no_masked_load_loses_its_mask_with_avx512(monkeypatch):
    """LLVM would fold them into the multiply-adds, and unfold the first without its mask."""
    monkeypatch.setattr(jit, "host", lambda: jit.Processor(*PROCESSORS["avx512"][0]))

    @ka.kernel
    def kernel(a: ka.Const, limits: ka.Const, out):
        i = ka.index()
        total = np.float32(0)
        for k in range(3):
            if i + k < limits[k]:
                total -= 3 * a[i + k]
        out[i] = total

    a = np.zeros(99, np.float32)
    found = kernel.inspect(a, np.zeros(3, np.int32), a.copy(), ndrange=99, backend="cpu")
    masked = re.findall(r"(?m)^\s+(\w+)\s+-?\d*\(%r[^)]*\), .*\{%k", found.asm)
    assert masked.count("vmovups") >= len(re.findall(r"= .*masked\.load\.v\d+f32", found.llvm)) > 0
    assert not any(name.startswith("vf") for name in masked)
