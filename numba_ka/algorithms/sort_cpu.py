"""A stable radix sort for CPUs, in which each group is one item running ordinary sequential code.

A long row is first dealt into buckets that fit a core's cache. A bucket is sorted by two counting passes on
the leading bits in which its keys differ. That settles nearly all of it, and each run that it leaves out of
order is then sorted in the same way.
"""

from __future__ import annotations

from typing import Any

import numpy as np

import numba_ka as ka
from numba_ka.algorithms.layouts import covering
from numba_ka.algorithms.placement import Operand, Place
from numba_ka.algorithms.sort_keys import bits_from, bits_of, key_of

LONG_ROW = 2**17
_CHUNKS = 16  # into which a long row is cut to be dealt out
_WORKERS = 64  # that share a row's buckets
_BUCKET_BYTES = 2**17
_MOST_BUCKETS = 2**12
_CELL_BITS = 16  # a cell is a range of keys, and a bucket a range of cells
_PADDING = 16  # cells, which keep the chunks' counts of one cell out of one cache set
_SAMPLES = 512
_GOLDEN = np.uint64(0x9E3779B97F4A7C15)  # its multiples fall into step with no pattern in the data
_DIGIT_BITS = 11
_SHORT_RUN = 32
_DEEPEST = 8  # each level but the last settles at least 12 bits

U64: Any = np.uint64


def _insertion_sort(keys: Any, ignored: Any) -> None:
    for end in range(1, keys.size):
        key, position = keys[end], end
        while position > 0 and keys[position - 1] > key | ignored:
            keys[position] = keys[position - 1]
            position -= 1
        keys[position] = key


def _sort_leading_bits(keys: Any, spare: Any, counts: Any, low_bit: int) -> Any:
    """Sorts by `(key - base) >> shift`, and gives those two."""
    least = most = keys[0]
    for key in keys:
        least, most = min(least, key), max(most, key)
    base = U64(least) >> low_bit << low_bit
    spread = max((U64(most) - base).bit_length() - low_bit, 0)
    covered = min(spread, 2 * min(_DIGIT_BITS, keys.size.bit_length() // 2 + 3))
    shift, width = low_bit + spread - covered, (covered + 1) // 2
    if covered == 0:
        return base, shift
    mask, low, high = U64((1 << width) - 1), counts[0], counts[1]
    for digit in range(1 << width):
        low[digit] = high[digit] = 0
    for key in keys:
        leading = (key - base) >> shift
        low[leading & mask] += 1
        high[leading >> width] += 1
    low_start = high_start = counts.dtype.type(0)
    for digit in range(1 << width):
        low[digit], low_start = low_start, low_start + low[digit]
        high[digit], high_start = high_start, high_start + high[digit]
    for key in keys:
        spare[_next_slot(low, (key - base) >> shift & mask)] = key
    for key in spare[: keys.size]:
        keys[_next_slot(high, (key - base) >> shift >> width)] = key
    return base, shift


def _next_slot(starts: Any, which: Any) -> Any:
    slot = starts[which]
    starts[which] = slot + 1
    return slot


def _sort_keys(keys: Any, spare: Any, counter: Any, low_bit: int) -> None:
    """Bits below `low_bit` are carried along."""
    counts = ka.shared((2, 1 << _DIGIT_BITS), counter)
    ranges, prefixes = ka.shared((_DEEPEST, 2), np.int64), ka.shared((_DEEPEST, 2), U64)
    ignored = (U64(1) << low_bit) - U64(1)
    depth, start, stop = 0, 0, keys.size
    while True:
        position = stop
        if stop - start <= _SHORT_RUN:
            _insertion_sort(keys[start:stop], ignored)
        else:
            base, shift = _sort_leading_bits(keys[start:stop], spare, counts, low_bit)
            if shift > low_bit:
                ranges[depth, 0], ranges[depth, 1] = start, stop
                prefixes[depth, 0], prefixes[depth, 1] = base, shift
                depth += 1
                position = start + 1
        while position < keys.size and keys[U64(position - 1)] <= keys[U64(position)] | ignored:
            position += 1
        if position >= keys.size:
            return
        while ranges[depth - 1, 1] <= position:
            depth -= 1
        start, stop = _run_around(keys, position, ranges[depth - 1], prefixes[depth - 1])


def _run_around(keys: Any, position: int, bounds: Any, prefix: Any) -> Any:
    """The keys, within `bounds`, whose leading bits are those of the key at `position`."""
    base, shift = prefix[0], prefix[1]
    leading = (keys[position] - base) >> shift
    start, stop = position - 1, position + 1
    while start > bounds[0] and (keys[start - 1] - base) >> shift == leading:
        start -= 1
    while stop < bounds[1] and (keys[stop] - base) >> shift == leading:
        stop += 1
    return start, stop


def _decode(keys: Any, dtype: Any) -> None:
    for position in range(keys.size):
        keys[position] = bits_from(keys[position], dtype)


@ka.kernel(groupsize=1)
def sort_short_rows(x: ka.Const[Any], out: Any, spare: Any, share: int, low_bit: ka.Static[int]) -> None:
    """Each item takes `share` consecutive rows, and uses only the first of those in `spare`."""
    first = ka.index() * share
    for row in range(first, min(first + share, len(x))):
        source, keys = bits_of(x)[row], bits_of(out)[row]
        for position in range(keys.size):
            keys[position] = key_of(source[position], x.dtype)
        _sort_keys(keys, bits_of(spare)[first], np.uint32, low_bit)
        _decode(keys, x.dtype)


def _chunk(x: Any) -> Any:
    row, chunk = ka.indices(ka.Group)
    share = -(-x.shape[1] // _CHUNKS)
    return bits_of(x)[row, chunk * share : chunk * share + share]


def _cell_rule(x: Any, cells: int, low_bit: int) -> Any:
    """Spreads the cells over the range of a sample of the row. Keys beyond it go to the first or the last."""
    source = bits_of(x)[ka.indices(ka.Group)[0]]
    least, most = ~U64(0), U64(0)
    for number in range(_SAMPLES):
        key = U64(key_of(source[U64(number) * _GOLDEN % U64(source.size)], x.dtype))
        least, most = min(least, key), max(most, key)
    base = least >> low_bit << low_bit
    return base, max((most - base).bit_length() - (cells - 1).bit_length(), low_bit), U64(cells - 1)


def _cell_of(key: Any, rule: Any) -> Any:
    base, shift, last = rule
    return min((max(U64(key), base) - base) >> shift, last)


@ka.kernel(groupsize=1)
def count_cells(x: ka.Const[Any], counts: Any, low_bit: ka.Static[int]) -> None:
    own = counts[ka.indices(ka.Group)]
    rule = _cell_rule(x, own.size - _PADDING, low_bit)
    for cell in range(own.size):
        own[cell] = 0
    for bits in _chunk(x):
        own[_cell_of(key_of(bits, x.dtype), rule)] += 1


def _count(counts: Any) -> Any:
    return np.int64(counts.sum())


@ka.kernel(groupsize=1)
def plan_buckets(counts: ka.Const[Any], bucket_of: Any, slots: Any, bounds: Any, length: int) -> None:
    """Gives cells to buckets of about equal size, and each chunk its first slot in each bucket."""
    row, buckets, cells = ka.index(ka.Group), slots.shape[2], bucket_of.shape[1]
    share, stop, seen = -(-length // buckets), 0, 0
    for bucket in range(buckets):
        start, bounds[row, bucket] = stop, seen
        reached = seen
        while stop < cells and reached < (bucket + 1) * share:
            reached += _count(counts[row, :, stop])
            bucket_of[row, stop] = bucket
            stop += 1
        for chunk in range(_CHUNKS):
            slots[row, chunk, bucket] = seen
            seen += _count(counts[row, chunk, start:stop])
    bounds[row, buckets] = seen


@ka.kernel(groupsize=1)
def deal_into_buckets(
    x: ka.Const[Any], bucket_of: ka.Const[Any], slots: Any, out: Any, low_bit: ka.Static[int]
) -> None:
    row = ka.indices(ka.Group)[0]
    own, buckets, keys = slots[ka.indices(ka.Group)], bucket_of[row], bits_of(out)[row]
    rule = _cell_rule(x, buckets.size, low_bit)
    for bits in _chunk(x):
        key = key_of(bits, x.dtype)
        keys[_next_slot(own, buckets[_cell_of(key, rule)])] = key


@ka.kernel(groupsize=1)
def sort_buckets(out: Any, spare: Any, bounds: ka.Const[Any], counter: Any, low_bit: ka.Static[int]) -> None:
    """An item's buckets all use the start of its part of `spare`, which so stays in the cache."""
    row, worker = ka.indices()
    edges = bounds[row]
    first, last = worker * (edges.size - 1) // _WORKERS, (worker + 1) * (edges.size - 1) // _WORKERS
    for bucket in range(first, last):
        keys = bits_of(out)[row, edges[bucket] : edges[bucket + 1]]
        _sort_keys(keys, bits_of(spare)[row, edges[first] :], counter, low_bit)
        _decode(keys, out.dtype)


def sort_rows(place: Place, x: Operand, out: Operand, spare: Operand, low_bit: int, bits: int) -> Operand:
    """Sorts the rows of `x`, which may be `spare`, into `out`. It finds for itself which bits differ."""
    (rows, length), backend = x.shape, place.backend
    if length < LONG_ROW:
        share = covering(rows, 4 * _WORKERS)
        views = x.view(), out.view(), spare.view()
        sort_short_rows(*views, share, low_bit, ndrange=covering(rows, share), backend=backend)
        return out
    counter = np.uint32 if length < 2**32 else np.uint64
    cells = 2 ** min(_CELL_BITS, length.bit_length() - 9)
    buckets = min(max(covering(length * x.dtype.itemsize, _BUCKET_BYTES), _WORKERS), _MOST_BUCKETS)
    counts = place.empty((rows, _CHUNKS, cells + _PADDING), counter).data
    bucket_of = place.empty((rows, cells), np.uint16).data
    slots = place.empty((rows, _CHUNKS, buckets), counter).data
    bounds = place.empty((rows, buckets + 1), np.int64).data
    source, target, chunks = x.view(), out.view(), (rows, _CHUNKS)
    count_cells(source, counts, low_bit, ndrange=chunks, backend=backend)
    plan_buckets(counts, bucket_of, slots, bounds, length, ndrange=rows, backend=backend)
    deal_into_buckets(source, bucket_of, slots, target, low_bit, ndrange=chunks, backend=backend)
    sort_buckets(target, spare.view(), bounds, counter, low_bit, ndrange=(rows, _WORKERS), backend=backend)
    return out
