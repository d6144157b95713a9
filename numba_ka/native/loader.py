"""Compiles native modules once, keeps them in the disk cache, and links them into this process."""

from __future__ import annotations

import ctypes
from collections.abc import Mapping
from importlib import import_module
from types import FunctionType
from typing import Any, NamedTuple

from numba_ka import disk_cache
from numba_ka.native import jit
from numba_ka.native.words import C_FUNCTIONS


class Library(NamedTuple):
    """Modules in the subset of `words`. They are named, since a cached library need not import them."""

    modules: tuple[str, ...]
    exports: tuple[str, ...]
    hot: bool = False  # whether its loops are worth LLVM's whole pipeline, which takes twice as long
    c_functions: Mapping[str, str] = C_FUNCTIONS  # what `c.name(...)` may call

    def compile(self, processor: jit.Processor) -> bytes:
        from numba_ka.native.translate import translate

        sources = [
            value
            for module in self.modules
            for value in vars(import_module(module)).values()
            if isinstance(value, FunctionType) and value.__module__ == module
        ]
        text = translate(sources, processor.triple, self.exports, self.c_functions)
        return jit.compile_object(text, processor, 2) if self.hot else jit.compile_quickly(text, processor)

    def load(self, imports: Mapping[str, int] | None = None) -> dict[str, int]:
        """The exports' addresses, good for ever. `imports` go before what Python and the system have."""
        key = f"native {self.modules} {self.exports} {jit.host()}"
        image = disk_cache.load(key)
        if image is None:
            image = self.compile(jit.host())
            disk_cache.store(key, image)
        code = jit.Loaded(image, self.exports, imports)
        keep_forever(code)
        return code.addresses


def python_function(name: str, result: Any, *parameters: Any) -> Any:
    """One of Python's C functions. Setting types on `ctypes.pythonapi` would affect other packages."""
    return ctypes.PYFUNCTYPE(result, *parameters)((name, ctypes.pythonapi))


def keep_forever(value: object) -> None:
    """For what threads and builtins may still use while the interpreter shuts down."""
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(value))


def length_address(items: list[Any]) -> int:
    """Where native code finds the length of a list, which is kept for ever."""
    keep_forever(items)
    return id(items) + object.__basicsize__
