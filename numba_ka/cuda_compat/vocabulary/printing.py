"""`print`, whose floats have the six decimals of C's `%f`."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from numba_ka.cuda_compat.vocabulary.names import VALUES, Word, word
from numba_ka.typing.operations import Operation
from numba_ka.typing.types import Known, Text, Tuple, Type, is_integral, is_real

if TYPE_CHECKING:
    from numba_ka.cuda_compat.vocabulary.typer import CudaTyper


def _listed(members: Sequence[Type]) -> Text:
    """A tuple's text. Its parts are those of the members."""
    pieces = [piece for member in members for piece in (Known(", "), _text(member))][1:]
    pieces = [Known("("), *pieces, Known(",)" if len(members) == 1 else ")")]
    return Text(tuple(pieces), ("",) * len(pieces))


def _text(type_: Type) -> Type:
    if isinstance(type_, Tuple):
        return _listed(type_.members)
    return Text((type_,), ("f",)) if is_real(type_) and not is_integral(type_) else type_


def _shown(typer: CudaTyper, type_: Type) -> Operation:
    if isinstance(type_, Known) and isinstance(type_.value, Word):
        axes = [word(f"{type_.value.name}.{axis}") for axis in "xyz"]
        if VALUES.issuperset(axes):  # such as `threadIdx`
            numbers = [typer.resolve(axis, ()) for axis in axes]
            text = _listed([number.result for number in numbers])
            return Operation(text, lambda code, _: [code.run(number, ()) for number in numbers])
    return Operation(_text(type_), lambda code, value: value.parts)


def resolve_print(
    typer: CudaTyper, function: Any, arguments: Sequence[Type], keywords: tuple[str, ...]
) -> Operation | None:
    if function is not print or keywords:
        return None
    texts = [_shown(typer, argument) for argument in arguments]
    line = typer.library.resolve(print, [text.result for text in texts])
    return line.taking(
        lambda code, *values: [code.run(*pair) for pair in zip(texts, zip(values), strict=True)]
    )
