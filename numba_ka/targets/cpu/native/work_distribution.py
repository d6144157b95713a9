"""Runs a launch: alone if it is quick, and otherwise with the pool. Native code; see `words`.

Each thread starts on its own share of the units, so that a repeated launch finds its data in that core's
cache, and then helps with the other shares. The launching thread never waits for a worker that has not begun.
"""

import ctypes
import sys
import time

from numba_ka.native.float_controls import swap_float_mode
from numba_ka.native.words import (
    Word,
    atomic_add,
    atomic_exchange,
    atomic_load,
    atomic_replace,
    bit_length,
    c,
    call_int,
    pause,
    set_float_mode,
    stack,
)
from numba_ka.targets.cpu.native.claims import claim, give_up_claim, is_blocked, offer_core
from numba_ka.targets.cpu.native.records import (
    LAUNCHED,
    NO_MEMORY,
    NOT_QUICK,
    POLL_REPORT,
    RAISED,
    Job,
    Runner,
    Seat,
)
from numba_ka.targets.cpu.native.updates import begin_updates, end_updates, run_updating, write_back_if_due

LINUX = sys.platform == "linux"
WINDOWS = sys.platform == "win32"
# On macOS, the monotonic clock counts whole microseconds.
CLOCK = getattr(time, "CLOCK_UPTIME_RAW" if sys.platform == "darwin" else "CLOCK_MONOTONIC", 0)
ROUGH_CLOCK = 6 if LINUX else CLOCK  # CLOCK_MONOTONIC_COARSE

JOB_WORDS = ctypes.sizeof(Job) // 8
RUNNER_WORDS = ctypes.sizeof(Runner) // 8
SEAT_BYTES = ctypes.sizeof(Seat)
SCRATCH_ALIGNMENT = 64
TUPLE_ITEMS = tuple.__basicsize__

FROM_PYTHON = 0  # for Job.threads

# Seat.status
IDLE, INVITED, WORKING = range(3)

# In nanoseconds.
QUICK = 20_000  # a launch that takes less gains nothing from a second thread
CHUNK_TIME = 100_000  # chunks grow until they take this long
SLOW_CHUNK = 2_000_000  # and start again from one step if they take this long
RETRY = 200_000  # between attempts to get a pool that another launch has
SPIN = 200_000  # before a waiting thread sleeps
POLITE_SPIN = 30_000  # before it offers its core to others
POLL = 50_000_000  # between checks for Ctrl-C
NEVER = 2**62


def now() -> Word:
    return read_clock(CLOCK)


def rough_time() -> Word:
    """Right to a few milliseconds, and quicker to read."""
    return read_clock(ROUGH_CLOCK)


def read_clock(clock: Word) -> Word:
    parts = stack(2)
    if WINDOWS:
        c.QueryPerformanceCounter(parts)
        c.QueryPerformanceFrequency(parts + 8)
        return parts[0] // parts[1] * 1_000_000_000 + parts[0] % parts[1] * 1_000_000_000 // parts[1]
    else:
        c.clock_gettime(clock, parts)
        return parts[0] * 1_000_000_000 + parts[1]


def seat_at(pool: Word, number: Word) -> Word:
    return pool.seats + number * SEAT_BYTES


def round_up(value: Word, step: Word) -> Word:
    """`step` is a power of two."""
    return (value + step - 1) & -step


# Calls into Python


def keep_error(job: Word) -> None:
    """Stop the job, and keep the exception that is set if it is the first. Needs the GIL."""
    if atomic_exchange(job.stop, 1):
        c.PyErr_Clear()
    else:
        c.PyErr_Fetch(job.failure, job.failure + 8, job.failure + 16)


def raise_failure(status: Word, failure: Word) -> Word:
    """Sets the exception of a launch whose status was below zero, and gives null. Needs the GIL."""
    if status == NO_MEMORY:
        return c.PyErr_NoMemory()
    c.PyErr_Restore(failure[0], failure[1], failure[2])
    return 0


def report(job: Word, index: Word, words: Word) -> Word:
    """What a kernel calls, on any thread, to print, to raise, or to ask whether it should stop."""
    if index == POLL_REPORT:
        if c.PyGILState_GetThisThreadState():  # workers have none
            poll_signals(job, now())
        return atomic_load(job.stop)
    gil = c.PyGILState_Ensure()
    call_python(job, job.on_report, index, words)
    c.PyGILState_Release(gil)
    return atomic_load(job.stop)


def report_time(job: Word, start: Word) -> None:
    duration = now() - start
    gil = c.PyGILState_Ensure()
    call_python(job, job.plan.on_timed, now() - start, duration)
    c.PyGILState_Release(gil)


def call_python(job: Word, function: Word, first: Word, second: Word) -> None:
    """With two integers. Needs the GIL."""
    arguments = stack(2)
    arguments[0] = c.PyLong_FromLongLong(first)
    arguments[1] = c.PyLong_FromLongLong(second)
    result = 0
    if arguments[0] and arguments[1]:
        result = c.PyObject_Vectorcall(function, arguments, 2, 0)
    if not result:
        keep_error(job)
    c.Py_DecRef(result)
    c.Py_DecRef(arguments[0])
    c.Py_DecRef(arguments[1])


def is_main_thread(pool: Word) -> Word:
    return c.PyThread_get_thread_ident() == pool.main_thread


def poll_signals(job: Word, clock: Word) -> Word:
    """Whether it took the GIL. Only for the launching thread, which runs any signal handlers here."""
    if not job.next_poll:
        job.next_poll = clock + POLL
    if clock < job.next_poll or atomic_load(job.stop):
        return False
    gil = c.PyGILState_Ensure()
    if c.PyErr_CheckSignals():
        keep_error(job)
    c.PyGILState_Release(gil)
    job.next_poll = now() + POLL
    return True


def hire(job: Word) -> Word:
    if job.threads != FROM_PYTHON and job.threads <= max(job.plan.pool.seated, 1):
        return job.threads
    gil = c.PyGILState_Ensure()
    count = 1
    wanted = c.PyLong_FromLongLong(job.threads)
    result = c.PyObject_CallOneArg(job.plan.pool.hire, wanted) if wanted else 0
    c.Py_DecRef(wanted)
    if result:
        count = c.PyLong_AsLongLong(result)
        c.Py_DecRef(result)
    else:
        keep_error(job)
    c.PyGILState_Release(gil)
    return count


# Waiting


def spin_while(seat: Word, status: Word) -> Word:
    """Whether the seat's status changed in time."""
    start = now()
    while atomic_load(seat.status) == status:
        waited = now() - start
        if waited > SPIN:
            return False
        if waited < POLITE_SPIN:
            pause()
        else:
            offer_core()
    return True


def sleep_while(sleeper: Word, seat: Word, status: Word, microseconds: Word) -> None:
    """May return early. Whoever clears `asleep` for another thread releases its lock exactly once."""
    atomic_exchange(sleeper.asleep, 1)
    woken = atomic_load(seat.status) == status and c.PyThread_acquire_lock_timed(
        sleeper.lock, microseconds, 0
    )
    if not woken and not atomic_exchange(sleeper.asleep, 0):
        c.PyThread_acquire_lock_timed(sleeper.lock, -1, 0)


def wake(seat: Word) -> None:
    if atomic_load(seat.asleep) and atomic_exchange(seat.asleep, 0):
        c.PyThread_release_lock(seat.lock)


def wake_next(pool: Word, number: Word) -> None:
    """Each thread wakes two more, so that none pays for all the system calls."""
    for child in range(2 * number + 1, min(2 * number + 3, pool.seat_count)):
        wake(seat_at(pool, child))


# Running


def start_scratch(job: Word, memory: Word, seat_number: Word) -> Word:
    scratch = round_up(memory, SCRATCH_ALIGNMENT)
    if job.plan.atomics:
        begin_updates(scratch, job, seat_number)
    elif job.plan.scratch_bytes:
        scratch[0] = 0  # so a kernel can tell a thread's first range
    return scratch


def finish_scratch(job: Word, scratch: Word) -> None:
    if job.plan.atomics:
        end_updates(scratch)


def run_units(job: Word, scratch: Word, first: Word, last: Word) -> None:
    if job.plan.atomics:
        run_updating(scratch, first, last)
    else:
        call_int(job.plan.entry, job.block, scratch, first, last)


def start_runner(runner: Word, job: Word, scratch: Word) -> None:
    runner.job = job
    runner.scratch = scratch
    runner.chunk = round_up(job.plan.first_chunk, job.step)
    runner.clock = now()
    runner.leads = False


def run_chunk(runner: Word, first: Word, last: Word) -> None:
    job = runner.job
    run_units(job, runner.scratch, first, last)
    before = runner.clock
    runner.clock = now()
    if runner.clock - before < CHUNK_TIME:
        runner.chunk = round_up(min(4 * runner.chunk, job.plan.max_chunk), job.step)
    elif runner.clock - before > SLOW_CHUNK:
        runner.chunk = job.step
    if job.plan.atomics:
        write_back_if_due(runner.scratch, runner.clock)
    if runner.leads and poll_signals(job, runner.clock):
        runner.clock = now()


def run_shares(runner: Word, pool: Word, number: Word) -> None:
    job = runner.job
    runner.clock = start = now()
    for offset in range(pool.seat_count):
        seat = seat_at(pool, (number + offset) % pool.seat_count)
        while not atomic_load(job.stop):
            left = seat.end - atomic_load(seat.cursor)
            if left <= 0:
                break
            # Smaller towards the end, so that the threads finish together.
            count = round_up(max(min(runner.chunk, (left + 3) // 4), job.plan.least_chunk), job.step)
            first = atomic_add(seat.cursor, count)
            if first < seat.end:
                run_chunk(runner, first, min(first + count, seat.end))
    finish_scratch(job, runner.scratch)
    atomic_add(job.busy, runner.clock - start)


def work(seat: Word) -> None:
    """The life of a worker thread."""
    runner = stack(RUNNER_WORDS)
    pool = seat.home
    swap_float_mode(0)  # a thread starts with the mode of the one that started it
    if LINUX:
        seat.thread_id = c.PyThread_get_thread_native_id()
    while True:
        if not spin_while(seat, IDLE):
            sleep_while(seat, seat, IDLE, -1)
        if atomic_replace(seat.status, INVITED, WORKING):
            wake_next(pool, seat.number)
            memory = c.malloc(pool.current.plan.scratch_bytes + SCRATCH_ALIGNMENT)
            if memory:  # or else the others take this share
                start_runner(runner, pool.current, start_scratch(pool.current, memory, seat.number))
                run_shares(runner, pool, seat.number)
            atomic_exchange(seat.status, IDLE)
            wake(seat_at(pool, 0))
            c.free(memory)


def share_out(runner: Word, pool: Word, first: Word) -> None:
    """Run the units from `first` on with `pool.seat_count` threads."""
    job = runner.job
    pool.current = job
    job.team = pool.seat_count
    while job.step * pool.seat_count > job.total - first:
        job.step >>= 1
    share = round_up((job.total - first + pool.seat_count - 1) // pool.seat_count, job.step)
    for number in range(pool.seat_count):
        seat = seat_at(pool, number)
        seat.cursor = min(first + number * share, job.total)
        seat.end = min(seat.cursor + share, job.total)
    for number in range(1, pool.seat_count):
        atomic_exchange(seat_at(pool, number).status, INVITED)
    wake_next(pool, 0)
    run_shares(runner, pool, 0)

    for number in range(1, pool.seat_count):
        seat = seat_at(pool, number)
        if not atomic_replace(seat.status, INVITED, IDLE) and not spin_while(seat, WORKING):
            while atomic_load(seat.status) == WORKING:
                sleep_while(seat_at(pool, 0), seat, WORKING, POLL // 1000)
                poll_signals(job, now())


def magnitude(job: Word) -> Word:
    """Grows with the sizes and counts among the arguments, which are what usually bounds a loop."""
    bits = bit_length(job.total)
    for slot in range(job.plan.slot_count):
        bits += bit_length(job.block[2 + slot])
    return bits


def lead(job: Word, scratch: Word) -> None:
    """Go to the pool at once, unless a launch like this was quick; then only when this one is not."""
    plan = job.plan
    pool = plan.pool
    runner = stack(RUNNER_WORDS)
    job.step = plan.grain
    start_runner(runner, job, scratch)
    start = runner.clock
    runner.leads = True
    job.next_poll = max(job.next_poll, start + POLL)
    ask_at = start
    size = magnitude(job)
    job.busy = 0
    if plan.serial:
        ask_at = NEVER
    elif size <= plan.quick_magnitude + 1:
        ask_at = start + 2 * QUICK
        runner.chunk = round_up(min((job.total + 3) // 4, plan.max_chunk), job.step)
    first = 0
    while first < job.total and not atomic_load(job.stop):
        if runner.clock >= ask_at:
            ask_at = runner.clock + RETRY
            if atomic_replace(pool.taken, 0, 1):
                pool.seat_count = min(hire(job), job.total - first)
                if pool.seat_count > 1:
                    share_out(runner, pool, first)
                    atomic_exchange(pool.taken, 0)
                    break
                atomic_exchange(pool.taken, 0)
                ask_at = NEVER
        last = min(first + runner.chunk, job.total)
        run_chunk(runner, first, last)
        first = last
        job.busy = runner.clock - start
    plan.quick_magnitude = size if job.busy < QUICK else NOT_QUICK


def run(
    plan: Word, block: Word, total: Word, spans: Word, on_report: Word, failure: Word, threads: Word
) -> Word:
    """Gives a status. An exception is left in the three words at `failure`.

    `spans` has one for each array that atomics write. `threads` is how many it may use, for a caller
    that need not have the GIL. With FROM_PYTHON the caller has it, and Python is asked how many.
    """
    job = stack(JOB_WORDS)
    job.plan = plan
    job.block = block
    job.total = total
    job.on_report = on_report
    job.failure = failure
    job.threads = threads
    job.next_poll = 0 if threads == FROM_PYTHON or is_main_thread(plan.pool) else NEVER
    job.stop = 0
    job.team = 1
    job.spans = spans
    block[0] = report
    block[1] = job
    memory = 0
    if plan.scratch_bytes:
        memory = c.malloc(plan.scratch_bytes + SCRATCH_ALIGNMENT)
        if not memory:
            return NO_MEMORY

    may_wait = plan.atomics and claim(job)
    thread = 0
    if (total > plan.tiny_units or may_wait) and (threads == FROM_PYTHON or c.PyGILState_Check()):
        thread = c.PyEval_SaveThread()
    while may_wait and is_blocked(job) and not job.stop:
        offer_core()
        poll_signals(job, now())
    start = now() if plan.pool.profile_count[0] else 0
    scratch = start_scratch(job, memory, 0)
    if total > plan.small_units:
        lead(job, scratch)
    elif not job.stop:
        run_units(job, scratch, 0, total)
    if job.team == 1:  # or else `run_shares` has
        finish_scratch(job, scratch)
    if plan.atomics:
        give_up_claim(job)
    if start:
        report_time(job, start)
    if thread:
        c.PyEval_RestoreThread(thread)

    if memory:
        c.free(memory)
    return RAISED if job.stop else LAUNCHED


def run_packed(packed: Word, on_report: Word, failure: Word, threads: Word) -> Word:
    """Runs (plan, total, slots..., spans...), which were checked when they were bound."""
    plan = packed[0]
    block = stack(2 + plan.slot_count)
    for slot in range(2, 2 + plan.slot_count):
        block[slot] = packed[slot]
    return run(plan, block, packed[1], packed + 8 * (2 + plan.slot_count), on_report, failure, threads)


def run_bound(state: Word, _unused: Word) -> Word:
    """A builtin. Its state holds the first two arguments of `run_packed`."""
    items = state + TUPLE_ITEMS
    packed = c.PyLong_AsLongLong(items[0])
    mode = swap_float_mode(0)
    failure = stack(3)
    status = run_packed(packed, items[1], failure, FROM_PYTHON)
    if mode:
        set_float_mode(mode)
    if status != LAUNCHED:
        return raise_failure(status, failure)
    c.Py_IncRef(packed[0].pool.none)
    return packed[0].pool.none
