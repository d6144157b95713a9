"""The memory through which compiled kernels, `claims` and `updates` carry out atomics."""

from __future__ import annotations

import ctypes

from numba_ka.native.words import Record, fields


class Atomics(Record):
    """What the atomics of one compiled kernel need."""

    _fields_ = fields(
        "span_count",  # of the arrays that they write. The privatised ones come first
        "may_unlock",  # whether a thread that is alone may run a whole chunk with plain updates
        *("copy_count", "copy_table", "log_count", "log_table"),  # each thread's records start as these
    )


class Span(Record):
    """Where such an array is in one launch."""

    _fields_ = fields(
        *("origin", "lowest", "beyond"),  # its first element, its lowest byte, and the byte after its highest
        "foreign",  # another process may have this memory too
    )


class Updater(Record):
    """The start of a thread's scratch memory. A Copy for each privatised array follows."""

    _fields_ = fields(
        "alone",  # for the kernel: in this chunk, atomics need no lock
        *("own_job", "seat_number", "units_begun"),
        "held_bytes",  # in copies and bins
        "written_at",  # when these were last written back; 0 until the clock is first read
    )


class Copy(Record):
    """What a thread knows of one privatised array."""

    _fields_ = fields(
        *("fill", "merge", "merge_locked"),  # see `codegen.memory.update_routines`
        "ordered",  # a thread's updates of one element must keep their order
        "own_span",
        *("floor", "covered"),  # the span in whole cache lines: its start and its size
        "stripe_shift",
        "spent",  # roughly the cycles that a private copy would have saved so far
        "allocation",  # of that copy, or 0
    )


class Log(Record):
    """Updates that wait in a thread's scratch memory. Their offsets follow, and then their values."""

    _fields_ = fields(
        "direct",  # for the kernel: the origin of memory that only this thread updates, or 0
        "drain",  # for the kernel: (log, first, end) carries out those entries
        *("apply", "apply_locked", "bounds"),  # see `codegen.memory.update_routines`
        *("log_offset", "copy_number"),
        *("offset_bytes", "value_bytes"),  # of one entry
        *("updater", "own_copy", "bins"),
    )


UPDATER_BYTES, COPY_BYTES, LOG_BYTES, SPAN_BYTES = map(ctypes.sizeof, (Updater, Copy, Log, Span))

LINE = 64
LOG_HEADER = LOG_BYTES + -LOG_BYTES % LINE
LOG_ENTRIES = 512
LOOKAHEAD = 16  # a routine may read this many offsets past the last
STRIPES = 256
