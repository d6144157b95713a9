"""Checks that a launch fits a compiled kernel, packs its arguments and runs it. Native code; see `words`.

It mirrors `runtime.arguments` and `runtime.geometry` for the common kinds of value. Whatever it does not
accept goes the general way, which also raises every error.
"""

import ctypes

from numba_ka.native.words import Word, c, load_int, narrow, set_float_mode, stack
from numba_ka.specialization import SMALL_LIMIT
from numba_ka.targets.cpu.native.records import (
    ARGUMENTS_RULE,
    ARRAY,
    COMPLEX,
    COMPLEX64,
    EQUAL,
    FLOAT,
    GROUPSIZE_RULE,
    IDENTICAL,
    INTEGER,
    LAYOUTS,
    SHORT_ROW,
    TUPLE,
    Rule,
)
from numba_ka.targets.cpu.native.work_distribution import TUPLE_ITEMS, run, swap_float_mode

RULE_BYTES = ctypes.sizeof(Rule)
PY_EQ = 2

# Every object starts with a header that ends in its type. The words after it:
HEADER = object.__basicsize__
TUPLE_LENGTH = 0
RANGE_START, RANGE_STOP, RANGE_STEP = range(3)
ARRAY_DATA, ARRAY_NDIM, ARRAY_SHAPE, ARRAY_STRIDES, _ARRAY_BASE, ARRAY_DTYPE, ARRAY_FLAGS = range(7)

C_CONTIGUOUS, F_CONTIGUOUS, STRIDED = LAYOUTS["C"], LAYOUTS["F"], LAYOUTS["A"]
WRITEABLE = 0x400
WARN_ON_WRITE = 1 << 31

NOT_AN_INDEX = -(2**62)


def type_of(value: Word) -> Word:
    return (value + HEADER)[-1]


def are_equal(value: Word, expected: Word) -> Word:
    if value == expected:
        return True
    outcome = c.PyObject_RichCompareBool(value, expected, PY_EQ)
    if outcome < 0:
        c.PyErr_Clear()
    return outcome > 0


def small_index(guard: Word, value: Word) -> Word:
    overflow = stack(1)
    index = c.PyLong_AsLongLongAndOverflow(value, overflow)
    if index == -1 and (load_int(overflow) or c.PyErr_Occurred()):
        c.PyErr_Clear()
        return NOT_AN_INDEX
    return index if -SMALL_LIMIT < index < SMALL_LIMIT and type_of(value) != guard.bool_type else NOT_AN_INDEX


def match_geometry(guard: Word, ndrange: Word, words: Word) -> Word:
    """The number of units, or 0. Extracts each axis's extent, start and number of groups."""
    is_tuple = type_of(ndrange) == guard.tuple_type
    if ((ndrange + HEADER)[TUPLE_LENGTH] if is_tuple else 1) != guard.rank:
        return 0
    items = groups = whole = 1
    extent = 0
    for axis in range(guard.rank):
        entry = (ndrange + TUPLE_ITEMS)[axis] if is_tuple else ndrange
        start = 0
        if type_of(entry) == guard.range_type:
            start = small_index(guard, (entry + HEADER)[RANGE_START])
            if start == NOT_AN_INDEX or small_index(guard, (entry + HEADER)[RANGE_STEP]) != 1:
                return 0
            entry = (entry + HEADER)[RANGE_STOP]
        extent = small_index(guard, entry) - start
        if extent <= 0 or (start > 0) - (start < 0) != guard.range_signs[axis]:
            return 0
        size = guard.groupsize[axis]
        count = (extent + size - 1) // size
        if guard.full_groups:
            extent = count * size
        whole &= extent == count * size
        items *= extent
        groups *= count
        if max(items, start + extent) >= SMALL_LIMIT:
            return 0
        words[3 * axis] = extent
        words[3 * axis + 1] = start
        words[3 * axis + 2] = count
    if guard.uses_groups:
        return groups if whole == guard.whole_groups else 0
    return items if (guard.rank > 1 and extent < SHORT_ROW) == guard.short_rows else 0


def match_array(rule: Word, array: Word, output: Word, span: Word) -> Word:
    """Extracts the address, shape and strides. `span` gets its memory's bounds and whether it is small."""
    body = array + HEADER
    flags = load_int(body + 8 * ARRAY_FLAGS)
    layout = C_CONTIGUOUS if flags & C_CONTIGUOUS else flags & F_CONTIGUOUS
    if (
        not are_equal(body[ARRAY_DTYPE], rule.expected)
        or load_int(body + 8 * ARRAY_NDIM) != rule.length
        or layout != rule.layout
        or (rule.written and flags & (WRITEABLE | WARN_ON_WRITE) != WRITEABLE)
    ):
        return False
    output[0] = low = bits = body[ARRAY_DATA]
    high = low + rule.itemsize
    size = 1
    longest = stride = 0
    for axis in range(rule.length):
        output[1 + axis] = extent = body[ARRAY_SHAPE][axis]
        output[1 + rule.length + axis] = stride = body[ARRAY_STRIDES][axis]
        low += min((extent - 1) * stride, 0)
        high += max((extent - 1) * stride, 0)
        size *= extent
        longest = max(longest, extent)
        if layout == STRIDED:
            bits |= stride
    if size == 0:
        low = high = output[0]
    span[0] = low
    span[1] = high
    span[2] = max(high - low, max(size, longest)) < SMALL_LIMIT
    bits |= rule.own_alignment
    return bits & -bits == rule.alignment and (
        layout != STRIDED or (stride == rule.itemsize) == rule.unit_stride
    )


def match_value(rule: Word, value: Word, output: Word) -> Word:
    """For all but arrays. A number's value follows the header, except in a Python int."""
    body = value + HEADER
    if rule.kind == TUPLE:
        return body[TUPLE_LENGTH] == rule.length
    if rule.kind == IDENTICAL:
        return value == rule.expected
    if rule.kind == EQUAL:
        return are_equal(value, rule.expected)
    if rule.kind == FLOAT:
        output[0] = body[0]
        output[1] = narrow(body[0])
    elif rule.kind == COMPLEX:
        output[0] = body[0]
        output[1] = body[1]
    elif rule.kind == COMPLEX64:
        output[0] = body[0]
        output[1] = body[0] >> 32
    elif rule.kind == INTEGER:
        output[0] = c.PyLong_AsLongLongAndOverflow(value, output + 8)
        if load_int(output + 8):
            return False
    else:
        output[0] = body[0] & rule.mask
    return (0 <= output[0] < rule.small_limit) == rule.is_small


def match_arguments(guard: Word, args: Word, groupsize: Word, words: Word) -> Word:
    values = stack(guard.rule_count)
    spans = stack(4 * guard.rule_count)
    values[ARGUMENTS_RULE] = args
    values[GROUPSIZE_RULE] = groupsize
    array_count = 0
    small = disjoint = True
    for number in range(guard.rule_count):
        rule = guard.rules + number * RULE_BYTES
        if number > GROUPSIZE_RULE:
            values[number] = (values[rule.parent] + TUPLE_ITEMS)[rule.position]
        output = words + 8 * rule.output
        if type_of(values[number]) != rule.type:
            return False
        if rule.kind != ARRAY:
            if not match_value(rule, values[number], output):
                return False
        else:
            span = spans + 32 * array_count
            if not match_array(rule, values[number], output, span):
                return False
            span[3] = rule.const
            small &= span[2]
            for earlier in range(array_count):
                other = spans + 32 * earlier
                if max(span[0], other[0]) < min(span[1], other[1]) and not (span[3] and other[3]):
                    disjoint = False
            array_count += 1
    return small == guard.small and disjoint == guard.disjoint


def run_guarded(state: Word, arguments: Word, count: Word) -> Word:
    """A `Shortcut`. Its state is a tuple: the address of a Guard, and the report handler."""
    mode = swap_float_mode(0)  # before floats are compared and narrowed
    result = match_and_run(state, arguments, count)
    if mode:
        set_float_mode(mode)
    return result


def match_and_run(state: Word, arguments: Word, count: Word) -> Word:
    items = state + TUPLE_ITEMS
    guard = c.PyLong_AsLongLong(items[0])
    plan = guard.guarded_plan
    words = stack(guard.word_count)
    block = stack(2 + plan.slot_count)
    total = match_geometry(guard, arguments[1], words) if count == 4 and arguments[3] == plan.pool.none else 0
    if not total or not match_arguments(guard, arguments[0], arguments[2], words):
        return c.PyBool_FromLong(False)
    for slot in range(plan.slot_count):
        block[2 + slot] = words[guard.order[slot]]
    return c.PyBool_FromLong(True) if run(plan, block, total, items[1]) else 0
