"""Changes to a function's steps, for what no single operation can express."""

from __future__ import annotations

import operator
from dataclasses import replace
from types import FunctionType

from numba_ka import limits
from numba_ka.typing.bytecode import is_generator_expression
from numba_ka.typing.comprehensions import with_comprehensions
from numba_ka.typing.steps import Block, Body, Load, Step, Syntax
from numba_ka.typing.types import Known, check_limit
from numba_ka.typing.windows import with_windows

CASTS = "_ka_casts"  # the attribute of a function that maps its variables to their declared types

_STATE, _OUTCOME, _STOPS = "$state", "$outcome", "$stops"
_NOT_THE_USERS = ("$", "arg.", "@")  # temporaries, parameters, and what pytest adds to an `assert`


def read_body(function: FunctionType) -> Body:
    body = Body(function)
    if is_generator_expression(function.__code__):
        body = _as_fold(body)
    if casts := getattr(function, CASTS, None):
        body = _with_casts(body, casts)
    return _with_assignment_checks(with_windows(with_comprehensions(_with_spreads(body))))


def _with_spreads(body: Body) -> Body:
    """What follows a `*` becomes a tuple, and a list display that has one is built without changing it."""
    methods: dict[str | Known | None, tuple[str, str]] = {}
    displays = {
        step.target: block for block in body.blocks.values() for step in block.steps if _is_display(step)
    }

    def expand(step: Step) -> list[Step]:
        first, *others = step.operands or ("",)
        spread = f"$spread.{step.target}"
        if step.starred:
            operands = list(step.operands)
            star = len(operands) - len(step.keywords) - 1
            source, operands[star] = operands[star], spread
            return [Step(spread, Syntax.SPREAD, (source,), step.loc), replace(step, operands=tuple(operands))]
        if step.function is getattr and first in displays and step in displays[str(first)].steps:
            if others[0] in (Known("append"), Known("extend")) and "list_" in str(step.target):
                methods[step.target] = str(first), str(others[0])
                return []
        elif step.function is Syntax.CALL and first in methods:
            items, method = methods[first]
            packing = Syntax.TUPLE if "append" in method else Syntax.SPREAD
            return [
                Step(spread, packing, tuple(others), step.loc),
                Step(items, Syntax.EXTEND, (items, spread), step.loc),
            ]
        return [step]

    is_starred = any(step.starred for block in body.blocks.values() for step in block.steps)
    return body.with_steps(expand) if is_starred or displays else body


def _is_display(step: Step) -> bool:
    return step.function is Syntax.LIST and str(step.target).startswith("$")


def _with_casts(body: Body, casts: dict[str, type]) -> Body:
    def cast(step: Step) -> list[Step]:
        number = casts.get((step.target or "").partition(".")[0])
        return [step, Step(step.target, number, (str(step.target),), step.loc)] if number else [step]

    return body.with_steps(cast)


def _with_assignment_checks(body: Body) -> Body:
    """Give a flag to each variable that some path reads unassigned. On that path the flag is zero."""
    entry = next(iter(body.blocks.values()))
    flags = {name: f"$assigned.{name}" for name in entry.live if not name.startswith(_NOT_THE_USERS)}

    def checked(step: Step) -> list[Step]:
        steps = [
            Step(None, Syntax.CHECK_ASSIGNED, (name, flags[name]), step.loc)
            for name in step.variables
            if name in flags
        ]
        steps.append(step)
        if step.target in flags:
            steps.append(Step(flags[step.target], Syntax.MARK_ASSIGNED, (), step.loc))
        return steps

    return body.with_steps(checked) if flags else body


def _as_fold(body: Body) -> Body:
    """A generator expression as a function of its iterator, a first state, and a function `fold`.

    Each `yield value` becomes `state, stops = fold(state, value)`, and the last state is returned.
    """
    blocks = {label: replace(block) for label, block in body.blocks.items()}
    entry = next(iter(blocks.values()))
    entry.steps = [Step(_STATE, Syntax.COPY, ("arg.state",), entry.loc), *entry.steps]
    for block in list(blocks.values()):
        if block.value and not block.successors:
            block.value = _STATE
    for block in list(blocks.values()):
        for place, step in enumerate(block.steps):
            if step.function is not Syntax.YIELD:
                continue
            stop, rest = max(blocks) + 1, max(blocks) + 2
            blocks[stop] = Block(step.loc, value=_STATE)
            blocks[rest] = replace(block, steps=block.steps[place + 1 :])
            block.steps = [
                *block.steps[:place],
                Step(_OUTCOME, Syntax.CALL, ("arg.fold", _STATE, *step.operands), step.loc),
                Step(_STATE, operator.getitem, (_OUTCOME, Known(0)), step.loc),
                Step(_STOPS, operator.getitem, (_OUTCOME, Known(1)), step.loc),
            ]
            block.successors, block.value = (stop, rest), _STOPS
    folded = body.with_blocks(blocks)
    folded.parameters = (*body.parameters, "arg.state", "arg.fold")
    return folded


def unrolled(body: Body, test: Step, count: int, calls: int) -> Body:
    """`body` with a copy, for each of `count` items, of the `for` loop that makes `test`.

    Unrolled loops further out call the function `calls` times.
    """
    head = next(label for label, block in body.blocks.items() if test in block.steps)
    inside = _dominated(body, body.blocks[head].successors[0])
    steps = [step for label in inside for step in body.blocks[label].steps]
    operations = sum(
        step.function is not Syntax.COPY and not isinstance(step.function, Load) for step in steps
    )
    check_limit(limits.COPIES, test.copies * count, (body.frame(test.loc),))
    check_limit(limits.OPERATIONS, calls * test.copies * count * operations, (body.frame(test.loc),))
    blocks = dict(body.blocks)
    spacing = max(blocks) + 1
    for number in range(count + 1):
        for label in (head, *inside):
            block = body.blocks[label]
            successors = tuple(
                successor + spacing * (number + (successor == head))
                if successor == head or successor in inside
                else successor
                for successor in block.successors
            )
            steps = [_for_item(step, test, number, count) for step in block.steps]
            blocks[label + spacing * number] = replace(block, steps=steps, successors=successors)
        copy = blocks[head + spacing * number]
        copy.successors, copy.value = (copy.successors[0 if number < count else 1],), None
    return body.with_blocks(blocks)


def _for_item(step: Step, test: Step, number: int, count: int) -> Step:
    if step is test:
        return replace(step, function=Syntax.COPY, operands=(Known(True),))
    if step.function is Syntax.NEXT and step.operands == test.operands:
        return replace(step, function=Syntax.ITEM, operands=(*step.operands, Known(number)))
    return replace(step, copies=step.copies * count)


def nested(body: Body, test: Step, depth: int) -> Body:
    """`body` with a loop for each factor of a product, in place of the `for` loop that makes `test`."""
    head = next(label for label, block in body.blocks.items() if test in block.steps)
    (first, after), (nest,) = body.blocks[head].successors, test.operands
    tests = [max(body.blocks) + 1 + 2 * level for level in range(depth)]  # each is followed by its NEXT
    cursors, items = ([f"${kind}{label}" for label in tests] for kind in ("cursor", "item"))

    def step(target: str | None, function: object, *operands: str | Known) -> Step:
        return Step(target, function, operands, test.loc, copies=test.copies)

    def begin(level: int) -> list[Step]:
        factor = step(f"$factor{tests[level]}", operator.getitem, nest, Known(level))
        return [factor, step(cursors[level], Syntax.ITERATE, str(factor.target))]

    blocks = dict(body.blocks)
    before = [step(s.target, Syntax.COPY, Known(True)) if s is test else s for s in blocks[head].steps]
    blocks[head] = Block(test.loc, [*before, *begin(0)], (tests[0],))
    for level, (label, outside) in enumerate(zip(tests, [after, *tests], strict=False)):
        more, is_last = step(f"$more{label}", Syntax.HAS_NEXT, cursors[level]), level + 1 == depth
        blocks[label] = Block(test.loc, [more], (label + 1, outside), more.target)
        steps = [step(items[level], Syntax.NEXT, cursors[level]), *([] if is_last else begin(level + 1))]
        blocks[label + 1] = Block(test.loc, steps, (first if is_last else label + 2,))
    for label in _dominated(body, first):
        steps = [
            step(s.target, Syntax.TUPLE, *items) if (s.function, s.operands) == (Syntax.NEXT, (nest,)) else s
            for s in blocks[label].steps
        ]
        successors = tuple(tests[-1] if to == head else to for to in blocks[label].successors)
        blocks[label] = replace(blocks[label], steps=steps, successors=successors)
    return body.with_blocks(blocks)


def _dominated(body: Body, gate: int) -> set[int]:
    """The blocks that can be reached only through `gate`."""
    others, pending = set(), [next(iter(body.blocks))]
    while pending:
        label = pending.pop()
        if label != gate and label not in others:
            others.add(label)
            pending += body.blocks[label].successors
    return set(body.blocks) - others
