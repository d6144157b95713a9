"""Turns what the checker found into an exception that says where, who, what and how to mend it."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from numba_ka import errors
from numba_ka.errors import KernelError, format_location, user_frames
from numba_ka.interface.launch import Launch, Path
from numba_ka.ir.reports.sites import item_text
from numba_ka.source import Location
from numba_ka.targets.debug.elements import Element, element_at
from numba_ka.targets.debug.native import records
from numba_ka.targets.debug.shadow import Shadow
from numba_ka.targets.debug.tables import Place

_KINDS = ("read", "write", "atomic read", "atomic write")
_VERBS = ("reads", "writes", "atomically reads", "atomically updates")

_REMEDIES = {
    "barrier": "Put ka.synchronize() between the two accesses, where all items of the group reach it.",
    "one line": (
        "Give each item an element of its own, or use ka.atomic. If one item should go first, put "
        "ka.synchronize() between them: read into a local, synchronize, then write."
    ),
    "groups": (
        "ka.synchronize() does not order different groups. Write to a separate array or give each item an "
        "element of its own, use ka.atomic, or split the kernel into two launches."
    ),
    "publishing": "To publish data, write it, call ka.fence(), then do the atomic that the reader tests.",
    "atomic": "An atomic is safe only against other atomics.",
    "overlap": "These two arguments overlap in memory: pass a copy of one if they should not.",
    "shared": "Shared memory starts with arbitrary contents in each group: write it, then ka.synchronize().",
    "private": "A private array starts with arbitrary contents: write each element before reading it.",
    "partial": (
        "This group is partial, and its items outside ndrange do not run: read only what the others wrote, "
        "or use full_groups=True and let them write a neutral value."
    ),
    "bounds": "Test the index against the array's shape first, or correct ndrange or the array's size.",
    "full groups": "With full_groups=True, ndrange is rounded up, so the kernel must guard its own accesses.",
}


@dataclass(frozen=True)
class Access:
    """One side of a race. Positions have one entry an axis."""

    kind: str  # "read", "write", "atomic read" or "atomic write"
    array: str
    index: tuple[int, ...]
    shape: tuple[int, ...]
    item: tuple[int, ...]
    group: tuple[int, ...]
    local: tuple[int, ...]
    location: Location


@dataclass(frozen=True)
class _Stamp:
    kind: int
    place: Place
    item: tuple[int, ...]
    group: tuple[int, ...]
    local: tuple[int, ...]

    @property
    def who(self) -> str:
        return f"item {item_text(self.item)} (local {item_text(self.local)} of group {item_text(self.group)})"

    @property
    def fields(self) -> dict[str, Any]:
        location = user_frames(self.place.location)
        return {"location": location, "item": self.item, "group": self.group, "local": self.local}


def _unravel(linear: int, shape: tuple[int, ...]) -> tuple[int, ...]:
    return tuple(map(int, np.unravel_index(linear, shape)))


def _element_fields(element: Element) -> dict[str, Any]:
    return {"array": element.array, "index": element.position, "shape": element.shape}


class Findings:
    def __init__(self, kernel: str, names: Mapping[Path, str], launch: Launch, shadow: Shadow) -> None:
        self.kernel = kernel
        self.names = names
        self.launch = launch
        self.shadow = shadow
        self.run = shadow.run

    def error(self) -> KernelError:
        """For the run's fault, or else its suspect."""
        describe = {
            records.RACE: self._race,
            records.UNINITIALIZED: self._uninitialized,
            records.ABSENT_LANE: self._absent_lane,
            records.OUTSIDE: self._outside,
            records.WAITING: self._waiting,
            records.EXHAUSTED: self._exhausted,
        }
        return self.complete(describe[self.run.fault or records.UNINITIALIZED]())

    def complete(self, error: KernelError) -> KernelError:
        """Add what the kernel's own reports do not know."""
        error.kernel = self.kernel
        fields, geometry = vars(error), self.launch.geometry
        if "item" in fields and "group" not in fields:
            axes = zip(error.item, geometry.starts, geometry.groupsize, strict=True)
            pairs = [divmod(index - start, size) for index, start, size in axes]
            fields["group"], fields["local"] = zip(*pairs, strict=True)
            if isinstance(error, errors.BoundsError):
                remedy = _REMEDIES["full groups" if self.launch.full_groups else "bounds"]
                error.message += (
                    f" (local {item_text(error.local)} of group {item_text(error.group)}).\n{remedy}"
                )
        if self.run.backward:
            error.add_note("This happens when the last group runs first. Groups may run in any order.")
        error.args = (error.message,)
        return error

    def _stamp(self, stamp: int) -> _Stamp:
        geometry = self.launch.geometry
        turn = int(np.searchsorted(self.shadow.group_times[: self.run.groups_begun], stamp, "right")) - 1
        group = _unravel(geometry.groups - 1 - turn if self.run.backward else turn, geometry.num_groups)
        local = _unravel(stamp >> records.LOCAL_SHIFT & records.LOCAL_MASK, geometry.groupsize)
        axes = zip(geometry.starts, group, geometry.groupsize, local, strict=True)
        item = tuple(start + outer * size + inner for start, outer, size, inner in axes)
        place = self.shadow.tables.places[(stamp >> records.SITE_SHIFT) % records.MAX_SITES]
        return _Stamp(stamp & records.KIND_MASK, place, item, group, local)

    def _name(self, number: int) -> str:
        root = self.shadow.tables.roots[number]
        return self.names.get(root.path, root.name)

    def _element(self, *candidates: int) -> Element:
        """The faulty byte's element in the first of these roots that holds it, or else in the fault's own."""
        roots, views, own = self.shadow.tables.roots, self.shadow.views, self.run.fault_root
        address = views[own].address + self.run.fault_offset
        if own not in candidates:
            for number in candidates:
                are_global = roots[number].space == roots[own].space == "global"
                if are_global and (found := element_at(self._name(number), views[number], address)):
                    return found
        name = self._name(own)
        return element_at(name, views[own], address) or Element(name, (), views[own].shape, "")

    def _race(self) -> KernelError:
        stamps = [self._stamp(self.run.fault_detail), self._stamp(self.run.fault_stamp)]
        elements = [self._element(*stamps[0].place.roots), self._element()]
        space = self.shadow.tables.roots[self.run.fault_root].space
        first, second = accesses = [
            Access(_KINDS[stamp.kind], **_element_fields(element), **stamp.fields)
            for stamp, element in zip(stamps, elements, strict=True)
        ]
        lines = [
            f"data race on `{elements[1]}`, in a {space} array of shape {second.shape}.",
            *(_REMEDIES[key] for key in self._race_remedies(first, second)),
            f"With nothing to order them, {stamps[0].who} {_VERBS[stamps[0].kind]} `{elements[0]}` at",
            format_location(first.location),
            f"and {stamps[1].who} {_VERBS[stamps[1].kind]} `{elements[1]}` at",
        ]
        return errors.RaceError(
            "\n".join(lines),
            space=space,
            accesses=tuple(accesses),
            **_element_fields(elements[1]),
            **stamps[1].fields,
        )

    def _race_remedies(self, first: Access, second: Access) -> list[str]:
        apart = first.group != second.group
        one_line = [frame[:2] for frame in first.location] == [frame[:2] for frame in second.location]
        applies = {
            "overlap": first.array != second.array,
            "atomic": "atomic" in first.kind + second.kind,
            "barrier": not apart and not one_line,
            "one line": not apart and one_line,
            "groups": apart,
            "publishing": apart
            and any(root.kinds >> records.ATOMIC_READ for root in self.shadow.tables.roots),
        }
        return [key for key, holds in applies.items() if holds]

    def _uninitialized(self) -> KernelError:
        stamp, element = self._stamp(self.run.fault_stamp), self._element()
        space, geometry = self.shadow.tables.roots[self.run.fault_root].space, self.launch.geometry
        axes = zip(stamp.group, geometry.groupsize, geometry.ndrange, strict=True)
        is_partial = space == "shared" and any((outer + 1) * size > extent for outer, size, extent in axes)
        return errors.UninitializedError(
            f"{stamp.who} {_VERBS[stamp.kind]} `{element}`, in a {space} array of shape {element.shape}, "
            f"but nothing has written it.\n{_REMEDIES['partial' if is_partial else space]}",
            space=space,
            **_element_fields(element),
            **stamp.fields,
        )

    def _absent_lane(self) -> KernelError:
        stamp = self._stamp(self.run.fault_stamp)
        shuffle = user_frames(self.shadow.tables.places[self.run.fault_detail].location)
        return errors.UninitializedError(
            "a value from an absent lane is used: one beyond the subgroup, the group or ndrange, or whose "
            "item has returned or is in another branch.\n"
            "Use a shuffle's result only where its source lane is running.\n"
            f"The shuffle is at\n{format_location(shuffle)}\n"
            f"and {stamp.who} {stamp.place.action} the value at",
            shuffle=shuffle,
            **stamp.fields,
        )

    def _outside(self) -> KernelError:
        stamp, number = self._stamp(self.run.fault_stamp), self.run.fault_root
        name, shape = self._name(number), self.shadow.views[number].shape
        return errors.BoundsError(
            f"{stamp.who} {_VERBS[stamp.kind]} memory at byte {self.run.fault_offset} of `{name}`, whose "
            f"shape is {shape}, outside its elements.\n{_REMEDIES['bounds']}",
            array=name,
            shape=shape,
            **stamp.fields,
        )

    def _waiting(self) -> KernelError:
        stamp = self._stamp(self.run.fault_stamp)
        element = self._element() if self.run.fault_root else Element("...", (), (), "")
        return KernelError(
            f"{stamp.who} seems to wait for another item to change `{element}`: its group has polled "
            f"{self.run.poll_limit:,} times.\nItems and groups run in any order, so that may never happen. "
            "Wait with ka.synchronize() within a group, and split the kernel into two launches otherwise.",
            fault="waiting",
            **_element_fields(element),
            **stamp.fields,
        )

    def _exhausted(self) -> KernelError:
        return KernelError("the checker has no room left to follow this launch; debug with a smaller ndrange")
