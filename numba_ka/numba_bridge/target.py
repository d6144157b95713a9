"""The Numba target `ka`, through which Numba's own low-level implementations and extensions reach kernels.

It is registered at first use. It keeps no compiled code: Python-level implementations come back to the front
end, and so follow the kernel's number rules and see the current globals.
"""

from __future__ import annotations

import inspect
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache, cached_property
from importlib import import_module
from typing import Any, NoReturn, Protocol

from llvmlite import binding
from numba import types as nb
from numba.core import base, callconv, datamodel, entrypoints, errors, target_extension, typing
from numba.core.compiler_lock import global_compiler_lock
from numba.core.typing.templates import make_concrete_template

compiler_lock = global_compiler_lock
data_models = datamodel.default_manager.chain(datamodel.DataModelManager())  # a dialect may add its own

TARGET_NAME = "ka"
_IMPLEMENTATIONS = (
    *("cpython.builtins", "cpython.enumimpl", "cpython.hashing", "cpython.iterators", "cpython.numbers"),
    *(
        "cpython.rangeobj",
        "cpython.slicing",
        "cpython.tupleobj",
        "core.optional",
        "np.arraymath",
        "np.arrayobj",
    ),
)
_REGISTRIES = ("cpython.cmathimpl", "cpython.mathimpl", "np.npyimpl")


class KernelTarget(target_extension.Generic):
    """Work-items on any back end."""


class FrontEnd(Protocol):
    """What Numba's machinery asks of the kernel that is being compiled, in Numba's types and data models."""

    def result_type(self, function: Any, arguments: Sequence[Any]) -> Any: ...

    def call(self, function: Any, operands: Sequence[Any], types: Sequence[Any], result: Any) -> Any: ...

    def raise_error(self, cls: type, arguments: Sequence[Any]) -> None: ...

    def refuse_allocation(self) -> NoReturn: ...


_front_ends: list[FrontEnd] = []  # the last is the current one. `compiler_lock` guards it


@contextmanager
def entered(front_end: FrontEnd) -> Iterator[None]:
    """Numba's typing and lowering now work for this kernel."""
    _descriptor()
    _front_ends.append(front_end)
    try:
        with target_extension.target_override(TARGET_NAME):
            yield
    finally:
        _front_ends.pop()


@dataclass(frozen=True)
class Dispatcher:
    """A Python-level implementation that Numba's machinery has chosen. It is its own implementation key."""

    py_func: Any

    def get_call_template(self, args: Sequence[Any], kws: dict[str, Any]) -> tuple[Any, ...]:
        pysig = inspect.signature(self.py_func)
        folded = typing.fold_arguments(
            pysig,
            args,
            dict(kws),
            lambda index, parameter, type_: type_,
            lambda index, parameter, default: nb.Omitted(default),
            lambda index, parameter, types: nb.StarArgTuple(types),
        )
        signature = typing.signature(_front_ends[-1].result_type(self.py_func, folded), *folded)
        return make_concrete_template(self.py_func.__name__, self, [signature]), pysig, folded, {}

    def get_overload(self, args: Sequence[Any]) -> Dispatcher:
        return self


class _CallConvention(callconv.MinimalCallConv):
    """An exception is a report, after which the item ends."""

    def return_user_exc(self, builder: Any, exc: Any, exc_args: Any = None, **_: Any) -> None:
        _front_ends[-1].raise_error(exc, exc_args or ())
        builder.unreachable()


class TargetContext(base.BaseContext):
    def init(self) -> None:
        self.data_model_manager = data_models
        self.error_model = callconv.create_error_model("numpy", self)

    def load_additional_registries(self) -> None:
        for name in _IMPLEMENTATIONS:
            import_module(f"numba.{name}")
        for name in _REGISTRIES:
            self.install_registry(import_module(f"numba.{name}").registry)
        entrypoints.init_all()

    @cached_property
    def call_conv(self) -> _CallConvention:
        return _CallConvention(self)

    @cached_property
    def target_data(self) -> Any:
        return binding.create_target_data("e-i64:64")

    @property
    def nrt(self) -> _NoHeap:
        return _NoHeap()

    def codegen(self) -> None:
        return None

    def add_linking_libs(self, libs: Any) -> None:
        """A kernel is one module, so there is nothing to link."""

    def get_ufunc_info(self, ufunc_key: Any) -> Any:
        return import_module("numba.np.ufunc_db").get_ufunc_info(ufunc_key)

    def get_function(self, fn: Any, sig: Any, _firstcall: bool = True) -> Any:
        whole = sig.as_function()
        key = fn.get_impl_key(whole) if isinstance(fn, nb.Callable) else fn
        if isinstance(key, Dispatcher):
            return lambda builder, args, loc=None: self.compile_internal(builder, key.py_func, whole, args)
        return super().get_function(fn, sig, _firstcall)

    def compile_internal(
        self, builder: Any, impl: Any, sig: Any, args: Sequence[Any], locals: Any = None
    ) -> Any:
        return _front_ends[-1].call(impl, args, sig.args, sig.return_type)


class _NoHeap:
    """Stands in for Numba's runtime: nothing is counted, and nothing can be allocated."""

    def incref(self, *_: Any) -> None:
        pass

    decref = incref

    def __getattr__(self, name: str) -> Any:
        _front_ends[-1].refuse_allocation()


@dataclass(frozen=True)
class _Descriptor:
    typing_context: Any
    target_context: TargetContext


def _jit(**options: Any) -> Callable[[Any], Dispatcher]:
    return Dispatcher


@cache
def _descriptor() -> _Descriptor:
    target_extension.target_registry[TARGET_NAME] = KernelTarget
    context = typing.Context()
    descriptor = _Descriptor(context, TargetContext(context, TARGET_NAME))
    Dispatcher.targetdescr = descriptor  # type: ignore[attr-defined]
    target_extension.dispatcher_registry[KernelTarget] = Dispatcher
    target_extension.jit_registry[KernelTarget] = _jit
    return descriptor


def context() -> TargetContext:
    return _descriptor().target_context


def load_registries() -> None:
    """Take in all that has been registered so far. The first time takes a while."""
    lowering = context()
    with target_extension.target_override(TARGET_NAME):
        lowering.refresh()


def value_type(value: object) -> Any:
    """Numba's type for a Python object such as a function, or None."""
    try:
        return context().typing_context.resolve_value_type(value)
    except (ValueError, errors.NumbaError):
        return None


def call_signature(callee: Any, arguments: Sequence[Any], keywords: dict[str, Any]) -> Any:
    """None, or any exception, if no template takes the call."""
    return context().typing_context.resolve_function_type(callee, arguments, keywords)


def attribute_type(owner: Any, name: str) -> Any:
    try:
        return context().typing_context.resolve_getattr(owner, name)
    except (errors.NumbaError, NotImplementedError, KeyError):
        return None
