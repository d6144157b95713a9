"""Runs a launch: groups in order, and within each the items in order, from one barrier to the next."""

from __future__ import annotations

import contextvars
import itertools
import operator
import sys
from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from greenlet import getcurrent, greenlet

from numba_ka.errors import KernelError
from numba_ka.interface import cuda_terms
from numba_ka.interface.barrier_error import divergence_error
from numba_ka.interface.launch import Launch
from numba_ka.ir.reports.sites import item_text
from numba_ka.language._stub import interpreter, public_name
from numba_ka.language.position import Scope
from numba_ka.specialization import argument_parameters
from numba_ka.targets.python import tracing
from numba_ka.targets.python.script import Chain, Script

if TYPE_CHECKING:
    from numpy.typing import NDArray

Position = tuple[int, ...]
_UNWRITTEN = 0xFF  # memory that nothing has written reads as nan or -1


def _shuffle(offers: dict[int, Any], lane: int) -> Any:
    value, source = offers[lane]
    return offers.get(source, (value,))[0]


def _ballot(offers: dict[int, Any], lane: int) -> int:
    bits = sum(offer[0] << other for other, offer in offers.items())
    return bits - (bits >> 63 << 64)


# What a lane gets when its subgroup has met, given the operands of each running lane.
_EXCHANGES: dict[str, Callable[[dict[int, Any], int], Any]] = {
    "subgroup_barrier": lambda offers, lane: None,
    "shuffle": _shuffle,
    "ballot": _ballot,
}


class Values(list[Any]):
    """The intermediate values of one call, which a debugger lists as `__ka__`. The first is the item."""

    __slots__ = ()

    def __repr__(self) -> str:
        item = self[0]
        if cuda_terms.apply_to(item.owner.launch.specialization):
            return f"<{cuda_terms.thread_text(item.global_id, item.group_id, item.local_id)}>"
        return f"<item {item_text(item.indices(Scope.Global))}>"


def _row_major(position: Position, extents: Sequence[int]) -> int:
    linear = 0
    for place, extent in zip(position, extents, strict=True):
        linear = linear * extent + place
    return linear


class Item(greenlet):
    """One work-item. Its attributes are named after the primitives that read them."""

    def __init__(self, owner: _Run, group_id: Position, local_id: Position, shared: dict[Any, Any]) -> None:
        super().__init__()
        self.gr_context = owner.context
        self.owner = owner
        self.ndrange, self.range_start, self.groupsize, self.num_groups = owner.launch.geometry
        self.group_id, self.local_id = group_id, local_id
        self.launch_word = owner.words
        self.global_id = tuple(map(operator.add, map(operator.mul, group_id, self.groupsize), local_id))
        self.local_index = _row_major(local_id, self.groupsize)
        self.subgroup, self.lane = divmod(self.local_index, owner.launch.specialization.traits.subgroup_size)
        self.memory: dict[str, Any] = {"shared": shared, "private": {}, "global": owner}
        self.running_rank = self.running_count = 0
        self.passed: Any = None  # to or from a function of the user's, whose own parameters are for show
        self.meeting: tuple[str, Chain] = ("", ())
        self.offer: tuple[Any, ...] = ()
        self.reply: Any = None

    def run(self) -> None:
        if self.owner.script.parameters is not None:
            self.owner.function(self, (), *self.owner.words)
            return
        self.passed = Values((self, (), *self.owner.words))
        tracing.traced(self.owner.function, self.owner.launch.args)

    def meet(self, primitive: str, chain: Chain, *offer: Any) -> Any:
        """Wait for the rest of the group or subgroup."""
        self.meeting, self.offer = (primitive, chain), offer
        self.parent.switch()
        tracing.rejoin()
        return self.reply

    def allocate(self, space: str, site: Hashable, size: int) -> int:
        blocks: dict[Any, tuple[int, NDArray[Any]]] = self.memory[space]
        if (site, size) not in blocks:
            block = np.full(size, _UNWRITTEN, np.uint8)
            blocks[site, size] = block.ctypes.data, block
        return blocks[site, size][0]

    def allocate_fresh(self, size: int) -> int:
        """It lasts as long as the item, since a pointer to it is only a number."""
        return self.allocate("private", object(), size)

    def report(self, site: Any, chain: Chain, *words: int) -> BaseException | None:
        """Print a line at once, or give the exception to raise."""
        if site.fatal:
            script = self.owner.script
            self.owner.fault = site.exception(words, script.name, script.location(chain))
            return self.owner.fault
        if sys.stdout is not None:
            sys.stdout.write(site.text(words))
        return None

    def index(self, scope: Scope = Scope.Global) -> int:
        if scope is Scope.Global:
            return _row_major(self.global_id, self.ndrange)
        return self.local_index if scope is Scope.Local else _row_major(self.group_id, self.num_groups)

    def indices(self, scope: Scope = Scope.Global) -> Position:
        if scope is Scope.Global:
            return tuple(map(operator.add, self.global_id, self.range_start))
        return self.local_id if scope is Scope.Local else self.group_id


_QUERIES: dict[str, Callable[..., Any]] = {
    "ka.index": Item.index,
    "ka.indices": Item.indices,
    **{f"ka.{name}": operator.attrgetter(name) for name in ("ndrange", "groupsize", "num_groups")},
    "ka.subgroup.size": operator.attrgetter("owner.launch.specialization.traits.subgroup_size"),
    "ka.subgroup.index": operator.attrgetter("subgroup"),
    "ka.subgroup.lane": operator.attrgetter("lane"),
}


def _answer_prompt(intrinsic: Any, args: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
    """An intrinsic that a debugger evaluates, at its prompt or in a breakpoint's condition."""
    name = public_name(intrinsic)
    if name not in _QUERIES:
        raise KernelError(f"{name}() cannot be called from a debugger. These can: {', '.join(_QUERIES)}.")
    return _QUERIES[name](getcurrent(), *args, **keywords)


def run_launch(script: Script, launch: Launch) -> None:
    pause, resume = tracing.switches()
    support = {"pause": pause, "resume": resume, "traced": tracing.traced}
    with script.linked({**support, "current": getcurrent, "Values": Values}) as function:
        run = _Run(script, launch, function)
        try:
            pause()
            run.run_groups()
        except BaseException as error:
            if error is run.fault:
                error.__traceback__ = tracing.users_only(error.__traceback__)
            raise
        finally:
            run.fault = None
            tracing.return_to_host()
            resume()


class _Run:
    """One launch, whose own code runs with tracing paused."""

    def __init__(self, script: Script, launch: Launch, function: Callable[..., None]) -> None:
        self.script = script
        self.launch = launch
        self.function = function
        self.fault: BaseException | None = None
        parameters = script.parameters or argument_parameters(launch.specialization.arguments)
        self.words = [_signed(launch.value(parameter), parameter.type) for parameter in parameters]
        with np.errstate(all="ignore"):
            self.context = contextvars.copy_context()
        self.context.run(interpreter.set, _answer_prompt)

    def run_groups(self) -> None:
        for group_id in _positions(self.launch.geometry.num_groups):
            shared: dict[Any, Any] = {}
            items = [Item(self, group_id, local_id, shared) for local_id in self._present(group_id)]
            try:
                self._run_group(items)
            finally:
                for item in filter(None, items):  # those that a fault has left waiting
                    item.throw()

    def _present(self, group_id: Position) -> Iterator[Position]:
        geometry = self.launch.geometry
        axes = zip(group_id, geometry.groupsize, geometry.ndrange, strict=True)
        return _positions([min(size, extent - group * size) for group, size, extent in axes])

    def _run_group(self, running: list[Item]) -> None:
        while running:
            subgroups = itertools.groupby(running, operator.attrgetter("subgroup"))
            running = [item for _, lanes in subgroups for item in self._run_to_barrier(list(lanes))]
            self._check_together(running)
            for rank, item in enumerate(running):
                item.running_rank, item.running_count = rank, len(running)

    def _run_to_barrier(self, lanes: list[Item]) -> list[Item]:
        """Gives the items of a subgroup that have not ended."""
        # In numba.cuda, a mask lets part of a warp meet while the rest waits at the block's barrier.
        has_masks = cuda_terms.apply_to(self.launch.specialization)
        released = lanes
        while True:
            for item in released:
                item.switch()
            lanes = list(filter(None, lanes))
            released = [item for item in lanes if item.meeting[0] != "barrier"]
            if not released:
                return lanes
            self._check_together(released if has_masks else lanes)
            offers = {item.lane: item.offer for item in released}
            for item in released:
                item.reply = _EXCHANGES[item.meeting[0]](offers, item.lane)

    def _check_together(self, items: list[Item]) -> None:
        for other in items:
            if other.meeting != items[0].meeting:
                first, second = (self.script.location(item.meeting[1]) for item in (items[0], other))
                places = items[0].local_index, other.local_index
                self.fault = divergence_error(
                    self.script.name, other.index(Scope.Group), places, (first, second)
                )
                other.throw(self.fault)


def _positions(extents: Sequence[int]) -> Iterator[Position]:
    """In row-major order, without listing an axis in memory."""
    if not extents:
        return iter([()])
    return ((first, *rest) for first in range(extents[0]) for rest in _positions(extents[1:]))


def _signed(value: Any, llvm_type: str) -> Any:
    if not llvm_type.startswith("i"):
        return float(np.float32(value)) if llvm_type == "float" else value
    half = 1 << int(llvm_type[1:]) - 1
    return (value + half) % (2 * half) - half
