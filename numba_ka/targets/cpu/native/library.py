"""Compiles the native code once, and wraps its entry points as Python builtins."""

from __future__ import annotations

import ctypes
from collections.abc import Callable
from functools import cache
from typing import Any

from numba_ka import disk_cache
from numba_ka.native import jit
from numba_ka.native.words import C_FUNCTIONS

_METH_NOARGS, _METH_FASTCALL = 0x4, 0x80
_BUILTINS = {"run_bound": _METH_NOARGS, "run_guarded": _METH_FASTCALL}
_EXPORTS = ("work", "swap_float_mode", *_BUILTINS)
_OPTIMIZATION = 1


class _MethodDef(ctypes.Structure):
    _fields_ = (
        ("name", ctypes.c_char_p),
        ("function", ctypes.c_void_p),
        ("flags", ctypes.c_int),
        ("doc", ctypes.c_char_p),
    )


def python_function(name: str, result: Any, *parameters: Any) -> Any:
    """One of Python's C functions. Setting types on `ctypes.pythonapi` would affect other packages."""
    return ctypes.PYFUNCTYPE(result, *parameters)((name, ctypes.pythonapi))


def keep_forever(value: object) -> None:
    """For what threads and builtins may still use while the interpreter shuts down."""
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(value))


_new_builtin = python_function(
    "PyCFunction_NewEx", ctypes.py_object, ctypes.c_void_p, ctypes.py_object, ctypes.c_void_p
)


def compile_image(processor: jit.Processor) -> bytes:
    from numba_ka.native import translate
    from numba_ka.targets.cpu.native import guard, work_distribution

    text = translate.translate((work_distribution, guard), processor.triple, _EXPORTS)
    return jit.compile_object(text, processor, _OPTIMIZATION)


class Library:
    def __init__(self) -> None:
        key = f"native {jit.host()}"
        image = disk_cache.load(key)
        if image is None:
            image = compile_image(jit.host())
            disk_cache.store(key, image)
        self._code = jit.Loaded(image, _EXPORTS, jit.system_symbols(C_FUNCTIONS))
        self.worker_entry = self._code.addresses["work"]
        self.swap_float_mode = ctypes.PYFUNCTYPE(ctypes.c_int64, ctypes.c_int64)(
            self._code.addresses["swap_float_mode"]
        )
        self._methods = {
            name: _MethodDef(b"launch", self._code.addresses[name], flags)
            for name, flags in _BUILTINS.items()
        }
        keep_forever(self)

    def builtin(self, name: str, address: int, on_report: Callable[[int, int], None], *owners: object) -> Any:
        """The entry point as a function, which keeps `owners` alive."""
        return _new_builtin(ctypes.addressof(self._methods[name]), (address, on_report, owners), None)


@cache
def library() -> Library:
    return Library()
