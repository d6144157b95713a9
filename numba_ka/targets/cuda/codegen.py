"""From a program to PTX."""

from __future__ import annotations

import re
from dataclasses import replace
from functools import cache, partial
from typing import Any, NamedTuple

import llvmlite.binding as llvm

from numba_ka.ir.llvm.passes import run_standard
from numba_ka.ir.ops import GROUP_OPS
from numba_ka.ir.passes.host_code import HostValues
from numba_ka.ir.program import Program
from numba_ka.targets.cuda import toolkit
from numba_ka.targets.cuda.constant_pool import pool_constants
from numba_ka.targets.cuda.emit import KernelWriter
from numba_ka.targets.cuda.kernel_abi import KernelAbi, varies
from numba_ka.targets.cuda.matmul.passes import expand_products, plan_products
from numba_ka.targets.cuda.variant import Variant
from numba_ka.targets.gpu.grid import FIRST_BLOCK
from numba_ka.targets.gpu.nvidia.assembler_workarounds import repair
from numba_ka.targets.gpu.nvidia.llvm_workarounds import hide_deep_clamps, hide_search_results
from numba_ka.targets.gpu.nvidia.pipeline import lower_for_warps

_TRIPLE = "nvptx64-nvidia-cuda"
# PTX for one architecture assembles for all later ones, so a card that LLVM does not know works too.
_ARCHITECTURES = (75, 80, 86, 89, 90)
_PTX_VERSION = "+ptx81"


class Generated(NamedTuple):
    interface: KernelAbi
    llvm: str
    ptx: str
    report: str


def generate(
    program: Program, capability: int, variant: Variant, shared_limit: int, keep_llvm: bool = False
) -> Generated:
    """`capability` is a compute capability, such as 90."""
    architecture = max(known for known in _ARCHITECTURES if known <= capability)
    program = replace(program, function=program.function.copy())
    function = program.function
    plans, remarks = plan_products(function, program.specialization, capability, shared_limit)
    expand = partial(expand_products, specialization=program.specialization, plans=plans)
    host = HostValues()
    own_passes = hide_deep_clamps, hide_search_results, expand
    short_arrays = variant.short_arrays if program.facts.accumulates else ()
    lowering = lower_for_warps(program, architecture, host, own_passes, short_arrays)
    arrangement = lowering.arrangement

    first = [function.param(parameter) for parameter in FIRST_BLOCK]
    computed = [param for param in function.params if param.parameter in host.results]
    given = sorted(
        (p for p in function.params if p not in first + computed), key=lambda p: varies(p.parameter)
    )
    symbol = "ka_" + re.sub(r"\W", "_", program.name, flags=re.ASCII)
    writer = KernelWriter(program, arrangement, lowering.acquires, variant.overlaps)
    text = writer.module(symbol, first + given + computed)
    interface = KernelAbi(
        symbol,
        tuple(param.parameter for param in given),
        arrangement,
        writer.shared_bytes,
        writer.dynamic_shared_bytes,
        tuple(param.parameter for param in computed),
        host if computed else None,
    )

    only_hopper = any(plan.method == "wgmma" for plan in plans)
    machine = _machine(f"sm_{architecture}{'a' * only_hopper}")
    with llvm.parse_assembly(_heading(machine) + text, context=(context := llvm.create_context())) as module:
        module.verify()
        if writer.uses_libdevice:
            _link_libdevice(module, context, symbol)
        run_standard(module, machine, level=3, interleave_loops=False)
        optimised = str(module) if keep_llvm else ""
        ptx = pool_constants(repair(machine.emit_assembly(module)))
    remarks += [f"values computed by the host: {len(computed)}"] * bool(computed)
    report = "\n".join([*remarks, _describe(program, writer, lowering.all_meet)])
    return Generated(interface, optimised, ptx, report)


@cache
def _target() -> Any:
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    # These act on NVPTX alone: 32-bit shared addresses, and libdevice's exact square root.
    for option in ("--nvptx-short-ptr", "--nvvm-reflect-add=__CUDA_PREC_SQRT=1"):
        llvm.set_option("numba-ka", option)
    return llvm.Target.from_triple(_TRIPLE)


@cache
def _machine(architecture: str) -> Any:
    return _target().create_target_machine(architecture, _PTX_VERSION, opt=3, codemodel="default")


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
        f"items a thread: {arrangement.items}{' in large launches' * arrangement.jammed}",
        f"array offsets: {32 if specialization.small else 64}-bit",
        f"edge test: {'none' if specialization.whole_groups else 'yes'}",
        f"shared memory: {writer.shared_bytes:,} bytes",
    ]
    if arrangement.grouped and program.function.uses(*GROUP_OPS):
        lines.append(f"barriers: {'all items meet' if all_meet else 'items may be absent or apart'}")
    return "\n".join(lines)
