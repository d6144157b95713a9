"""The contents of a random kernel's arrays, and memory that lies between protected pages."""

import ctypes
import math
import mmap
from random import Random

import numpy as np


def edges(dtype):
    """The values at which arithmetic and casts change their behaviour."""
    if np.dtype(dtype).kind in "iu":
        info = np.iinfo(dtype)
        powers = [sign * 2**bits for bits in (0, 7, 8, 15, 16, 24, 31, 32, 53, 63, 64) for sign in (1, -1)]
        near = {power + step for power in powers for step in (-3, -1, 0, 1)}
        return sorted(value for value in near if info.min <= value <= info.max)
    info = np.finfo(dtype)
    sizes = [0.0, math.inf, float(info.max), float(info.tiny), float(info.smallest_subnormal), 0.5, 1.0, 2.5]
    sizes += [size for size in (65519.0, 65520.0, 2.0**24, 2.0**31, 2.0**63) if size < float(info.max)]
    return [math.nan] * 4 + [sign * size for size in sizes for sign in (1, -1)]


def draws(random, dtype, count, wild):
    """Python numbers that fit `dtype`. A share `wild` of them is at an edge, or uses all its bits."""
    kind = np.dtype(dtype).kind
    if kind == "b":
        return [random.random() < 0.5 for _ in range(count)]
    if kind == "c":
        parts = [draws(random, np.finfo(dtype).dtype, count, wild) for _ in range(2)]
        return list(map(complex, *parts))
    special = edges(dtype)

    def draw():
        chance = random.random()
        if chance >= wild:
            small = random.randint(0 if kind == "u" else -100, 100)
            return small / 4 if kind == "f" else small
        if chance < 0.6 * wild:
            return random.choice(special)
        if kind == "f":
            return math.ldexp(random.uniform(-1, 1), random.randint(-12, 15))
        return random.randint(special[0], special[-1])

    return [draw() for _ in range(count)]


def sample(dtype, count, seed, wild=0.0):
    return np.array(draws(Random(seed), dtype, count, wild), dtype)


def guarded(values, side):
    """A copy whose "start" or "end" touches a page that can be neither read nor written."""
    if not hasattr(mmap, "PROT_READ"):
        return values
    page = mmap.PAGESIZE
    usable = -(-values.nbytes // page) * page
    memory = np.frombuffer(mmap.mmap(-1, usable + 2 * page), np.uint8)
    protect = ctypes.CDLL(None, use_errno=True).mprotect
    protect.argtypes = [ctypes.c_size_t] * 3
    for offset in (0, page + usable):
        if protect(memory.ctypes.data + offset, page, 0):
            raise OSError(ctypes.get_errno(), "mprotect failed")
    start = page if side == "start" else page + usable - values.nbytes
    copy = memory[start : start + values.nbytes].view(values.dtype)
    copy[:] = values
    return copy
