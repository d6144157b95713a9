"""One GPU: its context, its memory, and the buffers in which kernels report."""

from __future__ import annotations

import atexit
import os
import threading
from contextlib import suppress
from typing import TYPE_CHECKING, Any

import numpy as np

from numba_ka.errors import LaunchError
from numba_ka.interface.arrays import c_strides
from numba_ka.targets.cuda import driver, toolkit
from numba_ka.targets.cuda.streams import Queue
from numba_ka.targets.gpu import report_buffer

if TYPE_CHECKING:
    from numba_ka.ir.program import Facts

HostArray = np.ndarray[Any, Any]


class Device:
    """It lasts until numba.cuda resets the context, as `cuda.close()` does. A successor then takes over."""

    def __init__(self, index: int, capability: int, predecessor: Device | None = None) -> None:
        self.index, self._capability = index, capability
        self.closed, self.reopened = False, predecessor is not None
        self._successor: Device | None = None
        # Retaining it is what revives a context that has been reset.
        self.context = driver.fetch("cuDevicePrimaryCtxRetain", index)
        before = driver.fetch("cuCtxGetCurrent")
        owner = toolkit.primary_context(index)
        if before:  # numba.cuda drops another device's context, and with it the user's current device
            driver.call("cuCtxSetCurrent", before)
        self.queue = Queue(self.context, driver.fetch("cuDeviceTotalMem_v2", index))
        with self.current():
            self._copy_stream = driver.fetch("cuStreamCreate", driver.NON_BLOCKING)
        # Held while a reporting kernel is launched, and while its reports are collected.
        self.reporting = threading.RLock()
        self._reporters: dict[int, tuple[str, Facts]] = predecessor._reporters if predecessor else {}
        self._rescued: list[report_buffer.Cells] = predecessor._rescued if predecessor else []
        self._mailbox: Mailbox | None = None
        self._spare_mailboxes: list[Mailbox] = []
        self.unread: dict[int, Mailbox] = {}  # by the id of a blocking launch, until it is waited for
        toolkit.on_reset(owner, self._close)

    def _close(self) -> None:
        """Save the reports that nobody has waited for. They are delivered at the next wait."""
        self.closed = True
        with self.reporting, suppress(LaunchError):  # a context is often closed because a kernel has crashed
            self.queue.synchronize()
            if self._mailbox is not None and (cells := self._mailbox.take()) is not None:
                self._rescued.append(cells)
            with self.current():
                for mailbox in filter(None, (self._mailbox, *self._spare_mailboxes)):
                    driver.call("cuMemFree_v2", mailbox.address)

    def latest(self) -> Device:
        """This, or if it is closed, the same GPU opened again."""
        device = self
        while device.closed:
            with device.reporting:
                if device._successor is None:
                    device._successor = Device(self.index, self._capability, device)
            device = device._successor
        return device

    def current(self) -> driver.Working:
        return driver.Working(self.context)

    def load(self, ptx: str) -> int:
        """A module. The driver's assembler knows that a kernel is a whole program, which saves registers."""
        try:
            return driver.fetch("cuModuleLoadData", ptx.encode())
        except LaunchError:  # a driver may come without an assembler, and the linker explains its refusals
            return driver.fetch("cuModuleLoadData", toolkit.assemble(ptx, self._capability))

    def allocate(self, shape: tuple[int, ...], dtype: np.dtype[Any], strides: tuple[int, ...] = ()) -> Any:
        """A numba.cuda array."""
        strides = strides or c_strides(shape, dtype.itemsize)
        with self.current():
            try:
                return toolkit.new_array(shape, strides, dtype)
            except LaunchError:
                self.queue.synchronize()  # launches in flight may be all that keeps some arrays alive
                return toolkit.new_array(shape, strides, dtype)

    def write(self, address: int, data: HostArray) -> None:
        """Copy contiguous host memory to the device, and wait for that alone."""
        self._copy("cuMemcpyHtoDAsync_v2", address, data.ctypes.data, data.nbytes)

    def read(self, address: int, data: HostArray) -> HostArray:
        self._copy("cuMemcpyDtoHAsync_v2", data.ctypes.data, address, data.nbytes)
        return data

    def _copy(self, function: str, destination: int, source: int, size: int) -> None:
        if size:
            with self.current():
                driver.call(function, destination, source, size, self._copy_stream)
                driver.call("cuStreamSynchronize", self._copy_stream)

    def register(self, name: str, facts: Facts) -> int:
        """The tag by which a kernel's reports will be known."""
        with self.reporting:
            self._reporters[len(self._reporters)] = name, facts
            return len(self._reporters) - 1

    def shared_mailbox(self) -> Mailbox:
        """The one for all asynchronous launches. It never moves, so a captured launch can refer to it."""
        with self.reporting:
            if self._mailbox is None:
                self._mailbox = Mailbox(self, report_buffer.line_capacity())
                atexit.register(self._deliver_at_exit, os.getpid())
            return self._mailbox

    def _deliver_at_exit(self, process: int) -> None:
        """An error that nobody waited for is still shown."""
        if process == os.getpid():
            self.synchronize()

    def borrow_mailbox(self, facts: Facts) -> Mailbox:
        """For a launch that blocks, which must get its own error and no other thread's."""
        capacity = report_buffer.capacity_for(facts)
        with self.reporting:
            for mailbox in self._spare_mailboxes:
                if mailbox.capacity == capacity:
                    self._spare_mailboxes.remove(mailbox)
                    return mailbox
        return Mailbox(self, capacity)

    def return_mailbox(self, mailbox: Mailbox) -> None:
        """Deliver what its launch, which has finished, reported."""
        cells = mailbox.take()
        self._spare_mailboxes.append(mailbox)
        self._deliver(cells)

    def synchronize(self) -> None:
        while self._rescued:
            self._deliver(self._rescued.pop(0))
        if self.closed:
            return
        self.queue.synchronize()
        if self._mailbox is not None:
            with self.reporting:
                self.queue.synchronize()  # another thread may have launched meanwhile
                cells = self._mailbox.take()
            self._deliver(cells)

    def _deliver(self, cells: report_buffer.Cells | None) -> None:
        if cells is not None:
            report_buffer.deliver_collected(cells, self._reporters)


class Mailbox(report_buffer.Mailbox):
    def __init__(self, device: Device, capacity: int) -> None:
        super().__init__(capacity)
        self._device = device
        with device.current():  # numba.cuda would free its own memory before a reset lets us read it
            self.address = driver.fetch("cuMemAlloc_v2", self.size)
        self.clear()

    def write(self, cells: report_buffer.Cells) -> None:
        self._device.write(self.address, cells)

    def read(self, cells: report_buffer.Cells) -> None:
        self._device.read(self.address, cells)
