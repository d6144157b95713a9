"""Atomics. One thread runs a whole group, so those on shared memory need no lock."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

from numba_ka.ir.model import Instr
from numba_ka.targets.cpu.codegen.emit import reductions
from numba_ka.targets.cpu.codegen.emit.scalarise import each_lane
from numba_ka.targets.cpu.codegen.emit.text import Code, Reg, constant
from numba_ka.targets.cpu.codegen.memory import plain_updates
from numba_ka.targets.cpu.codegen.memory.accesses import Memory
from numba_ka.targets.cpu.codegen.memory.locked_atomics import locked
from numba_ka.targets.cpu.codegen.memory.logged_atomics import LoggedAtomics
from numba_ka.targets.cpu.codegen.memory.masked_moves import Addresses


def emit_atomic(memory: Memory, instr: Instr, mask: Reg | None, result_used: bool) -> Reg | None:
    code, values, pointer = memory.code, memory.values, instr.args[0]
    if array := (logged := LoggedAtomics(memory)).array_of(instr):
        logged.emit(instr, array, mask)
        return None
    action: Callable[..., Reg | None] = locked
    manner = ""
    if memory.is_thread_owned(pointer):
        action, manner = plain_updates.in_scratch, ", without a lock"
    elif memory.context.alone and instr.op == "atomic":
        action, manner = (
            partial(_locked_unless_alone, memory.context.alone),
            ", locked if threads share the launch",
        )
    uniform = values.shapes.is_uniform(pointer)
    update = instr.variant if instr.op == "atomic" else None
    if update not in (None, "xchg") and uniform and (not result_used or update == "add"):
        memory.context.remarks.add(instr, "one atomic for the whole vector")
        vector = reductions.only_active(code, instr.variant, values.vector(instr.args[1]), mask)
        old = action(
            code, instr, values.scalar(pointer), reductions.across_lanes(code, instr.variant, vector)
        )
        if not result_used:
            return None
        assert old is not None
        return code.binary("add", code.binary("sub", reductions.running_sums(code, vector), vector), old)
    operands = [values.operand(arg) for arg in instr.args[1:]]
    is_unlocked = action is plain_updates.in_scratch
    if update in ("add", "or", "xor") and not result_used and not is_unlocked and operands[0].lanes:
        mask = code.both(mask, code.compare("ne", operands[0], 0))  # a lock costs far more than this test
    memory.context.remarks.add(instr, "scalar: atomics go item by item" + manner)
    start, distances, *_ = (
        Addresses(values.scalar(pointer), constant("i32", 0)) if uniform else memory.addresses(pointer)
    )

    def act(distance: Reg, *scalars: Reg) -> Reg | None:
        return action(code, instr, code.offset(start, distance) if start else distance, *scalars)

    result = instr.type if result_used else "void"
    vector = each_lane(code, memory.lanes, mask, [distances, *operands], result, act, unroll=is_unlocked)
    return vector if result_used else None


def _locked_unless_alone(alone: Reg, code: Code, instr: Instr, address: Reg, operand: Reg) -> Reg | None:
    return code.either(
        code.compare("ne", code.load("i64", 0, alone), 0),
        partial(plain_updates.in_array, code, instr.variant, address, operand),
        partial(locked, code, instr, address, operand),
    )
