"""Lets Ctrl-C, or another item's error, end a loop that may run for long.

Such a loop counts down a stock of fuel, roughly in instructions, and asks the host whether to stop when it
runs out. Two kinds of loop do not ask: those with few rounds, and tight ones that end with an array.
"""

from __future__ import annotations

import math
from typing import NamedTuple

from numba_ka.ir.analysis.cfg import ControlFlow, Loop
from numba_ka.ir.analysis.intervals import WHOLE
from numba_ka.ir.analysis.ranges import Ranges
from numba_ka.ir.model import Block, Instr, Param, Value, constant_of, defined_by
from numba_ka.ir.ops import ACCESSES, PURE
from numba_ka.targets.cpu.codegen.emit.context import CALLBACK, CALLBACK_CONTEXT, FUEL, Context
from numba_ka.targets.cpu.codegen.emit.costs import cost_of
from numba_ka.targets.cpu.codegen.emit.text import Reg, constant
from numba_ka.targets.cpu.native.records import POLL_REPORT

_BRIEF = 2**18  # instructions, for all the rounds of a loop
_TIGHT = 200  # instructions a round
_ANY_EXTENT = 1009

# The record holds the callback, its context and the answer, which no register could bring back at -O0.
_POLL_RECORD = f"""  %poll = alloca [3 x ptr]
  %poll.context = getelementptr i8, ptr %poll, i64 8
  store {CALLBACK}, ptr %poll
  store {CALLBACK_CONTEXT}, ptr %poll.context"""
_POLL = """define {convention} void @ka_poll(ptr %poll) {attributes} {{
  %poll.context = getelementptr i8, ptr %poll, i64 8
  %poll.answer = getelementptr i8, ptr %poll, i64 16
  %callback = load ptr, ptr %poll
  %context = load ptr, ptr %poll.context
  %answer = call i32 %callback(ptr %context, i64 {index}, ptr null)
  store i32 %answer, ptr %poll.answer
  ret void
}}"""


class Toll(NamedTuple):
    """What one round of a loop takes from the fuel, and whether it then looks at what is left."""

    work: int
    polls: bool


class Tolls:
    """Of a function in normal loop form. `work` is for one run of it, without the loops that have a toll."""

    def __init__(self, flow: ControlFlow, ranges: Ranges) -> None:
        self.of: dict[Loop, Toll] = {}
        work: dict[Loop | None, int] = dict.fromkeys([None, *flow.loops.values()], 0)
        for block in flow.order:
            work[flow.loop_of.get(block)] += sum(map(cost_of, block.instrs))
        around_tolls: set[Loop | None] = set()
        for loop in reversed(flow.loops.values()):
            rounds = None if loop in around_tolls else _most_rounds(loop, ranges)
            if rounds is not None and rounds * work[loop] <= _BRIEF:
                work[loop.parent] += rounds * work[loop]
                continue
            tight = loop not in around_tolls and work[loop] <= _TIGHT
            self.of[loop] = Toll(work[loop], polls=not (tight and _walks_an_array(loop, flow)))
            around_tolls.add(loop.parent)
        self.work, self.polls = work[None], any(toll.polls for toll in self.of.values())


def pay(context: Context, toll: Toll) -> None:
    """LLVM moves a toll that does not poll out of its loop, and drops it if nothing polls later."""
    code = context.code
    left = code.binary("sub", code.get(context.fuel), toll.work)
    code.set(context.fuel, left)
    if not toll.polls:
        return
    with code.when(code.compare("slt", left, 0), likely=False):
        context.return_if(_poll(context))
        code.set(context.fuel, constant("i64", FUEL))


def _poll(context: Context) -> Reg:
    """To the loop, this call changes no register and no array, so its values stay where they were."""
    code, convention = context.code, ""
    attributes = "cold noinline nounwind memory(argmem: readwrite, inaccessiblemem: readwrite)"
    if context.machine.arm:
        convention = "preserve_allcc"
    elif context.machine.x86:  # where that convention leaves out AVX-512's registers
        # LLVM would also clear the upper halves of the vectors just after it has restored them.
        features = ",".join(filter(None, [context.machine.features, "-vzeroupper"]))
        attributes += f' "no_caller_saved_registers" "target-features"="{features}"'
    if _POLL_RECORD not in code.stack:
        code.globals["ka_poll"] = _POLL.format(
            convention=convention, attributes=attributes, index=POLL_REPORT
        )
        code.stack.append(_POLL_RECORD)
    code.do(f"call {convention} void @ka_poll(ptr %poll) {attributes}")
    return code.load("i32", 0, code.offset(Reg("ptr", 0, "%poll"), 16))


def _counters(loop: Loop) -> dict[Value, int]:
    """The variables that each round moves by a constant."""
    steps = {phi: loop.increment(phi) for phi in loop.header.phis}
    return {phi: size for phi, step in steps.items() if step and (size := constant_of(step))}


def _most_rounds(loop: Loop, ranges: Ranges) -> int | None:
    bounds = []
    for counter, step in _counters(loop).items():
        (low, high), (least, most) = ranges.of(counter), WHOLE[counter.type]
        if least <= low + step and high + step <= most:  # or else it may wrap
            bounds.append((high - low) // abs(step) + 1)
    return min(bounds, default=None)


def _walks_an_array(loop: Loop, flow: ControlFlow) -> bool:
    """Whether every round accesses memory a fixed distance further on."""
    blocks: list[Block] = sorted(loop.blocks, key=flow.position.__getitem__)
    moves: dict[Value, int | None] = {instr: None for block in blocks for instr in block.instrs}
    moves.update({counter: step for counter, step in _counters(loop).items() if counter.type == "i64"})
    for block in blocks:
        for instr in block.instrs:
            operands = [moves.get(arg, 0) for arg in instr.args]
            if instr.op in PURE:
                moves[instr] = _move(instr, operands)
            elif instr.op in ACCESSES and operands[0] and flow.dominates(block, loop.latches[0]):
                return True
    return False


def _move(instr: Instr, operands: list[int | None]) -> int | None:
    """How far a value moves in a round, given the same of its operands."""
    if all(move == 0 for move in operands):
        return 0
    if instr.op == "freeze":
        return operands[0]
    if instr.op == "select":  # as for an index that may be negative
        return operands[1] if operands[1] and operands[1] == operands[2] else None
    if len(operands) != 2 or operands[0] is None or operands[1] is None:
        return None
    if instr.op in ("add", "ptradd", "sub"):
        return operands[0] - operands[1] if instr.op == "sub" else operands[0] + operands[1]
    factor = _stride(instr.args[1]) if instr.op == "mul" else 0
    return operands[0] * factor if factor else None


def _stride(value: Value, depth: int = 4) -> int:
    """A stand-in for a product of constants and extents, or 0. An array that is accessed is not empty."""
    if isinstance(value, Param):
        return _ANY_EXTENT * (value.parameter.role == "shape")
    if depth and (product := defined_by(value, "mul")):
        return math.prod(_stride(factor, depth - 1) for factor in product.args)
    return constant_of(value) or 0
