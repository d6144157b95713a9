"""The back-end object of one OpenCL device."""

from __future__ import annotations

import os
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
import pyopencl as cl
from numpy.typing import DTypeLike
from pyopencl.array import Array

from numba_ka.errors import LaunchError
from numba_ka.interface import registry, transfer
from numba_ka.interface.arrays import ArrayView
from numba_ka.interface.base import (
    Backend,
    Capabilities,
    DeviceBackend,
    Executable,
    Inspection,
    Limits,
    Shape,
)
from numba_ka.specialization import Registers, Traits
from numba_ka.targets.gpu.grid import WIDE
from numba_ka.targets.gpu.nvidia.hardware import TRAITS
from numba_ka.targets.gpu.registers import REGISTERS
from numba_ka.targets.opencl import arrays, devices, emitter, features
from numba_ka.targets.opencl.executable import OpenCLExecutable
from numba_ka.targets.opencl.pending import Pending
from numba_ka.targets.opencl.profile import SUBGROUP_SIZE

if TYPE_CHECKING:
    from numba_ka.interface.launch import Launch
    from numba_ka.interface.request import Request
    from numba_ka.ir.program import Facts, Program

_PRIVATE_BYTES = 2**17
_CPU_REGISTERS = Registers(bytes=1024, instructions=2000, access=2, scattered=16)


class OpenCLBackend(DeviceBackend):
    """`queue` is where NumPy arguments and the arrays made here go. Other arrays keep their own."""

    fixes_sizes = True

    def __init__(self, index: int) -> None:
        self.cl_device = device = devices.usable_device(index)
        self.name = f"opencl:{index}" if index else "opencl"
        self.platform, self.device = device.platform.name.strip(), device.name.strip()
        self.profile = profile = features.profile_of(device)
        if profile.runtime == "pocl" and int(device.driver_version.partition(".")[0]) < 4:
            os.environ.setdefault("POCL_FULL_REPLICATION_THRESHOLD", "0")  # see docs/driver-faults.md
        self.limits = Limits(profile.group_items, profile.shared_bytes, _PRIVATE_BYTES)
        self.capabilities = Capabilities(
            profile.float64, profile.atomics64, profile.gpu, profile.device_fences
        )
        registers = REGISTERS if profile.gpu else _CPU_REGISTERS
        self.traits = Traits(SUBGROUP_SIZE, serial_collectives=not profile.gpu, registers=registers)
        if profile.has_warps:
            self.traits = TRAITS
        if profile.gpu and profile.float64 and not profile.exact_division:
            self.traits = replace(self.traits, rough_division=True)
        self.wide_alignment = WIDE if profile.gpu else 0
        self._pending = Pending(profile.name)
        self._own: tuple[Any, Any] | None = None
        self._spare_queues: dict[int, tuple[Any, Any]] = {}
        self._opening = threading.Lock()

    @classmethod
    def open(cls, index: int) -> Backend:
        return cls(index)

    @classmethod
    def device_count(cls) -> int:
        return len(devices.all_devices())

    @classmethod
    def locate(cls, array: object) -> Backend | None:
        if not isinstance(array, Array):
            return None
        index = devices.all_devices().index(_whole(arrays.device_of(array)))
        return registry.backend(f"opencl:{index}")

    # Queues. Each is kept with its context, which on Intel's runtime it does not keep alive itself.

    @property
    def pending(self) -> Pending:
        devices.check_process()
        return self._pending

    @property
    def queue(self) -> Any:
        devices.check_process()
        with self._opening, self._failing("open"):
            if self._own is None:
                context = cl.Context([self.cl_device])
                self._own = cl.CommandQueue(context), context
        return self._own[0]

    @property
    def context(self) -> Any:
        return self.queue.context

    def _queue_of(self, array: Any) -> Any:
        devices.check_process()
        if array.queue is not None:
            return array.queue
        context = array.context
        with self._opening:
            if context.int_ptr not in self._spare_queues:
                self._spare_queues = {
                    context.int_ptr: (cl.CommandQueue(context, context.devices[0]), context)
                }
            return self._spare_queues[context.int_ptr][0]

    def queue_for(self, launch: Launch) -> Any:
        """The launch's `stream`, or else the queue of its first array that has one."""
        devices.check_process()
        given = [view.owner for view in launch.arrays.values() if isinstance(view.owner, Array)]
        queue = launch.stream
        if queue is None:
            first = min(given, key=lambda array: array.queue is None, default=None)
            queue = self.queue if first is None else self._queue_of(first)
        elif not isinstance(queue, cl.CommandQueue):
            raise LaunchError(f"stream= takes a pyopencl.CommandQueue here, not a {type(queue).__name__}")
        elif _whole(queue.device) != self.cl_device:
            raise LaunchError(
                f"stream= is a queue of {features.describe(queue.device)}, but the launch is on "
                f"{self.profile.name}; pass a queue of that device, or the matching backend="
            )
        context = queue.context
        if any(array.context != context for array in given):
            raise LaunchError(
                "the arrays and the queue of a launch must share one OpenCL context; make them all with one "
                f"queue, such as ka.backend({self.name!r}).queue"
            )
        return queue

    @contextmanager
    def _failing(self, action: str) -> Iterator[None]:
        try:
            yield
        except cl.Error as error:
            raise LaunchError(f"OpenCL device {self.profile.name} could not {action}: {error}") from error

    # Compiling.

    def cache_key(self) -> str:
        return repr(self.profile)

    def build(self, request: Request) -> Executable:
        devices.check_process()
        self._start_emitter()
        return super().build(request)

    def _start_emitter(self) -> None:
        """It loads LLVM while the front end works."""
        if self.profile.format == "spirv":
            emitter.start()

    def compile(self, program: Program, variant: Any) -> Any:
        from numba_ka.targets.opencl.compiler import compile_program

        return compile_program(program, self.profile)

    def load(self, code: Any, name: str, facts: Facts) -> Executable:
        return OpenCLExecutable(self, code, name, facts)

    def inspect(self, request: Request) -> Inspection:
        self._start_emitter()
        from numba_ka.targets.opencl.compiler import lower

        program = request.program(module := request.module())
        lowered = lower(program, self.profile)
        text = str(lowered.code.source)
        llvm, asm = (module.llvm, text) if self.profile.format == "c" else (text, emitter.assembly(text))
        return Inspection(program.typed, llvm, asm, lowered.report)

    # Arrays.

    def empty(self, shape: Shape, dtype: DTypeLike = np.float64) -> Any:
        return self._empty_on(self.queue, shape, dtype)

    def allocator(self, launch: Launch) -> Callable[..., Any]:
        return partial(self._empty_on, self.queue_for(launch))

    def _empty_on(self, queue: Any, shape: Shape, dtype: DTypeLike) -> Any:
        model = np.broadcast_to(np.empty((), dtype), shape)  # checks both as NumPy does
        with self._failing(f"allocate {model.nbytes:,} bytes"):
            return Array(queue, model.shape, model.dtype, allocator=partial(_buffer, queue.context))

    def zeros(self, shape: Shape, dtype: DTypeLike = np.float64) -> Any:
        array = self.empty(shape, dtype)
        if array.nbytes:
            with self._failing(f"allocate {array.nbytes:,} bytes"):
                array.add_event(cl.enqueue_fill_buffer(self.queue, array.data, np.uint8(0), 0, array.nbytes))
        return array

    def asarray(self, x: Any) -> Any:
        if self.locate(x) is self:
            return x
        values = transfer.read(x)
        if values.dtype.hasobject:
            raise LaunchError(
                "an array of Python objects cannot go to a device; convert it with .astype(...)"
            )
        array = self.empty(values.shape, values.dtype)
        with self._failing("copy an array"):
            arrays.write(self.queue, array, values)
        return array

    def view(self, array: Any, stream: Any) -> ArrayView:
        return arrays.view_of(array)

    def upload(self, data: np.ndarray[Any, Any], launch: Launch) -> ArrayView:
        queue = self.queue_for(launch)
        with self._failing(f"allocate {data.nbytes:,} bytes"):
            cl.enqueue_copy(queue, buffer := _buffer(queue.context, data.nbytes), data)
        return ArrayView(0, data.shape, data.strides, data.dtype, False, buffer, buffer.int_ptr)

    def download(self, source: ArrayView, data: np.ndarray[Any, Any], launch: Launch) -> None:
        with self._failing("copy an array"):
            cl.enqueue_copy(self.queue_for(launch), data, source.owner)

    def place_of(self, launch: Launch) -> Any:
        return self.queue_for(launch).context

    def resident(self, values: np.ndarray[Any, Any], place: Any) -> Any:
        """It has no queue, and so no say in that of a launch."""
        flags = cl.mem_flags.READ_ONLY | cl.mem_flags.COPY_HOST_PTR
        contents = values.reshape(-1).view(np.uint8) if values.nbytes else np.zeros(1, np.uint8)
        with self._failing(f"allocate {values.nbytes:,} bytes"):
            return Array(place, values.shape, values.dtype, data=cl.Buffer(place, flags, hostbuf=contents))

    def synchronize(self) -> None:
        if self._own is not None:
            self.queue.finish()
        self.pending.wait()

    def wait(self, launch: Launch) -> None:
        self.pending.wait()

    def to_numpy(self, array: Any) -> np.ndarray[Any, Any]:
        self.pending.wait()
        with self._failing("copy an array"):
            return arrays.read(self._queue_of(array), array)

    def copyto(self, destination: Any, source: Any) -> None:
        queue = self._queue_of(destination)
        with self._failing("copy an array"):
            if isinstance(source, Array):
                if arrays.copy_on_device(queue, destination, source):
                    return
                source = arrays.read(self._queue_of(source), source)
            arrays.write(queue, destination, source)


def _buffer(context: Any, size: int) -> Any:
    """In whole words, since an atomic on 8 or 16 bits acts on the word around them."""
    return cl.Buffer(context, cl.mem_flags.READ_WRITE, size + -size % 4)


def _whole(device: Any) -> Any:
    """A sub-device belongs to the back end of the device that it is part of."""
    while device not in devices.all_devices():
        device = device.parent_device
    return device
