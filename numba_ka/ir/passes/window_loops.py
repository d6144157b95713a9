"""Turns `for u in range(x - r, x + r + 1)` into `for d in range(-r, r + 1): u = x + d`.

All items are then seen to take the same rounds, and a constant window can be written out.
"""

from __future__ import annotations

import math
from collections.abc import Container, Iterator
from functools import cache
from typing import NamedTuple

from numba_ka.ir.analysis.addresses import Product, expand_sum
from numba_ka.ir.analysis.cfg import ControlFlow, Loop
from numba_ka.ir.analysis.launch_constants import launch_uniforms
from numba_ka.ir.analysis.ranges import Ranges
from numba_ka.ir.checkpoints import ir_pass
from numba_ka.ir.edit import Builder, rewrite
from numba_ka.ir.model import (
    TRUE,
    Block,
    Const,
    Flags,
    Function,
    Instr,
    Value,
    constant_of,
    defined_by,
    i64,
    wrap,
)
from numba_ka.ir.ops import HOST_CALLS, can_speculate
from numba_ka.ir.passes.loop_form import normalize, preheader
from numba_ka.ir.passes.optimism import before_any_effect
from numba_ka.ir.passes.simplify import simplify_with_ranges
from numba_ka.ir.passes.unroll import unroll_constant_loops
from numba_ka.specialization import Specialization

_LIMIT = 2**60  # of a reach and a step. With a centre of four times that, their sum cannot wrap
_LONGEST_CONSTANT = 64
_DEEPEST = 4
_UNROLL_BUDGET = 400  # instructions
_Sum = dict[Product, int]


class _Window(NamedTuple):
    loop: Loop
    test: Instr  # of the counter against `centre + stop`
    centre: _Sum
    start: _Sum
    stop: _Sum
    may_wrap: bool = False  # between its ends, and is then empty


@ir_pass
def centre_constant_windows(function: Function, specialization: Specialization) -> None:
    flow, windows = normalize(function), list[_Window]()
    ranges = cache(lambda: Ranges(function, specialization, flow))  # most kernels have no window
    for loop, test, start in _counting_loops(flow):
        if not 0 < abs(length := _distance(start, test.args[1]) or 0) <= _LONGEST_CONSTANT:
            continue
        if window := _bounded_window(loop, test, start, (), ranges()):
            windows.append(window)
        elif length > 0 and _can_be_skipped(loop, test):
            windows.append(_Window(loop, test, {(start,): 1}, {}, {(): length}, may_wrap=True))
    if windows:
        _centre(function, flow, windows)
        simplify_with_ranges(function, specialization)


@ir_pass
def assume_modest_windows(function: Function, specialization: Specialization) -> bool:
    """No reach that the launch decides is huge, and no window wraps. Says if it found any. See `optimism`."""
    if function.uses(*HOST_CALLS):
        return False
    if found := _assume_whole_chunks(function, specialization):
        centre_constant_windows(function, specialization)
        unroll_constant_loops(function, _UNROLL_BUDGET)
    found |= _assume_modest_reaches(function, specialization) | _assume_no_wraps(function, specialization)
    if found:
        simplify_with_ranges(function, specialization)
    return found


def _assume_whole_chunks(function: Function, specialization: Specialization) -> bool:
    """As in `range(i * size, min(i * size + size, n))`, which only the last item cuts short."""
    flow, ends = normalize(function), dict[Value, Value]()
    uniforms = cache(lambda: launch_uniforms(function, can_speculate))  # most kernels have no such loop
    for _, test, start in _counting_loops(flow):
        clamp = test.args[1]
        if isinstance(clamp, Instr) and clamp.operation == "smin":
            uniform, first = uniforms(), expand_sum(start, _DEEPEST)
            is_sliding = any(len(term) == 1 == n and term[0] not in uniform for term, n in first.items())
            for end, limit in () if is_sliding else (clamp.args, clamp.args[::-1]):
                length = dict(expand_sum(end, _DEEPEST).items() ^ first.items())
                if (
                    _is_uniform(length, uniform)
                    and end not in uniform
                    and (limit in uniform or isinstance(limit, Const))
                ):
                    ends[clamp] = end
    early = before_any_effect(function, flow, specialization) if ends else set()

    def expand(instr: Instr, builder: Builder) -> Value | None:
        if instr not in ends or instr not in early:
            return None
        (limit,) = {*instr.args} - {ends[instr]}
        builder.emit("expect", "void", builder.compare("sle", ends[instr], limit))
        return ends[instr]

    rewrite(function, expand)
    return not early.isdisjoint(ends)


def _assume_modest_reaches(function: Function, specialization: Specialization) -> bool:
    flow = normalize(function)
    if not (loops := list(_counting_loops(flow))):
        return False
    uniform, ranges = launch_uniforms(function, can_speculate), Ranges(function, specialization, flow)
    windows = [window for counted in loops if (window := _bounded_window(*counted, uniform, ranges))]
    builder = Builder([])
    for reach in (end for window in windows for end in (window.start, window.stop)):
        biased = builder.binary("add", _total(builder, reach, anew=True), _LIMIT)
        builder.emit("expect", "void", builder.compare("ule", biased, 2 * _LIMIT))
    function.blocks[0].instrs[:0] = builder.instrs
    _centre(function, flow, windows)
    return bool(windows)


def _assume_no_wraps(function: Function, specialization: Specialization) -> bool:
    tests = {
        instr
        for instr in function.instructions()
        if instr.op == "icmp" and instr.predicate == "slt" and (_distance(*instr.args) or 0) > 0
    }
    if tests:
        tests &= before_any_effect(function, ControlFlow(function), specialization)

    def expand(instr: Instr, builder: Builder) -> Value | None:
        if instr not in tests:
            return None
        builder.emit("expect", "void", builder.compare("slt", *instr.args))
        return TRUE

    rewrite(function, expand)
    return bool(tests)


def _counting_loops(flow: ControlFlow) -> Iterator[tuple[Loop, Instr, Value]]:
    """Those that end once a counter has passed a limit, with that test and the counter's variable start."""
    for header, loop in flow.loops.items():
        if (test := loop.test) is None or test not in header.instrs:
            continue
        counter = defined_by(test.args[0], "phi")
        step = constant_of(loop.increment(test.args[0]) or test) or 0
        stops = test.predicate in (("slt", "sle") if step > 0 else ("sgt", "sge"))
        if counter and counter.type == "i64" and stops and 0 < abs(step) <= _LIMIT:
            start = counter.incoming(preheader(loop, flow))
            if not isinstance(start, Const):
                yield loop, test, start


def _bounded_window(
    loop: Loop, test: Instr, start: Value, uniform: Container[Value], ranges: Ranges
) -> _Window | None:
    """Its ends differ from the centre by `uniform` values, and by a constant."""
    ends = expand_sum(start, _DEEPEST), expand_sum(test.args[1], _DEEPEST)
    centre = {term: n for term, n in ends[0].items() if term and ends[1].get(term) == n}
    first, stop = ({term: n for term, n in end.items() if term not in centre} for end in ends)
    if _is_uniform(centre, uniform) or not _is_uniform(first | stop, uniform):
        return None
    sizes = {factor: max(map(abs, ranges.of(factor, loop.header))) for term in centre for factor in term}
    furthest = sum(abs(n) * math.prod(map(sizes.__getitem__, term)) for term, n in centre.items())
    if furthest > 4 * _LIMIT or any(abs(end.get((), 0)) > _LIMIT for end in ends):
        return None
    return _Window(loop, test, centre, first, stop)


def _is_uniform(terms: _Sum, uniform: Container[Value]) -> bool:
    return all(factor in uniform for term in terms for factor in term)


def _can_be_skipped(loop: Loop, test: Instr) -> bool:
    """Whether it counts up by one, and its header computes neither its stop nor its results."""
    header = loop.header
    needed = (test.args[1], *(phi.incoming(header) for phi in header.successors[1].phis))
    computed = set[Value](header.instrs[len(header.phis) :])
    return (test.predicate, loop.increment(test.args[0])) == ("slt", i64(1)) and computed.isdisjoint(needed)


def _distance(start: Value, stop: Value) -> int | None:
    """If it is a constant, unless the sums wrap. They may have been widened since."""
    narrow = [cast.args[0] for end in (start, stop) if (cast := defined_by(end, "sext"))]
    if len(narrow) == 2 and narrow[0].type == narrow[1].type:
        start, stop = narrow
    first, last = expand_sum(start, _DEEPEST), expand_sum(stop, _DEEPEST)
    distance = wrap(last.pop((), 0) - first.pop((), 0), start.type)
    return distance if first == last else None


def _total(builder: Builder, terms: _Sum, anew: bool = False) -> Value:
    """With `anew`, from the launch's arguments."""
    total: Value = i64(0)
    for term, scale in terms.items():
        factors = [builder.recompute(each, {}, without=Flags.NO_WRAP) if anew else each for each in term]
        total = builder.binary("add", total, builder.product([*factors, i64(scale)]))
    return total


def _centre(function: Function, flow: ControlFlow, windows: list[_Window]) -> None:
    users, counters = function.users(), dict[Value, Value]()
    for window in windows:
        loop, test = window.loop, window.test
        header, latch, entry, counter = loop.header, loop.latches[0], preheader(loop, flow), test.args[0]
        before, top, end = (Builder([], test.location) for _ in range(3))
        centre = _total(before, window.centre)
        start, stop = (_total(before, reach, anew=True) for reach in (window.start, window.stop))
        entry.instrs[-1:-1] = before.instrs
        if window.may_wrap:
            _skip_if_empty(window, entry)
        distance = Instr("phi", "i64", [start, start], None, test.location, [entry, latch])
        distance.args[1] = end.binary("add", distance, loop.increment(counter) or 0)
        header.instrs.insert(0, distance)
        counters[counter] = top.binary("add", centre, distance)
        # Past the test, the sum is known to lie within the window.
        first = header.successors[0]
        later = {instr for block in loop.blocks - {header} for instr in block.instrs} - {*first.phis}
        home = first if later.issuperset(user for user in users[counter] if user is not test) else header
        home.instrs[len(home.phis) : len(home.phis)] = top.instrs
        latch.instrs[-1:-1] = end.instrs
        test.args = [distance, stop]
    function.replace(counters)


def _skip_if_empty(window: _Window, entry: Block) -> None:
    header, ((start,),) = window.loop.header, window.centre
    builder = Builder(entry.instrs, entry.instrs.pop().location)
    builder.branch(builder.compare("slt", start, window.test.args[1]), header, header.successors[1])
    for phi in header.successors[1].phis:
        result = phi.incoming(header)
        phi.args.append(result.incoming(entry) if result in header.phis else result)
        phi.blocks.append(entry)
