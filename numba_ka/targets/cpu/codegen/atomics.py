"""Atomics. One thread runs a whole group, so those on shared memory need no lock."""

from __future__ import annotations

from numba_ka.lowering.ssa.model import BITS, FLOATS, Instr, byte_size
from numba_ka.targets.cpu.codegen import reductions
from numba_ka.targets.cpu.codegen.lane_loop import each_lane
from numba_ka.targets.cpu.codegen.memory import Memory
from numba_ka.targets.cpu.codegen.text import Code, Reg, constant


def emit_atomic(memory: Memory, instr: Instr, mask: Reg | None, result_used: bool) -> Reg | None:
    code, values, pointer = memory.code, memory.values, instr.args[0]
    action = _unlocked if memory.is_thread_owned(pointer) else _locked
    uniform = values.shapes.is_uniform(pointer)
    if instr.op == "atomic" and instr.attr != "xchg" and uniform and (not result_used or instr.attr == "add"):
        memory.context.notes.add(instr, "one atomic for the whole vector")
        vector = reductions.only_active(code, instr.attr, values.vector(instr.args[1]), mask)
        old = action(code, instr, values.scalar(pointer), reductions.across_lanes(code, instr.attr, vector))
        if not result_used:
            return None
        assert old is not None
        return code.binary("add", code.binary("sub", reductions.running_sums(code, vector), vector), old)
    operands = [values.operand(arg) for arg in instr.args[1:]]
    if instr.attr in ("add", "or", "xor") and not result_used and action is _locked and operands[0].lanes:
        mask = code.both(mask, code.compare("ne", operands[0], 0))  # a lock costs far more than this test
    memory.context.notes.add(
        instr, "scalar: atomics go item by item" + ", without a lock" * (action is _unlocked)
    )
    start, distances = (values.scalar(pointer), constant("i32", 0)) if uniform else memory.addresses(pointer)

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
        code.store(reductions.combine(code, instr.attr, old, operands[0]), address)
    elif instr.op == "atomic_cas":
        code.store(code.select(code.compare("eq", old, operands[0]), operands[1], old), address)
    return old


def _load(code: Code, element: str, address: Reg) -> Reg:
    return code.let(element, 0, f"load atomic {element}, {address} monotonic, align {byte_size(element)}")


def _exchange_if(code: Code, address: Reg, expected: Reg, new: Reg) -> Reg:
    pair = code.let(f"{{{new.element}, i1}}", 0, f"cmpxchg {address}, {expected}, {new} monotonic monotonic")
    return code.let(new.element, 0, f"extractvalue {pair}, 0")


def _locked(code: Code, instr: Instr, address: Reg, *operands: Reg) -> Reg | None:
    if instr.op == "atomic_store":
        code.do(f"store atomic {operands[0]}, {address} monotonic, align {byte_size(operands[0].element)}")
        return None
    if instr.op == "atomic_load":
        return _load(code, instr.type, address)
    if instr.op == "atomic_cas":
        return _exchange_if(code, address, *operands)
    if instr.attr in ("fmin", "fmax", "smin", "smax", "umin", "umax"):
        return _locked_extreme(code, instr, address, operands[0])
    return code.let(instr.type, 0, f"atomicrmw {instr.attr} {address}, {operands[0]} monotonic")


def _locked_extreme(code: Code, instr: Instr, address: Reg, value: Reg) -> Reg:
    """Most candidates for a minimum or maximum lose, and then nothing is written."""
    word, end = f"i{BITS[instr.type]}", code.fresh("end")
    head = code.start_loop()
    bits = _load(code, word, address)
    old = code.cast("bitcast", bits, instr.type) if instr.type in FLOATS else bits
    new = code.cast("bitcast", reductions.combine(code, instr.attr, old, value), word)
    code.branch(code.compare("eq", new, bits), end)
    code.branch(code.compare("eq", _exchange_if(code, address, bits, new), bits), end)
    code.jump(head, then=end)
    return old
