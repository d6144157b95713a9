"""A kernel as Python code, ready to be given to a launch."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from types import CodeType, FunctionType
from typing import Any, NamedTuple

from numba_ka.source import Frame, Location
from numba_ka.specialization import Parameter
from numba_ka.targets.python.cuda_prompt import stand_ins

# The calls that led to a place and then the place, each as a position in `Script.frames`.
Chain = tuple[int, ...]

_SUPPORT_NAME = re.compile(r"\$(\w+)")


def reserved(text: str) -> str:
    """Respell each `$name` so that no user's name clashes with it, and IDEs fold it away."""
    return _SUPPORT_NAME.sub(r"__ka_\1__", text)


def namespace_of(support: Mapping[str, Any]) -> dict[str, Any]:
    return {f"__ka_{name}__": value for name, value in support.items()}


class Routine(NamedTuple):
    """One specialisation of one function."""

    name: str
    text: str
    code: CodeType
    user_globals: dict[str, Any] | None  # None for the library's functions, which debuggers never see


@dataclass
class Script:
    name: str
    routines: list[Routine] = field(default_factory=list)  # the kernel's own comes first
    support: dict[str, Any] = field(default_factory=dict)  # what the routines know as `$name`
    frames: list[Frame] = field(default_factory=list)
    parameters: tuple[Parameter, ...] | None = None  # if its one routine is a whole program, that takes these

    def location(self, chain: Chain) -> Location:
        return tuple(self.frames[place] for place in chain)

    @contextmanager
    def linked(self, support: Mapping[str, Any]) -> Iterator[FunctionType]:
        """The kernel's function. Each routine gets a copy of its user's globals, for use at a prompt."""
        common = namespace_of({**self.support, **support})
        namespaces: dict[int, dict[str, Any]] = {}
        functions = {}
        for name, _, code, user_globals in self.routines:
            if id(user_globals) not in namespaces:
                namespaces[id(user_globals)] = {
                    **(user_globals or {}),
                    **stand_ins(user_globals or {}),
                    **common,
                }
            functions[name] = FunctionType(code, namespaces[id(user_globals)])
        for namespace in namespaces.values():
            namespace.update(namespace_of(functions))
        yield functions[self.routines[0].name]
        # The copies are in a cycle, and would keep the user's arrays alive. A traceback still needs them.
        for namespace in namespaces.values():
            namespace.clear()
