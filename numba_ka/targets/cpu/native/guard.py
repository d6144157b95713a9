"""Tests the kinds of a launch's objects, and hands their words to `entry`. Native code; see `words`.

Whatever it does not accept goes the general way, which also raises every error.
"""

import ctypes

from numba_ka.interface.geometry import MAX_ITEMS
from numba_ka.native.float_controls import swap_float_mode
from numba_ka.native.words import Word, c, load_int, set_float_mode, stack
from numba_ka.targets.cpu.native.entry import enter, foreign_flag
from numba_ka.targets.cpu.native.records import (
    ARRAY,
    BITS,
    COMPLEX,
    EQUAL,
    IDENTICAL,
    INTEGER,
    LAUNCHED,
    MISFIT,
    NO_PARENT,
    TENSOR,
    TUPLE,
    Rule,
)
from numba_ka.targets.cpu.native.work_distribution import FROM_PYTHON, TUPLE_ITEMS, raise_failure

RULE_BYTES = ctypes.sizeof(Rule)
PY_EQ = 2
LIST_OR_TUPLE = 3 << 25  # among a type's flags

# Every object starts with a header that ends in its type. The words after it:
HEADER = object.__basicsize__
TUPLE_LENGTH = 0
RANGE_START, RANGE_STOP, RANGE_STEP = range(3)
ARRAY_DATA, ARRAY_NDIM, ARRAY_SHAPE, ARRAY_STRIDES, ARRAY_BASE, ARRAY_DTYPE, ARRAY_FLAGS = range(7)

OWNDATA, WRITEABLE = 0x4, 0x400
WARN_ON_WRITE = 1 << 31

NOT_AN_INDEX = -MAX_ITEMS


def type_of(value: Word) -> Word:
    return (value + HEADER)[-1]


def are_equal(value: Word, expected: Word) -> Word:
    if value == expected:
        return True
    outcome = c.PyObject_RichCompareBool(value, expected, PY_EQ)
    if outcome < 0:
        c.PyErr_Clear()
    return outcome > 0


def read_index(guard: Word, value: Word) -> Word:
    overflow = stack(1)
    index = c.PyLong_AsLongLongAndOverflow(value, overflow)
    if index == -1 and (load_int(overflow) or c.PyErr_Occurred()):
        c.PyErr_Clear()
        return NOT_AN_INDEX
    return index if -MAX_ITEMS < index < MAX_ITEMS and type_of(value) != guard.bool_type else NOT_AN_INDEX


def read_ndrange(guard: Word, ndrange: Word, words: Word) -> Word:
    if type_of(ndrange) == guard.tuple_type or not c.PyType_GetFlags(type_of(ndrange)) & LIST_OR_TUPLE:
        return read_axes(guard, ndrange, words)
    copy = c.PySequence_Tuple(ndrange)  # an item's `__index__` could change a list
    if not copy:
        c.PyErr_Clear()
        return False
    is_read = read_axes(guard, copy, words)
    c.Py_DecRef(copy)
    return is_read


def read_axes(guard: Word, ndrange: Word, words: Word) -> Word:
    rank = guard.guarded.axes
    is_tuple = type_of(ndrange) == guard.tuple_type
    if ((ndrange + HEADER)[TUPLE_LENGTH] if is_tuple else 1) != rank:
        return False
    for axis in range(rank):
        item = (ndrange + TUPLE_ITEMS)[axis] if is_tuple else ndrange
        start = 0
        if type_of(item) == guard.range_type:
            start = read_index(guard, (item + HEADER)[RANGE_START])
            if read_index(guard, (item + HEADER)[RANGE_STEP]) != 1:
                return False
            item = (item + HEADER)[RANGE_STOP]
        # The entry refuses what NOT_AN_INDEX makes of either.
        words[axis] = read_index(guard, item) - start
        words[rank + axis] = start
    return True


def read_array(rule: Word, array: Word, output: Word) -> Word:
    body = array + HEADER
    if (
        not are_equal(body[ARRAY_DTYPE], rule.expected)
        or load_int(body + 8 * ARRAY_NDIM) != rule.length
        or (rule.written and load_int(body + 8 * ARRAY_FLAGS) & (WRITEABLE | WARN_ON_WRITE) != WRITEABLE)
    ):
        return False
    output[0] = body[ARRAY_DATA]
    for axis in range(rule.length):
        output[1 + axis] = body[ARRAY_SHAPE][axis]
        output[1 + rule.length + axis] = body[ARRAY_STRIDES][axis]
    return True


def read_tensor(rule: Word, tensor: Word, output: Word) -> Word:
    """The rule expects a `torch_tensors.host_reader`. What that raises, such as Ctrl-C, stays set."""
    described = c.PyObject_CallOneArg(rule.expected, tensor)
    if not described:
        return False
    fits = read_description(rule, described, output)
    c.Py_DecRef(described)
    return fits


def read_description(rule: Word, described: Word, output: Word) -> Word:
    if not (described + HEADER)[TUPLE_LENGTH]:
        return False
    parts = described + TUPLE_ITEMS
    if (parts[1] + HEADER)[TUPLE_LENGTH] != rule.length:
        return False
    output[0] = last = c.PyLong_AsLongLong(parts[0])
    for axis in range(rule.length):
        output[1 + axis] = extent = c.PyLong_AsLongLong((parts[1] + TUPLE_ITEMS)[axis])
        stride = c.PyLong_AsLongLong((parts[2] + TUPLE_ITEMS)[axis]) * rule.element_bytes
        output[1 + rule.length + axis] = stride
        if not extent:
            return False  # it may have no address
        last += (extent - 1) * stride
    return last + rule.element_bytes <= c.PyLong_AsLongLong(parts[3])


def read_value(rule: Word, value: Word, output: Word) -> Word:
    """A number's value follows the header, except in a Python int."""
    body = value + HEADER
    if rule.kind == ARRAY:
        return read_array(rule, value, output)
    if rule.kind == TENSOR:
        return read_tensor(rule, value, output)
    if rule.kind == TUPLE:
        return body[TUPLE_LENGTH] == rule.length
    if rule.kind == IDENTICAL:
        return value == rule.expected
    if rule.kind == EQUAL:
        return are_equal(value, rule.expected)
    if rule.kind == INTEGER:
        overflow = stack(1)
        output[0] = c.PyLong_AsLongLongAndOverflow(value, overflow)
        return not load_int(overflow)
    if rule.kind == BITS:
        output[0] = (body[0] & rule.mask ^ rule.sign) - rule.sign
    else:
        output[0] = body[0]
        output[1] = body[1] if rule.kind == COMPLEX else body[0] >> 32
    return True


def is_foreign(rule: Word, array: Word) -> Word:
    """As `atomics._is_foreign`."""
    while rule.kind == ARRAY and array and type_of(array) == rule.type:
        if load_int(array + HEADER + 8 * ARRAY_FLAGS) & OWNDATA:
            return False
        array = (array + HEADER)[ARRAY_BASE]
    return True


def read_arguments(guard: Word, arguments: Word, words: Word) -> Word:
    values = stack(guard.rule_count)
    foreign = False
    for number in range(guard.rule_count):
        rule = guard.rules + number * RULE_BYTES
        items = arguments if rule.parent == NO_PARENT else values[rule.parent] + TUPLE_ITEMS
        values[number] = value = items[rule.position]
        if type_of(value) != rule.type or not read_value(rule, value, words + 8 * rule.output):
            return False
        foreign |= rule.is_updated and is_foreign(rule, value)
    foreign_flag(guard.guarded, words)[0] = foreign
    return True


def run_guarded(state: Word, arguments: Word, count: Word) -> Word:
    """A `Shortcut`. Its state is a tuple that starts with the address of a Guard."""
    guard = c.PyLong_AsLongLong((state + TUPLE_ITEMS)[0])
    entry = guard.guarded
    area = stack(entry.area_words)
    failure = stack(3)
    status = MISFIT
    mode = swap_float_mode(0)  # before floats are compared and narrowed
    is_plain = count == 4 and arguments[3] == entry.entry_plan.pool.none
    if is_plain and read_ndrange(guard, arguments[1], area) and read_arguments(guard, arguments, area):
        status = enter(entry, area, failure, FROM_PYTHON)
    if mode:
        set_float_mode(mode)
    if status == MISFIT and c.PyErr_Occurred():
        return 0
    return raise_failure(status, failure) if status < 0 else c.PyBool_FromLong(status == LAUNCHED)
