"""The front end: from a Python function and a specialization to target-neutral LLVM text."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from importlib import import_module
from typing import Any

from numba.core.compiler_lock import global_compiler_lock

from numba_ka.errors import CompileError
from numba_ka.lowering.frontend.callables import resolve_call
from numba_ka.lowering.frontend.entry import write_entry
from numba_ka.lowering.frontend.functions import Unit
from numba_ka.lowering.frontend.listing import typed_listing
from numba_ka.lowering.frontend.objects import declare_evaluated
from numba_ka.lowering.program import FrontEndModule
from numba_ka.source import Frame
from numba_ka.specialization import Specialization
from numba_ka.typing.numbers import NumbaRules, NumberRules
from numba_ka.typing.typer import Typer
from numba_ka.typing.types import Refusal

__all__ = ["translate"]

# The modules that declare rules when they are imported.
_VOCABULARY = (
    *("arithmetic", "mathematics", "tuples", "iteration", "indexing", "arrays"),
    *("reports", "intrinsics", "atomics", "collectives"),
)
for _module in _VOCABULARY:
    import_module(f"{__name__}.{_module}")
declare_evaluated()


def translate(function: Callable[..., Any], specialization: Specialization) -> FrontEndModule:
    """Compile one item of a kernel, with the values that its globals have now."""
    with global_compiler_lock, _explained(function):
        unit = Unit(Typer(specialization, _number_rules(specialization), resolve_call))
        write_entry(unit, function)
    return FrontEndModule(function.__name__, str(unit.module), typed_listing(unit.functions), unit.sites)


def _number_rules(specialization: Specialization) -> NumberRules:
    if specialization.options.number_rules == "ka":
        return NumberRules()
    from numba_ka.lowering.frontend.target import typing_context

    return NumbaRules(typing_context())


@contextmanager
def _explained(function: Any) -> Iterator[None]:
    try:
        yield
    except Refusal as refusal:
        code = function.__code__
        location = refusal.location or (Frame(code.co_filename, code.co_firstlineno, code.co_name),)
        raise CompileError(
            refusal.message, kernel=function.__name__, location=location
        ) from refusal.__cause__
