"""From a Program to LLVM text in which the items of a group run in the lanes of vectors.

The module defines `i32 ka_run(ptr block, ptr scratch, i64 first, i64 last)`. `block` holds 8-byte slots: the
report callback, its context, then the function's parameters. [first, last) are row-major group numbers, or
item numbers if the kernel does not use groups. The result is nonzero if the launch must stop.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial

from numba_ka.ir.analysis.cfg import ControlFlow
from numba_ka.ir.model import Function
from numba_ka.ir.ops import ACQUIRING
from numba_ka.ir.passes.expand import expand_where
from numba_ka.ir.program import Program
from numba_ka.ir.reports.sites import PrintSite
from numba_ka.native.jit import Tuning
from numba_ka.source import Location
from numba_ka.targets.cpu.atomics import AtomicsCode
from numba_ka.targets.cpu.codegen.emit.blended_stores import keep_blended_stores
from numba_ka.targets.cpu.codegen.emit.context import CALLBACK, CALLBACK_CONTEXT, Context
from numba_ka.targets.cpu.codegen.emit.costs import cost_of
from numba_ka.targets.cpu.codegen.emit.machine import Machine
from numba_ka.targets.cpu.codegen.emit.masked_loads import keep_masked_loads
from numba_ka.targets.cpu.codegen.emit.ops import PACKED_MATMUL
from numba_ka.targets.cpu.codegen.emit.outlining import outline_regions
from numba_ka.targets.cpu.codegen.emit.position_counter import FIRST, LAST
from numba_ka.targets.cpu.codegen.emit.text import METADATA, Code, Reg, constant
from numba_ka.targets.cpu.codegen.emit.wide_masks import widen_masks
from numba_ka.targets.cpu.codegen.lanes.arithmetic import lacks
from numba_ka.targets.cpu.codegen.memory.update_tables import UpdateTables
from numba_ka.targets.cpu.codegen.passes.tabulate import Filling
from numba_ka.targets.cpu.codegen.pipeline import optimise, shorten_math, unroll
from numba_ka.targets.cpu.codegen.schedule.fillings import fill
from numba_ka.targets.cpu.codegen.schedule.groups import write_groups
from numba_ka.targets.cpu.codegen.schedule.rows import write_rows
from numba_ka.targets.cpu.codegen.schedule.short_axes import merged_number

__all__ = ["Generated", "Machine", "generate"]


@dataclass(frozen=True)
class Generated:
    llvm: str
    scratch_bytes: int
    cost: int | None  # rough instructions an item; None if loops remain
    barriers: tuple[Location, ...]  # by the numbers in a report of items that wait at different ones
    report: str
    atomics: AtomicsCode
    tuning: Tuning
    strip: int


def generate(program: Program, machine: Machine, short_rows: bool = False) -> Generated:
    prints = any(isinstance(site, PrintSite) for site, _ in program.facts.reports)
    function, context = program.function.copy(), Context(machine, program.specialization, prints)
    context.inputs = {param: Reg(param.type, 0, f"%p{n}") for n, param in enumerate(function.params)}
    parameters = list(context.inputs.values())
    tunes = bool(program.specialization.traits.registers)
    merged = unroll(context, function, short_rows and tunes)
    cost = _cost(function, merged)
    fillings = optimise(function, program.specialization, machine) if tunes else []
    expand_where(function, program.specialization, partial(lacks, machine))
    updates = UpdateTables(context, function)
    for filling in fillings:
        _fill(context, filling)
    barriers: tuple[Location, ...] = ()
    if program.facts.uses_groups:
        barriers = write_groups(context, function)
    else:
        write_rows(context, function, short_rows and merged == 1)
    context.finish()
    atomics = updates.describe()
    # With noalias, LLVM may move an access across a fence.
    exclusive = program.specialization.disjoint and not function.uses(*ACQUIRING)
    text = _module(context, parameters, exclusive, merged)
    finish = keep_masked_loads if machine.avx512 else _finish_without_mask_registers
    tuning = Tuning(context.has_scalar_version, finish if machine.x86 and " x i1>" in text else None)
    return Generated(
        text, context.scratch_bytes, cost, barriers, context.remarks.text(), atomics, tuning, context.strip
    )


def _finish_without_mask_registers(text: str) -> str:
    return keep_blended_stores(widen_masks(text))


def _fill(context: Context, filling: Filling) -> None:
    shorten_math(filling.function, context.machine)  # for the bits that the kernel's own calls have
    expand_where(filling.function, context.specialization, partial(lacks, context.machine))
    fill(context, filling.function, constant("i64", 0), constant("i64", filling.entries))


def _module(context: Context, parameters: list[Reg], exclusive: bool, merged: int) -> str:
    entry = Code()
    block, scratch = Reg("ptr", 0, "%block"), Reg("ptr", 0, "%scratch")
    inputs = [CALLBACK, CALLBACK_CONTEXT, *parameters]
    operands = [entry.load(reg.element, 0, entry.offset(block, 8 * slot)) for slot, reg in enumerate(inputs)]
    operands += [entry.offset(scratch, start) for start in context.scratch.values()]
    ends = [FIRST, LAST]
    if merged > 1:
        loaded = dict(zip(inputs, operands, strict=False))
        ends = [merged_number(entry, end, merged, [loaded[e] for e in context.extents()]) for end in ends]
        with entry.when(entry.compare("eq", *ends)):
            entry.do("ret i32 0")
            entry.place(entry.fresh("dead"))
    result = entry.let("i32", 0, f"call i32 @ka_work({', '.join(map(str, [*operands, *ends]))})")
    entry.do(f"ret {result}")
    formals = {reg: str(reg) for reg in inputs}
    formals |= {reg: f"ptr noalias {reg.name}" for reg in parameters if exclusive and reg.element == "ptr"}
    formals |= {area: f"ptr noalias align 64 {area.name}" for area in context.scratch}
    formals |= {end: str(end) for end in (FIRST, LAST)}
    bits, attributes = context.machine.register_bits, context.machine.attributes
    aligned = f"alignstack({bits // 8}) {attributes}"  # or else each spilled vector straddles two cache lines
    parts = outline_regions(context.code, formals, aligned)
    work = context.code.function(f"internal i32 @ka_work({', '.join(formals.values())}) noinline {aligned}")
    run = entry.function(f"i32 @ka_run({block}, {scratch}, {FIRST}, {LAST}) {attributes}")
    return "\n".join([*(context.code.globals | entry.globals).values(), work, *parts, run, METADATA])


def _cost(function: Function, merged: int) -> int | None:
    if ControlFlow(function).loops or function.uses(PACKED_MATMUL):
        return None
    usual = (instr for instr in function.instructions() if instr.op != "report")
    return sum(map(cost_of, usual)) // merged
