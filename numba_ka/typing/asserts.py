"""`assert` in a module that pytest has rewritten.

pytest adds code that explains a failure with lists, dicts and calls of its own. All of that becomes an
`Explanation`, which absorbs whatever it touches and keeps only the author's message.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from numba_ka.typing.operations import Operation
from numba_ka.typing.steps import Body, Load, Step, Syntax
from numba_ka.typing.types import Composite, Known, Type, expect

if TYPE_CHECKING:
    from numba_ka.typing.typer import Typer

_PREFIX = "@py"  # no name in Python source can start so


class Explanation(Composite):
    """Its member, if it has one, is the message. Its tag is the attribute that was last read from it."""


_EMPTY = Explanation(())


def _loads_pytest(step: Step) -> bool:
    return isinstance(step.function, Load) and step.function.name.startswith(_PREFIX)


def _is_generated(step: Step, body: Body) -> bool:
    """All the code that pytest adds to one `assert` has the position of that whole statement."""
    steps = (other for block in body.blocks.values() for other in block.steps)
    return any(_loads_pytest(other) and other.loc == step.loc for other in steps)


def explaining(typer: Typer, step: Step, operands: Sequence[Type], body: Body) -> Operation | None:
    """The operation for `step`, if it is one of pytest's."""
    allocates = step.function is Syntax.ALLOCATE or step.function is Syntax.LIST
    if _loads_pytest(step) or (allocates and _is_generated(step, body)):
        return Operation(_EMPTY)
    found = {place: operand for place, operand in enumerate(operands) if isinstance(operand, Explanation)}
    if not found:
        return None
    place = max(found, key=lambda place: len(found[place].members))
    explanation = found[place]
    if step.function is getattr:
        return Operation(Explanation((), expect(operands[1], Known).value))
    if step.function is Syntax.CALL and operands[0] == Known(bool):
        return Operation(Known(True))
    if step.function is Syntax.CALL and operands[0] == Known(AssertionError):
        error = typer.resolve(AssertionError, explanation.members)
        return error.taking(lambda code, _, value: value.members)
    if explanation.tag == "_format_assertmsg":
        return Operation(Explanation((operands[1],)), lambda code, _, message: message.parts)
    return Operation(Explanation(explanation.members), lambda code, *values: values[place].parts)
