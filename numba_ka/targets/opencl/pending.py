"""The launches that a device has not been seen to finish, and what they have to report."""

from __future__ import annotations

import threading
from collections import deque
from typing import TYPE_CHECKING, Any, NamedTuple

import pyopencl as cl

from numba_ka.errors import LaunchError
from numba_ka.targets.gpu import report_buffer

if TYPE_CHECKING:
    from numba_ka.ir.program import Facts


class _Key(NamedTuple):
    thread: int | None  # that of a blocking launch, which alone may take its reports
    queue: int
    prints: bool


class Mailbox(report_buffer.Mailbox):
    """One report buffer, shared by the launches on one queue between two waits."""

    def __init__(self, queue: Any, capacity: int) -> None:
        super().__init__(capacity)
        self.queue, self.context = queue, queue.context
        self.buffer = cl.Buffer(self.context, cl.mem_flags.READ_WRITE, self.size)
        self.clear()
        self.kernels: dict[int, tuple[str, Facts]] = {}
        self._tags: dict[int, int] = {}

    def tag(self, name: str, facts: Facts) -> int:
        tag = self._tags.setdefault(id(facts), len(self._tags))
        self.kernels[tag] = name, facts
        return tag

    def write(self, cells: report_buffer.Cells) -> None:
        self.cleared = cl.enqueue_copy(self.queue, self.buffer, cells, is_blocking=False)

    def read(self, cells: report_buffer.Cells) -> None:
        cl.enqueue_copy(self.queue, cells, self.buffer, wait_for=[self.cleared])


class Pending:
    """Hold `lock` from `mailbox` until `add`, so that no mailbox is read while a launch may still fill it."""

    def __init__(self, device: str) -> None:
        self.lock = threading.RLock()
        self._device = device
        self._running: deque[tuple[Any, Any]] = deque()
        self._mailboxes: dict[_Key, Mailbox] = {}

    def mailbox(self, queue: Any, facts: Facts, blocking: bool) -> Mailbox:
        prints = report_buffer.prints(facts)
        key = _Key(threading.get_ident() if blocking else None, queue.int_ptr, prints)
        if key not in self._mailboxes:
            self._mailboxes[key] = Mailbox(queue, report_buffer.capacity_for(facts))
        return self._mailboxes[key]

    def add(self, event: Any, keep_alive: Any) -> None:
        while self._running and is_complete(self._running[0][0]):
            self._running.popleft()
        self._running.append((event, keep_alive))

    def wait(self) -> None:
        """Wait for all launches, print their lines and raise the first error."""
        thread = threading.get_ident()
        with self.lock:
            running = list(self._running)
            keys = [key for key in self._mailboxes if key.thread in (None, thread)]
            taken = {key: self._mailboxes.pop(key) for key in keys}
        try:
            for event, _ in running:
                event.wait()
            collected = [(mailbox.collect(), mailbox.kernels) for mailbox in taken.values()]
        except cl.Error as error:
            raise LaunchError(f"a launch failed on OpenCL device {self._device}: {error}") from error
        except BaseException:  # such as Ctrl-C: the next wait delivers
            with self.lock:
                self._mailboxes.update({_Key(None, id(box), False): box for box in taken.values()})
            raise
        finally:
            with self.lock:
                self._running = deque(item for item in self._running if not has_ended(item[0]))
        errors = []
        for cells, kernels in collected:
            try:
                if cells is not None:
                    report_buffer.deliver_collected(cells, kernels)
            except Exception as error:
                errors.append(error)
        if errors:
            raise errors[0]


def is_complete(event: Any) -> bool:
    return bool(event.command_execution_status == cl.command_execution_status.COMPLETE)


def has_ended(event: Any) -> bool:
    """A failure is a negative status."""
    return bool(event.command_execution_status <= cl.command_execution_status.COMPLETE)
