"""Calls of device functions."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from numba import types as nb

from numba_ka.lowering.extensions.data_models import own_type
from numba_ka.lowering.extensions.resolve import numba_arguments
from numba_ka.numba_bridge import cuda, decorated
from numba_ka.numba_bridge.types import best_signature
from numba_ka.typing.operations import Operation
from numba_ka.typing.types import Refusal, Tuple, Type, describe, is_number

if TYPE_CHECKING:
    from numba_ka.cuda_compat.vocabulary.typer import CudaTyper


def check_portable(value: Any, name: str) -> None:
    """Refuse a global that means something only to NVIDIA's compiler or on its devices."""
    if cuda.is_declared_device_function(value):
        raise Refusal(
            f"{name} is linked CUDA C (cuda.declare_device), which only an NVIDIA GPU can run. "
            "Write it as a device function in Python."
        )
    if cuda.is_ufunc(value):
        raise Refusal(f'{name} is a ufunc for target="cuda", for the host to call. Use a device function.')


def resolve_device_function(
    typer: CudaTyper, function: Any, arguments: Sequence[Type], keywords: tuple[str, ...]
) -> Operation | None:
    if not cuda.is_dispatcher(function):
        return None
    if decorated.options(function).get("inline") in ("always", True):
        typer.inlined.add(function.py_func)
    if typer.is_debug and decorated.options(function).get("debug"):
        typer.debugged.add(function.py_func)
    if not decorated.has_fixed_signatures(function):
        return typer.helper(function.py_func, arguments, keywords)
    return _with_signature(typer, function, arguments, keywords)


def _with_signature(
    typer: CudaTyper, function: Any, arguments: Sequence[Type], keywords: tuple[str, ...]
) -> Operation:
    """Numbers are cast to the declared types, on the way in and out."""
    name = function.py_func.__name__
    if keywords:
        raise Refusal(f"{name}() has fixed signatures, so pass its arguments by position.")
    signatures = decorated.signatures(function)
    loose = [signature.replace(args=tuple(map(_any_layout, signature.args))) for signature in signatures]
    chosen = best_signature(loose, numba_arguments(arguments, (), False)[0])
    if chosen is None:
        listed = " or ".join(str(signature.args) for signature in signatures)
        raise Refusal(f"{name}() is declared for {listed}, but gets ({', '.join(map(describe, arguments))}).")
    pairs = zip(chosen.args, arguments, strict=True)
    operands = [_declared(formal, actual) for formal, actual in pairs]
    call = typer.helper(function.py_func, operands)
    result = _declared(chosen.return_type, call.result)
    return Operation(result, lambda code, *values: code.run(call, values), operands)


def _any_layout(formal: Any) -> Any:
    """The body is typed for the array that it gets, whatever its strides."""
    return formal.copy(layout="A") if isinstance(formal, nb.Array) else formal


def _declared(formal: Any, actual: Type) -> Type:
    if isinstance(formal, nb.BaseTuple) and isinstance(actual, Tuple) and len(formal) == len(actual.members):
        return actual.with_members(map(_declared, formal.types, actual.members))
    if is_number(formal) and is_number(actual):
        return nb.float32 if formal == nb.float16 else own_type(nb.unliteral(formal))
    return actual
