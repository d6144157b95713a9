"""From the front end's module to the program that every target starts from."""

from __future__ import annotations

from functools import partial

from numba_ka.errors import KernelError
from numba_ka.ir.analysis.points_to import PointsTo
from numba_ka.ir.checkpoints import checkpoint
from numba_ka.ir.derivatives.transform import differentiate
from numba_ka.ir.llvm.passes import parsed, run_named
from numba_ka.ir.llvm.reader import read_function
from numba_ka.ir.matmul import MatmulTypes
from numba_ka.ir.model import TRUE, Flags, Function, Param
from numba_ka.ir.ops import MEETINGS, pointers_written
from numba_ka.ir.passes import declarations
from numba_ka.ir.passes.array_joins import resolve_joins
from numba_ka.ir.passes.expand import expand_primitives
from numba_ka.ir.passes.float_shortcuts import clamp_before_converting
from numba_ka.ir.passes.forward_stores import forward_stores
from numba_ka.ir.passes.fresh_buffers import place_fresh_arrays
from numba_ka.ir.passes.global_positions import find_global_ids
from numba_ka.ir.passes.lower_matmul import lower_matmul
from numba_ka.ir.passes.narrow_floats import narrow_floats
from numba_ka.ir.passes.narrow_tables import narrow_tables
from numba_ka.ir.passes.promote_elements import promote_elements
from numba_ka.ir.passes.registers import keep_in_registers
from numba_ka.ir.passes.reuse_loads import reuse_loads
from numba_ka.ir.passes.running_items import lower_running
from numba_ka.ir.passes.scalar_replacement import replace_private_arrays
from numba_ka.ir.passes.simplify import simplify, simplify_with_ranges
from numba_ka.ir.passes.variable_steps import hoist_step_tests
from numba_ka.ir.passes.while_loops import unrotate_counted_loops
from numba_ka.ir.passes.whole_floats import compute_wholes_as_integers
from numba_ka.ir.passes.whole_quotients import divide_as_integers
from numba_ka.ir.passes.window_loops import centre_constant_windows
from numba_ka.ir.program import ENTRY_NAME, Facts, FrontEndModule, Program
from numba_ka.ir.reports.sites import Site
from numba_ka.source import Location
from numba_ka.specialization import Specialization, argument_parameters


def build_program(module: FrontEndModule, specialization: Specialization) -> Program:
    sites, remarks, derivative = dict(module.sites), list[str](), None

    def lower_products(function: Function, specialization: Specialization) -> None:
        if function.uses("group_matmul"):
            definition = partial(_matmul_definition, module, specialization, sites)
            remarks.extend(lower_matmul(function, specialization, definition))
            simplify(function)

    try:
        function = _read(module, specialization)
        specialization = specialization.with_global_arrays(module.global_arrays)
        _resolve(function, specialization)
        if specialization.traits.registers and not (specialization.options.derivative or _shares(function)):
            find_global_ids(function, specialization)
        had_groups = _uses_groups(function)
        if specialization.options.derivative:
            derivative = differentiate(
                function, specialization, sites, module.parameter_names, lower_products, remarks
            )
            specialization = specialization.with_tape() if derivative.tape_word else specialization
        lower_products(function, specialization)
    except KernelError as error:
        error.kernel = module.name
        raise
    uses_groups = had_groups or _uses_groups(function)
    if uses_groups:
        declarations.expand_global_ids(function, specialization.groupsize)
        lower_running(function, specialization)
    written = _written_arrays(function)  # before ranges, so that the sizes of a launch cannot change it
    declarations.fix_sizes(function, specialization)
    simplify_with_ranges(function, specialization)
    # As declared, so that limits do not depend on tuning. Small arrays count where they stay in memory.
    private_bytes = _total_bytes(function, "private")
    if registers := specialization.traits.registers:
        compute_wholes_as_integers(function, specialization)
        divide_as_integers(function, specialization)
        clamp_before_converting(function)
        narrow_tables(function)
        hoist_step_tests(function, specialization)
        unrotate_counted_loops(function)
        centre_constant_windows(function, specialization)
        keep_in_registers(function, specialization, registers)
        forward_stores(function, specialization)
        promote_elements(function, specialization)
        reuse_loads(function, specialization)
        narrow_floats(function, specialization)
    declarations.narrow_on_host(function)
    reports = declarations.number_reports(function, sites)
    _keep_needed_parameters(function, specialization, uses_groups)
    facts = Facts(
        parameters=tuple(param.parameter for param in function.params),
        written=written,
        reports=reports,
        uses_groups=uses_groups,
        shared_bytes=_total_bytes(function, "shared"),
        private_bytes=private_bytes,
        extents=module.extents,
        derivative=derivative,
        accumulates=not uses_groups and function.uses("atomic"),
    )
    return Program(module.name, specialization, function, facts, module.typed, remarks=tuple(remarks))


def _uses_groups(function: Function) -> bool:
    return function.uses("local_id", "group_id") or _shares(function)


def _shares(function: Function) -> bool:
    return function.uses(*MEETINGS) or bool(function.buffers("shared"))


def _read(module: FrontEndModule, specialization: Specialization) -> Function:
    function = read_function(_flatten(module.llvm), ENTRY_NAME, argument_parameters(specialization.arguments))
    function.name = module.name
    if not specialization.options.fma:
        for instr in function.instructions():  # here, since an intrinsic may bring flags of its own
            instr.flags &= ~Flags.FAST_MATH
    checkpoint(function, "read")
    return function


def _resolve(function: Function, specialization: Specialization) -> None:
    expand_primitives(function, specialization)
    declarations.resolve_geometry(function, specialization)
    simplify(function)
    declarations.resolve_buffers(function)
    resolve_joins(function, specialization)
    _place_small_arrays(function, specialization)


def _matmul_definition(
    kernel: FrontEndModule, like: Specialization, sites: dict[int, Site], types: MatmulTypes
) -> Function:
    assert kernel.define_matmul
    module, specialization = kernel.define_matmul(like, types)
    sites.update(module.sites)
    function = _read(module, specialization)
    for block in function.blocks:
        if block.terminator.op == "ret" and all(instr.op != "exit" for instr in block.instrs):
            block.terminator.args = [TRUE]
    _resolve(function, specialization)
    return function


def _flatten(text: str) -> str:
    """Inline every helper and put locals in registers.

    Nothing more: instcombine would hide index patterns and make integer widths that SPIR-V lacks.
    """
    tidying = ("sroa", "sccp", "aggressive_dce", "simplify_cfg")
    with parsed(text) as module:
        run_named(
            module, ("always_inliner", "global_dead_code_eliminate", *tidying, *tidying, "lower_switch")
        )
        return str(module)


def _place_small_arrays(function: Function, specialization: Specialization) -> None:
    """Those with constant indices become values at once, since they make up most of the code."""
    if function.uses("fresh"):
        place_fresh_arrays(function)
        if registers := specialization.traits.registers:
            replace_private_arrays(function, specialization, registers._replace(bytes=0))


def _written_arrays(function: Function) -> dict[tuple[int, ...], Location]:
    points_to = PointsTo(function)
    arrays = [param for param in function.params if param.type == "ptr"]
    written: dict[tuple[int, ...], Location] = {}
    for instr in function.instructions():
        for pointer in pointers_written(instr):
            for root in arrays if "unknown" in points_to.spaces(pointer) else points_to.of(pointer):
                if isinstance(root, Param):
                    written.setdefault(root.parameter.path, instr.location)
    return written


def _keep_needed_parameters(function: Function, specialization: Specialization, uses_groups: bool) -> None:
    """Those that the code uses, and the geometry that any target needs to place its items."""
    needed = {arg for instr in function.instructions() for arg in instr.args if isinstance(arg, Param)}
    for axis in range(len(specialization.groupsize)):
        needed.add(declarations.geometry(function, "ndrange", axis))
        if uses_groups:
            needed.add(declarations.geometry(function, "num_groups", axis))
    function.params = [param for param in function.params if param in needed]


def _total_bytes(function: Function, space: str) -> int:
    """With the most strictly aligned buffers first, none needs padding."""
    return sum(buffer.size + -buffer.size % buffer.alignment for buffer in function.buffers(space))
