"""Databases: probing an open-addressing hash table, in a loop whose length depends on the key."""

import numpy as np

import numba_ka as ka
from benchmarks.application import Application, Kind
from benchmarks.case import serial
from benchmarks.problem import Output, Problem, sample, uniform

EMPTY = 0
LOAD_FACTOR = 0.7


def mix(key):
    h = (key ^ (key >> 16)) * 0x85EBCA6B
    return h ^ (h >> 13)


@ka.kernel
def hash_join(table: ka.Const, payloads: ka.Const, keys: ka.Const, out):
    i = ka.index()
    key = keys[i]
    mask = table.size - 1
    slot = mix(key) & mask
    while table[slot] != key and table[slot] != EMPTY:
        slot = (slot + 1) & mask
    out[i] = payloads[slot] if table[slot] == key else 0


@serial
def loop(table, payloads, keys, out):
    mask = table.size - 1
    for i in range(keys.size):
        key = keys[i]
        h = np.uint32((key ^ (key >> 16)) * 0x85EBCA6B)
        slot = (h ^ (h >> 13)) & mask
        while table[slot] != key and table[slot] != EMPTY:
            slot = (slot + 1) & mask
        out[i] = payloads[slot] if table[slot] == key else 0


COMMON = """
DEVICE int probe(const uint32_t *__restrict__ table, const int *__restrict__ payloads, uint32_t key,
                 uint32_t mask) {
    uint32_t h = (key ^ (key >> 16)) * 0x85EBCA6Bu;
    uint32_t slot = (h ^ (h >> 13)) & mask;
    uint32_t found = table[slot];
    while (found != key && found != EMPTY) {
        slot = (slot + 1) & mask;
        found = table[slot];
    }
    return found == key ? payloads[slot] : 0;
}
"""

CPP = """
extern "C" void hash_join(const uint32_t *__restrict__ table, const int *__restrict__ payloads,
                          const uint32_t *__restrict__ keys, int *__restrict__ out, int n, int mask) {
    for (int i = 0; i < n; i++) out[i] = probe(table, payloads, keys[i], mask);
}
"""

CUDA = """
extern "C" __global__ void hash_join(const uint32_t *__restrict__ table, const int *__restrict__ payloads,
                                     const uint32_t *__restrict__ keys, int *__restrict__ out, int n,
                                     int mask) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    out[i] = probe(table, payloads, keys[i], mask);
}
"""

ISPC = """
export void hash_join(const uniform uint32 table[], const uniform int payloads[], const uniform uint32 keys[],
                      uniform int out[], uniform int n, uniform int mask) {
    foreach (i = 0 ... n) {
        uint32 key = keys[i];
        uint32 h = (key ^ (key >> 16)) * 0x85EBCA6Bu;
        int slot = (h ^ (h >> 13)) & mask;
        uint32 found = table[slot];
        while ((found != key) & (found != EMPTY)) {
            slot = (slot + 1) & mask;
            found = table[slot];
        }
        int payload = 0;
        if (found == key) payload = payloads[slot];
        out[i] = payload;
    }
}
"""


def slots_of(keys: np.ndarray, capacity: int) -> np.ndarray:
    """Where linear probing puts the keys, if they are inserted in the order of their hashes."""
    homes = (mix(keys) % capacity).astype(np.int64)
    order, rank = homes.argsort(), np.arange(keys.size)
    slots = np.empty_like(homes)
    slots[order] = np.maximum.accumulate(homes[order] - rank) + rank
    wraps = slots >= capacity
    free = np.bincount(slots[~wraps], minlength=capacity) == 0
    slots[wraps] = np.flatnonzero(free)[: wraps.sum()]
    return slots


def build(n: int, capacity: int) -> Problem:
    stored = int(LOAD_FACTOR * capacity)
    # Distinct and never EMPTY. Only the first half goes into the table.
    candidates = (np.random.default_rng(1).choice(2**32 - 1, 2 * stored, replace=False) + 1).astype(np.uint32)
    values = uniform(stored, seed=2, low=1, high=2**30, dtype=np.int32)
    table, payloads = np.full(capacity, EMPTY, np.uint32), np.zeros(capacity, np.int32)
    slots = slots_of(candidates[:stored], capacity)
    table[slots], payloads[slots] = candidates[:stored], values
    picks = uniform(n, seed=3, high=2 * stored, dtype=np.int32)
    where = sample(n, 2**16)
    expected = np.r_[values, np.zeros_like(values)][picks[where]]
    out = Output(n, np.int32, where, expected)
    return Problem((table, payloads, candidates[picks], out), (n,), (n, capacity - 1))


APPLICATION = Application(
    "hash_join",
    (Kind.DATA_DEPENDENT,),
    hash_join,
    loop,
    CPP,
    CUDA,
    ISPC,
    build,
    sizes={"tiny": (203, 128), "cpu": (2**17, 2**16), "gpu": (2**24, 2**19)},
    common=COMMON,
    constants={"EMPTY": EMPTY},
)
