"""Compiles kernels to PTX, assembles it and reads it. None of this needs a GPU."""

import math
import re

import numpy as np
import pytest

import numba_ka as ka
from benchmarks import kernels as benchmarks
from numba_ka.ir.edit import Builder
from numba_ka.ir.model import Block, Function, i64
from numba_ka.ir.program import Facts, Program
from numba_ka.ir.variants import EXACT_MATH, INTEGER_MATH, LIBRARY_MATH
from numba_ka.specialization import ArraySpec, Parameter, Specialization
from numba_ka.targets.cuda import codegen, toolkit
from numba_ka.targets.cuda.codegen import generate
from numba_ka.targets.cuda.variant import Variant
from tests.conformance.test_private_tables import least_few

from .kernels import add, scale_fields, tally
from .test_rewrites import hash_rows
from .test_several_items import byte_sums

pytest.importorskip("numba_cuda")

F32 = np.zeros(4096, np.float32)
TWO_OPERANDS = {"copysign", "fmin", "fmax", "pow", "hypot", "atan2", "fmod", "remainder", "nextafter"}
TWO_OPERANDS |= {"smin", "smax", "umin", "umax"}
WIDE_INTEGER_WORK = r"(setp\.\w+|mul\.lo|mad\.lo|div|rem|selp)\.[sub]64"


def ptx_of(kernel, *args, **launch):
    ptx = kernel.inspect(*args, **launch, backend="cuda").asm
    assert toolkit.assemble(ptx, 90).startswith(b"\x7fELF")
    return ptx


@pytest.mark.parametrize("name", benchmarks.ALL)
def test_benchmark_kernels_have_no_needless_float64_or_generic_access(name):
    case = benchmarks.load(name)
    problem = case.problem("tiny")
    args = problem.host_args()
    ptx = ptx_of(case.kernel, *args, ndrange=problem.ndrange)
    assert (".f64" in ptx) == any(getattr(arg, "dtype", None) == np.float64 for arg in args)
    assert ".local" not in ptx and "call" not in ptx
    assert not re.search(r"\b(ld|st|atom)\.(?!global|shared|param)", ptx), "an access is generic"
    assert re.search(r"\.(reqntid|maxntid)", ptx)


def test_a_streaming_kernel_has_wide_read_only_loads_and_narrow_indices():
    ptx = ptx_of(add, F32, F32.copy(), F32.copy(), ndrange=F32.size)
    assert len(re.findall(r"ld\.global\.nc\.v(4\.[bf]32|2\.b64)", ptx)) == 2
    assert re.search(r"st\.global\.v(4\.[bf]32|2\.b64)", ptx)
    assert not re.search(WIDE_INTEGER_WORK, ptx) and "selp" not in ptx


def test_only_arrays_that_overlap_nothing_are_read_only():
    ptx = ptx_of(add, F32, F32.copy(), F32, ndrange=F32.size)
    assert ptx.count("ld.global.nc.v") == ptx.count("ld.global.v") == 1
    assert ".nc" not in ptx_of(add, F32[4:], F32[4:], F32[:-4], ndrange=F32.size - 4)


def test_unaligned_arrays_get_narrow_accesses():
    assert not re.search(r"global\S*\.v[24]", ptx_of(add, F32[1:], F32[1:], F32[:-1], ndrange=F32.size - 1))


@pytest.mark.parametrize(("bins", "items", "shared"), [(256, 4096, 1024), (257, 4096, 4096), (600, 4096, 0)])
def test_a_short_histogram_is_kept_in_shared_memory(bins, items, shared):
    @ka.kernel
    def count(counts):
        ka.atomic.add(counts, ka.index() % 200, 1)

    compiled = count.inspect(np.zeros(bins, np.int32), ndrange=items, backend="cuda")
    assert f"shared memory: {shared:,} bytes" in compiled.report and toolkit.assemble(compiled.asm, 90)


def test_a_large_launch_keeps_64_bits():
    x = np.empty(2**31, np.uint8)  # never touched
    assert re.search(WIDE_INTEGER_WORK, ptx_of(add, x, x, x, ndrange=x.size))


def test_a_stated_group_size_is_the_block():
    assert ".reqntid 8, 4, 1" in ptx_of(add, *[F32.reshape(64, 64)] * 3, ndrange=(64, 64), groupsize=(4, 8))


@ka.kernel(groupsize=64)
def rotate(x):
    value = x[ka.index() ^ 1]
    ka.synchronize()
    x[ka.index()] = value


def test_whole_groups_need_no_edge_test_and_use_the_aligned_barrier():
    whole, partial = (ptx_of(rotate, F32, ndrange=items) for items in (128, 100))
    assert "setp" not in whole and "bar.sync" in whole
    assert "setp" in partial and "barrier.sync" in partial and "bar.sync" not in partial


@pytest.mark.parametrize("dtype", [np.int32, np.int64, np.float32])
def test_shared_atomics_are_explicit_loops_unless_the_hardware_has_them(dtype):
    ptx = ptx_of(tally, np.zeros(128, dtype), 3, ndrange=128)
    assert ("atom.shared.add" in ptx) == (".cas" not in ptx) == (dtype == np.int32)


def test_a_products_high_half_is_taken_by_a_shift():
    keys = np.zeros((64, 9), np.uint16)
    ptx = ptx_of(hash_rows, keys, 7, keys.copy(), ndrange=64)
    assert "shr.u64 %high" in ptx and not re.search(r"mov\.b64\s+\{", ptx)


def test_loads_are_repeated_after_a_barrier():
    @ka.kernel(groupsize=64)
    def twice(x, out):
        before = x[0]
        ka.synchronize()
        x[ka.index() + 1] = before
        ka.synchronize()
        out[ka.index()] = x[0] + before

    assert ptx_of(twice, F32, F32.copy(), ndrange=64).count("ld.global") == 2


@pytest.mark.parametrize("fastmath", [False, True])
def test_division_and_square_root_are_exact_unless_fastmath(fastmath):
    @ka.kernel(fastmath=fastmath)
    def ratio(x, y):
        x[0], x[1] = x[2] / y, math.sqrt(x[3])

    ptx = ptx_of(ratio, F32, 3.0, ndrange=1)
    assert ("div.rn.f32" in ptx) == ("sqrt.rn.f32" in ptx) == (not fastmath)
    assert ".ftz" not in ptx.replace("rsqrt.approx.ftz", "") and ".f64" not in ptx  # that estimate is tested


def test_fastmath_approximates_nothing_that_was_float64():
    @ka.kernel(fastmath=True)
    def of_pixels(pixels, out):
        i = ka.index()
        out[0, i], out[1, i] = int(math.sqrt(pixels[i] + 1)), pixels[i] / (pixels[0] + 1)

    ptx = ptx_of(of_pixels, np.zeros(4, np.uint8), np.zeros((2, 4), np.float32), ndrange=4)
    assert "sqrt.approx.f32" not in ptx and "div.full" not in ptx


def test_only_kernels_that_report_have_the_buffer():
    checked = ka.kernel(add.py_func, boundscheck=True)
    assert "atom" in ptx_of(checked, F32, F32, F32, ndrange=9)
    assert "atom" not in ptx_of(add, F32, F32, F32, ndrange=9)


def test_shared_memory_beyond_48_kb_is_dynamic():
    @ka.kernel
    def stage(x, size: ka.Static):
        tile = ka.shared(size, x.dtype)
        tile[ka.index()] = x[ka.index()]
        ka.synchronize()
        x[ka.index()] = tile[0]

    assert ".extern .shared" not in ptx_of(stage, F32, 8192, ndrange=256)
    assert ".extern .shared" in ptx_of(stage, F32, 16384, ndrange=256)


def test_any_name_will_do():
    def größe(x):
        x[0] = 1

    assert ".entry ka_gr__e" in ptx_of(ka.kernel(größe), F32, ndrange=1)


def test_stores_of_a_floats_low_bits_are_masked():
    packed = np.zeros(8, [("tag", np.uint8), ("x", np.float32), ("y", np.float64)])
    ptx = ptx_of(scale_fields, packed, ndrange=8)
    assert "st.global.b8" in ptx and not re.search(r"st\.global\.b8\s+\[[^\]]*\], %r", ptx)


@pytest.mark.parametrize("capability", [75, 120])
def test_every_math_primitive_has_ptx(capability):
    """LLVM ends the process on an operation that it cannot select."""
    function, pointer = Function([], [Block()]), Parameter("data", "ptr", (0,))
    builder = Builder(function.blocks[0].instrs)
    cases = [(name, type) for name in (*EXACT_MATH, *LIBRARY_MATH) for type in ("float", "double")]
    cases += [(name, type) for name in INTEGER_MATH for type in ("i8", "i16", "i32", "i64")]
    cases.remove(("bswap", "i8"))
    for position, (name, type) in enumerate(cases):
        places = [
            builder.emit("ptradd", "ptr", function.param(pointer), i64(8 * (3 * position + n)))
            for n in range(3)
        ]
        count = 3 if name == "fma" else 1 + (name in TWO_OPERANDS)
        operands = [builder.emit("load", type, place, attr=8) for place in places[:count]]
        builder.emit("store", "void", places[0], builder.math(name, *operands), attr=8)
    builder.emit("ret", "void")
    array = ArraySpec(np.dtype(np.float64), 1, "C", True, 8, False)
    specialization = Specialization((array,), (1,), (0,), True, True, True)
    facts = Facts((pointer,), {(0,): ()}, (), True, 0, 0)
    ptx = generate(Program("everything", specialization, function, facts, ""), capability, Variant(), 0).ptx
    assert ".extern .func" not in ptx and toolkit.assemble(ptx, capability).startswith(b"\x7fELF")


def test_barriers_that_items_reach_in_different_rounds_become_one_that_all_reach():
    @ka.kernel(groupsize=32)
    def skewed(x, rounds):
        i = ka.index()
        for k in range(rounds):
            if (k + i) % 3 == 0:
                x[i] += ka.group.sum(x[i])

    ptx = ptx_of(skewed, F32, 6, ndrange=F32.size)
    assert "bar.sync" in ptx and not re.search(r"barrier\.sync|shfl", ptx)
    assert ptx.count("vote.sync") == 1, "a warp must leave the loop before the barrier as one"


@pytest.mark.parametrize(("architecture", "sources"), [(75, set()), (80, {"f32"}), (90, {"f32", "f64"})])
def test_bfloat16_is_rounded_by_an_instruction_where_there_is_one(architecture, sources, monkeypatch):
    @ka.kernel
    def convert(short, singles, doubles):
        i = ka.index()
        short[0, i] = short[0, i] * singles[i]
        short[1, i] = doubles[i]
        short[2, i] = i
        ka.atomic.add(short, (3, 0), -abs(singles[i]))

    monkeypatch.setattr(codegen, "_ARCHITECTURES", (architecture,))
    short = np.zeros((4, F32.size), pytest.importorskip("ml_dtypes").bfloat16)
    ptx = convert.inspect(short, F32, np.zeros(F32.size), ndrange=F32.size, backend="cuda").asm
    assert set(re.findall(r"cvt\.rn\.bf16(?:x2)?\.(\w+)", ptx)) == sources
    assert f".target sm_{architecture}" in ptx and toolkit.assemble(ptx, architecture).startswith(b"\x7fELF")


def test_only_atomics_that_may_meet_are_joined():
    @ka.kernel
    def count(keys: ka.Const, scattered, own):
        i = ka.index()
        ka.atomic.add(scattered, keys[i], 1)
        for k in range(i, own.size, 32):
            ka.atomic.add(own, k - 1, 1)

    keys = np.zeros(99, np.int32)
    assert ptx_of(count, keys, keys.copy(), np.zeros(999), ndrange=99, groupsize=32).count("match.any") == 1


def test_sums_of_bytes_take_a_word_at_a_time():
    rows = np.zeros((2000, 20), np.uint8)
    ptx = ptx_of(byte_sums, rows, rows.copy(), np.zeros((2000, 4), int), ndrange=2000)
    assert {"dp4a.u32.u32", "dp4a.u32.s32", "vabsdiff4.u32.u32.u32", "vabsdiff4.u32.u32.u32.add"} <= set(
        ptx.split()
    )


def test_long_constants_are_loaded_and_short_ones_stay():
    @ka.kernel
    def polynomial(x):
        x[0] = (((x[1] * 0.1 + 0.2) * x[1] + 0.3) * x[1] + 0.7) * x[1] + 0.5

    ptx = ptx_of(polynomial, np.zeros(2), ndrange=1)
    assert "pool[4]" in ptx and set(re.findall(r"\b0d\w{16}", ptx)) == {"0d3FE0000000000000"}


def test_each_of_a_threads_items_stores_its_row_through_shared_memory():
    @ka.kernel
    def spread(x: ka.Const, out):
        i = ka.index()
        for k in range(13):
            out[i, k] = x[i] + k

    args = F32, np.zeros((F32.size, 13), np.float32)
    assert "items a thread: 4" in spread.inspect(*args, ndrange=F32.size, backend="cuda").report
    assert ptx_of(spread, *args, ndrange=F32.size).count("st.shared") >= 4 * 13


def test_a_global_array_is_read_in_wide_pieces():
    weights = np.ones(17)[1:]

    @ka.kernel
    def polynomial(x):
        i, total = ka.index(), 0.0
        for weight in weights:
            total = total * x[i] + weight
        x[i] = total

    assert "ld.global.nc.v2" in ptx_of(polynomial, np.zeros(1), ndrange=1, groupsize=32)


@pytest.mark.parametrize(("kept", "in_registers"), [(4, True), (20, False)])
def test_a_long_list_that_is_kept_sorted_lives_in_shared_memory(kept, in_registers):
    ptx = ptx_of(
        least_few(kept), np.zeros((70, 150), np.float32), np.zeros((kept, 150), np.int16), ndrange=150
    )
    assert ".local" not in ptx and (".shared" not in ptx) == in_registers


def test_a_row_of_odd_length_is_stored_in_sectors():
    @ka.kernel
    def count(out):
        for k in range(out.shape[1]):
            out[ka.index(), k] = k

    assert "st.global.v4" in ptx_of(count, np.zeros((99, 1001), np.int16), ndrange=99)
