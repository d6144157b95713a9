"""Repeats a launch from the same starting values, and leaves the user's arrays as they were."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from numba_ka.interface import torch_tensors
from numba_ka.interface.arrays import host_array, record_view
from numba_ka.interface.base import Backend, DeviceBackend
from numba_ka.interface.registry import locate
from numba_ka.interface.signature import python_signature
from numba_ka.interface.transfer import copyto, to_numpy
from numba_ka.language.markers import markers
from numba_ka.runtime.argument_values import is_always_constant, with_stand_ins
from numba_ka.runtime.kernel import GroupSize, Kernel, NDRange
from numba_ka.testing.copies import Array, copy_together

if TYPE_CHECKING:
    from numba_ka.ir.program import Facts


class Trial:
    """A context manager. Host arrays are replaced by copies on the back end.

    A device array is used itself, since a copy would lose its strides, and gets its values back on exit.
    """

    def __init__(
        self,
        kernel: Kernel,
        args: tuple[Any, ...],
        keywords: dict[str, Any],
        ndrange: NDRange,
        backend: Backend,
    ) -> None:
        self.kernel, self.backend, self._ndrange = kernel, backend, ndrange
        self._writable: list[tuple[Any, Any]] = []  # each with its starting values
        self._call = call = python_signature(kernel.py_func).bind(*args, **keywords)
        call.apply_defaults()
        marked = markers(kernel.py_func)
        for name, value in call.arguments.items():
            call.arguments[name] = self._copied(with_stand_ins(value, name == "self"), name not in marked)

    def _copied(self, value: Any, may_write: bool) -> Any:
        if isinstance(value, tuple):
            items = [self._copied(item, may_write) for item in value]
            return type(value)(*items) if hasattr(value, "_fields") else tuple(items)
        if is_always_constant(value):
            return value
        if isinstance(value, np.void):
            copy = record_view(value).copy()
            self._writable.append((copy, copy.copy()))
            return copy[()]
        if (start := host_array(value)) is not None:
            may_write = may_write and start.flags.writeable
            if self.backend.on_host:
                value = copy_together({"": start})[""] if may_write else start
            else:
                value = self.backend.asarray(start)
        elif isinstance(home := locate(value), DeviceBackend):
            value = torch_tensors.untracked(value)
            may_write = may_write and not home.view(value, None).readonly
            start = to_numpy(value) if may_write else None
        else:
            return value
        if may_write:
            self._writable.append((value, self.backend.asarray(start)))
        return value

    def __enter__(self) -> Trial:
        return self

    def __exit__(self, *_: object) -> None:
        if not self.backend.on_host:
            self.reset()

    def reset(self) -> None:
        for array, start in self._writable:
            copyto(array, start)
        self.backend.synchronize()

    def facts(self, groupsize: GroupSize) -> Facts:
        """Compile for this size, which is a LaunchError if it exceeds a limit."""
        call = self._call
        prepared = self.kernel._prepare(call.args, call.kwargs, self._ndrange, groupsize, self.backend, None)
        return self.kernel._versions.find(*prepared, on_purpose=True).executable.facts

    def bind(self, kernel: Kernel, groupsize: GroupSize) -> Callable[[], None]:
        call = self._call
        keywords = {**call.kwargs, "ndrange": self._ndrange, "groupsize": groupsize, "backend": self.backend}
        kernel.compile(*call.args, **keywords)  # so that trying many sizes is no cause for a warning
        return kernel.bind(*call.args, **keywords)

    def results(self, kernel: Kernel, groupsize: GroupSize) -> dict[str, Array]:
        """Run a variant of the kernel once, and return a copy of each array that it may have written."""
        self.reset()
        self.bind(kernel, groupsize)()
        self.backend.synchronize()
        return {str(number): to_numpy(array).copy() for number, (array, _) in enumerate(self._writable)}
