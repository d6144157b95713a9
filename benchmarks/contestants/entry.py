"""What the timing code needs from a contestant."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from benchmarks.application import Application
from benchmarks.c_dialects import xyz
from benchmarks.case import Case
from benchmarks.problem import Problem, whole_groups

Launch = Callable[[], object]
Shape = tuple[int, ...]


class Missing(Exception):
    """A contestant cannot run on this machine. The message says what to install."""


def wall_time(launch: Launch) -> float:
    start = time.perf_counter()
    launch()
    return time.perf_counter() - start


@dataclass(frozen=True)
class Entry:
    """One contestant, ready to run one problem on data that already lies in its memory."""

    variants: dict[str, Launch]
    """Launches that do the same work, by a label such as a group size. The fastest one counts."""
    poison: Callable[[], None]
    check: Callable[[], None]
    device: str
    timer: Callable[[Launch], float] = wall_time


def poison_in_place(problem: Problem, args: Sequence[Any]) -> None:
    for output, array in problem.outputs(args):
        array.fill(output.initial)


def c_arguments(problem: Problem, args: Sequence[Any]) -> list[Any]:
    return [np.int32(arg) if isinstance(arg, int) else arg for arg in (*args, *problem.extents)]


def geometries(
    case: Case | Application, problem: Problem, shapes: Sequence[Shape]
) -> Iterator[tuple[str, Shape, Shape]]:
    """A label, the number of groups and the group's shape, both in C's axis order, for each try of a peer.

    Where the kernel leaves the shape open, only `shapes` that tile the problem exactly are tried,
    so that the peer pays for no edge test.
    """
    items = np.array(problem.items)
    exact = [shape for shape in shapes if len(shape) == items.size and not (items % shape).any()]
    for shape in [case.groupsize] if case.groupsize else exact:
        groups = tuple(map(whole_groups, problem.items, shape))
        yield "x".join(map(str, shape)), xyz(groups), xyz(shape)
