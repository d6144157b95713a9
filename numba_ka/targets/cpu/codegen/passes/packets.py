"""The items of a vector that agree on a loop's keys run it together, as a packet, while the others wait.

Within a packet the keys are scalars, so a load of one element takes the place of each gather. Every item
still takes its own steps in its own order.
"""

from __future__ import annotations

from collections.abc import Iterable

from numba_ka.ir.analysis.addresses import split_pointer
from numba_ka.ir.analysis.cfg import ControlFlow, Loop
from numba_ka.ir.analysis.ranges import Ranges
from numba_ka.ir.checkpoints import ir_pass
from numba_ka.ir.edit import Builder, rewrite, split_block
from numba_ka.ir.model import (
    Block,
    Buffer,
    Const,
    Function,
    Instr,
    Value,
    byte_size,
    defined_by,
    i64,
    operands_first,
    zero,
)
from numba_ka.ir.ops import ACCESSES
from numba_ka.ir.passes.loop_form import normalize, preheader
from numba_ka.ir.passes.optimism import before_any_effect
from numba_ka.specialization import Specialization
from numba_ka.targets.cpu.codegen.emit.costs import cost_of
from numba_ka.targets.cpu.codegen.emit.ops import LEADER, TALLY
from numba_ka.targets.cpu.codegen.lanes.gangs import Gang
from numba_ka.targets.cpu.codegen.lanes.pattern_analysis import Shapes
from numba_ka.targets.cpu.codegen.passes.packet_keys import Key, PacketKeys

_KEY_BITS = 30
# In instructions.
_GATHER_COST = 12
_GATES_COST = 32  # of a round of a tree walk
_REGROUPING_COST = 64  # of the same in a wavefront
_ENTRY_COST = 64  # of a packet's start on a list, with the branch that ends it


@ir_pass
def form_packets(function: Function, specialization: Specialization, gang: Gang) -> bool:
    """Says whether all the loops of unequal length gain. If not, the function is of no further use."""
    before = PacketKeys(function, normalize(function), gang)  # it goes on describing the old instructions
    trees = before.of_trees()
    gates = _Gates(function, specialization, before.flow)
    for header, keys in trees.items():
        gates.in_each_round(before.flow.loops[header], keys)
    lists = PacketKeys(function, normalize(function), gang).of_lists() if trees else before.of_lists()
    for header, keys in lists.items():
        gates.before_loop(header, keys)
    flow = normalize(function)
    after, packed = Shapes(flow, gang), [flow.loops[header] for header in (*trees, *lists)]
    uneven = (flow.loops[loop.header] for loop in before.shapes.divergence.loops)
    if not packed or any(all(loop.blocks.isdisjoint(p.blocks) for p in packed) for loop in uneven):
        return False
    for loop in packed:
        work, spared = _weigh(loop, before, after, flow)
        if not spared:
            return False
        if loop.header in trees:
            _add_tally(gates.passed[loop.header], work + _GATES_COST, work + spared + _REGROUPING_COST)
        else:
            _add_tally(gates.passed[loop.header], _ENTRY_COST, 0)
            _add_tally(loop.header, work, work + spared)
    _shadow_stacks(function, after)
    return True


class _Gates:
    """A gate lets the items pass whose key is the leader's."""

    def __init__(self, function: Function, specialization: Specialization, flow: ControlFlow) -> None:
        self.function, self.ranges = function, Ranges(function, specialization, flow)
        self.early = before_any_effect(function, flow, specialization)
        self.passed: dict[Block, Block] = {}  # by a loop's header, the block after its last gate

    def in_each_round(self, loop: Loop, keys: list[Key]) -> None:
        """Those that do not pass start the round again."""
        header, block, again = loop.header, loop.header, Block()
        for key in keys:
            place = len(block.phis)
            if key.value.op != "phi":
                block = self._home(key.value)
                place = block.instrs.index(key.value) + 1
            users = self.function.users()[key.value]
            block, shared = self._gate(loop, block, place, key, again)
            _substitute(users, {key.value: shared})
        Builder(again.instrs, header.terminator.location).jump(header)
        for phi in header.phis:
            phi.args.append(phi)
            phi.blocks.append(again)
        self.function.blocks.append(again)
        self.passed[header] = block

    def before_loop(self, header: Block, keys: list[Key]) -> None:
        """A new loop around it runs it once for each packet."""
        function, flow = self.function, ControlFlow(self.function)
        loop, missed = flow.loops[header], Block()
        entry = preheader(loop, flow)
        first = block = split_block(function, entry, len(entry.instrs) - 1)
        copies: dict[Value, Value] = {}
        for key in keys:
            block, copies[key.value] = self._gate(loop, block, len(block.instrs) - 1, key, missed)
        inside = [instr for each in flow.order if each in loop.blocks for instr in each.instrs]
        builder, own = Builder([], header.terminator.location), set[Value](inside)
        for row in [arg for instr in inside for arg in instr.args if arg.type == "ptr" and arg not in own]:
            if not copies.keys().isdisjoint(operands_first(row, (), _is_address)):
                builder.recompute(row, copies, _is_address)
        block.instrs[-1:-1] = builder.instrs
        _substitute(inside, copies)
        _repeat_for_the_rest(function, loop, first, missed)
        self.passed[header] = block

    def _gate(self, loop: Loop, block: Block, place: int, key: Key, missed: Block) -> tuple[Block, Value]:
        """Gives the block after it, and the value that the packet shares."""
        value, rest = key.value, split_block(self.function, block, place)
        builder = Builder(block.instrs, block.instrs.pop().location)
        guesses = [self._last(link, builder, value.type) for link in key.links]
        shared: Value = builder.emit(LEADER, value.type, value, *guesses, attr=key.leader)
        # What range analysis knew of the key, it must know of the leader's, or else lanes would widen.
        if self.ranges.fits(value, "i32"):
            shared = builder.vouch(shared, self.ranges.of(value))
        elif loop.latches[0].terminator in self.early:  # no earlier packet has had an effect
            biased = builder.binary("add", shared, 2**_KEY_BITS)
            builder.emit("expect", "void", builder.compare("ult", biased, 2 ** (_KEY_BITS + 1)))
            shared = builder.emit("freeze", value.type, shared, attr=-_KEY_BITS)
        builder.branch(builder.compare("eq", value, shared), rest, missed)
        return rest, shared

    def _last(self, link: Instr, builder: Builder, type: str) -> Value:
        """What a value was when a packet last computed it."""
        size, block = byte_size(link.type), self._home(link)
        cell = Buffer("shared", size, size)
        block.instrs.insert(
            block.instrs.index(link) + 1, Instr("store", "void", [cell, link], size, link.location)
        )
        return builder.resize(builder.emit("load", link.type, cell, attr=size), type)

    def _home(self, instr: Instr) -> Block:
        return next(block for block in self.function.blocks if instr in block.instrs)


def _is_address(instr: Instr) -> bool:
    return instr.op == "ptradd"


def _substitute(users: Iterable[Instr], copies: dict[Value, Value]) -> None:
    for user in users:
        user.args = [copies.get(arg, arg) for arg in user.args]


def _repeat_for_the_rest(function: Function, loop: Loop, first: Block, missed: Block) -> None:
    """The exits and `missed` meet in one block, from which the items that were missed go back to `first`."""
    join, location, ends = Block(), loop.header.terminator.location, [target for _, target in loop.exits]
    targets = [first, *(split_block(function, end, len(end.phis)) for end in ends)]
    builder, sources = Builder(join.instrs, location), [missed, *ends]
    taken = builder.phi({source: Const("i32", number) for number, source in enumerate(sources)})
    for end in ends:
        end.terminator.blocks = [join]
        for place, phi in enumerate(end.phis):  # it moves, so that its users need no change
            end.instrs[place], nothing = phi.copy(), zero(phi.type)
            phi.args, phi.blocks = [end.instrs[place] if s is end else nothing for s in sources], sources[:]
            join.instrs.append(phi)
    Builder(missed.instrs, location).jump(join)
    function.blocks += [missed, join]
    for number, target in enumerate(targets[:-1]):
        function.blocks.append(following := Block())
        builder.branch(builder.compare("eq", taken, number), target, following)
        builder = Builder(following.instrs, location)
    builder.jump(targets[-1])


def _shadow_stacks(function: Function, shapes: Shapes) -> None:
    """A scalar stack gets each push too, and gives the guess at each pop, which so waits for no vector."""
    leaders = [instr for instr in function.instructions() if instr.op == LEADER]
    pops = {leader: pop for leader in leaders if (pop := defined_by(leader.args[0], "load"))}
    stacks = (split_pointer(pop.args[0])[0] for pop in pops.values())
    shadows = {
        s: Buffer("shared", s.size, s.alignment)
        for s in stacks
        if isinstance(s, Buffer) and s.space == "private"
    }

    def expand(instr: Instr, builder: Builder) -> None:
        access = pops.get(instr, instr)
        if instr not in pops and instr.op != "store":
            return
        stack = split_pointer(access.args[0])[0]
        if stack in shadows and shapes.is_uniform(access.args[0]):
            copies: dict[Value, Value] = {stack: shadows[stack]}
            builder.recompute(access.args[0], copies, _is_address)
            twin = builder.copy(access, copies)
            instr.args += [twin] if instr in pops else []

    rewrite(function, expand)


def _add_tally(block: Block, cost: int, worth: int) -> None:
    block.instrs.insert(-1, Instr(TALLY, "void", [i64(cost), i64(worth)], None, block.terminator.location))


def _weigh(loop: Loop, before: PacketKeys, after: Shapes, flow: ControlFlow) -> tuple[int, int]:
    """The instructions in a round's own vectors, and those that its gathers and scatters took."""
    instrs = [instr for block in loop.blocks if flow.loop_of[block] is loop for instr in block.instrs]
    addresses = (instr.args[0] for instr in instrs if instr.op in ACCESSES and instr in before.home)
    spared = sum(
        address in before.home and before.shapes.of(address) is None and after.of(address) is not None
        for address in addresses
    )
    work = sum(cost_of(instr) for instr in instrs if instr.type != "void" and not after.is_uniform(instr))
    return work, _GATHER_COST * spared
