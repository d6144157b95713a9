"""What `Kernel.bind` returns: a launch that is repeated, on arrays that may have changed meanwhile."""

from __future__ import annotations

import weakref
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from types import BuiltinFunctionType, NoneType
from typing import TYPE_CHECKING, Any, NoReturn

import numpy as np

from numba_ka.errors import KernelError, LaunchError
from numba_ka.interface import labelled, managed_memory, torch_tensors
from numba_ka.interface.base import Executable, Relaunch
from numba_ka.interface.launch import Path
from numba_ka.interface.torch_compile import untraced
from numba_ka.native import float_mode
from numba_ka.numba_bridge.cuda import holds_device_memory
from numba_ka.runtime.prepare import Prepared
from numba_ka.source import caller

if TYPE_CHECKING:
    from numba_ka.runtime.call_sites import BoundSite

Stamp = Callable[[Any], tuple[Any, ...]]  # two values that say where an array is, and then its form


class BoundLaunch(partial[None]):
    """Python and `@njit` code can call it."""

    __slots__ = ()

    def __repr__(self) -> str:
        return "<bound launch of a ka.kernel>"

    def __reduce__(self) -> NoReturn:
        raise TypeError(
            "a bound launch holds this process's addresses, so it cannot be pickled, nor be in the closure "
            "of a function with cache=True; pass the kernel and its arguments instead"
        )

    def __deepcopy__(self, memo: object = None) -> BoundLaunch:
        return self

    __copy__ = __deepcopy__

    @property
    def _numba_type_(self) -> Any:
        from numba_ka.numba_bridge.njit_launches import BOUND

        return BOUND

    @property
    def site(self) -> BoundSite:
        """Machine code holds its address, so threads that race here must all get the same one."""
        if "site" not in vars(self):
            from numba_ka.runtime.call_sites import BoundSite

            vars(self).setdefault("site", BoundSite(partial(self.func, *self.args)))
        return vars(self)["site"]


def bind(prepared: Prepared, executable: Executable, prepare_again: Callable[[], Prepared]) -> BoundLaunch:
    binding = _Binding(prepared, executable)
    if binding.watched or binding.awaited:
        return BoundLaunch(_Watchful(binding, prepare_again))
    if isinstance(binding.run, BuiltinFunctionType):
        return BoundLaunch(binding.run)
    return BoundLaunch(_run, binding.run)


def bind_nothing() -> BoundLaunch:
    """For an empty `ndrange`."""
    return BoundLaunch(NoneType)


@untraced
def _run(launch: Callable[[], None]) -> None:
    launch()


def _stamp_for(array: Any, is_copy: bool) -> Stamp | None:
    """None for an array that cannot leave its memory."""
    if is_copy:
        return lambda _: (object(), None)  # never the same, since each launch needs a new copy
    if labelled.is_labelled(array):
        return labelled.stamp
    if isinstance(array, np.void):
        return None
    if torch_tensors.is_tensor(array):
        return torch_tensors.stamp
    if hasattr(array, "is_deleted"):  # JAX's, which a jitted function may also be given to reuse
        return lambda array: (None, None, array.is_deleted())
    if hasattr(array, "base_data"):  # pyopencl's
        return lambda array: (id(array.base_data), id(array.queue))
    if hasattr(type(array), "__dlpack__") or holds_device_memory(array):
        return None
    for name in ("__cuda_array_interface__", "__array_interface__"):
        if hasattr(array, name):
            return partial(_interface_stamp, name)
    return None


def _interface_stamp(name: str, array: Any) -> tuple[Any, ...]:
    interface = getattr(array, name)
    return tuple(map(interface.get, ("data", "stream", "shape", "strides", "typestr")))


def _with_bases(array: Any) -> Iterator[np.ndarray[Any, Any]]:
    while isinstance(array, np.ndarray):
        yield array
        array = array.base


class _Binding:
    def __init__(self, prepared: Prepared, executable: Executable) -> None:
        _, launch, arguments, staging = prepared
        self.prepared, self.executable = prepared, executable
        self.writer = f"kernel {executable.name!r}"
        self.written = arguments.tensors_among(executable.facts.written)
        self.awaited = [
            array for array in arguments.on_host() if managed_memory.allocation_of(array) is not None
        ]
        self.watched: list[tuple[Path, Any, Stamp, tuple[Any, ...]]] = [
            (path, array, stamp, stamp(array))
            for path, array in arguments.foreign.items()
            if (stamp := _stamp_for(array, arguments.is_copy(path)))
        ]
        # NumPy refuses to resize an array that has a weak reference, even with refcheck=False.
        launch.pins = [weakref.ref(base) for array in arguments.on_host() for base in _with_bases(array)]
        self.run = executable.bind(launch) if staging is None else Relaunch(staging.run, executable, launch)
        if isinstance(self.run, Relaunch):
            self.run = partial(float_mode.call_in_standard, self.run)


class _Watchful:
    """Follows an array that has moved, and refuses one that no longer has the form that `ndrange` was for."""

    def __init__(self, binding: _Binding, prepare_again: Callable[[], Prepared]) -> None:
        self._binding, self._prepare_again = binding, prepare_again

    @untraced
    def __call__(self) -> None:
        binding = self._binding
        try:
            for _, array, stamp, expected in binding.watched:
                if stamp(array) != expected:
                    with float_mode.standard():
                        binding = self._follow(binding)
                    break
            for array in binding.awaited:
                managed_memory.wait_for(array)
        except KernelError as error:
            error.kernel, error.location = binding.executable.name, error.location or caller()
            raise
        if binding.written:
            torch_tensors.note_writes(binding.writer, binding.written)
        binding.run()

    def _follow(self, binding: _Binding) -> _Binding:
        """With the same code, since the kernel's globals may have changed too."""
        for path, array, stamp, expected in binding.watched:
            if stamp(array)[2:] != expected[2:]:
                raise LaunchError(
                    f"argument {binding.prepared.arguments.name(path)} has been deleted, or has changed its "
                    "shape, strides, dtype or device, since the launch was bound; bind it again"
                )
        prepared = self._prepare_again()
        launch, sizes = prepared.launch, binding.prepared.launch.specialization.sizes
        if set(sizes) < set(launch.specialization.sizes):
            launch.specialization, launch.all_sizes_fixed = replace(launch.specialization, sizes=sizes), False
        if _assumptions(prepared) != _assumptions(binding.prepared):
            raise LaunchError(
                "an array has moved since the launch was bound, and the compiled code does not suit how it "
                "is now aligned or what it overlaps; bind it again"
            )
        prepared.check_writable(binding.executable)
        self._binding = _Binding(prepared, binding.executable)
        return self._binding


def _assumptions(prepared: Prepared) -> tuple[Any, ...]:
    launch = prepared.launch
    return launch.specialization, launch.variant, launch.geometry
