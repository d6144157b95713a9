"""The CPU's native code, loaded into this process, with its entry points as Python builtins."""

from __future__ import annotations

import ctypes
from functools import cache
from typing import Any

from numba_ka.interface import conditions
from numba_ka.native.loader import Library, keep_forever, python_function

_MODULES = "claims", "updates", "work_distribution", "precedents", "entry", "guard"
_METH_NOARGS, _METH_FASTCALL = 0x4, 0x80
_BUILTINS = {"run_bound": _METH_NOARGS, "run_guarded": _METH_FASTCALL}


class _MethodDef(ctypes.Structure):
    _fields_ = (
        ("name", ctypes.c_char_p),
        ("function", ctypes.c_void_p),
        ("flags", ctypes.c_int),
        ("doc", ctypes.c_char_p),
    )


_new_builtin = python_function(
    "PyCFunction_NewEx", ctypes.py_object, ctypes.c_void_p, ctypes.py_object, ctypes.c_void_p
)
_function_of = python_function("PyCFunction_GetFunction", ctypes.c_void_p, ctypes.py_object)


def source() -> Library:
    questions = [row.ask for row in (*conditions.OF_ARRAYS, *conditions.OF_GEOMETRY)]
    modules = (
        *dict.fromkeys(question.__module__ for question in questions),
        "numba_ka.native.float_controls",
        *(f"{__package__}.{module}" for module in _MODULES),
    )
    exports = "work", "raise_failure", *_BUILTINS, *(question.__name__ for question in questions)
    return Library(modules, exports)


class Natives:
    def __init__(self) -> None:
        self.addresses = source().load()
        self.raise_failure = ctypes.PYFUNCTYPE(None, ctypes.c_int64, ctypes.c_void_p)(
            self.addresses["raise_failure"]
        )
        self._methods = {
            name: _MethodDef(b"launch", self.addresses[name], flags) for name, flags in _BUILTINS.items()
        }
        keep_forever(self)

    def builtin(self, name: str, address: int, *state: object) -> Any:
        """The entry point as a function, whose own state is a tuple of the rest."""
        return _new_builtin(ctypes.addressof(self._methods[name]), (address, *state), None)

    def state_of(self, name: str, builtin: Any) -> tuple[Any, ...] | None:
        """None unless `builtin` made it of this entry point."""
        return builtin.__self__ if _function_of(builtin) == self.addresses[name] else None


@cache
def library() -> Natives:
    return Natives()


@cache
def call_site_functions() -> dict[str, int]:
    """In a library of its own, which would add half to the compile time of the other. No code has state."""
    return Library((*source().modules, f"{__package__}.call_sites"), ("ka_call", "ka_publish")).load()
