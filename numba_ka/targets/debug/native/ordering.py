"""Whether one access happens before another. Native code; see `native.words`.

Within a group, times alone say what barriers order. Fences and atomics add a graph of events, in which each
follows up to two earlier ones. An access is published to an item if the event that the item knows follows a
fence that the access happens before.
"""

from numba_ka.native.words import Word, c
from numba_ka.targets.debug.native.records import (
    EVENT_BYTES,
    EXHAUSTED,
    LOCAL_MASK,
    LOCAL_SHIFT,
    MEMBER_BYTES,
    SUBGROUP_SHIFT,
    TICK,
)

FIRST_EVENTS = 1024
NEVER = 2**63 - 1


def local_of(stamp: Word) -> Word:
    return stamp >> LOCAL_SHIFT & LOCAL_MASK


def subgroup_of(stamp: Word) -> Word:
    return local_of(stamp) >> SUBGROUP_SHIFT


def member_at(run: Word, local: Word) -> Word:
    return run.members + local * MEMBER_BYTES


def event_at(run: Word, number: Word) -> Word:
    return run.events + number * EVENT_BYTES


def tick(run: Word) -> Word:
    """A time later than every stamp so far."""
    if run.now_is_used:
        run.now_is_used = False
        if run.now > NEVER - 2 * TICK:
            run.fault = EXHAUSTED
        else:
            run.now += TICK
    return run.now


# Barriers


def precedes(stamp: Word, local: Word, epoch_began: Word, subgroup_began: Word) -> Word:
    """Whether an access happens before a later moment of an item in the same group."""
    if stamp < epoch_began or local_of(stamp) == local:
        return True
    return stamp < subgroup_began and subgroup_of(stamp) == local >> SUBGROUP_SHIFT


def ordered_by_barriers(run: Word, earlier: Word, stamp: Word) -> Word:
    local = local_of(stamp)
    subgroup_began = member_at(run, local).subgroup_began
    return earlier >= run.group_began and precedes(earlier, local, run.epoch_began, subgroup_began)


def ordered(run: Word, earlier: Word, stamp: Word) -> Word:
    """`stamp` is being made now."""
    if ordered_by_barriers(run, earlier, stamp):
        return True
    known = member_at(run, local_of(stamp)).known
    return known and is_published(run, earlier, known)


# Building the graph


def grow_events(run: Word) -> Word:
    room = max(2 * run.event_room, FIRST_EVENTS)
    events = c.malloc(room * EVENT_BYTES)
    if not events:
        run.fault = EXHAUSTED
        return False
    for word in range(run.event_room * EVENT_BYTES // 8):
        events[word] = run.events[word]
    c.free(run.events)
    run.events = events
    run.event_room = room
    return True


def new_event(run: Word, left: Word, right: Word) -> Word:
    """Its number, or 0 if memory has run out."""
    if run.event_count + 1 >= run.event_room and not grow_events(run):
        return 0
    run.event_count += 1
    event = event_at(run, run.event_count)
    for word in range(EVENT_BYTES // 8):
        event[word] = 0
    event.event_time = run.now
    event.left = left
    event.right = right
    event.event_group_began = run.group_began
    event.fencer = -1
    return run.event_count


def join(run: Word, first: Word, second: Word) -> Word:
    """An event that follows both."""
    older = min(first, second)
    newer = max(first, second)
    if not older or older == newer:
        return newer
    if event_at(run, newer).left == older or event_at(run, newer).right == older:
        return newer
    return new_event(run, older, newer)


def add_fence(run: Word, local: Word) -> None:
    member = member_at(run, local)
    tick(run)
    number = new_event(run, member.known, member.released)
    if number:
        event = event_at(run, number)
        event.event_epoch_began = run.epoch_began
        event.event_subgroup_began = member.subgroup_began
        event.fencer = local
        member.released = number
        run.coming_released = join(run, run.coming_released, number)


def acquire(run: Word, cell: Word, stamp: Word) -> None:
    member = member_at(run, local_of(stamp))
    member.known = join(run, member.known, cell.published)
    run.coming_known = join(run, run.coming_known, cell.published)


def publish(run: Word, cell: Word, stamp: Word) -> None:
    """The atomic itself is published too, so the group that comes last may reset the counter."""
    released = member_at(run, local_of(stamp)).released
    if released:
        tick(run)
        cell.published = new_event(run, cell.published, released)
        if cell.published:
            event_at(run, cell.published).publisher = stamp


# Searching it


def visit_later(run: Word, number: Word, pending: Word) -> Word:
    """Put an event on the list that starts at `pending`, unless it is too old or was found before."""
    if not number:
        return pending
    event = event_at(run, number)
    if event.found_by == run.search or event.event_time <= run.searched_since:
        return pending
    event.found_by = run.search
    event.next_to_visit = pending
    return event


def search_from(run: Word, known: Word, since: Word) -> None:
    """Mark `known` and all that it follows, back to the time `since`."""
    run.search += 1
    run.searched_event = known
    run.searched_since = since
    pending = visit_later(run, known, 0)
    while pending:
        event = pending
        pending = visit_later(run, event.right, visit_later(run, event.left, event.next_to_visit))


def first_event_after(run: Word, stamp: Word) -> Word:
    low = 1
    high = run.event_count + 1
    while low < high:
        middle = (low + high) >> 1
        if event_at(run, middle).event_time > stamp:
            high = middle
        else:
            low = middle + 1
    return low


def covers(event: Word, stamp: Word) -> Word:
    """The event is a later one of the same group."""
    if event.fencer < 0:
        return event.publisher == stamp
    return precedes(stamp, event.fencer, event.event_epoch_began, event.event_subgroup_began)


def is_published(run: Word, stamp: Word, known: Word) -> Word:
    if known != run.searched_event or stamp < run.searched_since:
        # Twice as far back as needed, so that ever older questions do not each start a search.
        search_from(run, known, stamp - max(run.now - stamp, 0))
    for number in range(first_event_after(run, stamp), known + 1):
        event = event_at(run, number)
        if event.event_group_began > stamp:
            break
        if event.found_by == run.search and covers(event, stamp):
            return True
    return False
