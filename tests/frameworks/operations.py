"""The operations that the tests of all frameworks share, and what they should give."""

import dataclasses
import math

import numpy as np

import numba_ka as ka


def elementwise(kernel):
    return ka.op(kernel, outputs=lambda x, *_: {"out": (x.shape, x.dtype)}, ndrange=lambda x, *_: x.shape)


@elementwise
@ka.kernel
def wave(x, out, weight, factor=2.0):
    i, j = ka.indices()
    out[i, j] = factor * math.sin(x[i, j]) * weight[j]


def plain_wave(xp, x, weight, factor=2.0):
    return factor * xp.sin(x) * weight


@ka.kernel
def _bin(squares, x, places, total, size):
    i = ka.index()
    place = places[i] % size
    ka.atomic.add(total, place, x[i])
    squares[i] = x[i] * x[i]


binned = ka.op(
    _bin,
    outputs=lambda x, places, size: {"total": (size, x.dtype), "squares": (x.shape, x.dtype)},
    ndrange=lambda x, places, size: len(x),
)


@ka.kernel
def _largest(x, place, value):
    row = ka.index()
    for k in range(x.shape[1]):
        if x[row, k] > x[row, place[row]]:
            place[row] = k
    value[row] = x[row, place[row]]


largest = ka.op(
    _largest,
    outputs=lambda x: {"value": (len(x), x.dtype), "place": (len(x), np.int32)},
    ndrange=lambda x: len(x),
)


@dataclasses.dataclass(frozen=True)
class Line:
    slope: object
    offset: float


@ka.function
def cube(v):
    return v * v * v


@elementwise
@ka.kernel
def mixed(x, pair, line, function, out, *, mode: ka.Static = "add"):
    i = ka.index()
    v = function(x[i]) * pair[0][i] + pair[1]
    out[i] = v + line.slope[i] * line.offset if mode == "add" else v


@elementwise
@ka.kernel
def root(x, out):
    if x[ka.index()] < 0:
        raise ValueError("no root below zero")
    out[ka.index()] = math.sqrt(x[ka.index()])


@elementwise
@ka.kernel
def impure(x, out):
    x[ka.index()] += 1
    out[ka.index()] = x[ka.index()]


@elementwise
@ka.kernel
def rotate(z, angle, out):
    i = ka.index()
    out[i] = z[i] * z[i].conjugate() * z[i] * complex(math.cos(angle[i]), math.sin(angle[i]))


def plain_rotate(xp, z, angle):
    return z * z.conj() * z * xp.exp(1j * angle)


def random(*shapes, dtype=np.float32):
    generator = np.random.default_rng(0)
    return [generator.random(shape).astype(dtype) for shape in shapes]
