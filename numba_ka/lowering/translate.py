"""The front end: from a Python function and a specialization to target-neutral LLVM text."""

from __future__ import annotations

import operator
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from importlib import import_module
from pkgutil import resolve_name
from typing import Any

import numpy as np

from numba_ka import limits
from numba_ka.dependencies import observed
from numba_ka.errors import CompileError
from numba_ka.ir.matmul import MatmulTypes
from numba_ka.ir.program import FrontEndModule
from numba_ka.lowering.builtins.python_objects import declare_evaluated
from numba_ka.lowering.declared_derivatives import DerivativeTyper
from numba_ka.lowering.emit.entry import argument_type, type_entry, write_entry
from numba_ka.lowering.emit.functions import Unit
from numba_ka.lowering.emit.listing import typed_listing
from numba_ka.lowering.library.matmul import definition_arguments
from numba_ka.lowering.library.matmul_definition import definition
from numba_ka.lowering.small_arrays.elementwise import resolve_with_arrays
from numba_ka.numba_bridge.target import compiler_lock
from numba_ka.source import Frame
from numba_ka.specialization import ArgumentSpec, Options, Specialization
from numba_ka.typing.constants import type_of
from numba_ka.typing.numbers import NumberRules
from numba_ka.typing.steps import Syntax
from numba_ka.typing.typer import Typer, own_signature
from numba_ka.typing.types import (
    Array,
    Refusal,
    Tuple,
    as_number,
    describe,
    dtype_of,
    is_number,
)

__all__ = ["result_dtype", "translate"]

_FRAMES_A_CALL = 60

# The modules that declare rules when they are imported. For one function, the earlier rules are tried first.
_VOCABULARY = (
    *(
        f"builtins.{name}"
        for name in ("arithmetic", "mathematics", "tuples", "iteration", "indexing", "arrays")
    ),
    *(
        f"library.{name}"
        for name in ("reals", "complexes", "complex_functions", "views", "philox", "generators")
    ),
    *(f"builtins.{name}" for name in ("printing", "workgroup", "atomics", "subgroups", "collectives")),
    *("builtins.products", "builtins.records", "library.interpolation", "library.special"),
    *(
        f"small_arrays.{name}"
        for name in (
            *("creation", "elementwise", "assignment", "gathers", "reductions", "products", "joining"),
            *("elimination", "rotations", "norms", "ordering", "rearranging", "atomics", "printing"),
        )
    ),
)
for _module in _VOCABULARY:
    import_module(f"{__package__}.{_module}")
declare_evaluated()


def translate(
    function: Any, specialization: Specialization, make_unit: Callable[[Typer], Unit] = Unit
) -> FrontEndModule:
    """Compile one item of a kernel, with the values that its globals have now."""
    with _compiling(function, specialization) as typer:
        unit = make_unit(typer)
        typed = type_entry(typer, function)
        typer.size.is_final = True
        write_entry(unit, typed)
    if specialization.options.freeze_globals:
        observed.frozen_arrays()
    listing, arrays = typed_listing(unit.functions), typer.global_arrays
    extents = specialization.extents_of(sorted(axis for axis in typer.fixed_axes if not arrays.owns(axis)))
    names = tuple(own_signature(function).parameters)
    return FrontEndModule(
        function.__name__, str(unit.module), listing, unit.sites, extents, arrays.specs, _define_matmul, names
    )


def _define_matmul(kernel: Specialization, types: MatmulTypes) -> tuple[FrontEndModule, Specialization]:
    options = Options(fastmath=kernel.options.fastmath, fma=kernel.options.fma)
    specialization = replace(kernel, arguments=definition_arguments(types), options=options)
    return translate(definition, specialization), specialization


def result_dtype(
    function: Any, arguments: Sequence[ArgumentSpec], options: Options | None = None
) -> np.dtype[Any]:
    """The dtype of the number that `function` gives in a kernel. A 0-d array stands for its element."""
    specialization = Specialization(tuple(arguments), (1,), (0,), True, True, True, options or Options())
    with _compiling(getattr(function, "py_func", function), specialization) as typer:
        types = [argument_type(spec, "an operand") for spec in arguments]
        elements = [
            typer.result(operator.getitem, t, Tuple(())) if isinstance(t, Array) else t for t in types
        ]
        callee = type_of(typer.global_arrays.passed(function, "the function"))  # perhaps a dataclass
        result = typer.result(Syntax.CALL, callee, *elements)
        if not is_number(result):
            raise Refusal(f"it must return one number, not {describe(result)}.")
        return dtype_of(as_number(result))


@contextmanager
def _room_for_nested_helpers() -> Iterator[None]:
    """A helper is typed and written inside its caller, so Python's stack must hold the deepest allowed."""
    limit = sys.getrecursionlimit()
    sys.setrecursionlimit(min(limit + _FRAMES_A_CALL * limits.CALL_DEPTH.most, 2**31 - 1))
    try:
        yield
    finally:
        sys.setrecursionlimit(limit)


@contextmanager
def _compiling(function: Any, specialization: Specialization) -> Iterator[Typer]:
    with compiler_lock, _room_for_nested_helpers():
        try:
            if specialization.options.typer is None:
                kind = DerivativeTyper if specialization.options.derivative else Typer
                yield kind(specialization, NumberRules(), resolve_with_arrays)
            else:
                yield resolve_name(specialization.options.typer)(specialization)
        except Refusal as refusal:
            code, location = getattr(function, "__code__", None), refusal.location
            if code and not location:
                location = (Frame(code.co_filename, code.co_firstlineno, code.co_name),)
            error = CompileError(
                refusal.message, kernel=getattr(function, "__name__", None), location=location
            )
            raise error from refusal.__cause__
