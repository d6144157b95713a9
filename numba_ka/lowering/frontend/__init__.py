"""The front end: from a Python function and a specialization to target-neutral LLVM text."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from importlib import import_module
from typing import Any

from numba.core.compiler_lock import global_compiler_lock

from numba_ka.errors import CompileError
from numba_ka.lowering.frontend import target
from numba_ka.lowering.frontend.callables import resolve_call
from numba_ka.lowering.frontend.entry import type_entry, write_entry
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

# The modules that declare rules when they are imported. For one function, the earlier rules are tried first.
_VOCABULARY = (
    *("arithmetic", "mathematics", "tuples", "iteration", "indexing", "arrays"),
    *("library.reals", "library.complexes", "library.views", "library.philox"),
    *("reports", "intrinsics", "atomics", "subgroups", "collectives"),
)
for _module in _VOCABULARY:
    import_module(f"{__name__}.{_module}")
declare_evaluated()


def translate(
    function: Any, specialization: Specialization, make_unit: Callable[[Typer], Unit] = Unit
) -> FrontEndModule:
    """Compile one item of a kernel, with the values that its globals have now."""
    with _compiling(function, specialization) as typer:
        unit = make_unit(typer)
        write_entry(unit, type_entry(typer, function))
    return FrontEndModule(function.__name__, str(unit.module), typed_listing(unit.functions), unit.sites)


@contextmanager
def _compiling(function: Any, specialization: Specialization) -> Iterator[Typer]:
    with global_compiler_lock:
        uses_own_rules = specialization.options.number_rules == "ka"
        rules = NumberRules() if uses_own_rules else NumbaRules(target.typing_context())
        try:
            yield Typer(specialization, rules, resolve_call)
        except Refusal as refusal:
            code = function.__code__
            location = refusal.location or (Frame(code.co_filename, code.co_firstlineno, code.co_name),)
            error = CompileError(refusal.message, kernel=function.__name__, location=location)
            raise error from refusal.__cause__
