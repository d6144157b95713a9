"""Portable workgroup kernels for Numba: write once, debug on the CPU, deploy on a GPU."""

# Numba imports this module in every program, so each public name is imported only when it is first used.
# To add one, put it in both the block for editors and the table below.
from __future__ import annotations

import importlib
from typing import TYPE_CHECKING

from numba_ka._version import __version__ as __version__

if TYPE_CHECKING:
    from numba_ka import algorithms as algorithms
    from numba_ka import testing as testing
    from numba_ka.cuda_compat.kernel import from_cuda as from_cuda
    from numba_ka.derivatives.launch import jvp as jvp
    from numba_ka.derivatives.launch import vjp as vjp
    from numba_ka.dual import Dual as Dual
    from numba_ka.errors import BackendUnavailable as BackendUnavailable
    from numba_ka.errors import BarrierError as BarrierError
    from numba_ka.errors import BoundsError as BoundsError
    from numba_ka.errors import CompileError as CompileError
    from numba_ka.errors import KernelError as KernelError
    from numba_ka.errors import LaunchError as LaunchError
    from numba_ka.errors import PerformanceWarning as PerformanceWarning
    from numba_ka.errors import PortabilityWarning as PortabilityWarning
    from numba_ka.errors import RaceError as RaceError
    from numba_ka.errors import UninitializedError as UninitializedError
    from numba_ka.frameworks.operation import Operation as Operation
    from numba_ka.frameworks.operation import op as op
    from numba_ka.interface.base import Backend as Backend
    from numba_ka.interface.registry import backend as backend
    from numba_ka.interface.registry import backends as backends
    from numba_ka.interface.registry import get_backend as get_backend
    from numba_ka.interface.registry import use as use
    from numba_ka.interface.transfer import copyto as copyto
    from numba_ka.interface.transfer import to_numpy as to_numpy
    from numba_ka.language import *  # noqa: F403
    from numba_ka.runtime.kernel import Kernel as Kernel
    from numba_ka.runtime.kernel import kernel as kernel
    from numba_ka.runtime.profiling import profile as profile
    from numba_ka.targets.debug.session import checking as checking
    from numba_ka.tuning.autotune import autotune as autotune

# Besides these, every name in `numba_ka.language.__all__` is public.
_EXPORTS = {
    "cuda_compat.kernel": ("from_cuda",),
    "derivatives.launch": ("jvp", "vjp"),
    "dual": ("Dual",),
    "errors": (
        *("KernelError", "CompileError", "LaunchError", "BackendUnavailable"),
        *("BarrierError", "RaceError", "UninitializedError", "BoundsError"),
        *("PortabilityWarning", "PerformanceWarning"),
    ),
    "frameworks.operation": ("op", "Operation"),
    "targets.debug.session": ("checking",),
    "tuning.autotune": ("autotune",),
    "runtime.kernel": ("kernel", "Kernel"),
    "runtime.profiling": ("profile",),
    "interface.base": ("Backend",),
    "interface.registry": ("backend", "backends", "get_backend", "use"),
    "interface.transfer": ("copyto", "to_numpy"),
}
_SUBMODULES = ("algorithms", "testing")


def _homes() -> dict[str, str]:
    """The module of each public name."""
    exports = {**_EXPORTS, "language": importlib.import_module("numba_ka.language").__all__}
    return {name: f"numba_ka.{module}" for module, names in exports.items() for name in names}


def _public(name: str) -> object:
    if name == "__all__":
        return [
            exported for exported in _homes() if exported != "print"
        ]  # `import *` must not hide the builtin
    if name in _SUBMODULES:
        return importlib.import_module(f"numba_ka.{name}")
    if name.startswith("_") or name not in _homes():
        raise AttributeError(f"module 'numba_ka' has no attribute {name!r}")
    value = globals()[name] = getattr(importlib.import_module(_homes()[name]), name)
    return value


if not TYPE_CHECKING:  # so that type checkers still catch a misspelt name
    __getattr__ = _public


def __dir__() -> list[str]:
    return sorted({*_homes(), *_SUBMODULES, "__version__"})


def _init_extension() -> None:
    """Numba calls this in every program; the `ka` target registers itself at the first compile instead."""
