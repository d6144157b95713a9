"""Numba's types and signatures: to and from dtypes, how they convert, and which signature fits a call."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numba.core import errors, sigutils, types, typing
from numba.core.typeconv import Conversion
from numba.np import numpy_support

# What `as_dtype` raises for a type that NumPy lacks.
NoDtype = errors.NumbaError

_context = typing.Context()  # nothing is registered with it


class ForeignFloat(types.Float):
    """A float that Numba lacks, for overloads to see. Its name is that of its dtype."""

    def __init__(self, name: str, bitwidth: int) -> None:
        types.Number.__init__(self, name)  # `Float` would read the width from the name
        self.bitwidth = bitwidth


def from_dtype(dtype: np.dtype[Any]) -> Any:
    return numpy_support.from_dtype(dtype)


def record_of(dtype: np.dtype[Any], field_type: Callable[[np.dtype[Any]], Any]) -> Any:
    """The type of a record that `from_dtype` refuses for one of its fields."""
    fields = []
    for name, (field, offset, *_) in (dtype.fields or {}).items():
        element = field_type(field.base)
        type_ = types.NestedArray(element, field.shape) if field.shape else element
        fields.append((name, {"type": type_, "offset": offset}))
    return types.Record(fields, dtype.itemsize, dtype.isalignedstruct)


def as_dtype(type_: Any) -> np.dtype[Any]:
    return numpy_support.as_dtype(type_)


def unify(*types: Any) -> Any:
    """The type into which Numba merges these, or None."""
    return _context.unify_types(*types)


def is_signature(written: object) -> bool:
    return sigutils.is_signature(written)


def parse_signature(written: object) -> Any:
    arguments, result = sigutils.normalize_signature(written)
    return typing.signature(result, *arguments)


def best_signature(signatures: Sequence[Any], arguments: Sequence[Any]) -> Any:
    """The one that needs the mildest casts, or None."""
    return _context.resolve_overload(None, signatures, arguments, {})


def is_a_guess(signatures: Sequence[Any], arguments: Sequence[Any]) -> bool:
    """Whether the best of them may lose bits of an argument that an equally good one takes otherwise."""
    best = best_signature(signatures, arguments)
    # Of several that fit equally well, the first is chosen.
    tied = [other for other in signatures if best_signature([other, best], arguments) == other]
    return any(
        own != theirs and _context.can_convert(given, own) == Conversion.unsafe
        for other in tied
        for given, own, theirs in zip(arguments, best.args, other.args, strict=True)
    )


def takes_keywords(signature: Any) -> bool:
    return signature.pysig is not None


def operand_types(signature: Any) -> tuple[Any, ...]:
    """The types of the arguments, after that of the owner if it is a method's."""
    return signature.as_function().args


def fold_arguments(
    signature: Any,
    values: Sequence[Any],
    keywords: Sequence[str],
    default: Callable[[Any], Any],
    starred: Callable[[Any], Any],
) -> Sequence[Any]:
    """One value for each parameter. The last of `values` have `keywords`."""
    if not takes_keywords(signature):
        return values
    split = len(values) - len(keywords)
    return typing.fold_arguments(
        signature.pysig,
        values[:split],
        dict(zip(keywords, values[split:], strict=True)),
        lambda index, parameter, value: value,
        lambda index, parameter, value: default(value),
        lambda index, parameter, rest: starred(rest),
    )
