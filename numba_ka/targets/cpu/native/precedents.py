"""Remembers words that have passed their checks, so that they need none again. Native code; see `words`.

Any thread may read or replace a precedent. Its version is odd while one writes, and a reader that sees it
change takes that as a miss.
"""

import ctypes

from numba_ka.native.words import Word, atomic_exchange, atomic_load, atomic_replace
from numba_ka.targets.cpu.native.records import Precedent

PRECEDENT_BYTES = ctypes.sizeof(Precedent)
MISSES_A_CHANGE = 64  # so that launches which take turns do not pay for writing each time


def recall(precedent: Word, label: Word, words: Word, count: Word, results: Word) -> Word:
    """Whether it has this label and these words. If so, `results` has the two that were kept with them."""
    version = atomic_load(precedent.version)
    difference = version & 1 | label ^ atomic_load(precedent.label)
    for index in range(count):
        difference |= words[index] ^ atomic_load((precedent + PRECEDENT_BYTES)[index])
    results[0] = atomic_load(precedent.first_result)
    results[1] = atomic_load(precedent.second_result)
    return not difference | version ^ atomic_load(precedent.version)


def remember(precedent: Word, label: Word, words: Word, count: Word, results: Word) -> None:
    precedent.misses += 1
    if precedent.misses % MISSES_A_CHANGE != 1:
        return
    version = atomic_load(precedent.version) & -2
    if atomic_replace(precedent.version, version, version + 1):
        atomic_exchange(precedent.label, label)
        for index in range(count):
            atomic_exchange((precedent + PRECEDENT_BYTES)[index], words[index])
        atomic_exchange(precedent.first_result, results[0])
        atomic_exchange(precedent.second_result, results[1])
        atomic_exchange(precedent.version, version + 2)
