"""Lets one test serve several rounds of a loop that has been written out with its exits."""

from __future__ import annotations

from numba_ka.ir.analysis.cfg import ControlFlow
from numba_ka.ir.analysis.uniformity import Uniformity
from numba_ka.ir.checkpoints import ir_pass
from numba_ka.ir.edit import Builder
from numba_ka.ir.model import Block, Const, Function, Instr, Value, constant_of, defined_by
from numba_ka.ir.ops import PURE
from numba_ka.ir.passes.loop_form import normalize
from numba_ka.ir.passes.simplify import simplify

_FEWEST_ROUNDS, _MOST_ROUNDS = 4, 8
_LONGEST_ROUND = 16  # instructions


@ir_pass
def merge_rising_tests(function: Function) -> None:
    """If the last of `n > 0` to `n > 3` holds, its rounds run without tests. Otherwise copies of them run."""
    if sum(map(bool, map(_test_of, function.blocks))) < _MOST_ROUNDS:
        return
    flow = normalize(function)
    uniformity, taken = Uniformity(function, flow), set[Block]()
    for head in flow.order:
        chain = [head]
        while head not in taken and len(chain) < _MOST_ROUNDS and _goes_on(chain[-1], flow):
            chain.append(chain[-1].successors[0])
        # Items that differ would run both ways in turn.
        if len(chain) >= _FEWEST_ROUNDS and uniformity.is_uniform(head.terminator.args[0]):
            taken.update(chain)
            _merge(function, chain)
    simplify(function)


def _test_of(block: Block) -> Instr | None:
    test = next(
        (defined_by(arg, "icmp") for arg in block.terminator.args if len(block.successors) == 2), None
    )
    return test if test and test.predicate == "sgt" and isinstance(test.args[1], Const) else None


def _goes_on(block: Block, flow: ControlFlow) -> bool:
    """Whether a short round follows, and then a stricter test with the same exit."""
    if not (test := _test_of(block)):
        return False
    following, exit = block.successors
    stricter = _test_of(following)
    return (
        stricter is not None
        and stricter.args[0] is test.args[0]
        and constant_of(stricter.args[1]) > constant_of(test.args[1])
        and following.successors[1] is exit
        and flow.predecessors[following] == [block]
        and len(following.instrs) <= _LONGEST_ROUND
        and all(instr.op in PURE or instr.op in ("load", "store", "br") for instr in following.instrs)
    )


def _merge(function: Function, chain: list[Block]) -> None:
    head, exit, last = chain[0], chain[0].successors[1], _test_of(chain[-1])
    assert last
    values: dict[Value, Value] = {}
    twins = [Block() for _ in chain]
    for block, twin, following in zip(chain, twins, [*twins[1:], None], strict=True):
        for instr in block.instrs[-1:] if block is head else block.instrs:
            Builder(twin.instrs).copy(instr, values)
        if following:
            twin.terminator.blocks[0] = following
        else:
            twin.terminator.args, twin.terminator.blocks = [], [exit]
        for phi in exit.phis:
            place = phi.blocks.index(block)
            phi.args[place], phi.blocks[place] = values.get(phi.args[place], phi.args[place]), twin
        builder = Builder(block.instrs, (branch := block.instrs.pop()).location)
        if block is head:
            builder.branch(builder.compare("sgt", *last.args), branch.blocks[0], twin)
        else:
            builder.jump(branch.blocks[0])
    function.blocks += twins
