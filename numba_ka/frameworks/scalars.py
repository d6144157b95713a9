"""Hands a kernel the number in a 0-d input, which is what a traced or learnt number is to a framework.

It may lie on a GPU, so another kernel reads it there, and calls the user's as a helper.
"""

from __future__ import annotations

import dataclasses
import os
from collections.abc import Sequence
from typing import Any

from numba_ka import structures
from numba_ka.frameworks.parameters import Parameters
from numba_ka.language.helpers import Function
from numba_ka.language.markers import markers
from numba_ka.language.parameters import Const, Static
from numba_ka.runtime.kernel import Kernel

SCALAR = object()  # stands for such an input

_FILE = os.path.join(os.path.dirname(__file__), "<scalars>")  # which errors leave out


def reading_scalars(kernel: Kernel, samples: Sequence[Any]) -> Kernel:
    """`samples` has a value for each parameter."""
    parameters, marked = Parameters(kernel.py_func), markers(kernel.py_func)
    declared, passed, is_needed = [], [], False
    for name, sample in zip(parameters.names, samples, strict=True):
        value = name if name in marked else _expression(sample, name)
        is_needed |= value != name
        star = "*" * (name == parameters.variadic)
        if not parameters.variadic and parameters.keyword_only[:1] == (name,):
            declared.append("*")
        declared.append(f"{star}{name}: {marked[name]}" if name in marked else star + name)
        passed.append(f"{name}={value}" if name in parameters.keyword_only else star + value)
    if not is_needed:
        return kernel
    names: dict[str, Any] = {"Const": Const, "Static": Static, "__name__": kernel.__module__}
    names |= {"_ka_body": Function(kernel.py_func), "_ka_replace": dataclasses.replace}
    exec(compile(f"def reader({', '.join(declared)}): _ka_body({', '.join(passed)})", _FILE, "exec"), names)
    reader = names["reader"]
    reader.__code__ = reader.__code__.replace(co_name=kernel.__name__)
    reader.__name__, reader.__qualname__ = kernel.__name__, kernel.py_func.__qualname__
    return Kernel(reader, kernel.settings)


def _expression(sample: Any, text: str) -> str:
    """`text`, with each scalar in it read. An object that a kernel cannot make anew keeps its arrays."""
    if sample is SCALAR:
        return f"{text}[()]"
    if type(sample) is tuple:
        parts = [f"{text}[{position}]" for position in range(len(sample))]
        read = list(map(_expression, sample, parts))
        return text if read == parts else f"({', '.join(read)},)"
    if isinstance(sample, tuple):
        fields, start = getattr(sample, "_fields", ()), f"{text}._replace("
    elif structures.is_frozen_dataclass(type(sample)) and not hasattr(sample, "__post_init__"):
        fields, start = structures.declared_fields(sample), f"_ka_replace({text}, "
    else:
        return text
    values = {field: _expression(getattr(sample, field), f"{text}.{field}") for field in fields}
    changes = [f"{field}={value}" for field, value in values.items() if value != f"{text}.{field}"]
    return f"{start}{', '.join(changes)})" if changes else text
