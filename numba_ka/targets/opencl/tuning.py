"""Choices that change only speed. CPU runtimes vectorise across items, and are particular about how."""

from __future__ import annotations

from dataclasses import replace

import llvmlite.binding as llvm

from numba_ka.ir.analysis.cfg import ControlFlow
from numba_ka.ir.analysis.intervals import WHOLE, within
from numba_ka.ir.analysis.ranges import Ranges
from numba_ka.ir.analysis.uniformity import Uniformity
from numba_ka.ir.checkpoints import ir_pass
from numba_ka.ir.edit import Builder, rewrite
from numba_ka.ir.model import Function, Instr, Value
from numba_ka.ir.passes.float_shortcuts import shorten_fmod
from numba_ka.ir.passes.if_conversion import convert_ifs
from numba_ka.ir.passes.loop_form import normalize
from numba_ka.ir.passes.merge_exits import merge_exit_tests
from numba_ka.ir.passes.narrow import narrow_integers
from numba_ka.ir.passes.sign_versioning import split_loops_by_sign
from numba_ka.ir.passes.simplify import simplify, simplify_with_ranges
from numba_ka.ir.passes.unroll import unroll_constant_loops
from numba_ka.ir.program import Program
from numba_ka.specialization import Specialization
from numba_ka.targets.gpu.arrange import chooses_blocks
from numba_ka.targets.gpu.grid import WIDE, Arrangement, Hardware
from numba_ka.targets.gpu.unroll_hints import mark_unrolling
from numba_ka.targets.gpu.versioning import version_and_coarsen
from numba_ka.targets.gpu.words import load_words, store_words
from numba_ka.targets.opencl.ops import MAD, NATIVE_SUBGROUP_BARRIER
from numba_ka.targets.opencl.profile import SUBGROUP_SIZE, Profile

_UNROLL_BUDGET = 2000  # instructions
_GPU_THREADS = 256  # which every kernel has registers for, even if it does not require that group size
_LARGEST_GRID = (2**31 - 1, 65535, 65535)


def open_up_loops(function: Function, specialization: Specialization, profile: Profile) -> None:
    """PoCL vectorises only where no loop is in the way. A GPU's driver unrolls well enough by itself."""
    if profile.gpu:
        return
    if profile.runtime == "intel-cpu":  # its vectoriser keeps a mask and a result for each exit
        merge_exit_tests(function)
    before = sum(1 for _ in function.instructions())
    unroll_constant_loops(function, _UNROLL_BUDGET)
    split_loops_by_sign(function)
    if sum(1 for _ in function.instructions()) != before:
        simplify_with_ranges(function, specialization)


def arrange_threads(program: Program, profile: Profile) -> Arrangement | None:
    """On a GPU, shapes the groups of a kernel that leaves them open, and gives each thread several items."""
    if not profile.gpu:
        return None
    function, specialization = program.function, program.specialization
    merge_exit_tests(function)
    convert_ifs(function)
    arrangement = None
    if chooses_blocks(program) and min(profile.group_items, *profile.group_extents[:2]) >= _GPU_THREADS:
        hardware = Hardware(SUBGROUP_SIZE, WIDE, _LARGEST_GRID, profile.group_extents[2], _GPU_THREADS)
        arrangement = version_and_coarsen(function, specialization, hardware)
        simplify(function)
    load_words(function, specialization)
    store_words(function, specialization)
    shorten_fmod(function)
    return arrangement


def hint_unrolling(function: Function, profile: Profile) -> None:
    if profile.gpu:
        mark_unrolling(function)


def has_loops_by_item(function: Function) -> bool:
    """Whether a kernel without barriers has a loop that some items leave before others."""
    if function.uses("barrier", "subgroup_barrier", NATIVE_SUBGROUP_BARRIER):
        return False
    copy = function.copy()
    return bool(Uniformity(copy, normalize(copy)).divergence.loops)


def narrow(function: Function, specialization: Specialization, profile: Profile, loops_by_item: bool) -> None:
    """On a CPU only counters that become vectors gain: 32-bit addresses hide that accesses are contiguous."""
    if profile.gpu:
        narrow_integers(function, specialization)
        return
    _narrow_conversions(function, specialization)
    if loops_by_item:
        narrow_integers(function, replace(specialization, small=False))


@ir_pass
def _narrow_conversions(function: Function, specialization: Specialization) -> None:
    """Intel's runtime calls a library to make a float of a 64-bit integer, and AVX2 has no vector form."""
    if not function.uses("sitofp", "uitofp"):
        return
    ranges = Ranges(function, specialization, ControlFlow(function))
    home = {instr: block for block in function.blocks for instr in block.instrs}

    def expand(instr: Instr, builder: Builder) -> Value | None:
        if instr.op not in ("sitofp", "uitofp") or instr.args[0].type != "i64":
            return None
        low, high = WHOLE["i32"]
        if not within(ranges.of(instr.args[0], home[instr]), (low if instr.op == "sitofp" else 0, high)):
            return None
        return builder.emit("sitofp", instr.type, builder.resize(instr.args[0], "i32"))

    rewrite(function, expand)


def multiply_add(profile: Profile, loops_by_item: bool) -> str | None:
    """The built-in for `a * b + c`. `mad` may fuse, but CPU runtimes do not; `fma` must, however slowly."""
    if profile.runtime in ("nvidia", "other"):
        return "fma" if profile.runtime == "nvidia" else MAD
    if profile.runtime == "intel-cpu" and loops_by_item:
        return None  # it would mask each call, so that a round must wait for the last one's test
    features = llvm.get_host_cpu_features()
    return "fma" if features.get("fma") or features.get("neon") else None
