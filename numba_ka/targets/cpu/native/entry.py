"""Checks that a launch's plain words fit a compiled kernel, and runs it. Native code; see `words`.

`targets.cpu.entry` writes the tables, and says what the words are. The questions are `conditions`' own.
"""

import ctypes

from numba_ka.interface.conditions import bytes_above, bytes_below, has_many_items, overlap
from numba_ka.interface.geometry import MAX_ITEMS
from numba_ka.native.words import Word, call_word, narrow, stack
from numba_ka.targets.cpu.native.precedents import recall, remember
from numba_ka.targets.cpu.native.records import MISFIT, ArrayRecord, ArraySource, Check, GeometryRecord, Range
from numba_ka.targets.cpu.native.update_records import SPAN_BYTES
from numba_ka.targets.cpu.native.work_distribution import run

ARRAY_BYTES, GEOMETRY_BYTES = ctypes.sizeof(ArrayRecord), ctypes.sizeof(GeometryRecord)
SOURCE_BYTES, CHECK_BYTES, RANGE_BYTES = map(ctypes.sizeof, (ArraySource, Check, Range))
REACH_OFFSET = ArrayRecord.below.offset  # `above` follows it
SPAN_WORDS = SPAN_BYTES // 8
NO_OVERFLOW = 2**31  # the product of two numbers below this is below MAX_ITEMS


def enter(entry: Word, area: Word, failure: Word, threads: Word) -> Word:
    """`area` starts with the words, and has room for all that follows from them. For the rest, see `run`."""
    total = describe_geometry(entry, area)
    if not (total and geometry_fits(entry, area)):
        return MISFIT
    if not (arrays_fit(entry, area) and integers_fit(entry, area)):
        return MISFIT
    plan = entry.entry_plan
    block = stack(2 + plan.slot_count)
    for slot in range(plan.slot_count):
        place = entry.order[slot]
        block[2 + slot] = area[place] if place >= 0 else narrow(area[-place])
    count = plan.atomics.span_count if plan.atomics else 0
    spans = stack(count * SPAN_WORDS)
    for number in range(count):
        describe_span(entry, area, entry.updated[number], spans + number * SPAN_BYTES)
    return run(plan, block, total, spans, entry.handler, failure, threads)


def foreign_flag(entry: Word, area: Word) -> Word:
    """Where the caller of `enter` says whether another process may have any array that atomics write."""
    return area + 8 * (entry.area_words - 1)


def describe_span(entry: Word, area: Word, number: Word, span: Word) -> None:
    array = area + entry.records + GEOMETRY_BYTES + number * ARRAY_BYTES
    span.origin = area[(entry.sources + number * SOURCE_BYTES).first_word]
    span.lowest = span.origin - array.below
    span.beyond = span.origin + array.above
    span.foreign = foreign_flag(entry, area)[0]


def describe_geometry(entry: Word, area: Word) -> Word:
    """As `make_geometry` does. Gives the number of units, or 0 for an empty or impossible ndrange."""
    geometry = area + entry.records
    geometry.rank = rank = entry.axes
    geometry.ndrange = area
    geometry.starts = area + 8 * rank
    geometry.groupsize = entry.sizes
    items = groups = padded = 1
    for axis in range(rank):
        if not 0 < area[axis] < MAX_ITEMS or not -MAX_ITEMS < area[rank + axis] < MAX_ITEMS:
            return 0
        size = entry.sizes[axis]
        area[entry.word_count + axis] = count = (area[axis] + size - 1) // size
        if padded | count * size >= NO_OVERFLOW and count * size > (MAX_ITEMS - 1) // padded:
            return 0
        if entry.full_groups:
            area[axis] = count * size
        items *= area[axis]
        groups *= count
        padded *= count * size
    return groups if entry.uses_groups else items


def geometry_fits(entry: Word, area: Word) -> Word:
    unused = stack(2)
    if recall(entry.geometry_precedent, 1, area, 2 * entry.axes, unused):
        return True
    if not answers_alike(entry.geometry_checks, area + entry.records):
        return False
    remember(entry.geometry_precedent, 1, area, 2 * entry.axes, unused)
    return True


def arrays_fit(entry: Word, area: Word) -> Word:
    arrays = area + entry.records + GEOMETRY_BYTES
    many_items = has_many_items(area + entry.records)
    overlapping = 0
    for number in range(entry.array_count):
        source = entry.sources + number * SOURCE_BYTES
        array = arrays + number * ARRAY_BYTES
        words = area + 8 * source.first_word
        array.many_items = many_items
        if not array_fits(entry, source, words, array):
            return False
        for earlier in range(number):
            other = entry.sources + earlier * SOURCE_BYTES
            if not (source.const and other.const):
                distance = words[0] - area[other.first_word]
                overlapping |= overlap(array, arrays + earlier * ARRAY_BYTES, distance)
    return overlapping == entry.overlapping


def array_fits(entry: Word, source: Word, words: Word, array: Word) -> Word:
    """Fills in `array` as `ArrayView.words` does. The same words as before need no questions."""
    array.ndim = ndim = source.dimensions
    array.shape = words + 8
    array.strides = words + 8 + 8 * ndim
    array.itemsize = source.dtype_size
    array.own_alignment = source.dtype_alignment
    array.wide_alignment = entry.wide
    array.low_address = words[0] & entry.low_bits
    label = 4 * array.low_address + 2 * array.many_items + 1
    reach = array + REACH_OFFSET
    if recall(source.precedent, label, array.shape, 2 * ndim, reach):
        return True
    array.below = bytes_below(ndim, array.shape, array.strides)
    array.above = bytes_above(ndim, array.shape, array.strides, array.itemsize)
    if not answers_alike(source.checks, array):
        return False
    remember(source.precedent, label, array.shape, 2 * ndim, reach)
    return True


def answers_alike(check: Word, subject: Word) -> Word:
    while check.question:
        if check.axis < 0:
            answer = call_word(check.question, subject)
        else:
            answer = call_word(check.question, subject, check.axis)
        if answer != check.answer:
            return False
        check += CHECK_BYTES
    return True


def integers_fit(entry: Word, area: Word) -> Word:
    for number in range(entry.range_count):
        integer = entry.ranges + number * RANGE_BYTES
        if not integer.least <= area[integer.word] <= integer.most:
            return False
    return True
