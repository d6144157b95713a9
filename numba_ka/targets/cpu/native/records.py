"""The memory that Python prepares and native code reads."""

from __future__ import annotations

import ctypes

from numba_ka.interface.conditions import ArrayWords, GeometryWords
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
        "least_chunk",  # unless a thread's share has no more
        "first_chunk",
        "max_chunk",
        "quick_magnitude",  # the last launch's `magnitude` if it was too quick to share, or else NOT_QUICK
        "atomics",  # an `update_records.Atomics`, or 0 if no atomic writes an array
        "on_timed",  # a Python callable, which a profile has called with a launch's age and duration
    )


class Job(Record):
    """One launch, on the launching thread's stack. `busy` adds up its threads' time."""

    _fields_ = fields(
        *("plan", "block", "total", "step", "on_report", "busy", "stop"),
        "next_poll",  # when the launching thread next looks for signals; 0 until it first reads the clock
        *("failure", "threads"),  # see `work_distribution.run`
        "team",  # how many threads share it now
        *("spans", "next_claim", "launcher", "unlocked", "revoked"),  # see `claims`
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
        "seated",  # how many seats have been made ready
        "hire",  # a Python callable that starts enough workers and returns `seat_count`
        "none",  # Python's None
        "main_thread",  # the one that Python runs signal handlers on
        "profile_count",  # the address of the number of open profiles
        *("claims", "locks"),  # see `claims`
    )


class Seat(Record):
    """One thread's place in the pool. Seat 0 is the launching thread's."""

    _fields_ = (
        *fields("home", "number", "thread_id", "status", "asleep", "lock", "cursor", "end"),
        ("padding", ctypes.c_int64 * 8),  # keeps each seat on cache lines of its own
    )


class ArrayRecord(Record):
    _fields_ = fields(*ArrayWords._fields)


class GeometryRecord(Record):
    _fields_ = fields(*GeometryWords._fields)


class EntryRecord(Record):
    """The plain words that one compiled kernel may take. A launch works on them in an area of its stack."""

    _fields_ = fields(
        *("entry_plan", "handler", "word_count", "area_words"),
        "records",  # the offset in the area of a GeometryRecord, and then an ArrayRecord for each array
        "order",  # for each slot, which word of the area it holds; negated, which word it narrows
        *("axes", "sizes", "full_groups", "uses_groups"),
        *("sources", "array_count", "wide", "low_bits", "overlapping"),
        *("geometry_checks", "geometry_precedent", "ranges", "range_count"),
        "updated",  # for each of the plan's spans, the number of its array
    )


class ArraySource(Record):
    _fields_ = fields(
        *("first_word", "dimensions", "dtype_size", "dtype_alignment", "const", "checks", "precedent")
    )


class Precedent(Record):
    """See `precedents`. Its words follow it. No label is 0, so one that is all zeros matches nothing."""

    _fields_ = fields("version", "misses", "label", "first_result", "second_result")


class Check(Record):
    """The answer that a condition must give. A list of them ends in one without a question."""

    _fields_ = fields("question", "axis", "answer")


class Range(Record):
    """Where an integer must lie. A range from 2**63 on wraps around, as its words do."""

    _fields_ = fields("word", "least", "most")


class Guard(Record):
    """The Python objects from which an entry's words may be read."""

    _fields_ = fields("guarded", "rules", "rule_count", "tuple_type", "range_type", "bool_type")


class Rule(Record):
    """A `fit.Kind`."""

    _fields_ = fields(
        "kind",
        "parent",  # the rule of the tuple that holds it, or NO_PARENT for an argument of the shortcut
        "position",
        "type",
        "output",  # its first word
        "expected",  # the constant, the array's dtype, or the tensor's reader
        "length",  # of a tuple, or of an array's shape
        "mask",  # the bits that hold a number
        "sign",  # the sign bit of a signed integer
        "written",
        "is_updated",  # by atomics
        "element_bytes",  # of a tensor
    )


class Process(Record):
    """What the launches from `@njit` code need to know of Python's state."""

    _fields_ = fields(
        *("environment_version", "numba_version"),  # the addresses of words that grow with each change
        "versions_seen",  # their sum when the next two lines were filled in
        *("cpu_by_default", "usual_threads"),
        *("thread_getter", "numba_threads", "most_threads"),  # for `numba.set_num_threads`
        *("diversion_count", "chosen", "cpu"),  # of the registry
        *("own_pool", "array_rule", "next_signal_check"),
    )


class Site(Record):
    """One launch in `@njit` code: a list of candidates, or what `bind` has packed."""

    _fields_ = fields("process", "follows_choice", "next_candidate", "packed", "packed_handler")


class Candidate(Record):
    """An entry, and the way from a site's words to its own."""

    _fields_ = fields(
        *("target", "successor", "word_sources"),
        *("constants", "constant_count"),  # Sources, whose given word must be the fixed one
        *("owners", "owner_count"),  # for each array that atomics write, which word holds its owner, or -1
    )


class Source(Record):
    _fields_ = fields("given", "fixed")  # which of the site's words, or -1; and the value otherwise


# A launch's status. Above zero nothing has run. With MISFIT the words need other code, or give no items;
# with ELSEWHERE another back end is chosen, or may be.
LAUNCHED, MISFIT, ELSEWHERE, RAISED, NO_MEMORY = 0, 1, 2, -1, -2

NO_PARENT = -1
NOT_QUICK = -2

# The index of the report with which a long loop asks whether to stop.
POLL_REPORT = -(2**31)

# Rule.kind
TUPLE, ARRAY, TENSOR, INTEGER, BITS, COMPLEX, COMPLEX64, IDENTICAL, EQUAL = range(9)
