"""Takes back from Numba's machinery what is the front end's to do: Python implementations, and errors."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Any, NoReturn

from numba import types as nb

from numba_ka.lowering.emit.emitter import Emitter
from numba_ka.lowering.extensions.data_models import from_numba, numba_type, own_type, to_numba
from numba_ka.numba_bridge import target
from numba_ka.typing.steps import Syntax
from numba_ka.typing.typer import Typer
from numba_ka.typing.types import heap_refusal


@dataclass(frozen=True)
class _FrontEnd:
    typer: Typer
    code: Emitter | None  # None while Numba only types

    def result_type(self, function: Any, arguments: Sequence[Any]) -> Any:
        typed = self.typer.infer(function, [own_type(type_) for type_ in arguments])
        return nb.unliteral(numba_type(typed.result))

    def call(self, function: Any, operands: Sequence[Any], types: Sequence[Any], result: Any) -> Any:
        assert self.code is not None
        values = [from_numba(self.code, *pair) for pair in zip(operands, types, strict=True)]
        typed = self.typer.infer(function, [value.type for value in values])
        return to_numba(self.code, self.code.call(typed, values), result)

    def raise_error(self, cls: type, arguments: Sequence[Any]) -> None:
        assert self.code is not None
        self.code.apply(Syntax.RAISE, self.code.apply(cls, *arguments))

    def refuse_allocation(self) -> NoReturn:
        raise heap_refusal("this call")


def working_for(typer: Typer, code: Emitter | None = None) -> AbstractContextManager[None]:
    """Within the block, Numba's typing and lowering work for this kernel."""
    return target.entered(_FrontEnd(typer, code))
