"""Cuts a kernel at the loops that walk down a column, such as `for k: total += a[k, y, x]`.

A vector would touch one cache line of each plane. If a strip of items takes each round together, it reads
long runs instead, and keeps what the loops carry in scratch memory.
"""

from __future__ import annotations

from typing import NamedTuple

from numba_ka.ir.analysis.addresses import split_offset, split_pointer
from numba_ka.ir.analysis.cfg import Loop
from numba_ka.ir.analysis.interleave_groups import accessed_element
from numba_ka.ir.analysis.launch_constants import launch_uniforms
from numba_ka.ir.analysis.points_to import PointsTo
from numba_ka.ir.edit import Builder, rewrite
from numba_ka.ir.model import (
    Block,
    Buffer,
    Flags,
    Function,
    Instr,
    Slot,
    Value,
    byte_size,
    constant_of,
    defined_by,
    i64,
    operands_first,
)
from numba_ka.ir.ops import PURE, can_speculate
from numba_ka.ir.passes.loop_form import normalize, preheader
from numba_ka.ir.passes.simplify import simplify
from numba_ka.ir.passes.state_machine import Cutter
from numba_ka.specialization import Specialization
from numba_ka.targets.cpu.codegen.emit.costs import cost_of
from numba_ka.targets.cpu.codegen.emit.ops import PLAIN, PREFETCH
from numba_ka.targets.cpu.codegen.lanes.pattern_analysis import Shapes
from numba_ka.targets.cpu.codegen.passes.grid_strides import may_wait_for_others
from numba_ka.targets.cpu.codegen.passes.kept_integers import Kept

WORD = 8  # bytes
STATE, SHIFT = 0, WORD  # in a record: the state's number, and what makes a position an index into the strip
_SHORTEST_STRIDE = 2048  # bytes
_WORK_AN_ACCESS = 24  # instructions; more would hide the wait for memory
_LONGEST_BODY = 400  # instructions
_KEPT_BYTES, _SHORTEST_STRIP, _LONGEST_STRIP = 16384, 256, 2048


class ColumnLoop(NamedTuple):
    loop: Loop
    counter: Instr
    walks: list[Instr]  # the accesses that go down a column
    ends: tuple[Value, Value]  # of its counter, which the launch decides
    step: Value


class ColumnStates(NamedTuple):
    """Each state is a kernel. What all items share, it reads in one record and writes to the other."""

    functions: list[Function]
    current: Buffer
    following: Buffer
    strip: int  # items


def find_column_loops(function: Function, shapes: Shapes) -> list[ColumnLoop]:
    flow, instrs = shapes.divergence.flow, list(function.instructions())
    if not flow.loops or len(instrs) > _LONGEST_BODY or function.buffers("private"):
        return []
    if any(instr.op not in (*PLAIN, "atomic", "report") for instr in instrs) or may_wait_for_others(function):
        return []
    uniform, points_to, found = launch_uniforms(function, can_speculate), PointsTo(function), []
    for loop in flow.loops.values():
        branch = loop.header.terminator
        test = defined_by(branch.args[0], "icmp") if branch.args else None
        counter = test and defined_by(test.args[0], "phi")
        if loop.parent or loop.children or not (test and counter and (step := loop.increment(counter))):
            continue
        inside = [instr for block in loop.blocks for instr in block.instrs]
        walks = [instr for instr in inside if _walks_down(instr, counter, step, shapes, points_to)]
        work = sum(cost_of(i) for i in inside if i.type != "void" and shapes.of(i) is None)
        ends = counter.incoming(preheader(loop, flow)), test.args[1]
        is_counted = counter.type == "i64" and all(
            end in uniform or not isinstance(end, Instr) for end in (*ends, step)
        )
        if walks and work <= _WORK_AN_ACCESS * len(walks) and is_counted:
            found.append(ColumnLoop(loop, counter, walks, ends, step))
    return found


def _walks_down(access: Instr, counter: Instr, step: Value, shapes: Shapes, points_to: PointsTo) -> bool:
    if access.op not in ("load", "store") or points_to.spaces(access.args[0]) != {"global"}:
        return False
    pattern = shapes.of(access.args[0])
    if not pattern or pattern.offsets[1] - pattern.offsets[0] != byte_size(accessed_element(access)):
        return False
    steps = operands_first(access.args[0], (), lambda each: each.op != "load")
    if len({each.axis for each in steps if each.op == "global_id"}) < len(shapes.gang.shape):
        return False  # other rows of items read the same columns, which so stay in the caches
    for value, scale in split_offset(access.args[0])[1]:
        product = defined_by(value, "mul")
        factors = map(constant_of, (step, *(product.args[1:] if product else ())))
        is_far = None in factors or abs(scale * constant_of(step)) >= _SHORTEST_STRIDE
        if is_far and counter in operands_first(value, (), lambda each: each.op in PURE):
            return True
    return False


def cut_at_columns(
    function: Function, specialization: Specialization, loops: list[ColumnLoop], axis: int
) -> ColumnStates | None:
    """None if items may be in different states, or would keep too much. The function stays as it is."""
    twin = function.copy()
    blocks = dict(zip(function.blocks, twin.blocks, strict=True))
    starts = (block for loop, *_ in loops for block in (loop.header, *(target for _, target in loop.exits)))
    cuts = {blocks[block]: block.terminator.location for block in starts}
    twins: dict[Value, Value] = dict(zip(function.instructions(), twin.instructions(), strict=True))
    for loop in loops:
        _prefetch_next_round(loop, twins, blocks[loop.loop.latches[0]])
    machine = Cutter(twin, normalize(twin), cuts, specialization, lockstep=True).build()
    kept = sum(byte_size(_kept(slot).stored) for slot in machine.slots if not slot.uniform)
    strip = min(1 << (_KEPT_BYTES // max(kept, 1)).bit_length() >> 1, _LONGEST_STRIP)
    if machine.early_exit or strip < _SHORTEST_STRIP or any(slot.type == "ptr" for slot in machine.slots):
        return None
    places = {slot: WORD * n for n, slot in enumerate((s for s in machine.slots if s.uniform), 2)}
    current, following = (Buffer("shared", WORD * (len(places) + 2), WORD) for _ in range(2))
    arrays = {
        s: Buffer("shared", strip * byte_size(_kept(s).stored), WORD) for s in machine.slots if not s.uniform
    }

    def field(builder: Builder, record: Buffer, place: int) -> Value:
        return builder.emit("ptradd", "ptr", record, i64(place))

    def address(builder: Builder, slot: Slot, record: Buffer) -> Value:
        if slot.uniform:
            return field(builder, record, places[slot])
        shift = builder.emit("load", "i64", field(builder, current, SHIFT), attr=WORD)
        index = builder.binary("add", builder.emit("global_id", "i64", attr=axis), shift)
        return builder.emit(
            "ptradd", "ptr", arrays[slot], builder.binary("mul", index, byte_size(_kept(slot).stored))
        )

    def expand(instr: Instr, builder: Builder) -> Value | None:
        if instr.op == "restore":
            return _kept(instr.slot).load(builder, address(builder, instr.slot, current))
        if instr.op == "save":
            return _kept(instr.slot).store(builder, address(builder, instr.slot, following), instr.args[0])
        if instr.op == "ret":
            builder.emit(
                "store",
                "void",
                field(builder, following, STATE),
                builder.resize(instr.args.pop(), "i64"),
                attr=WORD,
            )
        return i64(0) if instr.op == "goto" else None

    for state in machine.states:
        rewrite(state.function, expand)
        simplify(state.function)
        normalize(state.function)
    return ColumnStates([state.function for state in machine.states], current, following, strip)


def _prefetch_next_round(found: ColumnLoop, twins: dict[Value, Value], latch: Block) -> None:
    """Of each array's first access. The processor cannot foresee the jump to the next plane."""
    inside = {twins[instr] for block in found.loop.blocks for instr in block.instrs}
    counter, step = twins[found.counter], twins.get(found.step, found.step)
    if step in inside:
        return
    builder = Builder([], latch.terminator.location)
    copies: dict[Value, Value] = {counter: builder.binary("add", counter, step)}
    firsts = {split_pointer(walk.args[0])[0]: walk.args[0] for walk in reversed(found.walks)}
    for pointer in map(twins.__getitem__, firsts.values()):
        steps = operands_first(pointer, copies, inside.__contains__)
        if all(can_speculate(step) for step in steps if step in inside):
            builder.emit(
                PREFETCH, "void", builder.recompute(pointer, copies, inside.__contains__, Flags.NO_WRAP)
            )
    latch.instrs[-1:-1] = builder.instrs


def _kept(slot: Slot) -> Kept:
    return Kept.of(slot.type, slot.interval, narrowest=64 if slot.uniform else 32)
