"""The text of `kernel.inspect(...).typed`: each source line with the types of what it assigns."""

from __future__ import annotations

import linecache
from collections.abc import Iterable, Iterator

from numba_ka.typing.inference import TypedFunction
from numba_ka.typing.typer import is_library
from numba_ka.typing.types import Known, Type, describe, is_number


def _shown(type_: Type) -> str:
    return (
        f"{describe(type_)} = {type_}" if isinstance(type_, Known) and is_number(type_) else describe(type_)
    )


def _lines(typed: TypedFunction) -> Iterator[str]:
    body = typed.body
    code = body.function.__code__
    parameters = ", ".join(
        f"{body.spelling(name)}: {_shown(typed.arguments[name])}" for name in body.parameters
    )
    yield f"{code.co_name}({parameters}) -> {_shown(typed.result)}"
    notes: dict[int, dict[str, None]] = {}
    for step, type_ in typed.typed_steps():
        if any(name in typed.arguments for name in step.variables):
            continue
        line = notes.setdefault(step.loc.line, {})
        if step.target and not step.target.startswith("$"):
            line[f"{body.spelling(step.target)}: {_shown(type_)}"] = None
    for number, assigned in sorted(notes.items()):
        source = linecache.getline(code.co_filename, number).rstrip()
        yield f"{number:5} {source}" + (f"  # {', '.join(assigned)}" if assigned else "")


def typed_listing(functions: Iterable[TypedFunction]) -> str:
    """Lines that can never run for these arguments are left out."""
    return "\n\n".join("\n".join(_lines(typed)) for typed in functions if not is_library(typed.body.function))
