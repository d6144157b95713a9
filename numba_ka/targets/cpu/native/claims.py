"""Decides whether a launch may update its arrays without locked instructions. Native code; see `words`.

It may if their memory is this process's own, for as long as no other launch has atomics on it. So each launch
with atomics lists a claim, and one that overlaps an earlier claim revokes both. Plain updates happen only
while `job.unlocked` is set or a stripe's lock is held, and `job.revoked` is read after either.
"""

import sys

from numba_ka.native.words import Word, atomic_exchange, atomic_load, c, pause
from numba_ka.targets.cpu.native.update_records import LINE, SPAN_BYTES, STRIPES

WINDOWS = sys.platform == "win32"
PATIENCE = 200  # rounds of spinning, after which the holder of a lock has probably lost its core


def offer_core() -> None:
    if WINDOWS:
        c.SwitchToThread()
    else:
        c.sched_yield()


def acquire(lock: Word) -> None:
    """For locks whose holders wait for nothing else, the GIL least of all."""
    rounds = 0
    while atomic_exchange(lock[0], 1):
        while atomic_load(lock[0]):
            rounds += 1
            if rounds < PATIENCE:
                pause()
            else:
                offer_core()


def release(lock: Word) -> None:
    atomic_exchange(lock[0], 0)


def stripe_lock(job: Word, stripe: Word) -> Word:
    """All arrays share these locks. Whoever needs several takes them in rising order."""
    return job.plan.pool.locks + stripe * LINE


def list_lock(job: Word) -> Word:
    return stripe_lock(job, STRIPES)


def overlaps(job: Word, other: Word) -> Word:
    for number in range(job.plan.atomics.span_count):
        own = job.spans + number * SPAN_BYTES
        for other_number in range(other.plan.atomics.span_count):
            span = other.spans + other_number * SPAN_BYTES
            if own.lowest < span.beyond and span.lowest < own.beyond:
                return True
    return False


def claim(job: Word) -> Word:
    """Whether it met another claim. If so, the launch must wait while `is_blocked`."""
    pool = job.plan.pool
    job.launcher = c.PyThread_get_thread_ident()
    job.unlocked = job.revoked = met = 0
    for number in range(job.plan.atomics.span_count):
        job.revoked |= (job.spans + number * SPAN_BYTES).foreign
    acquire(list_lock(job))
    other = pool.claims
    while other:
        if overlaps(job, other):
            atomic_exchange(other.revoked, 1)
            job.revoked = met = 1
        other = other.next_claim
    job.next_claim = pool.claims
    pool.claims = job
    release(list_lock(job))
    for stripe in range(STRIPES if met else 0):
        acquire(stripe_lock(job, stripe))
        release(stripe_lock(job, stripe))
    return met


def is_blocked(job: Word) -> Word:
    """A launch further up this thread's stack, as under a signal handler, rests until this one ends."""
    blocked = False
    acquire(list_lock(job))
    other = job.plan.pool.claims
    while other:
        if atomic_load(other.unlocked) and other.launcher != job.launcher:
            blocked |= overlaps(job, other)
        other = other.next_claim
    release(list_lock(job))
    return blocked


def give_up_claim(job: Word) -> None:
    pool = job.plan.pool
    acquire(list_lock(job))
    other = pool.claims
    if other == job:
        pool.claims = job.next_claim
    while other:  # after a fork, the list lacks it
        if other.next_claim == job:
            other.next_claim = job.next_claim
        other = other.next_claim
    release(list_lock(job))


def try_unlock(job: Word) -> Word:
    """Whether the launching thread may run its next chunk with plain updates. `relock` ends that."""
    if job.team > 1 or not job.plan.atomics.may_unlock or atomic_load(job.revoked):
        return False
    atomic_exchange(job.unlocked, 1)
    if atomic_load(job.revoked):
        relock(job)
        return False
    return True


def relock(job: Word) -> None:
    atomic_exchange(job.unlocked, 0)
