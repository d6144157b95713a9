"""The steps from a kernel to its derivative."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace

from numba_ka.ir.analysis.points_to import PointsTo
from numba_ka.ir.checkpoints import checkpoint, ir_pass
from numba_ka.ir.derivatives import bystanders
from numba_ka.ir.derivatives.activity import Activity
from numba_ka.ir.derivatives.collectives import (
    clear_before_products,
    keep_derivatives_through_rounding,
    products_suffice,
)
from numba_ka.ir.derivatives.memory import Memory
from numba_ka.ir.derivatives.pointers import bytes_of, separate_arrays
from numba_ka.ir.derivatives.pruning import write_sweeps
from numba_ka.ir.derivatives.regions import Regions
from numba_ka.ir.derivatives.shadows import Shadows, dual_parameters
from numba_ka.ir.derivatives.tangents import Tangents
from numba_ka.ir.derivatives.tape import place_tape
from numba_ka.ir.edit import Builder, rewrite
from numba_ka.ir.model import FALSE, Flags, Function, Instr, Param, Value, i64
from numba_ka.ir.ops import MEETINGS, pointers_written
from numba_ka.ir.passes import declarations
from numba_ka.ir.passes.registers import keep_in_registers
from numba_ka.ir.passes.reuse_loads import reuse_loads
from numba_ka.ir.passes.running_items import lower_running
from numba_ka.ir.passes.simplify import simplify, simplify_with_ranges
from numba_ka.ir.program import DerivativeFacts
from numba_ka.ir.reports.sites import Site
from numba_ka.specialization import Specialization, path_name

_BYSTANDERS = (
    "Items may return while others have yet to meet, so they stay on for the reverse sweep, and collectives "
    "go through shared memory. A condition in place of the return is faster."
)


def differentiate(
    function: Function,
    specialization: Specialization,
    sites: dict[int, Site],
    names: Sequence[str],
    lower_products: Callable[[Function, Specialization], None],
    remarks: list[str],
) -> DerivativeFacts:
    """`names` are those of the kernel's parameters, and `lower_products` replaces each `group_matmul`."""
    derivative = specialization.options.derivative
    assert derivative is not None
    written = _paths_written(function)
    leaves_early = _prepare(function, specialization, sites, lower_products)
    duals = dual_parameters(function, specialization)
    _convert_scalars_once(function, duals)
    separate_arrays(function, specialization)
    memory = Memory(Regions(function), specialization, leaves_early and not derivative.reverse)
    checkpoint(function, "regions")
    activity = Activity(memory, duals, lambda param: path_name(names, param.parameter.path))
    shadows = Shadows(activity, duals, specialization)
    flags = Flags.CONTRACT if specialization.options.fma else Flags.NONE
    if not derivative.reverse:
        Tangents(activity, shadows, flags).write(sites)
        remove_marks(function)
        return DerivativeFacts(written)
    taped = write_sweeps(activity, shadows, flags, sites)
    remove_marks(function)
    copied = written & _paths_written(function)
    remarks += [f"The reverse sweep works on a copy of {path_name(names, path)}." for path in sorted(copied)]
    remarks += [_BYSTANDERS] * leaves_early
    lower_products(function, specialization)
    lower_running(function, specialization)
    return DerivativeFacts(written, copied, place_tape(function, specialization, taped, remarks))


def _prepare(
    function: Function,
    specialization: Specialization,
    sites: dict[int, Site],
    lower_products: Callable[[Function, Specialization], None],
) -> bool:
    """Makes values of what it can, since they are cheaper to reverse than memory.

    Says whether items may leave before others that have yet to meet. For a reverse sweep, they no longer do.
    """
    derivative = specialization.options.derivative
    assert derivative is not None
    if function.uses(*MEETINGS, "local_id", "group_id") or function.buffers("shared"):
        declarations.expand_global_ids(function, specialization.groupsize)
    ids = (instr for instr in function.instructions() if instr.op == "group_id")
    function.replace({instr: i64(0) for instr in ids if instr.axis in derivative.single_group_axes})
    if derivative.reverse:
        rewrite(function, _without_warnings)
    keep_derivatives_through_rounding(function)
    declarations.fix_sizes(function, specialization)
    simplify_with_ranges(function, specialization)
    bystanders.mark_exits(function, sites)
    leaves_early = bystanders.leaves_early(function, specialization)
    if not products_suffice(function, derivative.reverse) or (derivative.reverse and leaves_early):
        # A target's own code has no derivative, and that of tiles in registers would be huge.
        plain = replace(specialization.traits, matmul=(), registers=None)
        lower_products(function, replace(specialization, traits=plain))
        bystanders.mark_exits(function, sites)
    if derivative.reverse and leaves_early:
        bystanders.keep_items_together(function, specialization)
    elif derivative.reverse:
        clear_before_products(function)
    lower_running(function, specialization)
    simplify_with_ranges(function, specialization)
    if registers := specialization.traits.registers:
        keep_in_registers(function, specialization, registers)
    reuse_loads(function, specialization)
    return leaves_early


def _without_warnings(instr: Instr, builder: Builder) -> Value | None:
    """Those about surprising rules are for the kernel itself. Here they would put indices on the tape."""
    return {"check_surprise": FALSE, "check_generation": i64(0)}.get(instr.op) or (
        instr.args[1] if instr.op == "check_python_int" else None
    )


def _paths_written(function: Function) -> frozenset[tuple[int, ...]]:
    points_to = PointsTo(function)
    pointers = (pointer for instr in function.instructions() for pointer in pointers_written(instr))
    roots = (root for pointer in pointers for root in points_to.of(pointer))
    return frozenset(root.parameter.path for root in roots if isinstance(root, Param))


def _convert_scalars_once(function: Function, duals: Iterable[Param]) -> None:
    """The cotangent of a Python float that meets float32 is then summed in float32 too."""
    scalars = set[Value](duals)
    casts = [i for i in function.instructions() if i.op == "fptrunc" and i.args[0] in scalars]
    hoisted: dict[Value, Instr] = {cast: cast.copy() for cast in casts}
    function.blocks[0].instrs[:0] = hoisted.values()
    function.replace(hoisted)
    simplify(function)


@ir_pass
def remove_marks(function: Function) -> None:
    """Those that only differentiation understands."""

    def expand(instr: Instr, builder: Builder) -> Value | None:
        if instr.op == "indexed":
            return builder.emit("ptradd", "ptr", instr.args[0], bytes_of(builder, instr))
        if instr.op in ("stop_gradient", "differential", "underivable"):
            return instr.args[0]
        return FALSE if instr.op in ("punned", "exit") else None

    rewrite(function, expand)
    simplify(function)
