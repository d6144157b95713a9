"""Warns of kernels that common GPUs would refuse, and of values that differ from what Python gives."""

from __future__ import annotations

import math
import warnings
from collections.abc import Sequence
from types import FunctionType
from typing import TYPE_CHECKING
from weakref import WeakKeyDictionary

from numba_ka.errors import PortabilityWarning, format_location, user_frames
from numba_ka.interface import cuda_terms
from numba_ka.targets.debug.tables import Notice, Root, Tables

if TYPE_CHECKING:
    from numba_ka.ir.program import Facts

SHARED_BYTES = 48 * 2**10
ARGUMENT_BYTES = 4 * 2**10


_warned: WeakKeyDictionary[FunctionType, set[tuple[str, int, str]]] = WeakKeyDictionary()


def _warn(function: FunctionType, text: str, place: tuple[str, int]) -> None:
    message = f"kernel {function.__name__!r} {text}"
    warnings.warn_explicit(message, PortabilityWarning, *place, module=function.__module__ or "<unknown>")


def warn_of_surprise(function: FunctionType, notice: Notice, words: Sequence[int]) -> None:
    """Once for each kernel, line and rule."""
    place, warned = user_frames(notice.location)[-1][:2], _warned.setdefault(function, set())
    if (key := (*place, notice.site.surprise)) not in warned:
        read = f". The changed value is read at\n{format_location(notice.read)}" if notice.read else ""
        _warn(function, notice.site.text(words) + read, place)
        warned.add(key)


def _bytes_of(root: Root) -> int:
    return math.prod(root.shape) * root.dtype.itemsize if root.dtype is not None else 0


def warn_of_limits(function: FunctionType, facts: Facts, tables: Tables, is_cuda: bool) -> None:
    code = function.__code__
    definition = code.co_filename, code.co_firstlineno

    if facts.shared_bytes > SHARED_BYTES:
        arrays = [root for root in tables.roots if root.space == "shared"]
        text = (
            f"needs {facts.shared_bytes:,} bytes of shared memory a group, but many GPUs allow only "
            f"{SHARED_BYTES:,}; make its ka.shared arrays or its groups smaller"
        )
        _warn(
            function,
            cuda_terms.translate(text) if is_cuda else text,
            user_frames(max(arrays, key=_bytes_of).location)[-1][:2] if arrays else definition,
        )
    if (size := 8 * len(facts.parameters)) > ARGUMENT_BYTES:
        _warn(
            function,
            f"takes up to {size:,} bytes of arguments, but many GPUs allow only {ARGUMENT_BYTES:,}; "
            "pass long tuples as arrays",
            definition,
        )
