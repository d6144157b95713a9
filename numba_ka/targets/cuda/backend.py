"""The CUDA back end."""

from __future__ import annotations

import math
import operator
from collections.abc import Hashable
from dataclasses import replace
from typing import TYPE_CHECKING, Any, cast

import numpy as np
from numpy.typing import DTypeLike

from numba_ka.errors import BackendUnavailable, LaunchError
from numba_ka.interface import managed_memory, registry, transfer
from numba_ka.interface.arrays import ArrayView, c_strides
from numba_ka.interface.base import (
    Backend,
    Capabilities,
    DeviceBackend,
    Executable,
    Inspection,
    Limits,
    Shape,
)
from numba_ka.targets.cuda import arrays, driver, toolkit
from numba_ka.targets.cuda.device import Device, HostArray
from numba_ka.targets.cuda.executable import CudaExecutable
from numba_ka.targets.cuda.kernel_abi import KernelAbi
from numba_ka.targets.cuda.streams import DEFAULT, stream_for
from numba_ka.targets.cuda.variant import Variant, variant_of
from numba_ka.targets.gpu.grid import WIDE
from numba_ka.targets.gpu.nvidia.hardware import TRAITS

if TYPE_CHECKING:
    from numba_ka.interface.launch import Launch
    from numba_ka.interface.request import Request
    from numba_ka.ir.program import Facts, Program

# The driver's numbers for a device's attributes.
_BLOCK_THREADS, _PROCESSORS, _PROCESSOR_THREADS, _MAJOR, _MINOR, _SHARED_BYTES = 1, 16, 39, 75, 76, 97

_OLDEST = 75  # the oldest that CUDA 13 compiles for
_LOCAL_BYTES = 500 * 1024  # CUDA's 512 KB a thread, less room for spills
_OFFLINE_CAPABILITY = 90
_OFFLINE_LIMITS = Limits(group_items=1024, shared_bytes=227 * 1024, private_bytes=_LOCAL_BYTES)
_SPARSE = 4  # a view that spans this many times its size is packed before it crosses the bus


class CudaBackend(DeviceBackend):
    name = "cuda"
    capabilities = Capabilities(gpu=True)
    traits = replace(TRAITS, matmul=("numba_ka.targets.cuda.matmul.choice:choose",), global_alignment=WIDE)
    wide_alignment = WIDE
    fixes_sizes = True

    def __init__(self, index: int | None) -> None:
        """With no index, a stand-in that compiles for a recent card and runs nothing."""
        self.platform, self.device = "CUDA", "no device"
        self.compute_capability, self.limits = divmod(_OFFLINE_CAPABILITY, 10), _OFFLINE_LIMITS
        if index is None:
            return

        def attribute(number: int) -> int:
            return driver.fetch("cuDeviceGetAttribute", number, index)

        self.name = f"cuda:{index}" if index else "cuda"
        self.platform = "CUDA {}.{}".format(*divmod(driver.fetch("cuDriverGetVersion") // 10, 100))
        self.device = driver.device_name(index)
        self.compute_capability = attribute(_MAJOR), attribute(_MINOR)
        if self._capability < _OLDEST:
            raise BackendUnavailable(
                f"{self.device} has compute capability {self._capability / 10}, but back end 'cuda' needs "
                f"{_OLDEST / 10}; use backend='cpu'"
            )
        # The driver sets private memory aside for every thread that the card can hold at once.
        resident = attribute(_PROCESSORS) * attribute(_PROCESSOR_THREADS)
        private_bytes = min(_LOCAL_BYTES, driver.fetch("cuDeviceTotalMem_v2", index) // resident)
        self.limits = Limits(attribute(_BLOCK_THREADS), attribute(_SHARED_BYTES), private_bytes)
        self._opened = Device(index, self._capability)

    @property
    def _gpu(self) -> Device:
        if self._opened.closed:
            self._opened = self._opened.latest()
        return self._opened

    @property
    def _capability(self) -> int:
        return 10 * self.compute_capability[0] + self.compute_capability[1]

    @classmethod
    def open(cls, index: int) -> Backend:
        if index >= (count := cls.device_count()):
            raise BackendUnavailable(
                f"there is no back end 'cuda:{index}': the number of NVIDIA GPUs in this process is {count}; "
                "ka.backends() lists them, and $CUDA_VISIBLE_DEVICES may hide some"
            )
        return cls(index)

    @classmethod
    def device_count(cls) -> int:
        toolkit.require_package()
        return driver.device_count()

    @classmethod
    def offline(cls) -> Backend | None:
        toolkit.require_package()
        return cls(None)

    @classmethod
    def locate(cls, array: object) -> Backend | None:
        return registry.backend(f"cuda:{arrays.device_of(array)}")

    def variant(self, launch: Launch) -> Hashable:
        return variant_of(launch)

    def general_variant(self, variant: Variant) -> Hashable:
        return variant._replace(short_arrays=())

    def cache_key(self) -> str | None:
        return f"sm_{self._capability} {self.limits} numba-cuda {toolkit.version()}"

    def compile(self, program: Program, variant: Any) -> tuple[KernelAbi, str]:
        from numba_ka.targets.cuda.codegen import generate

        generated = generate(program, self._capability, variant, self.limits.shared_bytes)
        need, limit = generated.interface.shared_bytes, self.limits.shared_bytes
        if need > limit:
            raise LaunchError(
                f"with its collectives it needs {need:,} bytes of shared memory a group, but back end "
                f"{self.name!r} allows {limit:,}; make its ka.shared arrays smaller",
                need=need,
                limit=limit,
            )
        return generated.interface, generated.ptx

    def load(self, code: tuple[KernelAbi, str], name: str, facts: Facts) -> Executable:
        return CudaExecutable(self._gpu, *code, name, facts)

    def inspect(self, request: Request) -> Inspection:
        from numba_ka.targets.cuda.codegen import generate

        program, variant = request.program(), cast(Variant, request.variant)
        generated = generate(program, self._capability, variant, self.limits.shared_bytes, keep_llvm=True)
        return Inspection(program.typed, generated.llvm, generated.ptx, generated.report)

    def synchronize(self) -> None:
        self._gpu.synchronize()

    def place_of(self, launch: Launch) -> Hashable:
        return self._gpu  # another, after `cuda.close()`

    def queue_of(self, launch: Launch) -> Hashable:
        sources = (view.owner for view in launch.arrays.values() if isinstance(view.owner, arrays.Source))
        stream = stream_for(launch.stream, [source.home() for source in sources])
        with self._gpu.current():
            return None if driver.fetch("cuStreamIsCapturing", stream, last=True) else stream

    def wait(self, launch: Launch) -> None:
        """A launch with host arrays has finished by now, and left its reports in a buffer of its own."""
        if launch.arrays and not any(view.owner.staged for view in launch.arrays.values()):
            self.synchronize()  # it has only global arrays
        elif (mailbox := self._gpu.unread.pop(id(launch), None)) is not None:
            self._gpu.return_mailbox(mailbox)

    def view(self, array: Any, stream: Any) -> ArrayView:
        return arrays.view_of(array, self._gpu.index, stream)

    def reach(self, host: ArrayView) -> ArrayView | None:
        whole = managed_memory.allocation_of(host.owner)
        if whole is None or toolkit.array_device(whole) != self._gpu.index:
            return None
        return arrays.managed_view(host, whole, self._gpu.index)

    def upload(self, data: HostArray, launch: Launch) -> ArrayView:
        view = self.view(self.asarray(data), None)
        return view._replace(owner=view.owner._replace(staged=True))

    def download(self, source: ArrayView, data: HostArray, launch: Launch) -> None:
        self._gpu.read(source.address, data)

    def empty(self, shape: Shape, dtype: DTypeLike = np.float64) -> Any:
        extents = tuple(map(operator.index, shape)) if np.iterable(shape) else (operator.index(shape),)
        if min(extents, default=0) < 0:
            raise LaunchError(f"an array cannot have the negative shape {shape}")
        return self._gpu.allocate(extents, _storable(np.dtype(dtype)))

    def zeros(self, shape: Shape, dtype: DTypeLike = np.float64) -> Any:
        array = self.empty(shape, dtype)
        low, high = self.view(array, None).span
        if high > low:
            with self._gpu.current():
                driver.call("cuMemsetD8Async", low, 0, high - low, DEFAULT)
        return array

    def asarray(self, x: Any) -> Any:
        if not isinstance(x, np.ndarray) and registry.locate(x) is self:
            return x
        host = transfer.read(x)
        if not host.flags.forc:
            host = host.copy()
        array = self._gpu.allocate(host.shape, _storable(host.dtype), _packed_strides(host))
        self._gpu.write(toolkit.array_address(array), host)
        return array

    def to_numpy(self, array: Any) -> HostArray:
        view = self.view(array, None)
        self.synchronize()
        low, high = view.span
        if view.layout != "A":
            return self._gpu.read(low, np.empty(view.shape, view.dtype, order=view.layout))
        if high - low > max(_SPARSE * math.prod(view.shape) * view.dtype.itemsize, 2**24):
            return self.to_numpy(self._packed_copy(view))
        image = self._gpu.read(low, np.empty(high - low, np.uint8))
        return np.ndarray(view.shape, view.dtype, image, view.address - low, view.strides).copy()

    def copyto(self, destination: Any, source: Any) -> None:
        """It waits, before and after, so that the arrays' streams need no ordering."""
        target = self.view(destination, None)
        if 0 in target.shape:
            return
        if isinstance(source, np.ndarray) and target.layout != "A":
            self._gpu.queue.synchronize()
            self._gpu.write(target.address, np.asarray(source, order=target.layout))
            return
        origin = self.view(self.asarray(source), None)
        self._gpu.queue.synchronize()
        if max(origin.span[0], target.span[0]) < min(origin.span[1], target.span[1]):
            origin = self.view(self._packed_copy(origin), None)
        self._copy(target, origin)

    def _packed_copy(self, view: ArrayView) -> Any:
        packed = self.empty(view.shape, view.dtype)
        self._copy(self.view(packed, None), view)
        return packed

    def _copy(self, destination: ArrayView, source: ArrayView) -> None:
        from numba_ka.targets.cuda.copies import copy_on_device

        copy_on_device(self, destination, source)
        self._gpu.queue.synchronize(DEFAULT)


def _storable(dtype: np.dtype[Any]) -> np.dtype[Any]:
    if dtype.hasobject:
        raise LaunchError("a GPU cannot hold Python objects; convert the array to numbers with .astype(...)")
    return dtype


def _packed_strides(host: HostArray) -> tuple[int, ...]:
    """NumPy gives an axis of one element any stride, but numba.cuda goes by the strides alone."""
    if host.flags.c_contiguous:
        return c_strides(host.shape, host.itemsize)
    return c_strides(host.shape[::-1], host.itemsize)[::-1]
