"""Writes out the loops that keep private arrays in memory and tables from folding, where that pays."""

from __future__ import annotations

import math
from collections.abc import Iterator
from functools import cached_property

from numba_ka.ir.analysis.addresses import split_offset, split_pointer
from numba_ka.ir.analysis.binding_times import BindingTimes
from numba_ka.ir.analysis.cfg import ControlFlow, Loop
from numba_ka.ir.analysis.code_size import size_of
from numba_ka.ir.analysis.ranges import Ranges
from numba_ka.ir.analysis.recurrences import most_rounds
from numba_ka.ir.analysis.tables import table_of
from numba_ka.ir.analysis.uniformity import Uniformity
from numba_ka.ir.checkpoints import ir_pass
from numba_ka.ir.model import FLOATS, Buffer, Const, Function, Instr, Value, defined_by
from numba_ka.ir.passes.loop_form import normalize
from numba_ka.ir.passes.partial_evaluation import Residual, write_out
from numba_ka.ir.passes.scalar_replacement import (
    Access,
    after_all,
    pays,
    private_accesses,
    replace_private_arrays,
)
from numba_ka.ir.passes.simplify import simplify_with_ranges
from numba_ka.specialization import Registers, Specialization

_MOST_PASSES = 3  # an array that has become values may hold the indices of another
_MOST_TRIALS = 6
_MOST_PEELED = 130  # rounds
_MOST_INSERTED = 8  # elements
_FREE_GROWTH = 150  # instructions that need no gain to pay for them
_GROWTH_A_GAIN = 12  # instructions that may be added for each one that is saved at run time
_MET_A_KEPT = 12  # the instructions that may fold away for each that the budget allows


@ir_pass
def keep_in_registers(function: Function, specialization: Specialization, registers: Registers) -> None:
    room = registers.instructions
    for _ in range(_MOST_PASSES):
        growth = unroll_by_benefit(function, registers._replace(instructions=room))
        if growth is None and registers.access > 1:
            growth = peel_by_benefit(function, specialization, registers._replace(instructions=room))
        room -= max(growth or 0, 0)
        replaced = replace_private_arrays(function, specialization, registers)
        if growth is not None or replaced:
            simplify_with_ranges(function, specialization)
        if not replaced:
            return


@ir_pass
def unroll_by_benefit(function: Function, registers: Registers) -> int | None:
    """Gives the instructions that it added, or None if it changed nothing."""
    if not any(map(_may_gain, function.instructions())) or not ControlFlow(function).loops:
        return None
    return _write_best(function, _Trials(function.copy(), registers))


@ir_pass
def peel_by_benefit(function: Function, specialization: Specialization, registers: Registers) -> int | None:
    """The same, but an inner loop of varying length is written out once, for its most rounds, with exits."""
    if not function.buffers("private") or not ControlFlow(function).loops:
        return None
    growth = _write_best(function, _Trials(function.copy(), registers, specialization))
    if growth is not None:
        simplify_with_ranges(function, specialization)  # which finds that no rounds are left over
    return growth


def _write_best(function: Function, trials: _Trials) -> int | None:
    goals = trials.goals
    best = trials.attempt(frozenset().union(*goals), None) if goals else None
    if best is None and len(goals) > 1:
        for goal in list(goals)[:_MOST_TRIALS]:
            if best is None or not goal <= best.loops:
                best = trials.attempt(goal.union(best.loops if best else ()), best) or best
    if best is None:
        return None
    function.blocks = best.residual.function.blocks
    return best.growth


def _bounded_loops(function: Function, specialization: Specialization, flow: ControlFlow) -> dict[Loop, int]:
    """The innermost ones that have no constant limit, each with the most runs of its header."""
    ranges, found = Ranges(function, specialization, flow), {}
    for loop in flow.loops.values():
        test = next((defined_by(arg, "icmp") for arg in loop.header.terminator.args), None)
        varies = test and not loop.children and not isinstance(test.args[1], Const)
        if varies and (rounds := most_rounds(loop, loop.header, ranges.of)) <= _MOST_PEELED:
            found[loop] = int(rounds)
    return found


def _may_gain(instr: Instr) -> bool:
    return _chooser(instr) is not None or any(
        isinstance(arg, Buffer) and arg.space != "shared" for arg in instr.args
    )


def _chooser(instr: Instr) -> Value | None:
    """The index, if this is a link in a chain of selects that picks from a tuple."""
    test = defined_by(instr.args[0], "icmp") if instr.op == "select" else None
    return test.args[0] if test and test.predicate == "eq" and isinstance(test.args[1], Const) else None


class _Outcome:
    def __init__(self, loops: frozenset[Loop], residual: Residual, growth: int, gain: float) -> None:
        self.loops, self.residual, self.growth, self.gain = loops, residual, growth, gain


class _Trials:
    """A *goal* is a set of loops which, all written out, save some instructions."""

    def __init__(
        self, function: Function, registers: Registers, peel_for: Specialization | None = None
    ) -> None:
        self.function, self.registers = function, registers
        self.flow = normalize(function)
        self.peeled = _bounded_loops(function, peel_for, self.flow) if peel_for else {}
        self.times = BindingTimes(self.flow, self.peeled)
        self.size = sum(len(block.instrs) for block in function.blocks)
        self.goals: dict[frozenset[Loop], list[tuple[Instr, float]]] = {}
        for loops, saved in self._find_goals():
            if loops and (self.peeled or not peel_for):
                self.goals.setdefault(loops, []).extend(saved)

    @cached_property
    def _uniformity(self) -> Uniformity:
        return Uniformity(self.function, self.flow)

    def _find_goals(self) -> Iterator[tuple[frozenset[Loop], list[tuple[Instr, float]]]]:
        times, cost = self.times, self.registers.access
        for buffer, accesses in sorted(
            private_accesses(self.function).items(), key=lambda pair: pair[0].size
        ):
            if buffer.size <= self.registers.bytes and not self._is_sorted_into(buffer, accesses):
                freed = accesses if self._would_replace(buffer, accesses) else self._static_tail(accesses)
                parts = (part for access in freed for part in _address_parts(access.instr))
                yield times.loops_behind(filter(times.is_static, parts)), [(a.instr, cost) for a in freed]
        behind: dict[Value, frozenset[Loop]] = {}
        for instr in self.function.instructions():
            index, saved = (instr.args[0], cost) if table_of(instr) else (_chooser(instr), 1)
            if table_of(instr) and instr.type in FLOATS and cost <= 1:
                continue  # a float constant is a load too
            if index is not None and times.is_static(index):
                if index not in behind:
                    behind[index] = times.loops_behind([index])
                yield behind[index], [(instr, saved)]

    def _is_sorted_into(self, buffer: Buffer, accesses: list[Access]) -> bool:
        """By a loop that shifts elements until an item finds its place. Each exit would copy them all."""
        for access in accesses if self.registers.access > 1 else ():
            loop, parts = self.flow.loop_of.get(access.block), _address_parts(access.instr)
            shifts = access.instr.op == "store" and buffer.size > _MOST_INSERTED * access.size
            if not (shifts and loop and len(loop.exits) > 1 and loop in self._uniformity.divergence.loops):
                continue
            if self.times.loops_behind(filter(self.times.is_static, parts)) == {loop}:  # not a whole sort
                return True
        return False

    def _static_tail(self, accesses: list[Access]) -> list[Access]:
        """Those after the last run-time index, if a loop stores there. LLVM then forwards those stores."""
        dynamic = [a for a in accesses if not all(map(self.times.is_static, _address_parts(a.instr)))]
        tail = after_all(accesses, dynamic, self.flow)
        stores = any(access.instr.op == "store" and access.block in self.flow.loop_of for access in tail)
        return tail if dynamic and stores and self.registers.access > 1 else []

    def _would_replace(self, buffer: Buffer, accesses: list[Access]) -> bool:
        is_static = self.times.is_static
        if not all(is_static(split_pointer(access.instr.args[0])[0]) for access in accesses):
            return False

        def choices(access: Access) -> int:
            step = math.gcd(*(scale for value, scale in access.terms if not is_static(value)))
            if not step:
                return 1
            # In a row of a matrix, the next larger scale ends the choice.
            return min([buffer.size, *(abs(scale) for _, scale in access.terms if abs(scale) > step)]) // step

        def varies(access: Access) -> bool:
            return not all(self._uniformity.is_uniform(value) for value, _ in access.terms)

        return pays(((access, choices(access)) for access in accesses), self.flow, varies, self.registers)

    def attempt(self, loops: frozenset[Loop], before: _Outcome | None) -> _Outcome | None:
        """Write these loops out, if that fits the budget and what it adds to `before` pays."""
        room = self.registers.instructions
        saved = [pair for goal, pairs in self.goals.items() if goal <= loops for pair in pairs]
        # The accesses to private arrays are still there in the copy.
        most = self.size + 2 * room
        residual = write_out(
            self.function, self.flow, loops, most, self.size + _MET_A_KEPT * room, self.peeled
        )
        if residual is None:
            return None
        leaving = {instr for instr, _ in saved}
        growth = sum(
            size_of(instr) * ((0 if instr in leaving else residual.kept[instr]) - 1) for instr in residual.met
        )
        gain = sum(cost * residual.met[instr] for instr, cost in saved)
        added, gained = (growth - before.growth, gain - before.gain) if before else (growth, gain)
        worthwhile = growth <= room and added <= _FREE_GROWTH + _GROWTH_A_GAIN * gained
        return _Outcome(loops, residual, growth, gain) if worthwhile else None


def _address_parts(access: Instr) -> list[Value]:
    return [split_pointer(access.args[0])[0], *(value for value, _ in split_offset(access.args[0])[1])]
