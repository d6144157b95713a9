"""What users have registered for Numba's `cuda` target, through `numba.extending` or `numba.cuda.extending`.

The low-level parts run in the context of the target `ka`, so call those inside `target.entered`.
"""

from __future__ import annotations

import inspect
import sys
from collections import ChainMap
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from llvmlite import ir
from numba import types as nb
from numba.core import errors, typing
from numba.core.base import OverloadSelector

from numba_ka.numba_bridge import target
from numba_ka.numba_bridge.templates import Template, is_own, target_of, view

_CORE = "numba.core.typing.templates:builtin_registry"
_DECLARATIONS = ("numba.cuda.typing.templates:builtin_registry", "numba.cuda.cudadecl:registry")
_LOWERINGS = ("numba.cuda.core.imputils:builtin_registry", "numba.cuda.cudaimpl:registry")
_GPU_TARGETS = ("cuda", "CUDA", "gpu", "GPU")
_TARGETS = (*_GPU_TARGETS, "generic", None)  # the most specific first
_NVIDIA_PREFIXES = ("llvm.nvvm.", "__nv_")

Arguments = tuple[Sequence[Any], dict[str, Any]]


class LowLevel(NamedTuple):
    signature: Any
    lower: Callable[[Any, Sequence[Any]], Any]  # takes a builder and the operands
    source: Any  # the user's function that writes the code


def _closed_over(function: Any) -> Iterator[Any]:
    """`function` and all in its closure, where Numba's wrappers keep what the user gave them."""
    yield function
    for cell in getattr(function, "__closure__", None) or ():
        with suppress(ValueError):  # it is empty
            yield cell.cell_contents


def _is_users(part: Any) -> bool:
    named = part if callable(part) and not isinstance(part, nb.Type) else type(part)
    package = str(getattr(named, "__module__", None) or "builtins").partition(".")[0]
    return not (is_own(named) or package in ("numpy", "llvmlite") or package in sys.stdlib_module_names)


def _declared_by_user(template: Any) -> bool:
    key, _, chooser, _ = view(template)
    if chooser is None:
        return any(map(_is_users, (template, key, *_closed_over(getattr(template, "generic", None)))))
    is_jitable = getattr(chooser, "__name__", None) == "ov_wrap"  # from `register_jitable`
    return _is_users(key) if is_jitable else not is_own(chooser)


_SELECTS: dict[str, Callable[[Any], bool]] = {
    "globals": lambda entry: any(map(_declared_by_user, getattr(entry[1], "templates", ()))),
    "attributes": _declared_by_user,
    "functions": lambda entry: not is_own(entry[0]),
    "getattrs": lambda entry: any(map(_is_users, (*_closed_over(entry[0]), *entry[2]))),
}
_scanned: dict[tuple[str, str], tuple[int, list[Any]]] = {}


def _entries(places: Sequence[str], kind: str) -> Iterator[tuple[str, Any]]:
    """The users' among Numba's thousands, which are looked at only once."""
    for place in places:
        module, _, name = place.partition(":")
        everything = getattr(getattr(sys.modules.get(module), name, None), kind, ())
        start, found = _scanned.get((place, kind), (0, []))
        found += filter(_SELECTS[kind], everything[start:])
        _scanned[place, kind] = len(everything), found
        yield from ((place, entry) for entry in found)


def _ranked(candidates: Iterator[tuple[str, Any]]) -> list[Any]:
    """What Numba's own registry has for all targets is the front end's to find."""
    found = [t for place, t in candidates if target_of(t) in (_GPU_TARGETS if place == _CORE else _TARGETS)]
    return sorted(found, key=lambda template: _TARGETS.index(target_of(template)))


def _function_templates(function: Any) -> list[Any]:
    return _ranked(
        (place, template)
        for place, (value, type_) in _entries((*_DECLARATIONS, _CORE), "globals")
        if value is function
        for template in type_.templates
    )


def _attribute_templates(owner: Any) -> list[Any]:
    return _ranked(
        (place, template)
        for place, template in _entries((*_DECLARATIONS, _CORE), "attributes")
        if (isinstance(owner, template.key) if isinstance(template.key, type) else owner == template.key)
    )


def overloads(function: Any) -> list[Template]:
    return [template for template in map(view, _function_templates(function)) if template.chooser]


def has_attributes() -> bool:
    declared = _ranked(_entries((*_DECLARATIONS, _CORE), "attributes"))
    return bool(declared) or any(_entries(_LOWERINGS, "getattrs"))


def attribute_overloads(owner: Any, name: str, *, is_method: bool) -> list[Template]:
    templates = _attribute_templates(owner)
    return [view(t) for t in templates if view(t).attribute == name and t.is_method == is_method]


def _lowerings(kind: str, key: Any) -> list[tuple[Any, Any]]:
    """Each implementation, with the types that it takes."""
    entries = (entry for _, entry in _entries(_LOWERINGS, kind))
    return [(lower, types) for lower, own, types in entries if own is key or own == key]


def _select(lowerings: list[tuple[Any, Any]], types: Sequence[Any]) -> Any:
    selector = OverloadSelector()
    for lower, formals in lowerings:
        selector.append(lower, formals)
    try:
        return selector.find(tuple(types))
    except errors.NumbaNotImplementedError:
        return None


def _share_data_models() -> None:
    """Those that only `numba.cuda` has come after Numba's own."""
    theirs = getattr(sys.modules.get("numba.cuda.models"), "cuda_data_manager", None)
    handlers: ChainMap[Any, Any] = target.data_models._handlers
    if theirs is not None and not any(known is theirs._handlers for known in handlers.maps):
        handlers.maps.append(theirs._handlers)


def _is_intrinsic(function: Any) -> bool:
    if type(function).__name__ != "_Intrinsic":
        return False
    is_numba_cudas = type(function).__module__.startswith("numba.cuda")
    return is_numba_cudas or function._ctor_kwargs.get("target") in _GPU_TARGETS


def has_low_level(function: Any) -> bool:
    is_declared = any(not view(template).chooser for template in _function_templates(function))
    return is_declared or _is_intrinsic(function) or bool(_lowerings("functions", function))


def _own(signature: Any, pysig: Any = None) -> Any:
    """numba-cuda has a class of signatures of its own."""
    return typing.signature(signature.return_type, *signature.args).replace(pysig=pysig or signature.pysig)


def _intrinsic(function: Any, arguments: Arguments) -> LowLevel | None:
    context = target.context()
    found = function._defn(context.typing_context, *arguments[0], **arguments[1])
    if found is None:
        return None
    declared = inspect.signature(function._defn)
    signature = _own(found[0], declared.replace(parameters=list(declared.parameters.values())[1:]))
    return _bound(signature, found[1])._replace(source=function._defn)


def _declared_call(function: Any, arguments: Arguments) -> LowLevel | None:
    context = target.context()
    declarations = [t for t in _function_templates(function) if not view(t).chooser]
    candidates = [(t(context.typing_context).apply(*arguments), t.key) for t in declarations]
    if not declarations and (callee := target.value_type(function)) is not None:
        candidates = [(target.call_signature(callee, *arguments), function)]
    for found, key in candidates:
        if found is not None and (lower := _select(_lowerings("functions", key), found.args)):
            return _bound(_own(found), lower)
    return None


def _bound(signature: Any, lower: Any) -> LowLevel:
    return LowLevel(signature, lambda builder, args: lower(target.context(), builder, signature, args), lower)


def low_level_call(function: Any, plain: Arguments, literal: Arguments) -> LowLevel | Exception | None:
    """An exception is an intrinsic's objection to the arguments."""
    _share_data_models()
    is_intrinsic, objection = _is_intrinsic(function), None
    for arguments in (literal, plain) if is_intrinsic and function._prefer_literal else (plain, literal):
        try:
            if found := (_intrinsic if is_intrinsic else _declared_call)(function, arguments):
                return found
        except Exception as error:  # templates also decline by raising
            objection = error
    return objection if is_intrinsic else None


def low_level_attribute(owner: Any, name: str) -> LowLevel | None:
    lower = _select([*_lowerings("getattrs", name), *_lowerings("getattrs", None)], [owner])
    if lower is None:
        return None
    _share_data_models()
    context = target.context()
    declared = (t(context.typing_context).resolve(owner, name) for t in _attribute_templates(owner))
    result = next(filter(None, declared), None) or target.attribute_type(owner, name)
    if result is None or isinstance(result, nb.BoundFunction):
        return None
    signature = typing.signature(result, owner)
    source = next(filter(_is_users, _closed_over(lower)), None)
    return LowLevel(signature, lambda builder, args: lower(context, builder, owner, *args, name), source)


def nvidia_code_in(function: ir.Function) -> str | None:
    """How a message names the first call in `function` that only NVIDIA's compiler understands."""
    for block in function.blocks:
        for callee in (step.callee for step in block.instructions if isinstance(step, ir.CallInstr)):
            if isinstance(callee, ir.InlineAsm):
                return "inline PTX"
            if callee.name.startswith(_NVIDIA_PREFIXES):
                return f"a call of {callee.name}"
    return None
