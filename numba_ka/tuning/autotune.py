"""Finds the fastest group size for a launch by trying each."""

from __future__ import annotations

import math
import time
import warnings
from collections.abc import Callable, Iterable, Sequence
from typing import Any, TypeVar, overload
from weakref import WeakKeyDictionary

from numba_ka.dependencies.trace import Table
from numba_ka.errors import BoundsError, LaunchError
from numba_ka.interface.base import Backend
from numba_ka.interface.compile_lock import compiling
from numba_ka.interface.geometry import default_groupsize, parse_groupsize
from numba_ka.interface.request import Request
from numba_ka.interface.torch_compile import untraced
from numba_ka.runtime import disk_table, requests
from numba_ka.runtime.kernel import GroupSize, Kernel, NDRange
from numba_ka.runtime.methods import unbound
from numba_ka.runtime.versions import roots_of
from numba_ka.testing.comparison import first_difference
from numba_ka.tuning.trial import Trial

Size = tuple[int, ...]
G = TypeVar("G", bound=GroupSize)

_LINES = ((64,), (128,), (256,), (512,), (1024,))
_TILES = ((8, 8), (16, 16), (32, 32), (8, 32), (4, 64), (1, 256))
_LEAST_ROUNDS, _MOST_ROUNDS = 3, 30
_MOST_CHOICES = 4096  # that one kernel remembers
_SECONDS = 1.0  # for all rounds, unless the least take longer

_choices: WeakKeyDictionary[Kernel, Table[int]] = WeakKeyDictionary()


@overload
def autotune(
    kernel: Kernel,
    /,
    *args: Any,
    ndrange: NDRange,
    groupsizes: Iterable[G],
    backend: str | Backend | None = None,
    **keywords: Any,
) -> G: ...
@overload
def autotune(
    kernel: Kernel,
    /,
    *args: Any,
    ndrange: NDRange,
    groupsizes: None = None,
    backend: str | Backend | None = None,
    **keywords: Any,
) -> Size: ...
@untraced
def autotune(
    kernel: Kernel,
    /,
    *args: Any,
    ndrange: NDRange,
    groupsizes: Iterable[GroupSize] | None = None,
    backend: str | Backend | None = None,
    **keywords: Any,
) -> Any:
    """The group size with which this launch is fastest. The arguments are left unchanged.

    groupsizes: those to try, of which one is returned. By default some common ones, as tuples, without
        any that changes the kernel's result. Sizes beyond the back end's limits are passed over.

    The choice is cached, by kernel, argument types and shapes, and device.
    """
    kernel, args = unbound(kernel, args)
    if not isinstance(kernel, Kernel):
        raise LaunchError(f"autotune takes a @ka.kernel, not a {type(kernel).__name__}")
    with kernel._attributing():
        _, (target, launch, _, _) = kernel._prepare(args, keywords, ndrange, 1, backend, None)
        candidates = _candidates(groupsizes, kernel, len(launch.geometry.ndrange))
        sizes = tuple(map(parse_groupsize, candidates))
        if launch.geometry.items == 0:
            return candidates[0]

        shapes = [view.shape for view in launch.arrays.values()]
        device = target.name, target.device, getattr(target, "threads", None)
        problem = repr(
            ("autotune", sizes, groupsizes is None, kernel.settings, shapes, launch.geometry, device)
        )
        choices, key = _choices.setdefault(kernel, Table(_MOST_CHOICES)), (problem, launch.specialization)
        roots = roots_of(kernel.py_func, launch.specialization.arguments)
        if match := choices.find(key, roots):
            return candidates[match.value]
        on_disk = kernel.settings.cache and requests.disk_key(
            Request(kernel.py_func, launch.specialization, problem), target
        )
        if on_disk and (found := disk_table.find(on_disk, roots)):
            choice, trace = found
        else:
            with Trial(kernel, args, keywords, ndrange, target) as trial:
                size = _fastest(trial, _usable(trial, sizes, given=groupsizes is not None))
            # The choice holds for as long as the chosen code does.
            version = kernel._versions.find(*kernel._prepare(args, keywords, ndrange, size, target, None))
            choice, trace = sizes.index(size), version.match.trace
            if on_disk:
                disk_table.add(on_disk, trace, choice)
        with compiling:
            choices.add(key, trace, choice)
        return candidates[choice]


def _candidates(groupsizes: Iterable[GroupSize] | None, kernel: Kernel, rank: int) -> Sequence[GroupSize]:
    """By default the kernel's own size comes first."""
    if groupsizes is None:
        own = kernel.settings.groupsize or default_groupsize(rank)
        common = _LINES if rank == 1 else _TILES
        return list(dict.fromkeys((1,) * (rank - len(size)) + size for size in (own, *common)))
    candidates = list(groupsizes) if isinstance(groupsizes, Iterable) else []
    if not candidates:
        raise LaunchError(f"groupsizes must list sizes to try, such as [64, 256], but is {groupsizes!r}")
    return candidates


def _usable(trial: Trial, sizes: Sequence[Size], given: bool) -> list[Size]:
    """Those that fit the device. Where the size can matter to the kernel, each is run with bounds checks."""
    kernel = trial.kernel
    checked = Kernel(kernel.py_func, kernel.settings._replace(always_checked=True))
    usable: list[Size] = []
    refusals: list[Exception] = []
    expected = None
    for size in sizes:
        is_guess = not given and size != sizes[0]
        try:
            if trial.facts(size).uses_groups or kernel.settings.full_groups:
                results = trial.results(checked, size)
                if expected is None:
                    expected = results
                elif is_guess and first_difference(expected, results) is not None:
                    continue
        except Exception as error:
            too_large = isinstance(error, LaunchError) and hasattr(error, "limit")
            if not (is_guess or (given and too_large)):
                hint = "; an array may be sized for another" if isinstance(error, BoundsError) else ""
                error.add_note(f"while autotune tried groupsize={size}{hint}")
                raise
            refusals.append(error)
        else:
            usable.append(size)
    if not usable:
        raise refusals[0]
    if not given and len(usable) == 1:
        warnings.warn(
            f"kernel {kernel.__name__!r} fails, or gives another result, with each common group size but its "
            f"own, {usable[0]}; pass groupsizes= to name those that are right for it",
            stacklevel=3,
        )
    return usable


def _fastest(trial: Trial, sizes: Sequence[Size]) -> Size:
    """The sizes take turns, so that a busy spell on the machine does not fall on one of them."""
    if len(sizes) == 1:
        return sizes[0]
    launches = {size: trial.bind(trial.kernel, size) for size in sizes}
    best = dict.fromkeys(sizes, math.inf)
    deadline = time.monotonic() + _SECONDS
    for done in range(_MOST_ROUNDS):
        if done >= _LEAST_ROUNDS and time.monotonic() > deadline:
            break
        for size, launch in launches.items():
            trial.reset()
            best[size] = min(best[size], _seconds(launch, trial.backend))
    return min(best, key=best.__getitem__)


def _seconds(launch: Callable[[], None], backend: Backend) -> float:
    start = time.perf_counter()
    launch()
    backend.synchronize()
    return time.perf_counter() - start
