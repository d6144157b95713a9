"""Chooses how many items a vector holds in each state."""

from __future__ import annotations

from collections.abc import Callable, Iterable

from numba_ka.ir.analysis.cfg import Loop
from numba_ka.ir.analysis.interleave_groups import PIECE_BYTES, accessed_element
from numba_ka.ir.edit import Builder
from numba_ka.ir.model import BITS, FLOATS, Instr, Value, byte_size, defined_by
from numba_ka.ir.ops import ACCESSES, CASTS, DIVISIONS, HOST_CALLS, OPS, PURE, SUBGROUP_OPS, ops_where
from numba_ka.ir.passes.loop_form import normalize
from numba_ka.ir.passes.sign_versioning import split_loops_by_sign
from numba_ka.ir.passes.simplify import simplify_with_ranges
from numba_ka.ir.variants import LIBRARY_MATH
from numba_ka.targets.cpu.codegen.emit.context import Context
from numba_ka.targets.cpu.codegen.emit.machine import Machine
from numba_ka.targets.cpu.codegen.emit.ops import CALL
from numba_ka.targets.cpu.codegen.lanes.gangs import Gang
from numba_ka.targets.cpu.codegen.lanes.pattern_analysis import Shapes
from numba_ka.targets.cpu.codegen.memory import byte_lookups
from numba_ka.targets.cpu.codegen.memory.accesses import is_scattered
from numba_ka.targets.cpu.codegen.memory.lookups import find_table
from numba_ka.targets.cpu.codegen.memory.strides import find_steps
from numba_ka.targets.cpu.codegen.memory.transposes import column_height
from numba_ka.targets.cpu.codegen.memory.xor_permuted import find_exchange
from numba_ka.targets.cpu.codegen.passes.prefetch_walks import prefetch_walks
from numba_ka.targets.cpu.codegen.passes.private_layout import lay_out_private
from numba_ka.targets.cpu.codegen.schedule.body import Body

MOST_REGISTERS = 4
WIDEST = 8  # registers, for one chain of multiply-adds: two units of four cycles each
LONG_BODY = 1500  # instructions; beyond this, wider code costs more to compile than it gains
_SHORT_BODY = 200
_MOST_MASKED = 64  # lanes
_MOST_PRIVATE = 32 * 1024  # bytes, of all lanes together: the nearest cache
_STACKED_ROWS = 4
_FEW_HELD = 4  # one accumulator, and room to work
_GATHER_COST = 12
_MATH_COST = 12
_FLOAT_LATENCY, _LOOKUP_LATENCY = 4, 10
_SCHEDULED, _LONG_ARITHMETIC = 28, 64  # instructions
_MOST_STREAMS, _MOST_GATHERS = 40, 24
_OVERLAPPED_CYCLES = 32  # the processor looks past a chain this short
_POLLING = ops_where(lambda op: op.atomic and op.reads)


def plan(
    context: Context,
    body: Body,
    gang_for: Callable[[int], Gang],
    item_number: Callable[[Builder], Value] | None,
    usual: bool = True,
) -> tuple[Body, Gang]:
    """With `item_number`, the body is a whole kernel, whose private buffers serve just one vector."""
    specialization, function = context.specialization, body.function

    def body_for(gang: Gang) -> Body:
        return at_width(context, body, gang, item_number) if private else body

    probe, private = gang_for(context.machine.lanes), item_number is not None and function.buffers("private")
    sample = body_for(probe)
    lanes = choose_lanes(sample, context.machine, probe) if usual else probe.lanes
    if lanes > 1 and not function.uses(CALL):
        lanes = max(lanes, dense_lanes(sample, context, probe))
    while lanes > probe.lanes and lanes * sum(b.size for b in private or ()) > _MOST_PRIVATE:
        lanes //= 2
    if lanes > _MOST_MASKED:  # what is the same along the probe's one row may differ between rows
        wide = gang_for(lanes)
        if _needs_masks(twin := body_for(wide), twin.shapes(wide)):
            lanes = _MOST_MASKED
    if usual and lanes > 1 and not private:
        lanes = max(lanes, _lanes_to_transpose(body, context.machine, gang_for))
    if may_spin(body):
        lanes = 1
    gang = gang_for(specialization.traits.subgroup_size if function.uses(*SUBGROUP_OPS) else lanes)
    return at_width(context, body, gang, item_number), gang


def at_width(
    context: Context, body: Body, gang: Gang, item_number: Callable[[Builder], Value] | None
) -> Body:
    specialization, function = context.specialization, body.function
    if item_number is not None and function.buffers("private"):
        twin = function.copy()
        lay_out_private(
            twin, gang.lanes, lambda builder: builder.binary("and", item_number(builder), gang.lanes - 1)
        )
        return Body(twin, specialization)
    if gang.lanes == 1 and body.flow.loops:
        scalar = function.copy()
        split_loops_by_sign(scalar)
        simplify_with_ranges(scalar, specialization)
        prefetch_walks(scalar, normalize(scalar))
        return Body(scalar, specialization)
    return body


def dense_lanes(body: Body, context: Context, probe: Gang) -> int:
    """As many as fill a register with the small integers on which much of the work is done."""
    machine, widths, work = context.machine, body.widths(probe), dict.fromkeys((8, 16, 32), 0)
    for instr in body.home:
        scattered = instr.op in ACCESSES and is_scattered(widths.shapes, machine, instr)
        table = find_table(widths, machine, context.specialization, instr) if scattered else None
        if scattered and not table:
            work[32] += _GATHER_COST * body.rounds(instr)
        elif table and instr.type == "i8" and not machine.avx512:
            work[8] += (
                2 * table.extent // byte_lookups.PIECE * body.rounds(instr)
            )  # a shuffle and a blend each
        elif (
            instr.type != "void" and instr.op not in ("phi", "ptradd", *CASTS) and not widths.shapes.of(instr)
        ):
            work[min(widths.bits(instr), 32)] += body.rounds(instr)
    if work[32] >= work[8] + work[16]:
        return machine.lanes
    return machine.register_bits // (8 if 4 * work[8] >= work[16] + work[32] else 16)


def _lanes_to_transpose(body: Body, machine: Machine, gang_for: Callable[[int], Gang]) -> int:
    """Enough rows of a group that an access down the columns of a shared tile moves whole pieces, or 0."""
    probe, widest = gang_for(machine.lanes), gang_for(WIDEST * machine.lanes)
    if widest.lanes == widest.shape[-1] or len(body.home) > LONG_BODY:
        return 0
    for instr in body.home:
        if instr.op in ("load", "store") and is_scattered(body.shapes(probe), machine, instr):
            size = byte_size(accessed_element(instr))
            gang = gang_for(min(widest.lanes, widest.shape[-1] * PIECE_BYTES // size))
            shapes = body.shapes(gang)
            if column_height(shapes, instr) and not _needs_masks(body, shapes):
                return gang.lanes
    return 0


def stack_rows(body: Body, machine: Machine, row: Gang) -> Gang | None:
    """A gang of several rows, for a kernel without groups whose rows share what they load."""
    if row.lanes == 1 or len(body.home) > LONG_BODY // _STACKED_ROWS or body.function.buffers("private"):
        return None
    if body.function.uses(*HOST_CALLS):
        return None
    for registers in (2, 1) if body.flow.loops else (1,):
        gang = Gang((*row.shape[:-2], _STACKED_ROWS, registers * machine.lanes), row.fixed)
        shapes = body.shapes(gang)
        held = max((_registers_held(body, shapes, loop) for loop in body.flow.loops.values()), default=0)
        if registers == 1 or (held <= _FEW_HELD and not _needs_masks(body, shapes)):
            break
    # A clamped or wrapped index would be tested for each row, and gathered for all if one failed.
    accesses = (instr.args[0] for instr in body.home if instr.op in ACCESSES)
    return gang if all(find_steps(shapes, pointer) for pointer in accesses) else None


def waits_in_a_loop(body: Body, machine: Machine, gang: Gang) -> bool:
    """Whether a short loop carries a chain of floats, so that a narrower vector would take as long."""
    shapes, accesses = body.shapes(gang), [instr for instr in body.home if instr.op in ACCESSES]
    carried = (phi for header in body.flow.loops for phi in header.phis)
    return (
        len(body.home) <= _SHORT_BODY
        and gang.lanes <= _MOST_MASKED
        and not shapes.divergence.loops
        and any(phi.type in FLOATS and shapes.of(phi) is None for phi in carried)
        and not any(is_scattered(shapes, machine, access) for access in accesses)
        and not any((p := shapes.of(access.args[0])) and p.guess for access in accesses)  # wrong at the ends
        and all(machine.masks_cheaply(BITS[accessed_element(access)], store=False) for access in accesses)
    )


def may_spin(body: Body) -> bool:
    """A lane that waits for a lock would keep the lane that holds it from ever going on."""
    return any(
        instr.op in _POLLING
        and (instr.op != "atomic" or instr.variant == "xchg")
        and block in body.flow.loop_of
        for instr, block in body.home.items()
    )


def choose_lanes(body: Body, machine: Machine, probe: Gang) -> int:
    """One register is enough where the processor overlaps successive vectors by itself.

    A loop or a long chain of arithmetic hides the next vector from it, so those get several registers.
    One lane is the scalar path, for items that each walk along a run of their own length.
    """
    shapes = body.shapes(probe)
    varying = [instr for instr in body.home if instr.type != "void" and shapes.of(instr) is None]
    accesses = [instr for instr in body.home if instr.op in ACCESSES]
    patterned = [(instr, p) for instr in accesses if (p := shapes.of(instr.args[0])) and not p.flat]
    scattered = [
        instr
        for instr in accesses
        if shapes.of(instr.args[0]) is None and not body.is_lookup(instr, probe, machine)
    ]
    gathers = [i for i in scattered if not find_exchange(shapes, i.args[0], byte_size(accessed_element(i)))]

    def cost(chosen: Iterable[Instr]) -> int:
        return sum((_MATH_COST if i.op == "math" else 1) * body.rounds(i) for i in chosen if i.op != "phi")

    work, floating = cost(varying), cost(i for i in varying if i.type in FLOATS and i.op not in ACCESSES)
    if _GATHER_COST * cost(i for i in gathers if _walks(body, shapes, i)) > work + 2 * floating:
        return 1
    if len(body.home) > LONG_BODY or body.function.uses(CALL) or gathers != scattered:
        return machine.lanes
    if _GATHER_COST * cost(i for i in gathers if i.op not in ("load", "store")) > work:
        # Atomics go item by item. A longer vector spreads the rest, but less often has one key or no mask.
        atomics = [body.points_to.spaces(instr.args[0]) for instr in accesses if instr.op == "atomic"]
        if all(spaces == {"shared"} for spaces in atomics):
            return machine.lanes * MOST_REGISTERS
        return machine.lanes * (2 if len(atomics) == 1 and not shapes.divergence.branches else 1)
    if (
        not body.flow.loops
        and machine.registers < 32
        and _outlasts_the_scheduler(shapes, machine, accesses, varying)
    ):
        return machine.lanes * min(max(_registers_to_overlap(varying, machine), 2), MOST_REGISTERS)
    if _GATHER_COST * cost(gathers) > work:
        return machine.lanes * (2 if body.flow.loops else 1)  # a loop hides the next vector's loads
    loops = body.flow.loops.values()
    if any(shapes.of(phi) is None for loop in loops for phi in loop.header.phis) or any(
        body.rounds(instr) > 1 and body.points_to.spaces(instr.args[0]) == {"global"}
        for instr, _ in patterned
    ):
        registers, held = MOST_REGISTERS, max(_registers_held(body, shapes, loop) for loop in loops)
        while registers > 1 and registers * held > machine.registers:
            registers //= 2
        if machine.registers < 32:
            hottest = max(loops, key=lambda loop: cost(_own_instrs(body, loop, varying)))
            registers = _despite_spills(body, shapes, hottest, registers, held / machine.registers)
        return machine.lanes * registers
    # The scalar work of testing a guess, like that of a short load, is worth spreading over more lanes.
    spread = any(p.guess or byte_size(accessed_element(instr)) < 4 for instr, p in patterned)
    if len(patterned) > machine.registers:  # their values alone fill the registers
        return machine.lanes
    most = MOST_REGISTERS if _needs_masks(body, shapes) or machine.registers < 32 else WIDEST
    return machine.lanes * min(max(_registers_to_overlap(varying, machine), 2 if spread else 1), most)


def _despite_spills(body: Body, shapes: Shapes, loop: Loop, fitting: int, pressure: float) -> int:
    """The registers for each value of a loop where they are few. `pressure` is the share that one takes."""
    varying = [instr for instr in body.home if instr.type != "void" and shapes.of(instr) is None]
    longest, issued = _chain(_own_instrs(body, loop, varying), _LOOKUP_LATENCY)
    accesses = (instr for block in loop.blocks for instr in block.instrs if instr.op in ACCESSES)
    computes = not body.function.uses("atomic") and all(shapes.is_uniform(i.args[0]) for i in accesses)
    is_even = not shapes.divergence.loops
    if computes and is_even and issued >= _SCHEDULED and pressure <= 1:  # spills have the load units
        return MOST_REGISTERS if issued <= _LONG_ARITHMETIC else 2
    if 2 * longest < issued and issued > _LONG_ARITHMETIC:  # it has enough to do at once
        return 1
    if 2 * longest >= 7 * issued and 2 * pressure < 1 and is_even:  # a recurrence
        return MOST_REGISTERS
    waits = 2 * longest >= max(issued, 2 * _OVERLAPPED_CYCLES)
    return max(fitting, 2) if waits and pressure <= 1 else fitting


def _outlasts_the_scheduler(
    shapes: Shapes, machine: Machine, accesses: list[Instr], varying: list[Instr]
) -> bool:
    """Whether two vectors side by side gain more than their spills cost. float64 already takes two."""
    return (
        _chain(varying)[1] >= _SCHEDULED
        and all(
            i.op == "load" or (i.op == "store" and not is_scattered(shapes, machine, i)) for i in accesses
        )
        and len(accesses) <= _MOST_STREAMS
        and sum(is_scattered(shapes, machine, instr) for instr in accesses) <= _MOST_GATHERS
        and 6 * sum(instr.type == "double" for instr in varying) < len(varying)
    )


def _needs_masks(body: Body, shapes: Shapes) -> bool:
    """Lanes are counted in 64-bit words, so only plain arithmetic may go wider than that."""

    def plain(instr: Instr) -> bool:
        if instr.op in ("load", "store"):
            pattern = shapes.of(instr.args[0])
            return pattern is not None and not pattern.guess and (instr.op == "load" or not pattern.flat)
        if instr.type == "i1" or instr.op in (*DIVISIONS, "math"):
            return shapes.is_uniform(instr)
        return instr.op in PURE or instr.op in ("phi", "restore", "save") or OPS[instr.op].kind == "control"

    return not all(map(plain, body.home))


def _walks(body: Body, shapes: Shapes, access: Instr) -> bool:
    """Whether an address follows the index of a loop whose length differs between items."""
    loop = body.flow.loop_of.get(body.home[access])
    if loop is None or loop not in shapes.divergence.loops:
        return False
    pending, seen = [access.args[0]], set()
    while pending:
        value = pending.pop()
        if value in seen or not isinstance(value, Instr) or body.home[value] not in loop.blocks:
            continue
        seen.add(value)
        if value.op != "phi":
            pending += value.args
        elif (step := loop.increment(value)) and shapes.is_uniform(step):
            return True
    return False


def _own_instrs(body: Body, loop: Loop, instrs: list[Instr]) -> list[Instr]:
    return [i for i in instrs if i.op != "phi" and body.flow.loop_of.get(body.home[i]) is loop]


def _chain(varying: list[Instr], lookup_latency: int = 0) -> tuple[int, int]:
    """The cycles of the longest chain of arithmetic, and the instructions of all of it."""
    ready: dict[Value, int] = {}
    issued = 0
    for instr in varying:
        length = (
            _MATH_COST
            if instr.operation in LIBRARY_MATH
            else int(instr.op not in (*ACCESSES, "ptradd", "restore"))
        )
        fused = instr.op == "fadd" and any(defined_by(arg, "fmul") for arg in instr.args)
        issued += 0 if fused else length * (2 if BITS[instr.type] == 64 else 1)
        latency = length * (_FLOAT_LATENCY if instr.type in FLOATS else 1)
        start = max((ready.get(arg, 0) for arg in instr.args), default=0)
        ready[instr] = start + (lookup_latency if instr.op == "load" and start else latency)
    return max(ready.values(), default=0), issued


def _registers_to_overlap(varying: list[Instr], machine: Machine) -> int:
    """Enough independent vectors to fill the time that the longest chain of arithmetic spends waiting."""
    longest, issued = _chain(varying)
    if longest < _OVERLAPPED_CYCLES or longest < issued:
        return 1
    if issued > _LONG_ARITHMETIC:  # the processor no longer sees the next vector, but registers run short
        functions = sum(instr.operation in LIBRARY_MATH and instr.type == "float" for instr in varying)
        roomy = machine.registers >= 32 or 3 * _MATH_COST * functions >= issued  # each holds few values
        return MOST_REGISTERS if roomy and issued < 4 * _LONG_ARITHMETIC else 2
    if longest < 3 * issued:
        return 2
    return (
        WIDEST if longest >= _FLOAT_LATENCY * issued and longest >= 2 * _OVERLAPPED_CYCLES else MOST_REGISTERS
    )


def _registers_held(body: Body, shapes: Shapes, loop: Loop) -> int:
    """For each register of width: what a loop carries, half of what it only reads, and room to work."""

    def size(value: Value) -> int:
        if not isinstance(value, Instr) or value.type == "i1" or shapes.of(value) is not None:
            return 0
        return (
            2
            if BITS[value.type] == 64 and not (value.type == "i64" and body.ranges.fits(value, "i32"))
            else 1
        )

    inputs = {
        arg for block in loop.blocks for instr in block.instrs if instr.op != "phi" for arg in instr.args
    }
    outside = (value for value in inputs if isinstance(value, Instr) and body.home[value] not in loop.blocks)
    return sum(map(size, loop.header.phis)) + sum(map(size, outside)) // 2 + 3
