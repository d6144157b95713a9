"""From a program to PTX."""

from __future__ import annotations

import re
from dataclasses import replace
from functools import cache
from typing import Any, NamedTuple

import llvmlite.binding as llvm

from numba_ka.ir.llvm.passes import run_standard
from numba_ka.ir.ops import ACQUIRING, GROUP_OPS
from numba_ka.ir.passes.declarations import expand_global_ids
from numba_ka.ir.passes.expand import mark_whole_groups
from numba_ka.ir.passes.float_shortcuts import shorten_fmod
from numba_ka.ir.passes.if_conversion import convert_ifs
from numba_ka.ir.passes.lower_reports import lower_reports
from numba_ka.ir.passes.merge_exits import merge_exit_tests
from numba_ka.ir.passes.narrow import narrow_integers
from numba_ka.ir.passes.partial_groups import exclude_outside_items
from numba_ka.ir.passes.simplify import simplify
from numba_ka.ir.passes.state_machine import cut_at_barriers
from numba_ka.ir.program import Program
from numba_ka.targets.cuda import toolkit
from numba_ka.targets.cuda.assembler_workarounds import repair
from numba_ka.targets.cuda.coalesce import coalesce_rows
from numba_ka.targets.cuda.dispatch import dispatch
from numba_ka.targets.cuda.distances import add_distances
from numba_ka.targets.cuda.emit import KernelWriter
from numba_ka.targets.cuda.grid import HARDWARE
from numba_ka.targets.cuda.invariant_operands import use_invariant_operands
from numba_ka.targets.cuda.kernel_abi import FIRST_BLOCK, KernelAbi, varies
from numba_ka.targets.cuda.legalize import legalize
from numba_ka.targets.cuda.llvm_workarounds import hide_deep_clamps, hide_search_results
from numba_ka.targets.cuda.position import lower_positions
from numba_ka.targets.cuda.shared_tables import share_tables
from numba_ka.targets.cuda.sine_pairs import pair_sines
from numba_ka.targets.cuda.vector_atomics import FIRST_WITH_VECTOR_ATOMICS, join_float_adds
from numba_ka.targets.gpu.arrange import chooses_blocks
from numba_ka.targets.gpu.grid import Arrangement
from numba_ka.targets.gpu.unroll_hints import mark_unrolling
from numba_ka.targets.gpu.versioning import version_and_coarsen
from numba_ka.targets.gpu.words import load_words, store_words

_TRIPLE = "nvptx64-nvidia-cuda"
# PTX for one architecture assembles for all later ones, so a card that LLVM does not know works too.
_ARCHITECTURES = (75, 80, 86, 89, 90)
_PTX_VERSION = "+ptx81"


class Generated(NamedTuple):
    interface: KernelAbi
    llvm: str
    ptx: str
    report: str


def generate(program: Program, capability: int, overlaps: Any, keep_llvm: bool = False) -> Generated:
    """`capability` is a compute capability, such as 90. `overlaps` has the pairs of arrays that overlap."""
    architecture = max(known for known in _ARCHITECTURES if known <= capability)
    program = replace(program, function=program.function.copy())
    function, specialization = program.function, program.specialization
    grouped = not chooses_blocks(program)
    if grouped:
        expand_global_ids(function, specialization.groupsize)
    exclude_outside_items(function, specialization, grouped)
    states = cut_at_barriers(function, specialization) if function.uses(*GROUP_OPS) else None
    all_meet = states is None or not states.early_exit
    lower_reports(function, program.facts)
    merge_exit_tests(function)
    convert_ifs(function)
    if grouped:
        arrangement = Arrangement.of_groups(HARDWARE, specialization.groupsize)
    else:
        arrangement = version_and_coarsen(function, specialization, HARDWARE)
        coalesce_rows(function, specialization, arrangement.threads)
        share_tables(function, arrangement.threads)
        simplify(function)  # so that the addresses of a thread's items show what they share
    if architecture >= FIRST_WITH_VECTOR_ATOMICS:
        join_float_adds(function, specialization)
    load_words(function, specialization)
    store_words(function, specialization)
    use_invariant_operands(function)
    shorten_fmod(function)
    narrow_integers(function, specialization)
    add_distances(function)
    pair_sines(function)
    hide_deep_clamps(function)
    hide_search_results(function)
    mark_unrolling(function)
    if all_meet:
        mark_whole_groups(function)
    acquires = function.uses(*ACQUIRING)  # asked before loops of compare-and-swap add their loads
    legalize(function, specialization, architecture)
    if states is not None and not states.lockstep and not function.uses("meeting_lanes"):
        dispatch(function, specialization)
    lower_positions(function, specialization, arrangement)

    first = [function.param(parameter) for parameter in FIRST_BLOCK]
    params = first + sorted((p for p in function.params if p not in first), key=lambda p: varies(p.parameter))
    symbol = "ka_" + re.sub(r"\W", "_", program.name, flags=re.ASCII)
    writer = KernelWriter(program, arrangement, acquires, overlaps)
    text = writer.module(symbol, params)
    parameters = tuple(param.parameter for param in params[len(first) :])
    interface = KernelAbi(symbol, parameters, arrangement, writer.shared_bytes, writer.dynamic_shared_bytes)

    machine = _machine(architecture)
    with llvm.parse_assembly(_heading(machine) + text, context=(context := llvm.create_context())) as module:
        module.verify()
        if writer.uses_libdevice:
            _link_libdevice(module, context, symbol)
        run_standard(module, machine, level=3, interleave_loops=False)
        optimised = str(module) if keep_llvm else ""
        ptx = repair(machine.emit_assembly(module))
    return Generated(interface, optimised, ptx, _describe(program, writer, all_meet))


@cache
def _target() -> Any:
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    # These act on NVPTX alone: 32-bit shared addresses, and libdevice's exact square root.
    for option in ("--nvptx-short-ptr", "--nvvm-reflect-add=__CUDA_PREC_SQRT=1"):
        llvm.set_option("numba-ka", option)
    return llvm.Target.from_triple(_TRIPLE)


@cache
def _machine(architecture: int) -> Any:
    return _target().create_target_machine(f"sm_{architecture}", _PTX_VERSION, opt=3, codemodel="default")


def _heading(machine: Any) -> str:
    return f'target datalayout = "{machine.target_data}"\ntarget triple = "{_TRIPLE}"\n'


def _link_libdevice(module: Any, context: Any, symbol: str) -> None:
    library = llvm.parse_bitcode(toolkit.libdevice(), context=context)
    library.triple, library.data_layout = module.triple, module.data_layout
    # The linker takes a function of this kind only if the module calls it.
    for function in library.functions:
        if not function.is_declaration and function.linkage == llvm.Linkage.external:
            function.linkage = llvm.Linkage.linkonce_odr
    module.link_in(library)
    for function in module.functions:
        if not function.is_declaration and function.name != symbol:
            function.linkage = llvm.Linkage.internal


def _describe(program: Program, writer: KernelWriter, all_meet: bool) -> str:
    arrangement, specialization = writer.arrangement, program.specialization
    lines = [
        f"threads a block: {arrangement.threads}{' (a group)' if arrangement.grouped else ' at most'}",
        f"items a thread: {arrangement.items}",
        f"array offsets: {32 if specialization.small else 64}-bit",
        f"edge test: {'none' if specialization.whole_groups else 'yes'}",
        f"shared memory: {writer.shared_bytes:,} bytes",
    ]
    if arrangement.grouped and program.function.uses(*GROUP_OPS):
        lines.append(f"barriers: {'all items meet' if all_meet else 'items may be absent or apart'}")
    return "\n".join(lines)
