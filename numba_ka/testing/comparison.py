"""Runs one launch on several back ends and compares what they wrote."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from numba_ka import element_types
from numba_ka.interface import registry
from numba_ka.interface.base import Backend
from numba_ka.interface.signature import python_signature
from numba_ka.runtime.argument_values import with_stand_ins
from numba_ka.runtime.kernel import GroupSize, Kernel, NDRange
from numba_ka.runtime.methods import unbound
from numba_ka.testing.copies import Array, arrays_in, copy_together, with_arrays

# Back ends may fuse, round `math.*` and order sums differently.
_TOLERANCES = {"float": 1e-4, "double": 1e-11}


def compare(
    kernel: Kernel,
    /,
    *args: Any,
    ndrange: NDRange,
    groupsize: GroupSize | None = None,
    backends: Iterable[str | Backend] | None = None,
    rtol: float | None = None,
    atol: float | None = None,
    **keywords: Any,
) -> None:
    """Launch on each back end, with copies of the arguments; raise AssertionError at the first difference.

    backends: the first is the reference. By default all that this machine has, but for the slow "python".
    rtol, atol: floats may differ by `atol + rtol * abs(reference)`. By default `rtol` suits the dtype, and
        `atol` is `rtol` times the array's median magnitude. Integers must be equal, and nan equals nan.

    The arguments stay unchanged. An error from a launch is raised as it is, with a note naming the back end.
    """
    __tracebackhide__ = True
    if backends is None:
        backends = [name for name in registry.backends() if name != "python"]
    targets = [registry.backend(name) for name in ([backends] if isinstance(backends, str) else backends)]
    if len(targets) < 2:
        raise ValueError("compare needs two back ends or more, as in backends=['cpu', 'debug']")
    kernel, args = unbound(kernel, args)
    named_args = zip(positional_names(kernel), args, strict=False)
    positional = [(name, with_stand_ins(value, name == "self")) for name, value in named_args]
    keywords = {name: with_stand_ins(value) for name, value in keywords.items()}
    originals = dict(pair for argument in (*positional, *keywords.items()) for pair in arrays_in(*argument))

    def run(target: Backend) -> dict[str, Array]:
        arrays = copy_together(originals)
        copied = [with_arrays(name, value, arrays) for name, value in positional]
        named = {name: with_arrays(name, value, arrays) for name, value in keywords.items()}
        try:
            kernel(
                *copied, *args[len(copied) :], ndrange=ndrange, groupsize=groupsize, backend=target, **named
            )
        except Exception as error:
            error.add_note(f"on back end {target.name!r}")
            raise
        return arrays

    expected = run(targets[0])
    for target in targets[1:]:
        if (found := first_difference(expected, run(target), rtol, atol)) is not None:
            field, ours, theirs, differs = found
            index = tuple(map(int, np.unravel_index(differs.argmax(), differs.shape)))
            raise AssertionError(
                f"kernel {kernel.__name__!r}: `{field}[{', '.join(map(str, index)) or '()'}]` is "
                f"{ours[index]!s} on {targets[0].name!r}, but {theirs[index]!s} on {target.name!r}; "
                f"{differs.sum():,} of {differs.size:,} elements differ"
            )


def first_difference(
    expected: dict[str, Array], actual: dict[str, Array], rtol: float | None = None, atol: float | None = None
) -> tuple[str, Array, Array, Array] | None:
    """The name of the first array or field that differs, its two versions, and where they differ."""
    for name, array in actual.items():
        for field, ours, theirs in _fields(name, expected[name], array):
            if (differs := _differences(ours, theirs, rtol, atol)).any():
                return field, ours, theirs, differs
    return None


def positional_names(kernel: Kernel) -> Iterator[str]:
    for parameter in python_signature(kernel.py_func).parameters.values():
        if parameter.kind is parameter.VAR_POSITIONAL:
            yield from map(f"{parameter.name}[{{}}]".format, range(2**31))
        yield parameter.name


def _fields(name: str, first: Array, second: Array) -> Iterator[tuple[str, Array, Array]]:
    if first.dtype.names is None:
        yield name, first, second
    for field in first.dtype.names or ():
        yield from _fields(f"{name}[{field!r}]", first[field], second[field])


def _differences(expected: Array, actual: Array, rtol: float | None, atol: float | None) -> Array:
    row = element_types.find(expected.dtype)
    if row is None or row.kind not in "fc":
        return np.asarray(expected != actual)
    if rtol is None:
        # A storage type gets about two units in its last place.
        rtol = _TOLERANCES.get(row.stored, 2.048 * 2.0 ** (1 - row.digits))
    if row.conversions:
        expected, actual = expected.astype(row.computed.dtype), actual.astype(row.computed.dtype)
    with np.errstate(all="ignore"):
        if atol is None:
            # Not the largest, which may be whatever np.empty left in an element that nobody wrote.
            magnitudes = abs(expected[np.isfinite(expected)]).astype(np.float64)
            atol = rtol * float(np.median(magnitudes)) if magnitudes.size else 0.0
        return np.asarray(~np.isclose(actual, expected, rtol, atol, equal_nan=True))
