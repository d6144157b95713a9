"""Which stamps a cell keeps. Native code; see `native.words`.

A plain write that races with nothing comes after all earlier accesses, so it alone stands for them. Of the
accesses since, a cell needs enough that, if any is unordered with a later access, one that it kept is too:

- An access stands for the earlier ones of its kind that happen before it.
- If the kernel cannot publish, one from a finished group is unordered with all that follow, and is enough.
- Until then two are enough, from different subgroups if there are any: no item is ordered after both.
- If it can, each item may publish its own accesses or not, so nothing but the first rule applies.
"""

from numba_ka.native.words import Word, c
from numba_ka.targets.debug.native.ordering import ordered, ordered_by_barriers, subgroup_of
from numba_ka.targets.debug.native.records import CONFLICTS, CROWD_BYTES, CROWDED, EXHAUSTED, KIND_MASK

ROOM_IN_CELL = 2
CHUNK_BYTES = 2**18


def conflicting_kinds(stamp: Word) -> Word:
    return CONFLICTS >> 4 * (stamp & KIND_MASK) & 15


def kind_bit(stamp: Word) -> Word:
    return 1 << (stamp & KIND_MASK)


def others_of(cell: Word) -> Word:
    return cell.second_other + CROWD_BYTES if cell.first_other == CROWDED else cell + 8


def count_others(cell: Word) -> Word:
    if cell.first_other == CROWDED:
        return cell.second_other.crowd_count
    return (cell.first_other != 0) + (cell.second_other != 0)


def truncate_others(cell: Word, count: Word) -> None:
    if cell.first_other == CROWDED:
        cell.second_other.crowd_count = count
        if not count:
            cell.second_other.crowd_kinds = 0
    elif count < ROOM_IN_CELL:
        cell.second_other = 0
        if not count:
            cell.first_other = 0


def allocate(run: Word, size: Word) -> Word:
    """Memory that lasts until `release`, or 0. The first word of each chunk leads to the one before."""
    if size > run.chunk_room:
        room = max(size, CHUNK_BYTES)
        chunk = c.malloc(8 + room)
        if not chunk:
            run.fault = EXHAUSTED
            return 0
        chunk[0] = run.chunks
        run.chunks = chunk
        run.chunk_cursor = chunk + 8
        run.chunk_room = room
    run.chunk_cursor += size
    run.chunk_room -= size
    return run.chunk_cursor - size


def move_to_crowd(run: Word, cell: Word, count: Word) -> Word:
    crowd = allocate(run, CROWD_BYTES + 16 * count)
    if crowd:
        crowd.crowd_count = count
        crowd.crowd_room = 2 * count
        crowd.crowd_kinds = 0
        others = others_of(cell)
        for place in range(count):
            (crowd + CROWD_BYTES)[place] = others[place]
            crowd.crowd_kinds |= kind_bit(others[place])
        cell.first_other = CROWDED
        cell.second_other = crowd
    return crowd


def append_other(run: Word, cell: Word, stamp: Word) -> None:
    count = count_others(cell)
    room = cell.second_other.crowd_room if cell.first_other == CROWDED else ROOM_IN_CELL
    if count == room and not move_to_crowd(run, cell, count):
        return
    if cell.first_other == CROWDED:
        cell.second_other.crowd_count += 1
        cell.second_other.crowd_kinds |= kind_bit(stamp)
    others_of(cell)[count] = stamp


def drop_superseded(run: Word, cell: Word, stamp: Word) -> None:
    others = others_of(cell)
    count = count_others(cell)
    kept = count
    while kept and others[kept - 1] >= run.group_began:
        kept -= 1
    for place in range(kept, count):
        other = others[place]
        if kind_bit(other) != kind_bit(stamp) or not ordered_by_barriers(run, other, stamp):
            others[kept] = other
            kept += 1
    truncate_others(cell, kept)


def has_witnesses(run: Word, cell: Word, stamp: Word) -> Word:
    """Whether the cell's stamps stand for this one too, maybe after it has taken the place of one."""
    others = others_of(cell)
    first = 0
    for place in range(count_others(cell)):
        other = others[place]
        if kind_bit(other) == kind_bit(stamp):
            if other < run.group_began:
                return True
            if first:
                if subgroup_of(first) == subgroup_of(other):
                    others[place] = stamp
                return True
            first = other
    return False


def remember(run: Word, cell: Word, stamp: Word) -> None:
    """For any access but a plain write, or for any at all in a trail."""
    if not cell.first_other:
        cell.first_other = stamp
        return
    drop_superseded(run, cell, stamp)
    if run.fenced or not has_witnesses(run, cell, stamp):
        append_other(run, cell, stamp)


def find_other(run: Word, cell: Word, stamp: Word) -> Word:
    """Among the cell's other stamps, one that races with this one, or 0."""
    kinds = conflicting_kinds(stamp)
    if cell.first_other != CROWDED or cell.second_other.crowd_kinds & kinds:
        others = others_of(cell)
        for place in range(count_others(cell)):
            if kind_bit(others[place]) & kinds and not ordered(run, others[place], stamp):
                return others[place]
    return 0


def find_race(run: Word, cell: Word, stamp: Word) -> Word:
    """The stamp of an access that races with this one, or 0."""
    write = cell.last_write
    if write and kind_bit(write) & conflicting_kinds(stamp) and not ordered(run, write, stamp):
        return write
    return find_other(run, cell, stamp)


def forget(run: Word, cell: Word) -> None:
    cell.last_write = 0
    truncate_others(cell, 0)
    if run.fenced:
        cell.published = 0
