"""Takes a thread's privatised atomics to their array, by the cheapest safe way. Native code; see `words`.

| When | Updates go |
|---|---|
| The thread is alone with the array (see `claims`) | Straight into it |
| They outweigh the array, and it fits the budget | Into a private copy, which is merged stripe by stripe |
| A full log lies within a few stripes of the array | Into it, under the locks of those stripes |
| Otherwise | Into a bin for each stripe, and from a full bin into the array under that stripe's lock |

Once the launch's claim is revoked, all that enters the array does so by locked instructions.
"""

from numba_ka.native.words import Word, atomic_load, bit_length, c, call_int, load_int, stack
from numba_ka.targets.cpu.native.claims import acquire, release, relock, stripe_lock, try_unlock
from numba_ka.targets.cpu.native.update_records import (
    COPY_BYTES,
    LINE,
    LOG_BYTES,
    LOG_ENTRIES,
    LOG_HEADER,
    LOOKAHEAD,
    SPAN_BYTES,
    STRIPES,
    UPDATER_BYTES,
)

# For copies. Above the second, malloc maps fresh pages for each launch, and bins are kinder to the caches.
LAUNCH_BUDGET = 256 * 2**20
THREAD_BUDGET = 31 * 2**20

STRIPE_BITS = STRIPES.bit_length() - 1
LEAST_STRIPE_SHIFT = 12
MOST_HELD = 16  # stripes at once
BIN_ENTRIES = 128

# Roughly the cycles that an entry takes beyond a plain update, and those that a cache line of a copy takes.
NEARBY_COST, BINNED_COST, LOCKED_COST, LINE_COST = 1, 6, 16, 24
FURTHEST_FORECAST = 2**20

# In nanoseconds. Others, such as a progress bar, see a thread's updates after so long, plus so long a byte.
WRITE_BACK, WRITE_BACK_A_BYTE = 10_000_000, 32


def copy_at(updater: Word, number: Word) -> Word:
    return updater + UPDATER_BYTES + number * COPY_BYTES


def log_at(updater: Word, number: Word) -> Word:
    return updater + (updater.own_job.plan.atomics.log_table + number * LOG_BYTES).log_offset


def copy_words(source: Word, target: Word, size: Word) -> None:
    for word in range(size // 8):
        target[word] = source[word]


def on_a_line(address: Word) -> Word:
    return (address + LINE - 1) & -LINE


# What a thread calls


def begin_updates(updater: Word, job: Word, seat_number: Word) -> None:
    atomics = job.plan.atomics
    updater.own_job = job
    updater.seat_number = seat_number
    updater.units_begun = updater.held_bytes = updater.written_at = 0
    copy_words(atomics.copy_table, copy_at(updater, 0), atomics.copy_count * COPY_BYTES)
    for number in range(atomics.copy_count):
        copy = copy_at(updater, number)
        copy.own_span = span = job.spans + number * SPAN_BYTES
        copy.floor = span.lowest & -LINE
        copy.covered = on_a_line(span.beyond) - copy.floor
        copy.stripe_shift = max(bit_length(max(copy.covered - 1, 0)) - STRIPE_BITS, LEAST_STRIPE_SHIFT)
    for number in range(atomics.log_count):
        log = log_at(updater, number)
        copy_words(atomics.log_table + number * LOG_BYTES, log, LOG_BYTES)
        log.drain = drain
        log.updater = updater
        log.own_copy = copy_at(updater, log.copy_number)


def run_updating(updater: Word, first: Word, last: Word) -> None:
    """The kernel leaves its logs empty."""
    job = updater.own_job
    updater.units_begun += last - first
    updater.alone = try_unlock(job)
    aim_logs(updater)
    call_int(job.plan.entry, job.block, updater, first, last)
    if updater.alone:
        relock(job)


def write_back_if_due(updater: Word, clock: Word) -> None:
    if not updater.written_at:
        updater.written_at = clock
    elif clock - updater.written_at > WRITE_BACK + WRITE_BACK_A_BYTE * updater.held_bytes:
        write_back(updater)
        updater.written_at = clock


def end_updates(updater: Word) -> None:
    if updater.held_bytes:
        write_back(updater)
        for number in range(updater.own_job.plan.atomics.log_count):
            c.free(log_at(updater, number).bins)
        for number in range(updater.own_job.plan.atomics.copy_count):
            c.free(copy_at(updater, number).allocation)


def write_back(updater: Word) -> None:
    """Bins hold older updates than copies. Each thread starts elsewhere, so that all can work at once."""
    job = updater.own_job
    for number in range(job.plan.atomics.log_count):
        log = log_at(updater, number)
        for turn in range(STRIPES if log.bins else 0):
            empty_bin(log, (turn + updater.seat_number * STRIPES // job.team) % STRIPES)
    for number in range(job.plan.atomics.copy_count):
        copy = copy_at(updater, number)
        stripes = ((copy.covered - 1) >> copy.stripe_shift) + 1
        for turn in range(stripes if copy.allocation else 0):
            merge_stripe(job, copy, (turn + updater.seat_number * stripes // job.team) % stripes)


# Logs


def aim_logs(updater: Word) -> None:
    for number in range(updater.own_job.plan.atomics.log_count):
        log = log_at(updater, number)
        copy = log.own_copy
        if updater.alone:
            log.direct = copy.own_span.origin
        elif copy.allocation:
            log.direct = copy.own_span.origin - copy.floor + on_a_line(copy.allocation)
        else:
            log.direct = 0


def drain(log: Word, applied: Word, filled: Word) -> None:
    count = filled - applied
    offsets = log + LOG_HEADER + applied * log.offset_bytes
    values = log + LOG_HEADER + LOG_ENTRIES * log.offset_bytes + applied * log.value_bytes
    if log.direct:
        call_int(log.apply, offsets, values, count, log.direct)
        return
    job = log.updater.own_job
    copy = log.own_copy
    ends = stack(2)
    call_int(log.bounds, offsets, count, ends)
    first = stripe_of(copy, ends[0])
    last = stripe_of(copy, ends[1] + max(log.value_bytes - 1, 0))
    nearby = last - first < min(MOST_HELD, 2 + STRIPES // 2 // job.team) and not (copy.ordered and log.bins)
    revoked = atomic_load(job.revoked)
    copy.spent += count * (LOCKED_COST if revoked else NEARBY_COST if nearby else BINNED_COST)
    if take_copy(log.updater, copy):
        call_int(log.apply, offsets, values, count, log.direct)
    elif revoked and job.team == 1 and not log.bins:
        call_int(log.apply_locked, offsets, values, count, copy.own_span.origin)
    elif nearby or not take_bins(log):
        apply_within(log, offsets, values, count, first, last)
    else:
        sort_into_bins(log, offsets, values, count)


def stripe_of(copy: Word, offset: Word) -> Word:
    return min((copy.own_span.origin - copy.floor + offset) >> copy.stripe_shift, STRIPES - 1)


def apply_within(log: Word, offsets: Word, values: Word, count: Word, first: Word, last: Word) -> None:
    job = log.updater.own_job
    for stripe in range(first, last + 1):
        acquire(stripe_lock(job, stripe))
    routine = log.apply_locked if atomic_load(job.revoked) else log.apply
    call_int(routine, offsets, values, count, log.own_copy.own_span.origin)
    for stripe in range(first, last + 1):
        release(stripe_lock(job, stripe))


# Copies


def take_copy(updater: Word, copy: Word) -> Word:
    """Makes one if what it would save, so far or on the rest of this thread's share, pays for it."""
    job = updater.own_job
    forecast = min(max(job.total // job.team // updater.units_begun - 1, 1), FURTHEST_FORECAST)
    if copy.spent * forecast < copy.covered // LINE * LINE_COST:
        return False
    if updater.held_bytes + copy.covered > min(LAUNCH_BUDGET // job.team, THREAD_BUDGET):
        return False
    copy.allocation = c.malloc(copy.covered + LINE)
    if not copy.allocation:
        return False
    updater.held_bytes += copy.covered
    call_int(copy.fill, on_a_line(copy.allocation), copy.covered)
    aim_logs(updater)
    return True


def merge_stripe(job: Word, copy: Word, stripe: Word) -> None:
    start = stripe << copy.stripe_shift
    size = min(1 << copy.stripe_shift, copy.covered - start)
    acquire(stripe_lock(job, stripe))
    routine = copy.merge_locked if atomic_load(job.revoked) else copy.merge
    call_int(routine, on_a_line(copy.allocation) + start, size, copy.floor + start)
    release(stripe_lock(job, stripe))


# Bins. Their memory holds each one's count, and then each one's offsets and values, as a log does.


def values_start(log: Word) -> Word:
    """A spare line between bins keeps their ends out of the same sets of a cache."""
    return BIN_ENTRIES * log.offset_bytes + LINE


def bin_bytes(log: Word) -> Word:
    return values_start(log) + BIN_ENTRIES * log.value_bytes + 2 * LINE


def take_bins(log: Word) -> Word:
    if not log.bins:
        size = STRIPES * (8 + bin_bytes(log)) + 8 * LOOKAHEAD
        log.bins = c.malloc(size)
        if not log.bins:
            return False
        log.updater.held_bytes += size
        for stripe in range(STRIPES):
            log.bins[stripe] = 0
    return True


def sort_into_bins(log: Word, offsets: Word, values: Word, count: Word) -> None:
    """It moves whole words, so what follows a short field is overwritten by the next entry, or is spare."""
    counts = log.bins
    offset_bytes = log.offset_bytes
    value_bytes = log.value_bytes
    shift = log.own_copy.stripe_shift
    below = log.own_copy.own_span.origin - log.own_copy.floor
    size = bin_bytes(log)
    start = values_start(log)
    for _ in range(count):
        offset = load_int(offsets) if offset_bytes == 4 else offsets[0]
        stripe = ((below + offset) >> shift) % STRIPES
        filled = counts[stripe]
        counts[stripe] = filled + 1
        own = counts + 8 * STRIPES + stripe * size
        (own + filled * offset_bytes)[0] = offset
        place = own + start + filled * value_bytes
        place[0] = values[0]
        for word in range(1, (value_bytes + 7) // 8):
            place[word] = values[word]
        offsets += offset_bytes
        values += value_bytes
        if filled + 1 == BIN_ENTRIES:
            empty_bin(log, stripe)


def empty_bin(log: Word, stripe: Word) -> None:
    """An entry of several elements may reach into the next stripe."""
    if log.bins[stripe]:
        offsets = log.bins + 8 * STRIPES + stripe * bin_bytes(log)
        last = min(stripe + (log.value_bytes > 4), STRIPES - 1)
        apply_within(log, offsets, offsets + values_start(log), log.bins[stripe], stripe, last)
        log.bins[stripe] = 0
