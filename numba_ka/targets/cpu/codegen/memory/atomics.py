"""Atomics. One thread runs a whole group, so those on shared memory need no lock."""

from __future__ import annotations

from collections.abc import Callable

from numba_ka.ir.model import Instr
from numba_ka.targets.cpu.codegen.emit import reductions
from numba_ka.targets.cpu.codegen.emit.scalarise import each_lane
from numba_ka.targets.cpu.codegen.emit.text import Code, Reg, constant
from numba_ka.targets.cpu.codegen.memory.accesses import Memory
from numba_ka.targets.cpu.codegen.memory.locked_atomics import locked
from numba_ka.targets.cpu.codegen.memory.masked_moves import Addresses
from numba_ka.targets.cpu.codegen.memory.privatisation import PrivateTable


def emit_atomic(memory: Memory, instr: Instr, mask: Reg | None, result_used: bool) -> Reg | None:
    code, values, pointer = memory.code, memory.values, instr.args[0]
    action: Callable[..., Reg | None] = locked
    manner, roots = "", list(memory.points_to.of(pointer))
    if memory.is_thread_owned(pointer):
        action, manner = _unlocked, ", without a lock"
    elif len(roots) == 1 and (table := memory.context.tables.get(roots[0])):
        action, manner = PrivateTable(table, instr).merge, ", merged by address before they take a lock"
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
    if update in ("add", "or", "xor") and not result_used and action is locked and operands[0].lanes:
        mask = code.both(mask, code.compare("ne", operands[0], 0))  # a lock costs far more than this test
    memory.context.remarks.add(instr, "scalar: atomics go item by item" + manner)
    start, distances, _ = (
        Addresses(values.scalar(pointer), constant("i32", 0)) if uniform else memory.addresses(pointer)
    )

    def act(distance: Reg, *scalars: Reg) -> Reg | None:
        return action(code, instr, code.offset(start, distance) if start else distance, *scalars)

    result = instr.type if result_used else "void"
    vector = each_lane(
        code, memory.lanes, mask, [distances, *operands], result, act, unroll=action is _unlocked
    )
    return vector if result_used else None


def _unlocked(code: Code, instr: Instr, address: Reg, *operands: Reg) -> Reg | None:
    if instr.op == "atomic_store":
        code.store(operands[0], address)
        return None
    old = code.load(instr.type, 0, address)
    if instr.op == "atomic":
        code.store(reductions.combine(code, instr.variant, old, operands[0]), address)
    elif instr.op == "atomic_cas":
        code.store(code.select(code.compare("eq", old, operands[0]), operands[1], old), address)
    return old
