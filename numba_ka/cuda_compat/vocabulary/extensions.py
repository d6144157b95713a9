"""What users register for Numba's `cuda` target. It goes before what they register for all targets."""

from __future__ import annotations

from collections.abc import Sequence
from types import FunctionType
from typing import Any

from numba import types as nb

from numba_ka.dependencies import observed
from numba_ka.lowering.emit.emitter import Emitter
from numba_ka.lowering.extensions.callbacks import working_for
from numba_ka.lowering.extensions.data_models import numba_type
from numba_ka.lowering.extensions.resolve import find_overload, lowered_call, numba_arguments, templates_for
from numba_ka.numba_bridge import cuda_extensions as registered
from numba_ka.numba_bridge.cuda_extensions import LowLevel
from numba_ka.typing.explanations import name_of, unsupported
from numba_ka.typing.operations import RULES, MethodName, Operation
from numba_ka.typing.typer import Typer
from numba_ka.typing.types import Known, Method, Refusal, Type, describe


def resolve_registered(
    typer: Typer, function: Any, arguments: Sequence[Type], keywords: tuple[str, ...]
) -> Operation | None:
    if function is getattr and isinstance(arguments[1], Known):
        return _attribute(typer, arguments[0], arguments[1].value)
    if isinstance(function, MethodName):
        templates = registered.attribute_overloads(_shown(arguments[0]), function.name, is_method=True)
        return find_overload(typer, templates, arguments, keywords)
    return _call(typer, function, arguments, keywords) if callable(function) else None


def _call(
    typer: Typer, function: Any, arguments: Sequence[Type], keywords: tuple[str, ...]
) -> Operation | None:
    observed.callee(function)
    templates, is_low_level = registered.overloads(function), registered.has_low_level(function)
    if not templates and not is_low_level:
        return None
    has_others = function in RULES or bool(templates_for(function))
    operation = find_overload(typer, templates, arguments, keywords, may_decline=has_others or is_low_level)
    if operation is None and is_low_level:
        operation = _low_level_call(typer, function, arguments, keywords)
    if operation is None and not has_others and isinstance(function, FunctionType):
        raise unsupported(function, arguments)  # its own body is a stub, or for the host
    return operation


def _low_level_call(
    typer: Typer, function: Any, arguments: Sequence[Type], keywords: tuple[str, ...]
) -> Operation | None:
    plain, literal = (numba_arguments(arguments, keywords, is_literal) for is_literal in (False, True))
    with working_for(typer):
        found = registered.low_level_call(function, plain, literal)
    if isinstance(found, Exception):
        listed = ", ".join(map(describe, arguments))
        raise Refusal(f"{name_of(function)} refuses the arguments ({listed}): {found}") from found
    return _lowered(found, name_of(function), arguments, keywords)


def _shown(owner: Type) -> Any:
    """The owner of a class method is one of Numba's classes of types."""
    if isinstance(owner, Known) and isinstance(owner.value, type) and issubclass(owner.value, nb.Type):
        return nb.TypeRef(owner.value)
    return nb.unliteral(numba_type(owner))


def _attribute(typer: Typer, owner: Type, name: str) -> Operation | None:
    if not registered.has_attributes():
        return None
    observed.overloads(name)
    shown = _shown(owner)
    if registered.attribute_overloads(shown, name, is_method=True):
        return Operation(Method((owner,), name), lambda code, value, _: value.parts)
    templates = registered.attribute_overloads(shown, name, is_method=False)
    operation = find_overload(typer, templates, [owner], ())
    if operation is None:
        with working_for(typer):
            operation = _lowered(registered.low_level_attribute(shown, name), f"`.{name}`", [owner], ())
    return operation and operation.taking(lambda code, value, _: [value])


def _lowered(
    found: LowLevel | None, name: str, arguments: Sequence[Type], keywords: tuple[str, ...]
) -> Operation | None:
    if found is None:
        return None
    observed.extension(found.source)

    def lower(code: Emitter, operands: list[Any]) -> Any:
        item = found.lower(code.builder, operands)
        if item is None and found.signature.return_type != nb.none:
            raise Refusal(
                f"{name} is typed to give a {found.signature.return_type}, but its code gives None."
            )
        if foreign := registered.nvidia_code_in(code.builder.function):
            raise Refusal(
                f"{name} emits {foreign}, which only an NVIDIA GPU can run. "
                "Write it as a device function in Python."
            )
        return item

    return lowered_call(found.signature, arguments, keywords, lower)
