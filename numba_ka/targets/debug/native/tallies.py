"""Races that do not end the launch. Native code; see `native.words`.

Where one race may be waived, or all are to be listed, no access can stand for that of another site. So a cell
leads to a trail for each site that has touched it, and each trail keeps its stamps as `cells` describes.
A site that writes has two: for its writes of its latest value, and for all earlier ones.
"""

from numba_ka.native.words import Word
from numba_ka.targets.debug.native.cells import (
    allocate,
    count_others,
    find_other,
    others_of,
    remember,
    truncate_others,
)
from numba_ka.targets.debug.native.records import (
    HAS_VALUE,
    KIND_MASK,
    MAX_SITES,
    MIXED,
    ROOT_BYTES,
    SITE_BYTES,
    SITE_SHIFT,
    TALLY_BYTES,
    TRAIL_BYTES,
    WRITE,
)

KEY_MASK = (MAX_SITES - 1) << SITE_SHIFT | KIND_MASK


def zeroed(run: Word, size: Word) -> Word:
    record = allocate(run, size)
    if record:
        for word in range(size >> 3):
            record[word] = 0
    return record


def site_of(run: Word, stamp: Word) -> Word:
    return run.sites + (stamp >> SITE_SHIFT) % MAX_SITES * SITE_BYTES


# Counting


def tally_for(run: Word, line: Word, other_line: Word, number: Word) -> Word:
    tally = line.line_tallies
    while tally:
        if tally.other_line == other_line and tally.tally_root == number:
            return tally
        tally = tally.next_of_line
    tally = zeroed(run, TALLY_BYTES)
    if tally:
        tally.other_line = other_line
        tally.tally_root = number
        tally.next_of_line = line.line_tallies
        tally.next_tally = run.tallies
        line.line_tallies = run.tallies = tally
    return tally


def count(run: Word, number: Word, offset: Word, stamp: Word, other: Word, differs: Word) -> None:
    """An access counts once for each other line. The example is the first of the worse sort."""
    other_line = site_of(run, other).line if other else 0
    tally = tally_for(run, site_of(run, stamp).line, other_line, number)
    if not tally:
        return
    if not tally.tally_count or differs > tally.differs:
        tally.differs = differs
        tally.tally_stamp = stamp
        tally.tally_other = other
        tally.tally_offset = offset
    tally.tally_count += tally.last_counted != run.access_number
    tally.last_counted = run.access_number


def is_waived(run: Word, number: Word, stamp: Word, other: Word, differs: Word) -> Word:
    if (run.roots + number * ROOT_BYTES).root_is_waived or (run.waives_same_value and not differs):
        return True
    return site_of(run, stamp).site_is_waived | site_of(run, other).site_is_waived


def find_races(
    run: Word, number: Word, offset: Word, cell: Word, stamp: Word, effects: Word, value: Word
) -> Word:
    """Waive or count each race of this access. True means that one ends the launch."""
    trail = cell.first_other
    while trail:
        other = find_other(run, trail, stamp)
        if other:
            has_values = effects & HAS_VALUE != 0 and trail.trail_key & (MIXED | KIND_MASK) == WRITE
            differs = has_values == 0 or trail.trail_value != value
            if is_waived(run, number, stamp, other, differs):
                run.waived_count += run.last_waived != run.access_number
                run.last_waived = run.access_number
            elif run.keeps_going:
                count(run, number, offset, stamp, other, differs)
            else:
                run.fault_detail = other
                return True
        trail = trail.next_trail
    return False


# Trails


def trail_for(run: Word, cell: Word, key: Word) -> Word:
    trail = cell.first_other
    while trail:
        if trail.trail_key == key:
            return trail
        trail = trail.next_trail
    trail = zeroed(run, TRAIL_BYTES)
    if trail:
        trail.trail_key = key
        trail.next_trail = cell.first_other
        cell.first_other = trail
    return trail


def retire(run: Word, cell: Word, trail: Word) -> None:
    """The site goes on to another value. What races with an earlier write races with a different value."""
    earlier = trail_for(run, cell, trail.trail_key | MIXED)
    if earlier:
        for place in range(count_others(trail)):
            remember(run, earlier, others_of(trail)[place])
    truncate_others(trail, 0)


def leave_trail(run: Word, cell: Word, stamp: Word, effects: Word, value: Word) -> None:
    trail = trail_for(run, cell, stamp & KEY_MASK | (0 if effects & HAS_VALUE else MIXED))
    if not trail:
        return
    if effects & HAS_VALUE:
        if trail.trail_value != value and count_others(trail):
            retire(run, cell, trail)
        trail.trail_value = value
    remember(run, trail, stamp)


def forget_trails(run: Word, cell: Word, stamp: Word) -> None:
    """For a group's first access to an element of shared memory."""
    cell.last_write = 0
    cell.second_other = stamp
    if run.fenced:
        cell.published = 0
    trail = cell.first_other
    while trail:
        truncate_others(trail, 0)
        trail = trail.next_trail
