"""Finds back ends by name or by array, and imports each only when it is first asked for."""

from __future__ import annotations

import importlib
import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from functools import cache
from typing import Any

from numba_ka.errors import BackendUnavailable, LaunchError
from numba_ka.interface.arrays import dlpack_device, host_array
from numba_ka.interface.base import Backend
from numba_ka.interface.torch_compile import untraced

ENTRY_POINT_GROUP = "numba_ka.backends"
VARIABLE = "KA_BACKEND"
DEVICE_VARIABLE = "KA_DEVICE_ARRAYS"
INSPECTORS = ("debug", "python")  # they work on copies of device arrays, when asked
BUILT_IN = ("cpu", "debug", "python", "cuda", "opencl")

# DLPack's numbers for CUDA, OpenCL and CUDA managed memory.
_DLPACK_FAMILIES = {2: "cuda", 4: "opencl", 13: "cuda"}

chosen: ContextVar[Backend | None] = ContextVar("numba_ka.use", default=None)
# An item for each choice other than cpu that some context holds. Code without the GIL reads its length.
diversions: list[None] = []
_diversion: ContextVar[_Diversion | None] = ContextVar("numba_ka.diversion")
takes_device_arrays: ContextVar[bool | None] = ContextVar("numba_ka.use(device_arrays=)", default=None)
_opened: dict[tuple[str, int], Backend] = {}
_opening = threading.RLock()


@cache
def _entry_points() -> dict[str, Any]:
    from importlib.metadata import entry_points

    return {
        entry.name: entry for entry in entry_points(group=ENTRY_POINT_GROUP) if entry.name not in BUILT_IN
    }


def families() -> list[str]:
    """The name of each kind of back end, whether or not it can run here."""
    return [*BUILT_IN, *_entry_points()]


@cache
def family(name: str) -> type[Backend]:
    """The class behind a name that has no device index."""
    try:
        if name in BUILT_IN:
            return importlib.import_module(f"numba_ka.targets.{name}").BACKEND
        if name in _entry_points():
            return _entry_points()[name].load()
    except BackendUnavailable:
        raise
    except Exception as error:  # one broken back end must not take the others with it
        remedy = f'pip install "numba-ka[{name}]"' if name in BUILT_IN else "reinstall its package"
        raise BackendUnavailable(f"back end {name!r} cannot be imported ({error!r}): {remedy}") from error
    raise BackendUnavailable(f"there is no back end {name!r}; the names are {', '.join(families())}")


def _parse(name: object) -> tuple[str, int]:
    if not isinstance(name, str):
        raise LaunchError(f"a back end is a name such as 'cpu', or what ka.backend() returns; got {name!r}")
    prefix, colon, index = name.partition(":")
    if colon and not index.isdecimal():
        raise BackendUnavailable(f"there is no back end {name!r}: a device is a number, as in '{prefix}:1'")
    return prefix, int(index or 0)


@untraced
def backend(name: str | Backend | None = None) -> Backend:
    """The back end of this name, such as "cpu" or "cuda:1".

    Without a name, the one that NumPy arrays run on: the innermost `use`, then $KA_BACKEND, then "cpu".
    """
    if name is None:
        name = default_choice()
    if isinstance(name, Backend):
        return name
    key = _parse(name)
    if key not in _opened:
        with _opening:
            if key not in _opened:
                _opened[key] = family(key[0]).open(key[1])
    return _opened[key]


def default_choice() -> str | Backend:
    return chosen.get() or os.environ.get(VARIABLE) or "cpu"


def backend_or_offline(name: str | Backend | None) -> Backend:
    """As `backend`, but a back end that can compile without its device need not have one."""
    try:
        return backend(name)
    except BackendUnavailable:
        stand_in = family(_parse(name or default_choice())[0]).offline()
        if stand_in is None:
            raise
        return stand_in


@untraced
def backends() -> list[str]:
    """The names of the back ends that can run on this machine, one for each device."""
    names = []
    for prefix in families():
        with suppress(BackendUnavailable):
            for index in range(family(prefix).device_count()):
                name = f"{prefix}:{index}" if index else prefix
                with suppress(BackendUnavailable):
                    backend(name)
                    names.append(name)
    return names


class _Diversion:
    """Lasts as long as a choice, which a copy of the context may keep beyond its `with` block."""

    def __init__(self) -> None:
        diversions.append(None)
        self._end = diversions.pop

    def __del__(self) -> None:
        self._end()


@contextmanager
def use(name: str | Backend, *, device_arrays: bool | None = None) -> Iterator[Backend]:
    """Run launches on NumPy arrays on this back end, within the `with` block and in this thread or task.

    device_arrays: whether "debug" or "python" also takes the launches on device arrays, through copies.
    By default as an enclosing `use` or $KA_DEVICE_ARRAYS says.
    """
    selected = backend(name)
    if device_arrays and selected.name not in INSPECTORS:
        raise LaunchError(f"only 'debug' and 'python' take device_arrays=True, not {selected.name!r}")
    takes = takes_device_arrays.set(takes_device_arrays.get() if device_arrays is None else device_arrays)
    diverted = _diversion.set(None if selected is _opened.get(("cpu", 0)) else _Diversion())
    token = chosen.set(selected)
    try:
        yield selected
    finally:
        chosen.reset(token)
        _diversion.reset(diverted)
        takes_device_arrays.reset(takes)


def locate(array: object) -> Backend | None:
    """The back end of a device array, or None for anything else."""
    if any(base.__module__.startswith("pyopencl.") for base in type(array).__mro__):
        return family("opencl").locate(array)
    built_in = _DLPACK_FAMILIES.get(dlpack_device(array) or 0)
    if built_in is None and hasattr(array, "__cuda_array_interface__"):
        built_in = "cuda"
    if built_in is not None:
        return family(built_in).locate(array)
    for name in _entry_points():
        with suppress(BackendUnavailable):
            if (found := family(name).locate(array)) is not None:
                return found
    return None


@untraced
def get_backend(array: object) -> Backend:
    """The back end on whose device `array` lives; "cpu" for an array in host memory."""
    found = backend("cpu") if host_array(array) is not None else locate(array)
    if found is None:
        raise LaunchError(f"a {type(array).__name__} is not an array of any back end")
    return found
