"""Builds a kernel for each context that it meets, and launches it."""

from __future__ import annotations

import struct
from collections.abc import Callable
from functools import lru_cache, partial
from itertools import accumulate
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pyopencl as cl

from numba_ka.errors import LaunchError
from numba_ka.interface.base import Executable, Shortcut
from numba_ka.interface.compile_lock import compiling
from numba_ka.interface.launch import Launch, slot
from numba_ka.interface.metering import clock, listeners
from numba_ka.ir.reports.buffer_layout import BUFFER, TAG
from numba_ka.specialization import Parameter
from numba_ka.targets.gpu.grid import FIRST_BLOCK
from numba_ka.targets.gpu.host_slots import host_slots
from numba_ka.targets.opencl.arrays import hold_back, memory_of, unordered_queues, work_so_far
from numba_ka.targets.opencl.building import build_kernel
from numba_ka.targets.opencl.code import KernelCode
from numba_ka.targets.opencl.fast_path import make_shortcut
from numba_ka.targets.opencl.timing import EventTime, timing_queue
from numba_ka.targets.opencl.work_sizes import Piece

if TYPE_CHECKING:
    from numba_ka.ir.program import Facts
    from numba_ka.targets.opencl.backend import OpenCLBackend

_MOST_CONTEXTS = 8  # a built kernel keeps its context alive
_MOST_GEOMETRIES = 16
_BYTES = {"i8": 1, "i16": 2, "i32": 4, "i64": 8, "float": 4, "double": 8}
_OFFSET = struct.Struct("<q")


class _BuiltKernel:
    """pyopencl is far slower to set a number than a buffer, so numbers are set only when they change."""

    def __init__(self, kernel: Any, tables: dict[Parameter, Any]) -> None:
        self._kernel, self.tables = kernel, tables
        self._numbers: dict[int, bytes] = {}

    def with_arguments(self, arguments: list[Any]) -> Any:
        for position, argument in enumerate(arguments):
            if type(argument) is not bytes:
                self._kernel.set_arg(position, argument)
            elif self._numbers.get(position) != argument:
                self._numbers.pop(position, None)  # in case Ctrl-C comes between the next two lines
                self._kernel.set_arg(position, argument)
                self._numbers[position] = argument
        return self._kernel


class _Call(NamedTuple):
    """A launch with all its arguments worked out, but for the report buffer's and the first block."""

    queue: Any
    context: Any
    kernel: _BuiltKernel
    arguments: list[Any]
    pieces: list[Piece]
    arrays: list[Any]
    other_queues: list[Any]
    blocking: bool
    launch: Launch


class OpenCLExecutable(Executable):
    times_itself = True

    def __init__(self, backend: OpenCLBackend, code: KernelCode, name: str, facts: Facts) -> None:
        super().__init__(name, facts)
        self._backend, self._code = backend, code
        self._pieces = lru_cache(_MOST_GEOMETRIES)(partial(code.layout.pieces, profile=backend.profile))
        places = accumulate((1 + (parameter.role == "data") for parameter in code.parameters), initial=0)
        self._first_block = [
            (n, p.axis) for n, p in zip(places, code.parameters, strict=False) if p in FIRST_BLOCK
        ]
        self._kernels: dict[tuple[int, int], tuple[_BuiltKernel, Any]] = {}
        self._inputs = code.host.inputs
        self._computed = {parameter: 8 * n for n, parameter in enumerate(code.host.results)}  # their places
        if self._computed:
            self._compute = host_slots(code.host, self._inputs, list(self._computed))

    def launch(self, launch: Launch) -> None:
        self.enqueue(self.prepare(launch))

    def bind(self, launch: Launch) -> Callable[[], None]:
        return partial(self.enqueue, self.prepare(launch))

    def shortcut(self, launch: Launch) -> Shortcut | None:
        return make_shortcut(self._backend, self, launch)

    def prepare(self, launch: Launch) -> _Call:
        code, queue = self._code, self._backend.queue_for(launch)
        computed = self._compute(launch.pack(self._inputs)) if self._computed else b""
        kernel = self._kernel_for(queue)
        arguments: list[Any] = []
        for parameter in code.parameters:
            if parameter == BUFFER:
                arguments += [BUFFER, _OFFSET.pack(0)]
            elif parameter == TAG or parameter in FIRST_BLOCK:
                arguments.append(TAG if parameter == TAG else None)
            elif parameter in kernel.tables:
                arguments += [kernel.tables[parameter], _OFFSET.pack(0)]
            elif parameter.role == "data":
                memory, offset = memory_of(launch.arrays[parameter.path])
                arguments += [memory, _OFFSET.pack(offset)]
            else:
                place = self._computed.get(parameter)
                bits = slot(parameter.type, launch.value(parameter)) if place is None else computed[place:]
                arguments.append(bits[: _BYTES[parameter.type]])
        arrays = [view.owner for view in launch.arrays.values() if hasattr(view.owner, "events")]
        others = unordered_queues(queue, arrays)
        pieces = self._pieces(launch.geometry)
        blocking = not arrays or len(arrays) < len(launch.arrays)  # the runtime waits for host arrays
        return _Call(queue, queue.context, kernel, arguments, pieces, arrays, others, blocking, launch)

    def enqueue(self, call: _Call) -> None:
        pending, queue, others = self._backend.pending, call.queue, call.other_queues
        try:
            if start := clock() if listeners else 0:
                queue, others = timing_queue(queue, call.context), [queue, *others]
            with pending.lock:  # also guards the kernel object's arguments
                before = [event for array in call.arrays for event in array.events]
                if others:
                    before += work_so_far(others)
                arguments = call.arguments
                if self.facts.reports:
                    mailbox = pending.mailbox(call.queue, self.facts, call.blocking)
                    before.append(mailbox.cleared)
                    tag = struct.pack("<i", mailbox.tag(self.name, self.facts))
                    arguments = [mailbox.buffer if a is BUFFER else tag if a is TAG else a for a in arguments]
                events: list[Any] = []
                for items, group, first in call.pieces:
                    for place, axis in self._first_block:
                        arguments[place] = _OFFSET.pack(first[axis])
                    kernel = call.kernel.with_arguments(arguments)
                    after = events[-1:] or before
                    events.append(cl.enqueue_nd_range_kernel(queue, kernel, items, group, wait_for=after))
                event = events[-1]
                pending.add(event, (call, before))  # to drop a copy's event is to wait for it
                for array in call.arrays:
                    array.events[:] = [event]  # it has waited for the others
            queue.flush()
            if others:
                hold_back(others, event)
            if start:
                self.meter.record("launch", start, EventTime(events[0], event, call.context))
        except cl.Error as error:
            raise LaunchError(
                f"OpenCL device {self._backend.profile.name} refused the launch ({error}); "
                "try a smaller groupsize or ndrange, or less shared and private memory",
                kernel=self.name,
            ) from error

    def _kernel_for(self, queue: Any) -> _BuiltKernel:
        context, device = queue.context, queue.device
        key = context.int_ptr, device.int_ptr
        if (found := self._kernels.get(key)) is None:
            with compiling:
                found = self._kernels.get(key) or (self._build(context, device), context)
                self._kernels = dict([*self._kernels.items(), (key, found)][-_MOST_CONTEXTS:])
        return found[0]

    def _build(self, context: Any, device: Any) -> _BuiltKernel:
        start, backend = clock(), self._backend
        kernel = build_kernel(self._code, self.name, backend.profile, context, device)
        tables = {
            parameter: backend.resident(np.frombuffer(contents, np.uint8), context).data
            for parameter, contents in self._code.tables.items()
        }
        self.meter.record("load", start)
        return _BuiltKernel(kernel, tables)
