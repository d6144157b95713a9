"""Numba's types for kernels and bound launches, and the code for a call of one in `@njit`.

The code hands its words to a site's native function. If there is none, or that leaves the launch undone, it
takes the GIL and calls the site. It holds addresses, so Numba says that it cannot cache it.
"""

from __future__ import annotations

import inspect
import sys
import threading
import traceback
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, NoReturn, Protocol

from llvmlite import ir
from numba import types as nb
from numba.core import callconv, cgutils, errors, typing
from numba.core.imputils import lower_constant
from numba.core.types import Any as ANY
from numba.extending import (
    NativeValue,
    box,
    lower_builtin,
    models,
    register_model,
    unbox,
)

from numba_ka.numba_bridge.njit_values import WORD, Description

_NATIVE_FUNCTION = ir.FunctionType(WORD, [WORD] * 3)
_FAILURE_WORDS = 3
_LEFT_TO_PYTHON = 1
_LOST_KEYWORDS = (
    "this launch has no ndrange=. Before Python 3.13, Numba drops the keywords of a call in a `try` block: "
    "move the launch into an @njit function of its own, and call that"
)

Line = tuple[str, int, str]  # the file, the line and the function


class Site(Protocol):
    head: int  # the address of two words: a `NativeSite`'s function or 0, and its address

    def __call__(self, status: int, words: int, failure: int, line: Line, boxed: tuple[Any, ...]) -> None:
        """Finish a launch whose native function gave this status."""


class Call(Protocol):
    def site(self, caller: dict[str, Any]) -> Site:
        """`caller` is a namespace that the calls of one compiled function share."""


class NotConstant(Exception):
    """What planning a call raises about a variable that must be a constant."""


class KernelType(nb.Callable, nb.Dummy):
    def __init__(self, kernel: Any, plan: Callable[[Any, tuple[Any, ...], dict[str, Any]], Call]) -> None:
        self.stands_for, self._function, self._plan = kernel, kernel.py_func, plan
        super().__init__(f"ka.kernel({kernel.__name__})")

    @property
    def key(self) -> Any:
        return self.stands_for, self._function

    def __reduce__(self) -> tuple[Any, ...]:
        return KernelType, (self.stands_for, self._plan)

    def plan(self, described: tuple[Any, ...], keywords: Sequence[str]) -> Call:
        split = len(described) - len(keywords)
        return self._plan(
            self.stands_for, described[:split], dict(zip(keywords, described[split:], strict=True))
        )

    def get_call_type(self, context: Any, args: Sequence[Any], kws: dict[str, Any]) -> Any:
        kws = dict(kws)
        types = *args, *kws.values()
        try:
            self.plan(Description(types).arguments, tuple(kws))
        except NotConstant as error:
            raise errors.TypingError(str(error)) from None
        names = [*(f"positional_{'_' * 8}{position}" for position in range(len(args))), *kws]
        parameters = [inspect.Parameter(name, inspect.Parameter.POSITIONAL_OR_KEYWORD) for name in names]
        signature = typing.signature(nb.none, *types, recvr=_Callee(self, tuple(kws)))
        return signature.replace(pysig=inspect.Signature(parameters))

    def get_call_signatures(self) -> tuple[list[Any], bool]:
        return [], True

    def get_impl_key(self, signature: Any) -> Any:
        return KernelType


class _Callee(nb.Dummy):
    """Brings to the lowering what a signature's types do not say."""

    def __init__(self, kernel: KernelType, keywords: tuple[str, ...]) -> None:
        self.kernel, self.keywords = kernel, keywords
        super().__init__(f"{kernel} with {keywords}")

    @property
    def key(self) -> Any:
        return self.kernel, self.keywords


class BoundType(nb.Callable):
    """One type serves all bound launches, so a function that takes one compiles once.

    Each has a `site`.
    """

    def __init__(self) -> None:
        super().__init__("ka.bound_launch")

    def get_call_type(self, context: Any, args: Sequence[Any], kws: dict[str, Any]) -> Any:
        if args or kws:
            raise errors.TypingError("a bound launch takes no arguments: it has those that bind() was given")
        return typing.signature(nb.none, recvr=self)

    def get_call_signatures(self) -> tuple[list[Any], bool]:
        return [], True

    def get_impl_key(self, signature: Any) -> Any:
        return BoundType


BOUND = BoundType()

register_model(KernelType)(models.OpaqueModel)
register_model(_Callee)(models.OpaqueModel)


@register_model(BoundType)
class _BoundModel(models.StructModel):
    def __init__(self, manager: Any, type_: Any) -> None:
        fields = [("meminfo", nb.MemInfoPointer(nb.voidptr)), ("bound", nb.voidptr), ("site", nb.voidptr)]
        super().__init__(manager, type_, [*fields, ("head", nb.voidptr)])


def _of_caller(context: Any) -> dict[str, Any]:
    """It lives as long as the code that is being compiled, or any that links it."""
    return vars(context.active_code_library).setdefault("numba_ka", {"kept": []})


def _address_of(context: Any, builder: Any, value: object) -> Any:
    _of_caller(context)["kept"].append(value)
    return context.add_dynamic_addr(builder, id(value), type(value).__name__)


@lower_constant(KernelType)
def _constant_kernel(context: Any, builder: Any, type_: Any, kernel: Any) -> Any:
    return context.get_dummy_value()


@unbox(KernelType)
def _unbox_kernel(type_: Any, kernel: Any, c: Any) -> Any:
    return NativeValue(c.context.get_dummy_value())


@box(KernelType)
def _box_kernel(type_: Any, value: Any, c: Any) -> Any:
    c.pyapi.incref(kernel := _address_of(c.context, c.builder, type_.stands_for))
    return kernel


@lower_constant(BoundType)
def _constant_bound(context: Any, builder: Any, type_: Any, bound: Any) -> Any:
    value = cgutils.create_struct_proxy(type_)(context, builder)
    value.bound, value.site = (_address_of(context, builder, part) for part in (bound, bound.site))
    value.head = context.add_dynamic_addr(builder, bound.site.head, "site")
    return value._getvalue()


@unbox(BoundType)
def _unbox_bound(type_: Any, bound: Any, c: Any) -> Any:
    value = cgutils.create_struct_proxy(type_)(c.context, c.builder)
    site = c.pyapi.object_getattr_string(bound, "site")
    with c.pyapi.if_object_ok(site):
        head = c.pyapi.object_getattr_string(site, "head")
        with c.pyapi.if_object_ok(head):
            value.meminfo = c.pyapi.nrt_meminfo_new_from_pyobject(bound, bound)
            value.bound, value.site, value.head = bound, site, c.pyapi.long_as_voidptr(head)
            c.pyapi.decref(head)
        c.pyapi.decref(site)
    return NativeValue(value._getvalue(), is_error=c.pyapi.c_api_error())


@box(BoundType)
def _box_bound(type_: Any, value: Any, c: Any) -> Any:
    c.pyapi.incref(bound := cgutils.create_struct_proxy(type_)(c.context, c.builder, value).bound)
    c.context.nrt.decref(c.builder, type_, value)
    return bound


@lower_builtin(KernelType, _Callee, nb.VarArg(ANY))
def _call_kernel(context: Any, builder: Any, signature: Any, args: Sequence[Any], loc: Any = None) -> Any:
    (callee, *types), arguments = signature.args, args[1:]
    if not callee.keywords and hasattr(builder, "_in_try_block"):
        raise errors.TypingError(_LOST_KEYWORDS, loc)
    description = Description(types)
    site = callee.kernel.plan(description.arguments, callee.keywords).site(_of_caller(context))
    addresses = _address_of(context, builder, site), context.add_dynamic_addr(builder, site.head, "site")
    _emit_call(context, builder, *addresses, description, arguments, loc)


@lower_builtin(BoundType, BoundType)
def _call_bound(context: Any, builder: Any, signature: Any, args: Sequence[Any], loc: Any = None) -> Any:
    bound = cgutils.create_struct_proxy(BOUND)(context, builder, args[0])
    _emit_call(context, builder, bound.site, bound.head, Description(()), (), loc)


def _emit_call(
    context: Any,
    builder: Any,
    site: Any,
    head: Any,
    description: Description,
    arguments: Sequence[Any],
    loc: Any,
) -> None:
    area = cgutils.alloca_once(builder, WORD, description.word_count + _FAILURE_WORDS)
    for index, word in enumerate(description.words(context, builder, arguments)):
        builder.store(word, builder.gep(area, [WORD(index)]))
    words = builder.ptrtoint(area, WORD)
    failure = builder.add(words, WORD(8 * description.word_count))
    status = _call_native(builder, builder.bitcast(head, WORD.as_pointer()), words, failure)
    with cgutils.if_unlikely(builder, cgutils.is_not_null(builder, status)):
        line = (loc.filename, loc.line, loc._raw_function_name() or "") if loc else None
        pyapi = context.get_python_api(builder)
        gil = pyapi.gil_ensure()
        objects = [site, _address_of(context, builder, line)]
        parts = [(nb.int64, word) for word in (status, words, failure)]
        parts += description.to_box(context, builder, arguments)
        result = _call_python(context, builder, _finish, objects, parts)
        pyapi.decref(result)
        pyapi.gil_release(gil)
        with builder.if_then(cgutils.is_null(builder, result)):
            context.call_conv.return_exc(builder)
        with builder.if_then(builder.icmp_unsigned("!=", result, pyapi.borrow_none())):
            _raise_failure(context, builder, loc)


def _raise_failure(context: Any, builder: Any, loc: Any) -> None:
    """As a called function does. In a `try`, `return_user_exc` would skip assignments that `except` needs."""
    context.call_conv.set_static_user_exc(builder, _Failure, loc=loc)
    with builder.if_then(builder.not_(context.call_conv.check_try_status(builder).in_try)):
        builder.ret(callconv.RETCODE_USEREXC)


def _call_native(builder: Any, head: Any, words: Any, failure: Any) -> Any:
    status = cgutils.alloca_once_value(builder, WORD(_LEFT_TO_PYTHON))
    function = builder.load_atomic(head, "acquire", 8)
    with builder.if_then(cgutils.is_not_null(builder, function), likely=True):
        callee = builder.inttoptr(function, _NATIVE_FUNCTION.as_pointer())
        builder.store(
            builder.call(callee, [builder.load(builder.gep(head, [WORD(1)])), words, failure]), status
        )
    return builder.load(status)


class _Constants(NamedTuple):
    """Gives boxing its dtypes. Numba's own way needs an environment, which a `cfunc` lacks."""

    context: Any
    builder: Any

    def add_const(self, value: object) -> object:
        return value

    def read_const(self, value: object) -> Any:
        return _address_of(self.context, self.builder, value)


def _call_python(
    context: Any, builder: Any, function: Any, objects: Sequence[Any], parts: Sequence[tuple[Any, Any]]
) -> Any:
    """Gives a new reference, or null with an error set. `parts` are types and values to box."""
    pyapi, boxed = context.get_python_api(builder), []
    for type_, value in parts:
        context.nrt.incref(builder, type_, value)  # boxing takes a reference
        boxed.append(pyapi.from_native_value(type_, value, _Constants(context, builder)))
    result = cgutils.alloca_once_value(builder, pyapi.get_null_object())
    with builder.if_then(builder.not_(pyapi.c_api_error()), likely=True):
        callee = _address_of(context, builder, function)
        builder.store(pyapi.call_function_objargs(callee, [*objects, *boxed]), result)
    for value in boxed:
        pyapi.decref(value)
    return builder.load(result)


# The latest error of each thread, on its way through Numba's frames. An `except` there leaves it here.
_errors: dict[int, BaseException] = {}


def _finish(site: Site, line: Line, status: int, words: int, failure: int, *boxed: Any) -> bool | None:
    """Gives None unless the launch has failed."""
    try:
        site(status, words, failure, line, boxed)
    except BaseException as error:
        _errors[threading.get_ident()] = error
        return False
    return None


class _Failure(Exception):
    """Numba can raise only a class with constant arguments. Making one of these raises the launch's error."""

    def __new__(cls) -> NoReturn:
        error = _errors.pop(threading.get_ident())
        if sys._getframe().f_back is None:
            print("A launch failed on one of Numba's own threads, which drop errors:", file=sys.stderr)
            traceback.print_exception(error)
        try:
            raise error
        finally:
            del error  # or the traceback would keep it, and its arrays, until the next collection
