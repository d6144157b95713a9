"""Types a kernel as `numba.cuda` would."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from types import FunctionType
from typing import Any

import numpy as np

from numba_ka.cuda_compat.vocabulary.arrays import is_device_array, resolve_on_arrays, served_memory
from numba_ka.cuda_compat.vocabulary.extensions import resolve_registered
from numba_ka.cuda_compat.vocabulary.functions import check_portable, resolve_device_function
from numba_ka.cuda_compat.vocabulary.names import VALUES, Word, member, recognise
from numba_ka.cuda_compat.vocabulary.numbers import resolve_numeric, strengthened, strong
from numba_ka.cuda_compat.vocabulary.printing import resolve_print
from numba_ka.cuda_compat.vocabulary.python_errors import checked
from numba_ka.dependencies import observed
from numba_ka.lowering.builtins.calls import resolve_call
from numba_ka.numba_bridge import target
from numba_ka.specialization import Specialization
from numba_ka.typing.inference import TypedFunction
from numba_ka.typing.numbers import NumbaRules, NumberRules
from numba_ka.typing.operations import Operation
from numba_ka.typing.typer import Typer
from numba_ka.typing.types import Array, Closure, Known, Record, Refusal, Type

_RESOLVERS = (resolve_registered, resolve_print, resolve_numeric, resolve_on_arrays, resolve_device_function)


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

    is_debug = False

    def __init__(self, specialization: Specialization) -> None:
        target.load_registries()
        super().__init__(specialization, NumbaRules(), resolve_call)
        library = _Bilingual(specialization, NumberRules(), resolve_call)
        self.user = library.user = self
        self.library = library.library = library
        library._active, library.size = self._active, self.size
        self.inlined: set[FunctionType] = set()  # device functions with `inline="always"`
        self.debugged: set[FunctionType] = set()  # those with `debug=True`, in a kernel that has it too
        self.shared_sites: dict[Hashable, int] = {}
        self.dynamic_dtype: np.dtype[Any] | None = None  # of the first view of dynamic shared memory

    def constant(self, value: Any, name: str, reader: FunctionType | None = None) -> Operation:
        value = recognise(value)
        if is_device_array(value):
            return self._captured(value, name)
        check_portable(value, name)
        if isinstance(value, Word) and value in VALUES:
            return self.resolve(value, ()).taking(lambda code, *_: ())
        if isinstance(value, np.void):
            table = super().constant(np.array(value), name, reader)
            return Operation(_as_record(table.result), lambda code, *_: code.run(table, ()).parts)
        return strengthened(super().constant(value, name, reader))

    def _captured(self, array: Any, name: str) -> Operation:
        """A served device array is not frozen, as a NumPy array is: each launch sees its contents."""
        memory = observed.call(served_memory, array)
        if memory is None:
            raise Refusal(f"{name} is an array on a GPU that the kernel captures. Pass it as an argument.")
        passed = self.global_arrays.passed(memory, name)
        type_ = _as_record(passed.type)
        return Operation(type_, lambda code, *_: code.constant(passed, passed.type).parts)

    def infer(self, function: FunctionType, arguments: Sequence[Type]) -> TypedFunction:
        if not self._active:
            self.debugged.update([function] * self.is_debug)
            arguments = [_as_record(strong(argument)) for argument in arguments]
        return super().infer(function, arguments)

    def _resolve(self, function: Any, arguments: tuple[Type, ...], keywords: tuple[str, ...]) -> Operation:
        function = recognise(function)
        if isinstance(function, Word):
            function.check_supported()
        match arguments:
            case Known(value=owner), Known(value=name), *_ if function is getattr:
                if word := member(owner, name):
                    return self.constant(word, f"`{word.__name__}`")
        found = (resolver(self, function, arguments, keywords) for resolver in _RESOLVERS)
        operation = next(filter(None, found), None) or super()._resolve(function, arguments, keywords)
        return strengthened(checked(self, function, arguments, operation) if self.is_debug else operation)


class DebugTyper(CudaTyper):
    """For a kernel with `debug=True`."""

    is_debug = True


def _as_record(type_: Type) -> Type:
    """A single record travels as a 0-d array, which has the same one part."""
    if isinstance(type_, Array) and type_.ndim == 0 and type_.dtype.names:
        return Record(type_.dtype, type_.alignment, type_.origins, type_.read_only)
    return type_
