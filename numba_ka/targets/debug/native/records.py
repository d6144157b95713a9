"""The memory that Python prepares and the checker uses."""

from __future__ import annotations

import ctypes

from numba_ka.native.words import Record, fields

# A stamp, from its lowest bit: the kind of access, the local index, the site and the time.
# Times are kept shifted, so that they compare with stamps as they are.
KIND_MASK = 3
LOCAL_SHIFT = 2
LOCAL_MASK = 2**10 - 1
SITE_SHIFT = 12
MAX_SITES = 2**14
TICK = MAX_SITES << SITE_SHIFT

SUBGROUP_SHIFT = 5

# Kinds of access. Both that write have the bit WRITE.
READ, WRITE, ATOMIC_READ, ATOMIC_WRITE = range(4)

# What else an access does.
NEEDS_VALUE = 1  # the old value matters, so something must have written it
ACQUIRES = 2  # an atomic whose result is used
REPLACES = 4  # an atomic store, which ends a chain of publications
POLLS = 8  # it may leave the value as it is, as a loop that waits does
HAS_VALUE = 16  # a plain write whose value the checker is given

# Root.space
GLOBAL, SHARED, PRIVATE = range(3)

# Run.fault
RACE, UNINITIALIZED, ABSENT_LANE, OUTSIDE, WAITING, EXHAUSTED = range(1, 7)

SURPRISE_WORDS = 4  # for each notice: whether it happened, and the values that it shows

FAULT_REPORT = -2  # the index with which the host is told


def conflicts(kind: int) -> int:
    """A bit for each kind of access that may race with this kind."""
    others = {
        READ: (WRITE, ATOMIC_WRITE),
        WRITE: (READ, WRITE, ATOMIC_READ, ATOMIC_WRITE),
        ATOMIC_READ: (WRITE,),
        ATOMIC_WRITE: (READ, WRITE),
    }
    return sum(1 << other for other in others[kind])


CONFLICTS = sum(conflicts(kind) << 4 * kind for kind in range(4))


class Run(Record):
    """One pass over a launch's groups."""

    _fields_ = fields(
        # From Python.
        "kernel_entry",
        "kernel_block",
        "group_count",
        "backward",  # the last group runs first
        "fenced",  # the kernel can publish data
        "poll_limit",
        "roots",
        "members",
        "member_count",
        "group_times",  # when each group began, in the order in which they ran
        "surprises",
        "sites",  # 0 if every race ends the launch. Otherwise cells have trails
        "keeps_going",
        "waives_same_value",
        "generations",  # how often ka.private has run
        # Time.
        "groups_begun",
        "now",
        "now_is_used",
        "group_began",
        "epoch_began",  # an epoch lasts from one barrier to the next
        "epoch_number",
        "polls",
        # Events, as in Member: the whole group's since its last barrier, and those for its next one.
        "group_known",
        "group_released",
        "coming_known",
        "coming_released",
        "events",
        "event_count",
        "event_room",
        # The last search for the events that one event follows.
        "search",
        "searched_event",
        "searched_since",
        # Races that have not ended the launch.
        "access_number",
        "last_waived",  # an access's number
        "waived_count",
        "tallies",
        # Memory for crowds, trails and tallies.
        "chunks",
        "chunk_cursor",
        "chunk_room",
        # The first fault. A suspect is a read of nothing, which may yet turn out to be a race.
        "fault",
        "suspect",
        "fault_stamp",
        "fault_detail",  # the other stamp of a race, or the site of a shuffle
        "fault_root",
        "fault_offset",
    )


class Member(Record):
    """One item of the group that is running. An event stands for all that happens before it; 0 is none."""

    _fields_ = fields(
        "member_epoch",
        "subgroup_began",  # when it last passed a subgroup barrier
        "known",  # the event that happens before all that it does next
        "released",  # the event that its next atomic publishes
        "polled",
        "polled_before",
        "touched",  # the cell of its last access to private memory
    )


class Event(Record):
    """A fence, an atomic that publishes, or just two events joined."""

    _fields_ = fields(
        "event_time",
        "left",
        "right",
        "event_group_began",
        "event_epoch_began",
        "event_subgroup_began",
        "fencer",  # the local index of the item that fenced, or else -1
        "publisher",  # the atomic's stamp
        "found_by",  # the last search that reached it
        "next_to_visit",
    )


class Root(Record):
    """An argument, or a shared or private array: how offsets into it lead to cells. See `layout.Layout`."""

    _fields_ = fields(
        "cells",  # 0 if it needs no checks
        "cell_count",
        "cell_bytes",
        "space",
        "kinds",  # a bit for each kind of access that the kernel makes to these cells
        "bias",
        "span",
        "levels",
        "level_count",
        "inner_span",
        "slots",
        "granule_shift",
        "root_is_waived",
        "unwritten",  # 0, or the flag for offset 0: a byte for each byte, 1 until that is written
    )


class Cell(Record):
    """Kernels that cannot publish lack the last word.

    Private memory has only two. The second is the generation of the array that last changed the element.
    In a run with `sites`, the second word leads to a Trail, and the third is the group's first stamp.
    """

    _fields_ = fields(
        "last_write",
        "first_other",  # the other accesses since then; or CROWDED, and `second_other` is a Crowd
        "second_other",
        "published",  # the event that an atomic read acquires here
    )


class Crowd(Record):
    """More stamps than fit in a cell. They follow it, oldest first."""

    _fields_ = fields("crowd_count", "crowd_room", "crowd_kinds")


class Trail(Record):
    """The accesses of one site to one element. It starts as a Cell does, and keeps its stamps so."""

    _fields_ = fields(
        "trail_key",  # their site and kind, as in a stamp; with MIXED if the writes have no one value
        "first_stamp",
        "second_stamp",
        "next_trail",
        "trail_value",
    )


class Site(Record):
    """What Python says of one site."""

    _fields_ = fields(
        "line",  # the first Site of the same source line
        "site_is_waived",
        "line_tallies",
    )


class Tally(Record):
    """The accesses of one line that race with those of another, or that read nothing; and one example."""

    _fields_ = fields(
        "next_tally",
        "next_of_line",
        "other_line",  # 0 for reads of nothing
        "tally_root",
        "tally_count",
        "last_counted",  # an access's number
        "differs",  # not all are stores of the same value
        "tally_stamp",
        "tally_other",
        "tally_offset",
    )


CROWDED = 1
MIXED = 1 << LOCAL_SHIFT

MEMBER_BYTES = ctypes.sizeof(Member)
EVENT_BYTES = ctypes.sizeof(Event)
ROOT_BYTES = ctypes.sizeof(Root)
CROWD_BYTES = ctypes.sizeof(Crowd)
TRAIL_BYTES = ctypes.sizeof(Trail)
SITE_BYTES = ctypes.sizeof(Site)
TALLY_BYTES = ctypes.sizeof(Tally)
