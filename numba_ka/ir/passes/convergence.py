"""Brings every item of a group to every barrier, for devices that leave anything else undefined.

An item that has returned, or lies outside ndrange, stays on as a bystander that skips the code between
barriers. It cannot tell where the others go next, so they leave word in shared memory: a vote.
"""

from __future__ import annotations

from numba_ka.ir.analysis.cfg import ControlFlow, reverse_postorder
from numba_ka.ir.checkpoints import ir_pass
from numba_ka.ir.edit import Builder
from numba_ka.ir.model import (
    TRUE,
    Block,
    Buffer,
    Const,
    Function,
    Instr,
    Slot,
    Value,
    constant_of,
    defined_by,
    i64,
    operands_first,
)
from numba_ka.ir.ops import can_speculate
from numba_ka.ir.passes.mem2reg import promote_variables
from numba_ka.ir.passes.state_machine import FINISHED, State, StateMachine, cut_at_barriers
from numba_ka.source import Frame
from numba_ka.specialization import Specialization

_SUBGROUP_MARK = Frame("", 0, "subgroup barrier")
_STRIDE = 2**16  # above any state's number
_AT_GROUP_BARRIER, _AT_SUBGROUP_BARRIER = _STRIDE, 2 * _STRIDE
VOTE_BYTES = 16


def states_of(function: Function, specialization: Specialization) -> StateMachine:
    """The function's state machine, cut at subgroup barriers too."""
    function = function.copy()
    for instr in function.instructions():
        if instr.op == "subgroup_barrier":
            instr.op, instr.location = "barrier", (*instr.location, _SUBGROUP_MARK)
    return cut_at_barriers(function, specialization)


@ir_pass
def predicate_states(function: Function, machine: StateMachine, rank: int) -> None:
    """For a machine in lockstep: keep its loops and branches, and let bystanders follow them."""
    _Predicated(machine, rank).replace_body(function)


@ir_pass
def dispatch_states(function: Function, machine: StateMachine, rank: int, ballots: bool = False) -> None:
    """For any machine: one loop around one barrier, in which each item runs the state that it has reached.

    With `ballots`, a subgroup comes to that barrier as one, so no divergent branch leads around it.
    """
    _Dispatched(machine, rank, ballots).replace_body(function)


def _i32(number: int) -> Const:
    return Const("i32", number)


class _Weaver:
    """Builds one function out of the states. The states' own blocks are used up."""

    def __init__(self, machine: StateMachine, rank: int) -> None:
        self.states, self.rank = machine.states, rank
        self.round, self.running, self.place = Slot("i32"), Slot("i1"), Slot("i32")
        self.cells = Buffer("shared", VOTE_BYTES, 4)
        self.entry, self.exit = Block(), Block([Instr("ret", "void")])
        self.code = Builder(self.entry.instrs)

    def weave(self) -> None:
        raise NotImplementedError

    def replace_body(self, function: Function) -> None:
        self.weave()
        function.blocks = [self.entry]
        promote_variables(function)

    def move_to(self, block: Block) -> None:
        self.code = Builder(block.instrs)

    def continue_in(self, block: Block) -> None:
        self.code.jump(block)
        self.move_to(block)

    def only_if(self, condition: Value) -> Block:
        """What follows is conditional, until `continue_in` the result."""
        then, after = Block(), Block()
        self.code.branch(condition, then, after)
        self.move_to(then)
        return after

    def get(self, variable: Slot) -> Value:
        return self.code.emit("restore", variable.type, attr=variable)

    def set(self, variable: Slot, value: Value) -> None:
        self.code.emit("save", "void", value, attr=variable)

    def run(self, state: State) -> Value:
        """Insert a state's code, and give the number of the next."""
        self.code.jump(state.function.blocks[0])
        for block in state.function.blocks:
            block.instrs = [instr for instr in block.instrs if instr.op != "goto"]
        (last,) = (block for block in state.function.blocks if block.terminator.op == "ret")
        self.move_to(last)
        return last.instrs.pop().args[0]

    def clear_cells(self) -> None:
        first: Value = TRUE
        for axis in range(self.rank):
            at_zero = self.code.compare("eq", self.code.emit("local_id", "i64", attr=axis), 0)
            first = self.code.binary("and", first, at_zero)
        after = self.only_if(first)
        for offset in range(0, VOTE_BYTES, 4):
            cell = self.code.emit("ptradd", "ptr", self.cells, i64(offset))
            self.code.emit("store", "void", cell, _i32(-1), attr=4)
        self.continue_in(after)

    def cell(self, choice: Value | int = 0) -> Value:
        """Votes alternate between two pairs of cells, so that one barrier a vote is enough."""
        parity = self.code.binary("and", self.code.binary("lshr", self.get(self.round), 13), 8)
        offset = self.code.resize(self.code.binary("add", parity, choice), "i64", "zext")
        return self.code.emit("ptradd", "ptr", self.cells, offset)

    def cast_vote(self, cell: Value, word: Value) -> None:
        """A vote carries its round, so an old one never counts."""
        self.code.emit("store", "void", cell, self.code.binary("add", self.get(self.round), word), attr=4)

    def read_vote(self, cell: Value) -> Value:
        return self.code.binary("sub", self.code.emit("load", "i32", cell, attr=4), self.get(self.round))

    def next_round(self) -> None:
        self.set(self.round, self.code.binary("add", self.get(self.round), _STRIDE))


class _Predicated(_Weaver):
    def weave(self) -> None:
        voting = [self._must_vote(number) for number in range(len(self.states))]
        if any(voting):
            self.clear_cells()
            before_barrier = reverse_postorder(
                0, lambda n: [s for s in self.states[n].successors if self.states[s].barrier is None]
            )
            if any(voting[number] for number in before_barrier):
                self.code.emit("barrier", "void")
        self.set(self.running, TRUE)
        self.heads = [Block() for _ in self.states]
        self.code.jump(self.heads[0])
        for head, state, votes in zip(self.heads, self.states, voting, strict=True):
            self.move_to(head)
            self._weave_state(state, votes)

    def _must_vote(self, number: int) -> bool:
        """Where the way forks, or where the last item may leave a loop."""
        state = self.states[number]
        if len(state.successors) != 1:
            return bool(state.successors)
        later = reverse_postorder(state.successors[0], lambda n: self.states[n].successors)
        outcome = next(instr for instr in state.function.instructions() if instr.op == "ret").args[0]
        return number in later and constant_of(outcome) is None

    def _weave_state(self, state: State, votes: bool) -> None:
        shared_steps = _steps_for_all(state, self.code)
        after = self.only_if(self.get(self.running))
        outcome = self.run(state)
        running = self.code.compare("ne", outcome, FINISHED)
        self.set(self.running, running)
        if votes:
            voted = self.only_if(running)
            self.cast_vote(self.cell(), outcome)
            self.continue_in(voted)
        self.continue_in(after)
        if votes or any(self.states[number].barrier is not None for number in state.successors):
            self.code.emit("barrier", "void")
        if votes:
            chosen = self.read_vote(self.cell())
            self.next_round()
        for number in state.successors:
            others = self.only_if(self.code.compare("eq", chosen, number) if votes else TRUE)
            for slot, value in shared_steps[number].items():
                self.set(slot, value)
            self.code.jump(self.heads[number])
            self.move_to(others)
        self.code.jump(self.exit)


def _steps_for_all(state: State, code: Builder) -> dict[int, dict[Slot, Value]]:
    """For each successor, the uniform slots that bystanders can work out too, such as loop counters.

    Their values are computed with `code`. A driver then still sees that they are uniform.
    """
    flow = ControlFlow(state.function)
    arrivals: dict[int | None, list[Block]] = {}
    saves = []
    for block in flow.order:
        for instr in block.instrs:
            if instr.op == "save" and instr.slot.uniform:
                saves.append((instr, block))
            elif instr.op == "goto":
                phi = defined_by(instr.args[0], "phi")
                edges = zip(phi.args, phi.blocks, strict=True) if phi else [(instr.args[0], block)]
                for target, source in edges:
                    arrivals.setdefault(constant_of(target), []).append(source)
    copies: dict[Value, Value | None] = {}

    def copy(value: Value) -> Value | None:
        for instr in operands_first(value, copies, _bystanders_can_run):
            args = [twin for arg in instr.args if (twin := copies.get(arg, arg)) is not None]
            known = _bystanders_can_run(instr) and len(args) == len(instr.args)
            copies[instr] = code.emit(instr.op, instr.type, *args, attr=instr.attr) if known else None
        return copies.get(value, value)

    steps: dict[int, dict[Slot, Value]] = {number: {} for number in state.successors}
    for number in () if None in arrivals else state.successors:
        for save, block in saves:
            always = number in arrivals and all(flow.dominates(block, end) for end in arrivals[number])
            if always and (twin := copy(save.args[0])) is not None:
                steps[number][save.slot] = twin
    return steps


def _bystanders_can_run(instr: Instr) -> bool:
    return instr.op == "restore" or can_speculate(instr)


class _Dispatched(_Weaver):
    """An item's place is a state's number, plus the kind of barrier at which it waits to enter it."""

    def __init__(self, machine: StateMachine, rank: int, ballots: bool) -> None:
        super().__init__(machine, rank)
        self.ballots = ballots

    def weave(self) -> None:
        self.clear_cells()
        self.code.emit("barrier", "void")
        next_round, next_state = Block(), Block()
        self.continue_in(next_round)
        self.continue_in(next_state)
        for number, state in enumerate(self.states):
            after = self.only_if(self.code.compare("eq", self.get(self.place), number))
            outcome = place = self.run(state)
            for following in state.successors:
                waiting = _i32(following + self._wait_before(following))
                place = self.code.select(self.code.compare("eq", outcome, following), waiting, place)
            self.set(self.place, place)
            self.continue_in(after)
        if self._loops_without_barrier():
            stopped = Block()
            goes_on = self.code.compare("ult", self.get(self.place), _STRIDE)
            if self.ballots:
                goes_on = self.code.compare("ne", self.code.emit("ballot", "i64", goes_on), 0)
            self.code.branch(goes_on, next_state, stopped)
            self.move_to(stopped)
        any_running = self._meet()
        self.code.branch(any_running, next_round, self.exit)

    def _wait_before(self, number: int) -> int:
        barrier = self.states[number].barrier
        if barrier is None:
            return 0
        return _AT_SUBGROUP_BARRIER if _SUBGROUP_MARK in barrier else _AT_GROUP_BARRIER

    def _loops_without_barrier(self) -> bool:
        return any(
            following <= number and not self._wait_before(following)
            for number, state in enumerate(self.states)
            for following in state.successors
        )

    def _meet(self) -> Value:
        """Release the items at subgroup barriers or, if there are none, all. True if any item still runs."""
        place = self.get(self.place)
        at_subgroup = self.code.compare("sge", place, _AT_SUBGROUP_BARRIER)
        after = self.only_if(self.code.compare("ne", place, FINISHED))
        self.cast_vote(self.cell(self.code.select(at_subgroup, _i32(4), 0)), _i32(0))
        self.continue_in(after)
        code = self.code
        code.emit("barrier", "void")
        for_group, for_subgroup = (code.compare("eq", self.read_vote(self.cell(n)), 0) for n in (0, 4))
        self.next_round()
        released = code.compare("sge", place, code.select(for_subgroup, _i32(_AT_SUBGROUP_BARRIER), 0))
        self.set(self.place, code.select(released, code.binary("and", place, _STRIDE - 1), place))
        return code.binary("or", for_group, for_subgroup)
