"""What instrumented kernels call, and the loop over groups. Native code; see `native.words`.

A `mark` is a stamp without its time.
"""

from numba_ka.native.words import Word, c, call_int
from numba_ka.targets.debug.native.cells import conflicting_kinds, find_race, forget, remember
from numba_ka.targets.debug.native.ordering import (
    acquire,
    add_fence,
    join,
    local_of,
    member_at,
    publish,
    tick,
)
from numba_ka.targets.debug.native.records import (
    ABSENT_LANE,
    ACQUIRES,
    ATOMIC_WRITE,
    FAULT_REPORT,
    KIND_MASK,
    MEMBER_BYTES,
    NEEDS_VALUE,
    OUTSIDE,
    POLLS,
    PRIVATE,
    RACE,
    REPLACES,
    ROOT_BYTES,
    SHARED,
    SUBGROUP_SHIFT,
    SURPRISE_WORDS,
    UNINITIALIZED,
    WAITING,
    WRITE,
)
from numba_ka.targets.debug.native.tallies import count, find_races, forget_trails, leave_trail

# Odd, and with no pattern in their bits.
OFFSET_SALT = 0x1E3779B97F4A7C15
SIZE_SALT = 0x3F58476D1CE4E5B9

# Faults


def note_place(run: Word, stamp: Word, number: Word, offset: Word) -> None:
    run.fault_stamp = stamp
    run.fault_root = number
    run.fault_offset = offset


def fail(run: Word, fault: Word, stamp: Word, number: Word, offset: Word) -> Word:
    """After a read of nothing, only a race says more: anything else may come from that item's early end."""
    if run.suspect and fault != RACE:
        run.fault = UNINITIALIZED
    else:
        run.fault = fault
        note_place(run, stamp, number, offset)
    return True


def confirm_suspect(run: Word) -> None:
    """At the end of an epoch, no write can race with it any more."""
    if run.suspect and not run.fault:
        run.fault = UNINITIALIZED


# Accesses


def new_stamp(run: Word, mark: Word) -> Word:
    run.now_is_used = True
    return run.now | mark


def visit_private(run: Word, cell: Word, stamp: Word) -> Word:
    member = member_at(run, local_of(stamp))
    member.touched = cell
    if stamp & KIND_MASK == WRITE:
        cell.last_write = stamp
    return UNINITIALIZED if cell.last_write < run.group_began else 0


def visit(run: Word, root: Word, cell: Word, stamp: Word, effects: Word) -> Word:
    """The fault that this access is, or 0."""
    kind = stamp & KIND_MASK
    if root.space == SHARED:
        if cell.last_write < run.group_began:
            forget(run, cell)
            cell.last_write = stamp  # even a read, so that a write in this epoch races with it
            if effects & NEEDS_VALUE:
                return UNINITIALIZED
        elif run.suspect and effects & NEEDS_VALUE and cell.last_write & KIND_MASK != WRITE:
            return UNINITIALIZED
    if run.fenced and effects & ACQUIRES:
        acquire(run, cell, stamp)
    other = find_race(run, cell, stamp)
    if other:
        run.fault_detail = other
        return RACE
    if kind == WRITE:
        forget(run, cell)
        cell.last_write = stamp
    elif conflicting_kinds(stamp) & root.kinds:
        remember(run, cell, stamp)
    pass_on(run, cell, stamp, effects)
    return 0


def pass_on(run: Word, cell: Word, stamp: Word, effects: Word) -> None:
    if run.fenced and stamp & KIND_MASK == ATOMIC_WRITE:
        if effects & REPLACES:
            cell.published = 0
        publish(run, cell, stamp)


def visit_trails(
    run: Word, number: Word, offset: Word, cell: Word, stamp: Word, effects: Word, value: Word
) -> Word:
    """As `visit`, where a race need not end the launch."""
    root = run.roots + number * ROOT_BYTES
    fault = 0
    if root.space == SHARED:
        if cell.second_other < run.group_began:
            forget_trails(run, cell, stamp)
        if effects & NEEDS_VALUE and not cell.last_write:
            fault = UNINITIALIZED
        if stamp & WRITE:
            cell.last_write = stamp
    if run.fenced and effects & ACQUIRES:
        acquire(run, cell, stamp)
    if find_races(run, number, offset, cell, stamp, effects, value):
        return RACE
    if conflicting_kinds(stamp) & root.kinds:
        leave_trail(run, cell, stamp, effects, value)
    pass_on(run, cell, stamp, effects)
    return fault


def is_unwritten(flags: Word, size: Word, writes: Word) -> Word:
    """Whether nothing has written any of these bytes. A write clears their flags."""
    found = 0
    for byte in range(size):
        address = flags + byte
        word = address >> 3 << 3
        bit = word[0] & 1 << 8 * (address & 7)  # little-endian
        found += bit != 0
        if writes and bit:
            word[0] ^= bit
    return found == size


def read_nothing(run: Word, stamp: Word, number: Word, offset: Word) -> Word:
    """Whether the item must end."""
    if run.keeps_going:
        count(run, number, offset, stamp, 0, True)
        return False
    if (run.roots + number * ROOT_BYTES).space == PRIVATE:
        return fail(run, UNINITIALIZED, stamp, number, offset)
    if not run.suspect:
        note_place(run, stamp, number, offset)
    run.suspect = True
    return True


def waits_for_ever(run: Word, local: Word, number: Word, offset: Word) -> Word:
    """Whether the group has asked too often for the same one or two elements since its last barrier."""
    member = member_at(run, local)
    element = (number << 48) + offset
    run.polls += element == member.polled or element == member.polled_before
    member.polled_before = member.polled
    member.polled = element
    return run.polls > run.poll_limit


def ka_touch(
    run: Word, mark: Word, number: Word, offset: Word, size: Word, effects: Word, value: Word
) -> Word:
    """An access to `size` bytes at `offset` in root `number` follows. True means that the item must end."""
    if run.fault:
        return True
    stamp = new_stamp(run, mark)
    if effects & POLLS and waits_for_ever(run, local_of(mark), number, offset):
        return fail(run, WAITING, stamp, number, offset)
    root = run.roots + number * ROOT_BYTES
    if not root.cells:
        return False

    rest = offset + root.bias
    if not 0 <= rest <= root.span - size:
        return fail(run, OUTSIDE, stamp, number, offset)
    start = 0
    for level in range(root.level_count):
        start += rest // root.levels[2 * level] * root.levels[2 * level + 1]
        rest %= root.levels[2 * level]
    if rest + size > root.inner_span:
        return fail(run, OUTSIDE, stamp, number, offset)
    first = root.slots[rest] if root.slots else rest >> root.granule_shift
    last = root.slots[rest + size - 1] if root.slots else (rest + size - 1) >> root.granule_shift
    if root.space == PRIVATE:
        start += local_of(mark) * root.cell_count

    run.access_number += 1
    for slot in range(first, last + 1):
        cell = root.cells + (start + slot) * root.cell_bytes
        byte = offset + ((slot - first) << root.granule_shift)
        if root.space == PRIVATE:
            fault = visit_private(run, cell, stamp)
        elif run.sites:
            # Two writes are the same only if they also cover the same bytes.
            salted = value + (offset + root.bias) * OFFSET_SALT + size * SIZE_SALT
            fault = visit_trails(run, number, byte, cell, stamp, effects, salted)
        else:
            fault = visit(run, root, cell, stamp, effects)
        if fault == RACE:
            return fail(run, RACE, stamp, number, byte)
        if fault and read_nothing(run, stamp, number, byte):
            return True
    if (
        root.unwritten
        and is_unwritten(root.unwritten + offset, size, stamp & WRITE)
        and effects & NEEDS_VALUE
    ):
        return read_nothing(run, stamp, number, offset)
    return False


def ka_renew(run: Word, local: Word, number: Word) -> None:
    """The item's private array counts as unwritten again."""
    root = run.roots + number * ROOT_BYTES
    if root.cells:
        for slot in range(local * root.cell_count, (local + 1) * root.cell_count):
            (root.cells + slot * root.cell_bytes).last_write = 0


def ka_absent_lane(run: Word, mark: Word, shuffle_site: Word) -> None:
    if not run.fault:
        run.fault_detail = shuffle_site
        fail(run, ABSENT_LANE, new_stamp(run, mark), 0, 0)


# Surprises


def ka_surprise(run: Word, notice: Word, happens: Word, first: Word, second: Word, third: Word) -> None:
    words = run.surprises + 8 * SURPRISE_WORDS * notice
    if happens and not words[0]:
        words[0] = True
        words[1] = first
        words[2] = second
        words[3] = third


def ka_new_generation(run: Word) -> Word:
    run.generations += 1
    return run.generations


def ka_changed(run: Word, local: Word, generation: Word) -> None:
    """The write that the item has just announced changes its element, unless `generation` is 0."""
    cell = member_at(run, local).touched
    if generation and cell:
        cell.first_other = generation


def ka_is_stale(run: Word, local: Word, generation: Word) -> Word:
    """Whether a later generation of the array changed the element that the item is about to read."""
    cell = member_at(run, local).touched
    if generation and cell:
        return cell.first_other > generation
    return False


# Meeting points


def begin_epoch(run: Word) -> None:
    confirm_suspect(run)
    run.epoch_began = tick(run)
    run.group_known = run.coming_known
    run.group_released = run.coming_released
    run.polls = 0


def ka_barrier(run: Word, local: Word) -> None:
    """Follows a barrier. The first item to leave it begins the epoch."""
    member = member_at(run, local)
    member.member_epoch += 1
    if member.member_epoch > run.epoch_number:
        run.epoch_number += 1
        begin_epoch(run)
    member.known = run.group_known
    member.released = run.group_released


def ka_subgroup_barrier(run: Word, local: Word) -> None:
    """The lanes of a subgroup run in step, so no access comes between their calls."""
    member = member_at(run, local)
    member.subgroup_began = tick(run)
    if run.fenced:
        first = local >> SUBGROUP_SHIFT << SUBGROUP_SHIFT
        if local > first and member_at(run, local - 1).subgroup_began == run.now:
            member.known = join(run, member.known, member_at(run, local - 1).known)
            member.released = join(run, member.released, member_at(run, local - 1).released)
            return
        for lane in range(first, min(first + (1 << SUBGROUP_SHIFT), run.member_count)):
            member.known = join(run, member.known, member_at(run, lane).known)
            member.released = join(run, member.released, member_at(run, lane).released)


def ka_fence(run: Word, local: Word) -> None:
    add_fence(run, local)


# The launch


def begin_group(run: Word, turn: Word) -> None:
    for word in range(run.member_count * MEMBER_BYTES // 8):
        run.members[word] = 0
    run.epoch_number = run.coming_known = run.coming_released = 0
    begin_epoch(run)
    run.group_began = run.group_times[turn] = run.now
    run.groups_begun = turn + 1


def ka_run_groups(block: Word, scratch: Word, first: Word, last: Word) -> None:
    """Stands in for the kernel's entry. After the two words for reports, `block` holds the Run."""
    job = block[1]
    run = block[2]
    run.kernel_block[0] = block[0]
    run.kernel_block[1] = job
    for turn in range(first, last):
        if job.stop:
            return
        begin_group(run, turn)
        group = run.group_count - 1 - turn if run.backward else turn
        call_int(run.kernel_entry, run.kernel_block, scratch, group, group + 1)
        confirm_suspect(run)
        if run.fault:
            call_int(block[0], job, FAULT_REPORT, 0)


def ka_release(run: Word) -> None:
    c.free(run.events)
    while run.chunks:
        chunk = run.chunks
        run.chunks = chunk[0]
        c.free(chunk)
