"""Types a kernel as `numba.cuda` would."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from types import FunctionType
from typing import Any

import numpy as np

from numba_ka.cuda_compat.vocabulary.functions import check_portable, resolve_device_function
from numba_ka.cuda_compat.vocabulary.names import VALUES, Word, member, recognise
from numba_ka.cuda_compat.vocabulary.numbers import resolve_numeric, strengthened, strong
from numba_ka.lowering.builtins.calls import resolve_call
from numba_ka.numba_bridge import target
from numba_ka.specialization import Specialization
from numba_ka.typing.inference import TypedFunction
from numba_ka.typing.numbers import NumbaRules, NumberRules
from numba_ka.typing.operations import Operation
from numba_ka.typing.typer import Typer
from numba_ka.typing.types import Array, Closure, Known, Record, Type


def _is_own(function: FunctionType) -> bool:
    return str(function.__globals__.get("__name__")).startswith("numba_ka.")


class _Bilingual(Typer):
    """The front end's library is written for its own number rules, and the user's code for Numba's."""

    library: Typer
    user: Typer

    def helper(
        self,
        function: FunctionType,
        arguments: Sequence[Type],
        keywords: tuple[str, ...] = (),
        closure: Closure | None = None,
    ) -> Operation:
        owner = self.library if _is_own(function) else self.user
        return Typer.helper(owner, function, arguments, keywords, closure)


class CudaTyper(_Bilingual):
    """No value in the user's code is weak: a Python float is a float64."""

    def __init__(self, specialization: Specialization) -> None:
        target.load_registries()
        super().__init__(specialization, NumbaRules(), resolve_call)
        library = _Bilingual(specialization, NumberRules(), resolve_call)
        self.user = library.user = self
        self.library = library.library = library
        library._active, library.size = self._active, self.size
        self.inlined: set[FunctionType] = set()  # device functions with `inline="always"`
        self.shared_sites: dict[Hashable, int] = {}
        self.dynamic_dtype: np.dtype[Any] | None = None  # of the first view of dynamic shared memory

    def constant(self, value: Any, name: str, reader: FunctionType | None = None) -> Operation:
        value = recognise(value)
        check_portable(value, name)
        if isinstance(value, Word) and value in VALUES:
            return self.resolve(value, ()).taking(lambda code, *_: ())
        if isinstance(value, np.void):
            table = super().constant(np.array(value), name, reader)
            return Operation(_as_record(table.result), lambda code, *_: code.run(table, ()).parts)
        return strengthened(super().constant(value, name, reader))

    def infer(self, function: FunctionType, arguments: Sequence[Type]) -> TypedFunction:
        if not self._active:
            arguments = [_as_record(strong(argument)) for argument in arguments]
        return super().infer(function, arguments)

    def _resolve(self, function: Any, arguments: tuple[Type, ...], keywords: tuple[str, ...]) -> Operation:
        function = recognise(function)
        if isinstance(function, Word):
            function.check_supported()
        match arguments:
            case Known(value=owner), Known(value=name), *_ if function is getattr:
                if found := member(owner, name):
                    return self.constant(found, f"`{found.__name__}`")
        resolvers: tuple[Callable[..., Operation | None], ...] = (resolve_numeric, resolve_device_function)
        for resolver in resolvers:
            if operation := resolver(self, function, arguments, keywords):
                return strengthened(operation)
        return strengthened(super()._resolve(function, arguments, keywords))


def _as_record(type_: Type) -> Type:
    """A single record travels as a 0-d array, which has the same one part."""
    if isinstance(type_, Array) and type_.ndim == 0 and type_.dtype.names:
        return Record(type_.dtype, type_.alignment, type_.origins, type_.read_only)
    return type_
