"""Launches for `@njit` code, which may or may not hold the GIL. Native code; see `words`.

`targets.cpu.call_site` writes the tables.
"""

import ctypes

from numba_ka.native.float_controls import swap_float_mode
from numba_ka.native.words import Word, atomic_exchange, atomic_load, c, call_int, set_float_mode, stack
from numba_ka.numba_bridge.call_words import OWN_MEMORY
from numba_ka.targets.cpu.native.entry import enter, foreign_flag
from numba_ka.targets.cpu.native.guard import is_foreign
from numba_ka.targets.cpu.native.records import ELSEWHERE, LAUNCHED, MISFIT, RAISED, Source
from numba_ka.targets.cpu.native.work_distribution import POLL, is_main_thread, rough_time, run_packed

SOURCE_BYTES = ctypes.sizeof(Source)


def ka_publish(address: Word, word: Word) -> None:
    """A store that follows all before it. On Arm, a thread without the GIL could see Python's own earlier."""
    atomic_exchange(address[0], word)


def ka_call(site: Word, words: Word, failure: Word) -> Word:
    """The `function` of a `NativeSite`."""
    process = site.process
    if process.environment_version[0] + process.numba_version[0] != atomic_load(process.versions_seen):
        return ELSEWHERE
    if site.follows_choice and not is_cpu_chosen(process):
        return ELSEWHERE
    if is_interrupted(process, failure):
        return RAISED
    mode = swap_float_mode(0)
    if atomic_load(site.packed):
        status = run_packed(site.packed, site.packed_handler, failure, allowed_threads(process))
    else:
        status = MISFIT
        candidate = atomic_load(site.next_candidate)
        while candidate and status == MISFIT:
            if has_constants(candidate, words):
                status = try_candidate(process, candidate, words, failure)
            candidate = atomic_load(candidate.successor)
    if mode:
        set_float_mode(mode)
    return status


def is_cpu_chosen(process: Word) -> Word:
    """As `registry.default_choice`. It needs the GIL only while a back end other than cpu is about."""
    if process.cpu_by_default and not process.diversion_count[0]:
        return True
    if not c.PyGILState_GetThisThreadState():  # such as a thread of `prange`, which Python warns of
        return False
    found = stack(1)
    found[0] = 0
    gil = c.PyGILState_Ensure()
    c.PyContextVar_Get(process.chosen, 0, found)
    c.Py_DecRef(found[0])
    c.PyGILState_Release(gil)
    if found[0] and found[0] != process.own_pool.none:
        return found[0] == process.cpu
    return process.cpu_by_default


def is_interrupted(process: Word, failure: Word) -> Word:
    """A long launch looks for Ctrl-C itself. This is for a long run of short ones."""
    if not is_main_thread(process.own_pool):
        return False
    clock = rough_time()
    if clock < process.next_signal_check:
        return False
    process.next_signal_check = clock + POLL
    gil = c.PyGILState_Ensure()
    raised = c.PyErr_CheckSignals()
    if raised:
        c.PyErr_Fetch(failure, failure + 8, failure + 16)
    c.PyGILState_Release(gil)
    return raised


def allowed_threads(process: Word) -> Word:
    """As `pool.thread_count`."""
    limit = call_int(process.thread_getter) if process.thread_getter else 0
    return min(limit, process.most_threads) if 0 < limit < process.numba_threads else process.usual_threads


def has_constants(candidate: Word, words: Word) -> Word:
    for number in range(candidate.constant_count):
        constant = candidate.constants + number * SOURCE_BYTES
        if words[constant.given] != constant.fixed:
            return False
    return True


def try_candidate(process: Word, candidate: Word, words: Word, failure: Word) -> Word:
    entry = candidate.target
    area = stack(entry.area_words)
    for index in range(entry.word_count):
        source = candidate.word_sources + index * SOURCE_BYTES
        area[index] = words[source.given] if source.given >= 0 else source.fixed
    foreign = False
    for number in range(candidate.owner_count):
        owner = words[candidate.owners[number]] if candidate.owners[number] >= 0 else 0
        foreign |= owner != OWN_MEMORY and is_foreign(process.array_rule, owner)
    foreign_flag(entry, area)[0] = foreign
    status = enter(entry, area, failure, allowed_threads(process))
    return LAUNCHED if status == MISFIT and is_empty(entry, area) else status


def is_empty(entry: Word, area: Word) -> Word:
    least = 1
    for axis in range(entry.axes):
        least = min(least, area[axis])
    return least == 0
