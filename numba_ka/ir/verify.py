"""Checks that a function keeps the IR's rules: its blocks, its definitions, and each op's row."""

from __future__ import annotations

from collections.abc import Iterator

from numba_ka.ir.analysis.cfg import ControlFlow
from numba_ka.ir.model import Block, Const, Function, Instr, Param, Value, result_types
from numba_ka.ir.ops import MEETINGS, OPS
from numba_ka.ir.text_writer import TextWriter

# An instruction, and the rule that it breaks.
_Fault = tuple[Instr, str]


class InvalidIR(Exception):
    """A fault in the compiler, and not in the user's kernel."""


def verify(function: Function, after: str = "") -> None:
    if not all(block.instrs for block in function.blocks):
        raise InvalidIR(f"{after and f'after {after}: '}a block is empty")
    for check in (_blocks, _rows, _definitions):
        for instr, rule in check(function):
            writer = TextWriter(function)
            heading = f"{after and f'after {after}: '}`{writer.instruction(instr)}` {rule}"
            raise InvalidIR(f"{heading}\n\n{writer.text()}")


def _blocks(function: Function) -> Iterator[_Fault]:
    sources: dict[Block, list[Block]] = {block: [] for block in function.blocks}
    for block in function.blocks:
        *body, last = block.instrs
        if last.op not in ("br", "ret"):
            yield last, "ends a block, but is neither `br` nor `ret`"
        elif len(last.blocks) != (len(last.args) + 1 if last.op == "br" else 0) or len(last.blocks) > 2:
            yield last, "must have one target, or a condition and two"
        elif len(set(last.blocks)) < len(last.blocks):
            yield last, "has the same target twice"
        for target in last.blocks:
            if target not in sources or target is function.blocks[0]:
                yield last, "leads to the entry block, or out of the function"
            sources[target].append(block)
        for instr in body:
            if instr.op in ("br", "ret"):
                yield instr, "stands in the middle of a block"
    for block in function.blocks:
        phis = block.phis
        for phi in phis:
            if not len(phi.args) == len(phi.blocks) == len(sources[block]) or {*phi.blocks} ^ {
                *sources[block]
            }:
                yield phi, "must have one operand for each block that leads to its own"
        for instr in block.instrs[len(phis) :]:
            if instr.op == "phi":
                yield instr, "follows an instruction that is no phi"


def _rows(function: Function) -> Iterator[_Fault]:
    for instr in function.instructions():
        op, attr = OPS.get(instr.op), instr.attr
        if op is None:
            yield instr, "is no op of the table"
        elif not op.signature.admits(tuple(arg.type for arg in instr.args), instr.type):
            yield instr, f"does not have the signature {op.signature.text}"
        elif attr is None and op.attr is not None and not op.attr_optional:
            yield instr, "lacks its attribute"
        elif attr is not None and not (
            isinstance(attr, op.attr) if isinstance(op.attr, type) else attr in (op.attr or ())
        ):
            yield instr, "has an attribute that its op does not take"
        elif instr.flags not in op.flags:
            yield instr, "has a flag that its op does not take"
        elif op.valid is not None and not op.valid(instr):
            yield instr, "has operands that do not suit it"


def _definitions(function: Function) -> Iterator[_Fault]:
    flow, params = ControlFlow(function), set(function.params)
    places: dict[Value, tuple[Block, int]] = {}
    for block in function.blocks:
        for position, instr in enumerate(block.instrs):
            if instr in places:
                yield instr, "stands in two places"
            places[instr] = block, position
    for block in flow.order:
        within_reach: set[Value] = set()  # several results cannot cross an edge or a barrier
        for position, instr in enumerate(block.instrs):
            for number, arg in enumerate(instr.args):
                if isinstance(arg, Const):
                    continue
                if arg.type == "void" or ("," in arg.type and instr.op != "result"):
                    yield instr, "uses an instruction that has no single result"
                if isinstance(arg, Param) and arg not in params:
                    yield instr, "uses a parameter that the function lacks"
                if not isinstance(arg, Instr):
                    continue
                if arg not in places:
                    yield instr, "uses an instruction that the function lacks"
                home, defined = places[arg]
                user = instr.blocks[number] if instr.op == "phi" else block
                if user not in flow.position:
                    continue
                early = home is user and instr.op != "phi" and defined >= position
                if early or home not in flow.position or not flow.dominates(home, user):
                    yield instr, "uses a value that is not defined on every path to it"
            if instr.op in MEETINGS:
                within_reach.clear()
            within_reach.add(instr)
            if instr.op != "result":
                continue
            if instr.args[0] not in within_reach:
                yield instr, "has moved away from the op that gives it"
            elif result_types(instr.args[0].type)[instr.number : instr.number + 1] != (instr.type,):
                yield instr, "is not among that op's results"
