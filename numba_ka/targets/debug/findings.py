"""Turns what the checker found into an exception that says where, who, what and how to mend it."""

from __future__ import annotations

import os
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from numba_ka import errors
from numba_ka.errors import KernelError, format_location, user_frames
from numba_ka.interface import cuda_terms
from numba_ka.interface.launch import Launch
from numba_ka.ir.reports.sites import item_text
from numba_ka.source import Location, caller
from numba_ka.targets.debug.elements import Element, element_at
from numba_ka.targets.debug.native import records
from numba_ka.targets.debug.shadow import Shadow
from numba_ka.targets.debug.summary import Finding, Summary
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
    "global": (
        "A new device array starts with arbitrary contents: fill it first. If another item is meant to write "
        "the element first, nothing makes it do so."
    ),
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

    @property
    def block(self) -> tuple[int, ...]:
        """The group as `blockIdx`: (x, y, z)."""
        return cuda_terms.xyz(self.group)

    @property
    def thread(self) -> tuple[int, ...]:
        """The local position as `threadIdx`."""
        return cuda_terms.xyz(self.local)


class _Fault(NamedTuple):
    stamp: int
    detail: int  # the other stamp of a race, or the site of a shuffle
    root: int
    offset: int


@dataclass(frozen=True)
class _Stamp:
    kind: int
    place: Place
    item: tuple[int, ...]
    group: tuple[int, ...]
    local: tuple[int, ...]
    who: str

    @property
    def fields(self) -> dict[str, Any]:
        location = user_frames(self.place.location)
        return {"location": location, "item": self.item, "group": self.group, "local": self.local}


def _unravel(linear: int, shape: tuple[int, ...]) -> tuple[int, ...]:
    return tuple(map(int, np.unravel_index(linear, shape)))


def _element_fields(element: Element) -> dict[str, Any]:
    return {"array": element.array, "index": element.position, "shape": element.shape}


def _launch_text() -> str:
    test = os.environ.get("PYTEST_CURRENT_TEST", "").rpartition(" ")[0]
    return f"in the launch{f' of {test}' if test else ''} at\n{format_location(caller())}"


class Findings:
    def __init__(self, kernel: str, launch: Launch, shadow: Shadow) -> None:
        self.kernel = kernel
        self.launch = launch
        self.shadow = shadow
        self.run = shadow.run
        self.is_cuda = cuda_terms.apply_to(launch.specialization)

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
        run = self.run
        fault = _Fault(run.fault_stamp, run.fault_detail, run.fault_root, run.fault_offset)
        return self.complete(describe[run.fault or records.UNINITIALIZED](fault))

    def add_to(self, summary: Summary) -> None:
        """What has not ended the launch. A pass in the opposite order adds only new lines."""
        tallies = list(self.shadow.tallies())[::-1]
        raced = {
            (self._stamp(stamp).place.line, tally.tally_root)
            for tally in tallies
            for stamp in (tally.tally_stamp, tally.tally_other)
            if tally.tally_other
        }
        known = {finding.lines for finding in summary.findings}
        for tally in tallies:
            # A read that comes too early is a race, and its lack of a value says no more.
            is_early = (self._stamp(tally.tally_stamp).place.line, tally.tally_root) in raced
            if (tally.tally_other or not is_early) and (finding := self._finding(tally)).lines not in known:
                summary.add(finding, same_launch=True)
        if not self.run.backward:
            summary.waived += self.run.waived_count

    def _finding(self, tally: records.Tally) -> Finding:
        fault = _Fault(tally.tally_stamp, tally.tally_other, tally.tally_root, tally.tally_offset)
        error = self.complete(self._race(fault) if fault.detail else self._uninitialized(fault))
        return Finding(
            fault="race" if fault.detail else "uninitialized",
            lines=tuple(sorted(self._stamp(stamp).place.line for stamp in fault[:2] if stamp)),
            arrays=(error.array,),
            count=tally.tally_count,
            launches=1,
            same_value=not tally.differs,
            example="\n".join([str(error), *getattr(error, "__notes__", ()), _launch_text()]),
        )

    def _say(self, text: str) -> str:
        """In the words of the kernel's author. `text` quotes none of their names."""
        return cuda_terms.translate(text) if self.is_cuda else text

    def _bounds_remedy(self) -> str:
        if self.is_cuda:
            return cuda_terms.GUARD_REMEDY
        return _REMEDIES["full groups" if self.launch.full_groups else "bounds"]

    def complete(self, error: KernelError) -> KernelError:
        """Add what the kernel's own reports do not know."""
        error.kernel = self.kernel
        fields, geometry = vars(error), self.launch.geometry
        if "item" in fields and "group" not in fields:
            axes = zip(error.item, geometry.starts, geometry.groupsize, strict=True)
            pairs = [divmod(index - start, size) for index, start, size in axes]
            fields["group"], fields["local"] = zip(*pairs, strict=True)
            if isinstance(error, errors.BoundsError) and not self.is_cuda:  # whose launch has its own words
                remedy = self._bounds_remedy()
                error.message += (
                    f" (local {item_text(error.local)} of group {item_text(error.group)}).\n{remedy}"
                )
        if self.run.backward:
            error.add_note(
                self._say("This happens when the last group runs first. Groups may run in any order.")
            )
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
        who = f"item {item_text(item)} (local {item_text(local)} of group {item_text(group)})"
        if self.is_cuda:
            who = cuda_terms.thread_text(item, group, local)
        return _Stamp(stamp & records.KIND_MASK, place, item, group, local, who)

    def _element(self, fault: _Fault, *candidates: int) -> Element:
        """The faulty byte's element in the first of these roots that holds it, or else in the fault's own."""
        roots, views, own = self.shadow.tables.roots, self.shadow.views, fault.root
        address = views[own].address + fault.offset
        if own not in candidates:
            for number in candidates:
                are_global = roots[number].space == roots[own].space == "global"
                if are_global and (found := element_at(self.shadow.names[number], views[number], address)):
                    return found
        name = self.shadow.names[own]
        return element_at(name, views[own], address) or Element(name, (), views[own].shape, "")

    def _race(self, fault: _Fault) -> KernelError:
        stamps = [self._stamp(fault.detail), self._stamp(fault.stamp)]
        elements = [self._element(fault, *stamps[0].place.roots), self._element(fault)]
        space = self.shadow.tables.roots[fault.root].space
        first, second = accesses = [
            Access(_KINDS[stamp.kind], **_element_fields(element), **stamp.fields)
            for stamp, element in zip(stamps, elements, strict=True)
        ]
        lines = [
            f"data race on `{elements[1]}`, in a {space} array of shape {second.shape}.",
            *(self._say(_REMEDIES[key]) for key in self._race_remedies(first, second)),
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

    def _uninitialized(self, fault: _Fault) -> KernelError:
        stamp, element = self._stamp(fault.stamp), self._element(fault)
        space, geometry = self.shadow.tables.roots[fault.root].space, self.launch.geometry
        axes = zip(stamp.group, geometry.groupsize, geometry.ndrange, strict=True)
        is_partial = space == "shared" and any((outer + 1) * size > extent for outer, size, extent in axes)
        return errors.UninitializedError(
            f"{stamp.who} {_VERBS[stamp.kind]} `{element}`, in a {self._say(space)} array of shape "
            f"{element.shape}, but nothing has written it.\n"
            + self._say(_REMEDIES["partial" if is_partial else space]),
            space=space,
            **_element_fields(element),
            **stamp.fields,
        )

    def _absent_lane(self, fault: _Fault) -> KernelError:
        stamp = self._stamp(fault.stamp)
        shuffle = user_frames(self.shadow.tables.places[fault.detail].location)
        absent = self._say(
            "one beyond the subgroup, the group or ndrange, or whose item has returned or is in another "
            "branch"
        )
        return errors.UninitializedError(
            f"a value from an absent lane is used: {absent}.\n"
            "Use a shuffle's result only where its source lane is running.\n"
            f"The shuffle is at\n{format_location(shuffle)}\n"
            f"and {stamp.who} {stamp.place.action} the value at",
            shuffle=shuffle,
            **stamp.fields,
        )

    def _outside(self, fault: _Fault) -> KernelError:
        stamp, number = self._stamp(fault.stamp), fault.root
        name, shape = self.shadow.names[number], self.shadow.views[number].shape
        return errors.BoundsError(
            f"{stamp.who} {_VERBS[stamp.kind]} memory at byte {fault.offset} of `{name}`, whose "
            f"shape is {shape}, outside its elements.\n{self._bounds_remedy()}",
            array=name,
            shape=shape,
            **stamp.fields,
        )

    def _waiting(self, fault: _Fault) -> KernelError:
        stamp = self._stamp(fault.stamp)
        element = self._element(fault) if fault.root else Element("...", (), (), "")
        cause = self._say(
            f"its group has polled {self.run.poll_limit:,} times.\nItems and groups run in any order, so "
            "that may never happen. Wait with ka.synchronize() within a group, and split the kernel into two "
            "launches otherwise."
        )
        return KernelError(
            f"{stamp.who} seems to wait for another {self._say('item')} to change `{element}`: {cause}",
            fault="waiting",
            **_element_fields(element),
            **stamp.fields,
        )

    def _exhausted(self, fault: _Fault) -> KernelError:
        return KernelError(
            self._say("the checker has no room left to follow this launch; debug with a smaller ndrange")
        )
