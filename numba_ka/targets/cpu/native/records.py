"""The memory that Python prepares and native code reads."""

from __future__ import annotations

import ctypes

from numba_ka.native.words import Record, fields


class Plan(Record):
    """How to run one compiled kernel. A unit is a group, or an item if the kernel does not use groups."""

    _fields_ = fields(
        "pool",
        "entry",
        "scratch_bytes",
        "slot_count",  # of the block, without the two for reports
        "serial",  # never use the pool
        "tiny_units",  # up to this many take less time than releasing the GIL would
        "small_units",  # up to this many are not worth timing
        "grain",  # a chunk is a multiple of this many units where the launch is big enough
        "first_chunk",
        "max_chunk",
        "quick_magnitude",  # the last launch's `magnitude` if it was too quick to share, or else NOT_QUICK
    )


class Job(Record):
    """One launch, on the launching thread's stack. `busy` adds up its threads' time."""

    _fields_ = fields(
        *("plan", "block", "total", "step", "on_report", "busy"),
        "next_poll",  # when the launching thread next looks for signals; 0 until it first reads the clock
        *("stop", "error", "error_value", "traceback"),
    )


class Runner(Record):
    """One thread's part in a job."""

    _fields_ = fields("job", "scratch", "chunk", "clock", "leads")


class Pool(Record):
    _fields_ = fields(
        "seats",
        "taken",  # by one job at a time
        "current",  # that job
        "seat_count",  # how many threads it has, its own included
        "hire",  # a Python callable that starts enough workers and returns `seat_count`
        "none",  # Python's None
    )


class Seat(Record):
    """One thread's place in the pool. Seat 0 is the launching thread's."""

    _fields_ = (
        *fields("home", "number", "thread_id", "status", "asleep", "lock", "cursor", "end"),
        ("padding", ctypes.c_int64 * 8),  # keeps each seat on cache lines of its own
    )


class Guard(Record):
    """The launches that one compiled kernel may take."""

    _fields_ = fields(
        "guarded_plan",
        "rules",
        "rule_count",
        "word_count",  # how many words the geometry and the rules extract
        "order",  # for each slot, which of those words it holds
        "rank",
        "groupsize",
        "range_signs",
        "full_groups",
        "uses_groups",
        "whole_groups",
        "short_rows",
        "small",
        "disjoint",
        "tuple_type",
        "range_type",
        "bool_type",
    )


class Rule(Record):
    """What one argument, or one item of a tuple, must be like."""

    _fields_ = fields(
        "kind",
        "parent",  # the rule of the tuple that holds it
        "position",
        "type",
        "output",  # its first word
        "expected",  # the constant, or the array's dtype
        "length",  # of a tuple, or of an array's shape
        "mask",  # the bits that hold a NumPy integer
        "small_limit",  # an integer is small in [0, small_limit)
        "is_small",
        "itemsize",
        "layout",
        "unit_stride",
        "own_alignment",
        "alignment",
        "written",
        "const",
    )


NOT_QUICK = -2

# The index of the report with which a long loop asks whether to stop.
POLL_REPORT = -(2**31)

# Rule.kind
TUPLE, ARRAY, INTEGER, NUMPY_INTEGER, FLOAT, COMPLEX, COMPLEX64, IDENTICAL, EQUAL = range(9)

# Rule.layout: NumPy's flags for contiguous arrays.
LAYOUTS = {"A": 0, "C": 1, "F": 2}

# Rules that stand for the shortcut's own arguments.
ARGUMENTS_RULE, GROUPSIZE_RULE = range(2)

# A launch whose rows are shorter than this gets code that takes several rows into one vector.
SHORT_ROW = 8
