"""List comprehensions, whose loops are written out so that the list can grow by a type at a time."""

from __future__ import annotations

from dataclasses import replace

from numba_ka.typing.steps import Block, Body, Step, Syntax
from numba_ka.typing.types import Known


def with_comprehensions(body: Body) -> Body:
    """For the lists that grow in a later block than they start in, as a display with a branch also does."""
    steps = [step for block in body.blocks.values() for step in block.steps]
    appends = {step.target: step for step in steps if step.function is getattr and _is_append(step)}
    if not appends:
        return body
    # A value that waits on the stack has a name of its own in each block, all set where it is made.
    copies = [(str(step.target), step.operands[0]) for step in steps if step.function is Syntax.COPY]
    lists = {step.target for step in steps if step.function is Syntax.LIST and not step.operands}
    list_of = {name: str(source) for name, source in copies if source in lists and name.startswith("$")}
    appends = {name: step for name, step in appends.items() if step.operands[0] in list_of}

    def expand(step: Step) -> list[Step]:
        if step.target in appends:
            return []
        if step.function is not Syntax.CALL or step.operands[0] not in appends:
            return [step]
        owner, method = appends[str(step.operands[0])].operands
        items, item = list_of[str(owner)], f"$item.{step.target}"
        return [
            Step(
                item,
                Syntax.TUPLE if method == Known("append") else Syntax.SPREAD,
                step.operands[1:],
                step.loc,
            ),
            Step(items, Syntax.EXTEND, (items, item), step.loc),
            *(Step(name, Syntax.COPY, (items,), step.loc) for name, source in copies if source == items),
        ]

    body = _without_idle_copies(body.with_steps(expand))
    growing = {list_of[str(step.operands[0])] for step in appends.values()}
    return body.with_blocks({label: _marked(block, growing) for label, block in body.blocks.items()})


def _is_append(step: Step) -> bool:
    """Numba names the methods that it calls for these instructions after them."""
    return any(name in str(step.target) for name in ("list_append", "list_extend"))


def _marked(block: Block, growing: set[str]) -> Block:
    if not growing & block.live & (block.loop_variables or set()):
        return block
    steps = [replace(s, is_written_out=True) if s.function is Syntax.HAS_NEXT else s for s in block.steps]
    return replace(block, steps=steps)


def _without_idle_copies(body: Body) -> Body:
    """From Python 3.12, a comprehension saves and restores its variables, even those that have no value."""
    needed: dict[int, set[str]] = {label: set() for label in body.blocks}
    while True:
        before, blocks = dict(needed), {}
        for label, block in reversed(body.blocks.items()):
            live = {str(block.value)}.union(*(needed[successor] for successor in block.successors))
            kept = []
            for step in reversed(block.steps):
                if step.function is not Syntax.COPY or step.target in live:
                    live = live - {step.target} | set(step.variables)
                    kept.append(step)
            needed[label], blocks[label] = live, replace(block, steps=kept[::-1])
        if needed == before:
            return body.with_blocks(blocks)
