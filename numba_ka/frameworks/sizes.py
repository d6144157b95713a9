"""Checks what `outputs` and `ndrange` return, and lays their integers out in one list."""

from __future__ import annotations

import operator
from typing import Any

from numba_ka.errors import LaunchError
from numba_ka.frameworks.inputs import SYMBOLS
from numba_ka.frameworks.parameters import Parameters

OUTPUTS_EXAMPLE = 'lambda x: {"out": (x.shape, x.dtype)}'


def check_names(outputs: Any, parameters: Parameters) -> None:
    if not isinstance(outputs, dict) or not outputs:
        raise LaunchError(
            f"outputs= must return {{parameter: (shape, dtype)}}, as {OUTPUTS_EXAMPLE} does; got {outputs!r}"
        )
    for name in outputs:
        if name not in parameters.names or name == parameters.variadic:
            names = ", ".join([name for name in parameters.names if name != parameters.variadic])
            raise LaunchError(
                f"outputs= names {name!r}, which is not among the kernel's parameters ({names})"
            )


def add_outputs(outputs: dict[str, Any], sizes: list[Any]) -> list[Any]:
    """Gives the name, rank and dtype of each, one after another."""
    forms: list[Any] = []
    for name, form in outputs.items():
        if not isinstance(form, (tuple, list)) or len(form) != 2:
            raise LaunchError(f"outputs= must give a pair (shape, dtype) for {name!r}, but gave {form!r}")
        shape = _entries(form[0])
        sizes += [_extent(extent, f"the shape of output {name!r}") for extent in shape]
        forms += (name, len(shape), form[1])
    return forms


def add_ndrange(ndrange: Any, sizes: list[Any]) -> tuple[bool, ...]:
    """Gives for each axis whether it is a range, which has two integers."""
    entries = _entries(ndrange)
    for entry in entries:
        if not isinstance(entry, range):
            sizes.append(_extent(entry, "ndrange"))
        elif entry.step == 1:
            sizes += (entry.start, entry.stop)
        else:
            raise LaunchError(
                f"a range in ndrange must have step 1, but got {entry}; scale the index instead"
            )
    return tuple([isinstance(entry, range) for entry in entries])


def _entries(value: Any) -> Any:
    return value if isinstance(value, (tuple, list)) else (value,)


def _extent(value: Any, what: str) -> Any:
    if type(value) is not int and SYMBOLS.get(type(value).__name__) is not int:
        value = _integer(value, what)
    if value < 0:
        raise LaunchError(f"{what} cannot be negative, but has {value}")
    return value


def _integer(value: Any, what: str) -> int:
    try:
        if not isinstance(value, bool):
            return operator.index(value)
    except TypeError:
        pass
    remedy = ""
    if isinstance(value, float):
        remedy = "; divide with // rather than /"
    elif callable(value):
        remedy = "; a tensor's size is a method, so use .shape or .numel()"
    elif "Tracer" in type(value).__name__:
        remedy = "; it cannot depend on a value that JAX traces, so name that in static_argnums"
    raise LaunchError(f"{what} takes integers, but got the {type(value).__name__} {value!r}{remedy}")
