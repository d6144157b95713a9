"""Unrolls the loops in which each item walks along a row of its own, so that its loads can be one piece."""

from __future__ import annotations

from numba_ka.ir.analysis.addresses import split_offset
from numba_ka.ir.analysis.cfg import ControlFlow, Loop
from numba_ka.ir.analysis.intervals import WHOLE
from numba_ka.ir.analysis.ranges import Ranges
from numba_ka.ir.analysis.uniformity import Uniformity
from numba_ka.ir.checkpoints import ir_pass
from numba_ka.ir.edit import Builder
from numba_ka.ir.model import INTEGERS, TRUE, Block, Function, Instr, Value, byte_size, defined_by, i64
from numba_ka.ir.ops import PURE
from numba_ka.ir.passes.loop_form import normalize, preheader
from numba_ka.ir.passes.simplify import simplify
from numba_ka.specialization import Specialization

_ROUNDS, _BYTES = 4, 32
_LONGEST_BODY, _LONGEST_SUM = 60, 24  # instructions
_UNROLLABLE = ("load", "store")


@ir_pass
def unroll_row_walks(function: Function, specialization: Specialization, axis: int) -> None:
    """Vectors run along `axis`. A new loop takes several rounds at a time, and leaves the rest to the old."""
    if not ControlFlow(function).loops:
        return
    flow = normalize(function)
    ranges = Ranges(function, specialization, flow)
    uniformity = Uniformity(function, flow, lambda instr: instr.op == "global_id" and instr.axis == axis)
    for loop in flow.loops.values():
        test = _counting_test(loop)
        if test is None or loop in uniformity.divergence.loops:
            continue
        if ranges.of(test.args[1])[0] > WHOLE["i64"][0] + _ROUNDS and _walks_rows(
            loop, test.args[0], uniformity
        ):
            _unroll(function, loop, preheader(loop, flow), test, _ROUNDS)
    simplify(function)


@ir_pass
def unroll_byte_sums(function: Function, specialization: Specialization) -> None:
    """For scalar code. LLVM then sums whole vectors of bytes. A loop would get the lanes of its total."""
    flow = normalize(function)
    ranges = Ranges(function, specialization, flow)
    for loop in filter(sums_bytes, flow.loops.values()):
        test = _counting_test(loop)
        if test and ranges.of(test.args[1])[0] > WHOLE["i64"][0] + _BYTES:
            _unroll(function, loop, preheader(loop, flow), test, _BYTES)
    simplify(function)


def sums_bytes(loop: Loop) -> bool:
    """Whether it only reads along rows of bytes, and adds up integers."""
    test, body, phis = _counting_test(loop), loop.latches[0].instrs, loop.header.phis
    if test is None or len(body) > _LONGEST_SUM or len(phis) < 2:
        return False
    accesses = [instr for instr in body if instr.op in _UNROLLABLE]
    steps = {(i.op, i.type, dict(split_offset(i.args[0])[1]).get(test.args[0])) for i in accesses}
    return steps == {("load", "i8", 1)} and all(p.type in INTEGERS and loop.increment(p) for p in phis)


def _counting_test(loop: Loop) -> Instr | None:
    """Of a loop over a range, with a short body that is one block."""
    header, body = loop.header, loop.latches[0]
    test = defined_by(header.instrs[-2], "icmp") if len(header.instrs) == len(header.phis) + 2 else None
    if test is None or loop.blocks != {header, body} or header.terminator.args != [test]:
        return None
    counts = (
        test.predicate == "slt" and header.successors[0] is body and loop.increment(test.args[0]) == i64(1)
    )
    plain = all(instr.op in PURE or instr.op in _UNROLLABLE for instr in body.instrs[:-1])
    return (
        test
        if counts and plain and len(body.instrs) <= _LONGEST_BODY and test.args[1] not in header.phis
        else None
    )


def _walks_rows(loop: Loop, counter: Value, uniformity: Uniformity) -> bool:
    moving = set[Value](loop.header.phis)
    for instr in loop.latches[0].instrs:
        if instr.op not in PURE or not moving.isdisjoint(instr.args):
            moving.add(instr)
        terms = dict(split_offset(instr.args[0])[1]) if instr.op == "load" else {}
        if (step := terms.pop(counter, None)) and step == byte_size(instr.type) and moving.isdisjoint(terms):
            varying = [(value, scale) for value, scale in terms.items() if not uniformity.is_uniform(value)]
            if any(scale != step or not defined_by(value, "global_id") for value, scale in varying):
                return True
    return False


def _unroll(function: Function, loop: Loop, entry: Block, test: Instr, count: int) -> None:
    header, body, phis = loop.header, loop.latches[0], loop.header.phis
    head, rounds = Block(), Block()
    builder = Builder(head.instrs, test.location)
    carried: dict[Value, Instr] = {phi: builder.phi({entry: phi.incoming(entry)}) for phi in phis}
    limit = builder.binary("add", test.args[1], 1 - count)
    builder.branch(builder.compare("slt", carried[test.args[0]], limit), rounds, header)
    values: dict[Value, Value] = dict(carried)
    builder = Builder(rounds.instrs, test.location)
    for _ in range(count):
        values[test] = TRUE
        for instr in body.instrs[:-1]:
            builder.copy(instr, values)
        values = {phi: values.get(phi.incoming(body), phi.incoming(body)) for phi in phis}
    builder.jump(head)
    for phi in phis:
        carried[phi].args.append(values[phi])
        carried[phi].blocks.append(rounds)
        place = phi.blocks.index(entry)
        phi.args[place], phi.blocks[place] = carried[phi], head
    entry.terminator.blocks = [head]
    function.blocks += [head, rounds]
