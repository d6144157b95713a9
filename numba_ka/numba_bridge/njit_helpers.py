"""Numba's types for helpers in `@njit` code, and for the intrinsics that have no meaning there."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numba
from numba import types as nb
from numba.core import cgutils, errors, typing
from numba.core.types import Any as ANY
from numba.extending import lower_builtin, models, register_model

_UNCACHEABLE = "numba.dynamic.globals.numba_ka"  # Numba looks for the first three words


class HelperType(nb.Dispatcher):
    """That of the helper's function under `@njit`."""

    def __init__(self, helper: Any) -> None:
        self.stands_for, self.jitted = helper, numba.njit(helper.py_func)
        super().__init__(self.jitted)

    def __reduce__(self) -> tuple[Any, ...]:
        return getattr, (self.stands_for, "_numba_type_")

    def get_call_type(self, context: Any, args: Sequence[Any], kws: dict[str, Any]) -> Any:
        signature = super().get_call_type(context, args, kws)
        return signature and signature.replace(recvr=self)

    def get_impl_key(self, signature: Any) -> Any:
        return HelperType


@lower_builtin(HelperType, HelperType, nb.VarArg(ANY))
def _call_helper(context: Any, builder: Any, signature: Any, args: Sequence[Any], loc: Any = None) -> Any:
    helper, *types = signature.args
    if loc is None or loc.filename != helper.jitted.py_func.__code__.co_filename:
        _forbid_caching(builder.module)
    call = context.get_function(nb.Dispatcher(helper.jitted), typing.signature(signature.return_type, *types))
    return call(builder, args[1:], loc)


def _forbid_caching(module: Any) -> None:
    """Numba's cache watches only the caller's own file. A weak variable outlives the optimiser."""
    if _UNCACHEABLE not in module.globals:
        mark = cgutils.add_global_variable(module, cgutils.int8_t, _UNCACHEABLE)
        mark.linkage, mark.initializer = "weak", cgutils.int8_t(0)


class RefusedType(nb.Callable, nb.Dummy):
    """A function whose call is an error."""

    def __init__(self, name: str, message: str) -> None:
        self._message = message
        super().__init__(name)

    def get_call_type(self, context: Any, args: Sequence[Any], kws: dict[str, Any]) -> Any:
        raise errors.TypingError(self._message)

    def get_call_signatures(self) -> tuple[list[Any], bool]:
        return [], False

    def get_impl_key(self, signature: Any) -> Any:
        return RefusedType


register_model(HelperType)(models.OpaqueModel)
register_model(RefusedType)(models.OpaqueModel)
