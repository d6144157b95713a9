"""A stable radix sort for GPUs, from the lowest byte to the highest.

For each byte, every group counts the digits in its tile of a row, and a scan of the counts says where each
group's share of each digit goes. A group then orders its tile in shared memory, so that it writes runs of
neighbouring elements. With one tile a group, the groups that run together write side by side, and the cache
joins their partial lines.
"""

from __future__ import annotations

import operator
from typing import Any

import numpy as np

import numba_ka as ka
from numba_ka.algorithms.dtypes import Operator
from numba_ka.algorithms.layouts import covering
from numba_ka.algorithms.placement import Operand, Place
from numba_ka.algorithms.scans import scan_into
from numba_ka.algorithms.sort_keys import bits_of, key_of
from numba_ka.algorithms.tuples import each

SHORT_ROW = 512
_DIGIT_BITS = tuple(range(8))
_DIGITS = 256  # also the group size: each item keeps the books of one digit
_STEPS = {1: 20, 2: 20, 4: 20, 8: 24}  # elements of a tile for each item, by itemsize
_COUNTER_BYTES = 2**14  # of shared memory, at most

U32 = np.uint32


@ka.kernel
def sort_by_counting(x: ka.Const[Any], out: Any, low_bit: int) -> None:
    """Each item counts the elements that belong before its own."""
    row, own = divmod(ka.index(), x.shape[1])
    source = bits_of(x)[row]
    key, rank = key_of(source[own], x.dtype) >> U32(low_bit), 0
    for position in range(source.size):
        other = key_of(source[position], x.dtype) >> U32(low_bit)
        rank += (other < key) | ((other == key) & (position < own))
    bits_of(out)[row, rank] = source[own]


def _digit(bits: Any, dtype: Any, shift: int) -> Any:
    return U32(key_of(bits, dtype) >> U32(shift)) & (_DIGITS - 1)


def _own_tile(x: Any, steps: Any) -> Any:
    """The bits of the group's elements. The last tile of a row may be short."""
    row, number = ka.indices(ka.Group)
    start = number * _DIGITS * len(steps)
    return bits_of(x)[row, start : start + _DIGITS * len(steps)]


@ka.kernel(groupsize=_DIGITS)
def count_digits(x: ka.Const[Any], counts: Any, shift: int, steps: ka.Static[Any]) -> None:
    """`counts` is (row, digit and tile)."""
    source, item, own = _own_tile(x, steps), ka.index(ka.Local), ka.shared(_DIGITS, U32)
    values = each(lambda k: _element(source, item + k * _DIGITS), steps)

    def count(k: int) -> None:
        if item + k * _DIGITS < source.size:
            ka.atomic.add(own, _digit(values[k], x.dtype, shift), 1)

    own[item] = 0
    ka.synchronize()
    each(count, steps)
    ka.synchronize()
    row, number = ka.indices(ka.Group)
    counts[row, item * ka.num_groups()[1] + number] = own[item]


def _element(source: Any, position: int) -> Any:
    return source[position] if position < source.size else source.dtype.type(0)


def _rank(digit: Any, counts: Any) -> Any:
    """How many earlier elements of this subgroup have the digit. Lanes with the same digit count together."""
    mask = U32 if ka.subgroup.size() <= 32 else np.uint64
    others = mask(0)
    for bit in _DIGIT_BITS:
        spread = np.int32(digit << U32(31 - bit)) >> np.int32(31)  # the bit, in every place
        others |= mask(ka.subgroup.ballot(spread < 0)) ^ mask(spread)
    peers = ~others
    if ka.subgroup.size() < 32:
        peers &= mask((1 << ka.subgroup.size()) - 1)
    lane = mask(ka.subgroup.lane())
    rank = U32(counts[digit]) + U32((peers & mask((mask(1) << lane) - mask(1))).bit_count())
    ka.subgroup.synchronize()
    if peers >> lane == 1:
        counts[digit] = rank + 1
    ka.subgroup.synchronize()
    return rank


def _order_tile(source: Any, dtype: Any, shift: int, tile: Any, steps: Any) -> Any:
    """Fills `tile` in the order of the digits. Gives the start of the item's digit.

    Places beyond the end count as the highest digit, which puts them last.
    """
    item, lanes = ka.index(ka.Local), ka.subgroup.size()
    counts = ka.shared((_DIGITS // lanes, _DIGITS), U32)
    own = counts[ka.subgroup.index()]
    position = ka.subgroup.index() * lanes * len(steps) + ka.subgroup.lane()
    values = each(lambda k: _element(source, position + k * lanes), steps)

    def digit(k: int) -> Any:
        return np.where(position + k * lanes < source.size, _digit(values[k], dtype, shift), _DIGITS - 1)

    for subgroup in range(len(counts)):
        counts[subgroup, item] = 0
    ka.synchronize()
    ranks = each(lambda k: _rank(digit(k), own), steps)
    ka.synchronize()
    total = U32(0)
    for subgroup in range(len(counts)):
        total += counts[subgroup, item]
    start = slot = ka.group.scan(total, operator.add) - total
    for subgroup in range(len(counts)):
        counts[subgroup, item], slot = slot, slot + counts[subgroup, item]
    ka.synchronize()

    def place(k: int) -> None:
        tile[own[digit(k)] + ranks[k]] = values[k]

    each(place, steps)
    return start


@ka.kernel(groupsize=_DIGITS)
def move_by_digit(x: ka.Const[Any], ends: ka.Const[Any], out: Any, shift: int, steps: ka.Static[Any]) -> None:
    """`ends` is the inclusive scan of the counts."""
    (row, number), item = ka.indices(ka.Group), ka.index(ka.Local)
    source, target, counter = _own_tile(x, steps), bits_of(out)[row], ends.dtype.type
    tile, offsets = ka.shared(_DIGITS * len(steps), source.dtype), ka.shared(_DIGITS, counter)
    previous = item * ka.num_groups()[1] + number - 1
    slot = ends[row, previous] if previous >= 0 else counter(0)
    offsets[item] = slot - counter(_order_tile(source, x.dtype, shift, tile, steps))
    ka.synchronize()
    for k in range(len(steps)):
        position = k * _DIGITS + item
        if position < source.size:
            bits = tile[position]
            target[offsets[_digit(bits, x.dtype, shift)] + counter(position)] = bits


def sort_rows(place: Place, x: Operand, out: Operand, spare: Operand, low_bit: int, bits: int) -> Operand:
    """Sorts the rows of `x` by `bits` bits from `low_bit` up. Gives whichever array holds the result.

    That is `out`, unless `x` is `spare` and the passes are even in number.
    """
    (rows, length), backend = x.shape, place.backend
    if length <= SHORT_ROW:
        sort_by_counting(x.view(), out.view(), low_bit, ndrange=x.size, backend=backend)
        return out
    room = (backend.limits.shared_bytes - _COUNTER_BYTES) // (_DIGITS * x.dtype.itemsize)
    steps = tuple(range(max(min(_STEPS[x.dtype.itemsize], room), 1)))
    width = _DIGITS * covering(length, _DIGITS * len(steps))  # of the counts, and of the launch
    add = Operator(operator.add, np.dtype(U32 if length < 2**32 else np.uint64), commutes=True)
    counts = place.empty((rows, width), add.dtype)
    shifts = range(low_bit, low_bit + bits, len(_DIGIT_BITS))
    target, other = (out, spare) if len(shifts) % 2 or x.data is spare.data else (spare, out)
    for shift in shifts:
        count_digits(x.view(), counts.data, shift, steps, ndrange=counts.shape, backend=backend)
        scan_into(place, counts, add, counts)
        move_by_digit(
            x.view(), counts.data, target.view(), shift, steps, ndrange=counts.shape, backend=backend
        )
        x, target, other = target, other, target
    return x
