"""A kernel that is loaded on a GPU."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from numba_ka.errors import LaunchError
from numba_ka.interface.base import Executable, Shortcut
from numba_ka.interface.launch import Launch, slot
from numba_ka.interface.metering import listeners
from numba_ka.ir.reports.buffer_layout import BUFFER, TAG
from numba_ka.source import caller
from numba_ka.targets.cuda import driver, launcher
from numba_ka.targets.cuda.arrays import Home, check_not_freed, default_home
from numba_ka.targets.cuda.device import Device, Mailbox
from numba_ka.targets.cuda.kernel_abi import KernelAbi, varies
from numba_ka.targets.cuda.streams import DEFAULT, refusal, stream_for
from numba_ka.targets.cuda.timing import timed
from numba_ka.targets.gpu.grid import FIRST_BLOCK
from numba_ka.targets.gpu.host_slots import host_slots

if TYPE_CHECKING:
    from numba_ka.ir.program import Facts

_MAX_DYNAMIC_SHARED_BYTES = 8  # a function's attribute


class Route(NamedTuple):
    """What a launch's arrays say about its stream."""

    homes: tuple[Home, ...]
    size: int  # their bytes
    direct: Home | None  # the only home, if there is nothing else to see to
    pooled: bool  # see `arrays.Source`


class CudaExecutable(Executable):
    """Its module stays loaded as long as its context lasts, since a captured graph may refer to it."""

    times_itself = True

    def __init__(self, device: Device, interface: KernelAbi, ptx: str, name: str, facts: Facts) -> None:
        super().__init__(name, facts)
        self.interface, self._ptx = interface, ptx
        self.fire = launcher.launcher().fire
        self.varying = [parameter for parameter in interface.parameters if varies(parameter)]
        self._fixed = [parameter for parameter in interface.parameters if not varies(parameter)]
        self.host_inputs = sorted(interface.host.inputs, key=varies) if interface.host else []
        self.compute = interface.host and host_slots(interface.host, self.host_inputs, interface.computed)
        self._tag = device.register(name, facts) if facts.reports else 0
        self._load(device)

    def _load(self, device: Device) -> None:
        interface = self.interface
        with device.current():
            module = device.load(self._ptx)
            self._function = driver.fetch("cuModuleGetFunction", module, interface.symbol.encode())
            if size := interface.dynamic_shared_bytes:
                driver.call("cuFuncSetAttribute", self._function, _MAX_DYNAMIC_SHARED_BYTES, size)
        self.device = device

    def _reload_if_closed(self) -> None:
        if self.device.closed:
            self._load(self.device.latest())

    def prefixes(self, launch: Launch, mailbox: Mailbox | None = None) -> list[bytes]:
        """For each piece of the grid, an order that lacks only the varying and the computed parameters."""
        own = {}
        if self.facts.reports:
            own = {BUFFER: (mailbox or self.device.shared_mailbox()).address, TAG: self._tag}
        fixed = b"".join([slot(p.type, own[p] if p in own else launch.value(p)) for p in self._fixed])
        interface = self.interface
        count = len(FIRST_BLOCK) + len(interface.parameters) + len(interface.computed)
        return [
            launcher.header(
                self._function, self.device.context, grid, block, interface.dynamic_shared_bytes, count
            )
            + b"".join([slot("i64", index) for index in first])
            + fixed
            for grid, block, first in interface.arrangement.pieces(launch.geometry)
        ]

    def route(self, launch: Launch) -> Route:
        spans = [view.span for view in launch.arrays.values()]
        sources = [view.owner for view in launch.arrays.values()]
        homes = tuple(dict.fromkeys(source.home for source in sources))
        pooled = all(source.pooled for source in sources)
        plain = len(homes) == 1 and not self.facts.reports
        return Route(homes, sum(high - low for low, high in spans), homes[0] if plain else None, pooled)

    def submit(self, orders: Sequence[bytes], stream: Any, route: Route, args: tuple[Any, ...]) -> int:
        homes = [home() for home in route.homes]
        fired = timed(orders, stream_for(stream, homes), self.device, self.meter) if listeners else orders
        if not self.facts.reports:
            return self.device.queue.submit(self.name, fired, stream, homes, args, route.size)
        with self.device.reporting:
            return self.device.queue.submit(self.name, fired, stream, homes, args, route.size)

    def _orders(self, launch: Launch, mailbox: Mailbox | None = None) -> list[bytes]:
        rest = launch.pack(self.varying)
        if self.compute:
            rest += self.compute(launch.pack(self.host_inputs))
        return [prefix + rest for prefix in self.prefixes(launch, mailbox)]

    def launch(self, launch: Launch) -> None:
        if launch.arrays and not any(view.owner.staged for view in launch.arrays.values()):
            self.bind(launch)()
            return
        self._reload_if_closed()
        if self.device.reopened:  # the launch may have been bound before that
            for view in launch.arrays.values():
                check_not_freed(view.owner.array)
        mailbox = self.device.borrow_mailbox(self.facts) if self.facts.reports else None
        stream = self.submit(self._orders(launch, mailbox), launch.stream, self.route(launch), ())
        self.device.queue.synchronize(stream)
        if mailbox is not None:
            self.device.unread[id(launch)] = mailbox

    def bind(self, launch: Launch) -> Callable[[], None]:
        self._reload_if_closed()
        orders, route = self._orders(launch), self.route(launch)
        args = tuple(view.owner.array for view in launch.arrays.values())
        order, home, pooled, size = orders[0], route.direct or default_home, route.pooled, route.size
        fire, device, queue, name = self.fire, self.device, self.device.queue, self.name

        def through_queue() -> None:
            if device.closed:
                raise _unbound(name)
            self.submit(orders, launch.stream, route, args)

        def directly() -> None:
            if device.closed:
                raise _unbound(name)
            if listeners:
                through_queue()
            elif stream := home():
                queue.launch(name, orders, stream, args, size)
            elif status := fire(order, DEFAULT):
                raise refusal(status, name)
            elif not pooled:
                queue.keep_on_default(args, size)

        return directly if route.direct and launch.stream is None and len(orders) == 1 else through_queue

    def shortcut(self, launch: Launch) -> Shortcut | None:
        from numba_ka.targets.cuda.fast_path import make_shortcut

        return make_shortcut(self, launch)


def _unbound(kernel: str) -> LaunchError:
    return LaunchError(
        "cuda.close() has freed the arrays that this launch was bound to; make new ones, and bind it again",
        kernel=kernel,
        location=caller(),
    )
