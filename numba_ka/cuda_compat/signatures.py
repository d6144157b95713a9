"""A kernel's declared signatures, to which each launch casts its numbers."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from functools import partial
from operator import methodcaller
from typing import Any, NamedTuple, NoReturn

import numpy as np

from numba_ka.cuda_compat.arguments import unwrap
from numba_ka.element_types import is_storage
from numba_ka.errors import CompileError, LaunchError
from numba_ka.interface.arrays import host_array
from numba_ka.interface.base import DeviceBackend
from numba_ka.interface.registry import locate
from numba_ka.interface.signature import definition
from numba_ka.specialization import Options, ScalarSpec

Cast = Callable[[Any], Any]

UNSEEN = "NVIDIA's compiler never sees it"

_ARRAY = np.ndarray
_AS_IN_A_KERNEL = {bool: np.bool_, int: np.int64, float: np.float64, complex: np.complex128}
_NUMBERS = frozenset([bool, float, complex, *(np.dtype(code).type for code in "?bhilBHILefdFD")])


def _kinds(values: Sequence[Any]) -> tuple[Any, ...]:
    """All that `_type_of` depends on, at a small part of its cost."""
    return tuple(
        [
            (value.dtype, value.ndim)
            if (kind := type(value)) is _ARRAY
            else kind
            if kind in _NUMBERS or (kind is int and -(2**63) <= value < 2**63)
            else _other_kind(value)
            for value in values
        ]
    )


def _other_kind(value: Any) -> Any:
    if isinstance(value, tuple):
        return type(value), _kinds(value)
    if isinstance(value, np.generic) or not (hasattr(value, "dtype") and hasattr(value, "ndim")):
        return _type_of(value)
    return type(value), value.dtype, value.ndim


def _type_of(value: Any) -> Any:
    from numba import typeof, types

    from numba_ka.lowering.extensions.data_models import element_type

    if isinstance(value, tuple):
        return types.BaseTuple.from_types(list(map(_type_of, value)), type(value))
    array: Any = None if np.isscalar(value) else host_array(value)
    if array is None and isinstance(home := locate(value), DeviceBackend):
        array = home.view(value, None)
    if array is None:
        return types.float32 if isinstance(value, np.generic) and is_storage(value.dtype) else typeof(value)
    element = element_type(array.dtype)
    return element if array.dtype.names and not array.shape else types.Array(element, len(array.shape), "A")


def _any_layout(formal: Any) -> Any:
    from numba import types

    if isinstance(formal, types.BaseTuple):
        return types.BaseTuple.from_types(
            list(map(_any_layout, formal)), getattr(formal, "instance_class", None)
        )
    if isinstance(formal, types.Array):
        return types.Array(formal.dtype, formal.ndim, "A")
    return types.float32 if formal == types.float16 else formal


def _number(scalar_class: Any, value: Any) -> Any:
    try:
        return scalar_class(value)
    except (OverflowError, ValueError):  # a kernel's cast wraps
        return np.asarray(value).astype(scalar_class)[()]


def _members(casts: Sequence[Cast | None], value: Any) -> Any:
    items = [cast(item) if cast else item for cast, item in zip(casts, value, strict=True)]
    return type(value)._make(items) if hasattr(value, "_fields") else tuple(items)


def _cast(value: Any, formal: Any) -> Cast | None:
    """What makes values of this kind `formal`, or None if they are that already."""
    from numba import types

    if isinstance(formal, types.Optional):
        return None if value is None else _cast(value, formal.type)
    if isinstance(formal, types.BaseTuple):
        casts = list(map(_cast, value, formal))
        return partial(_members, casts) if any(casts) else None
    if not isinstance(formal, types.Number | types.Boolean):
        return None
    wanted = np.dtype(formal.name).type
    given = (
        np.uint64 if type(value) is int and value >= 2**63 else _AS_IN_A_KERNEL.get(type(value), type(value))
    )
    return None if given is wanted else partial(_number, wanted)


def _sign_cast(value: Any, formal: Any) -> Cast | None:
    """Given one signature, `numba.cuda` reads any array's bits as declared. Here only signs may differ."""
    element = getattr(formal, "dtype", None)
    if isinstance(value, np.ndarray) and value.dtype.kind in "iu" and value.dtype.isnative:
        fits = hasattr(element, "signed") and getattr(element, "bitwidth", 0) == 8 * value.itemsize
        if fits and value.dtype.name != str(element):
            return methodcaller("view", np.dtype(str(element)))
    return None


class Declared:
    """The casts are worked out once for each combination of arguments' kinds."""

    def __init__(self, signatures: Sequence[Any]) -> None:
        self._signatures = signatures
        self._plans: dict[Hashable, list[tuple[int, Cast]]] = {}

    def cast(self, args: list[Any]) -> None:
        try:
            kinds = _kinds(args)
            plan = self._plans.get(kinds)
            if plan is None:
                plan = self._plans[kinds] = self._plan(args)
        except (ValueError, NotImplementedError):
            return  # the launch will name the argument that no kernel can take
        for position, cast in plan:
            args[position] = cast(args[position])

    def _plan(self, args: Sequence[Any]) -> list[tuple[int, Cast]]:
        views: list[Cast | None] = [None] * len(args)
        if len(self._signatures) == 1 and len(args) == len(self._signatures[0].args):
            views = list(map(_sign_cast, args, self._signatures[0].args))
        formals = self._choose(tuple(map(_type_of, _members(views, args))))
        casts = [view or _cast(*pair) for view, *pair in zip(views, args, formals, strict=True)]
        return [(position, cast) for position, cast in enumerate(casts) if cast]

    def _choose(self, given: tuple[Any, ...]) -> Any:
        from numba import types

        from numba_ka.numba_bridge.types import best_signature, is_a_guess

        loose = {types.none(*map(_any_layout, signature.args)): signature for signature in self._signatures}
        chosen = best_signature(list(loose), given)
        if chosen is None or is_a_guess(list(loose), given):
            problem = "" if chosen is None else ", which several fit equally well"
            declared = " or ".join(f"({', '.join(map(str, s.args))})" for s in self._signatures)
            raise LaunchError(
                f"it is declared for {declared}, but got ({', '.join(map(str, given))}){problem}; "
                "convert the arguments, or add a signature"
            )
        return loose[chosen].args


class Overload(NamedTuple):
    signature: Any

    def __getattr__(self, name: str) -> NoReturn:
        raise AttributeError(f"an overload that numba-ka runs has no attribute {name!r}: {UNSEEN}")


def signature_of(args: Sequence[Any]) -> Any:
    """That of a kernel that takes these arguments, or None if Numba has no type for one."""
    from numba import types

    try:
        return types.none(*map(_type_of, args))
    except (ValueError, NotImplementedError):
        return None


def extended(value: Any, extensions: Sequence[Any], stream: Any, afterwards: list[Any]) -> Any:
    """An argument as a kernel's `extensions=` prepare it. They may add calls to make `afterwards`."""
    try:
        given = type_ = _type_of(unwrap(value))
    except (ValueError, NotImplementedError):
        return value  # the launch will name it
    for extension in reversed(extensions):
        type_, value = extension.prepare_args(type_, value, stream=stream, retr=afterwards)
    if _any_layout(type_) != _any_layout(given):
        raise LaunchError(
            f"its extensions= pass a {given} as a {type_}, but must keep an argument's type here. "
            "Convert the argument before the launch."
        )
    return value


def with_result(function: Any, signature: Any, options: Options) -> Any:
    """`signature`, with the inferred type of the result if a function of numbers leaves it out."""
    from numba import types

    from numba_ka.lowering.translate import result_dtype
    from numba_ka.numba_bridge.types import from_dtype

    are_numbers = all(isinstance(formal, types.Number | types.Boolean) for formal in signature.args)
    if signature.return_type is not None:
        return signature
    if not are_numbers:
        raise CompileError(
            f"declare the result's type: it is inferred only for numbers, not for {signature.args}.",
            kernel=function.__name__,
            location=definition(function),
        )
    specs = [ScalarSpec(np.dtype(formal.name)) for formal in signature.args]
    return from_dtype(result_dtype(function, specs, options))(*signature.args)
