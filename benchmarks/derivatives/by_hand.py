"""Adjoints derived on paper. Each does what `ka.vjp` does: from the inputs alone, it adds to their cotangents
and clears the result's. It takes the inputs, their cotangents and that of the result."""

import math

import numba_ka as ka
from benchmarks.derivatives.kernels import LANES, TILE


@ka.kernel
def _gather_stencil(rate, of_u, of_out: ka.Const):
    i, j = ka.indices()
    rows, columns = of_u.shape

    def inner(a, b):
        return of_out[a, b] if 0 < a < rows - 1 and 0 < b < columns - 1 else 0.0

    around = inner(i - 1, j) + inner(i + 1, j) + inner(i, j - 1) + inner(i, j + 1)
    of_u[i, j] += (1 - 4 * rate) * inner(i, j) + rate * around


@ka.kernel
def _clear(array):
    array[ka.indices()] = 0


def stencil(u, rate, of_u, of_out, **launch):
    _gather_stencil(rate, of_u, of_out, **launch | {"ndrange": u.shape})
    _clear(of_out, **launch)


@ka.kernel(groupsize=(1, LANES))
def softmax(x: ka.Const, of_x, of_out):
    row, lane = ka.indices()
    top, total, mean = -math.inf, 0.0, 0.0
    for k in range(lane, x.shape[1], LANES):
        top = max(top, x[row, k])
    top = ka.group.max(top)
    for k in range(lane, x.shape[1], LANES):
        power = math.exp(x[row, k] - top)
        total, mean = total + power, mean + power * of_out[row, k]
    scale = 1 / ka.group.sum(total)
    mean = ka.group.sum(mean) * scale
    for k in range(lane, x.shape[1], LANES):
        of_x[row, k] += math.exp(x[row, k] - top) * scale * (of_out[row, k] - mean)
        of_out[row, k] = 0


@ka.kernel(groupsize=(1, LANES))
def rms_norm(x: ka.Const, weight: ka.Const, of_x, of_weight, of_out):
    row, lane = ka.indices()
    squares = along = 0.0
    for k in range(lane, x.shape[1], LANES):
        squares, along = squares + x[row, k] ** 2, along + of_out[row, k] * weight[k] * x[row, k]
    scale = 1 / math.sqrt(ka.group.sum(squares) / x.shape[1])
    shrink = ka.group.sum(along) * scale**3 / x.shape[1]
    for k in range(lane, x.shape[1], LANES):
        of_x[row, k] += scale * weight[k] * of_out[row, k] - shrink * x[row, k]
        ka.atomic.add(of_weight, k, scale * x[row, k] * of_out[row, k])
        of_out[row, k] = 0


@ka.kernel(groupsize=TILE)
def _gather_nbody(bodies: ka.Const, of_bodies, of_out: ka.Const):
    """The pull is antisymmetric, so an item takes both ends of each of its pairs, and needs no atomics."""
    i, lane = ka.index(), ka.index(ka.Local)
    tile, given = ka.shared((TILE, 4), bodies.dtype), ka.shared((TILE, 4), bodies.dtype)
    x, y, z, mass = bodies[i, 0], bodies[i, 1], bodies[i, 2], bodies[i, 3]
    gx, gy, gz = of_out[i, 0], of_out[i, 1], of_out[i, 2]
    sx = sy = sz = sm = 0.0
    for start in range(0, len(bodies), TILE):
        for field in range(4):
            tile[lane, field] = bodies[start + lane, field]
        for field in range(3):
            given[lane, field] = of_out[start + lane, field]
        ka.synchronize()
        for j in range(TILE):
            dx, dy, dz = tile[j, 0] - x, tile[j, 1] - y, tile[j, 2] - z
            inverse = 1 / math.sqrt(dx * dx + dy * dy + dz * dz + 0.1)
            square, other, hx, hy, hz = inverse * inverse, tile[j, 3], given[j, 0], given[j, 1], given[j, 2]
            wx, wy, wz = mass * hx - other * gx, mass * hy - other * gy, mass * hz - other * gz
            cube, radial = square * inverse, 3 * square * (wx * dx + wy * dy + wz * dz)
            sx, sy, sz = (
                sx + cube * (wx - radial * dx),
                sy + cube * (wy - radial * dy),
                sz + cube * (wz - radial * dz),
            )
            sm -= cube * (hx * dx + hy * dy + hz * dz)
        ka.synchronize()
    for field, total in enumerate((sx, sy, sz, sm)):
        of_bodies[i, field] += total


def nbody(bodies, of_bodies, of_out, **launch):
    _gather_nbody(bodies, of_bodies, of_out, **launch)
    _clear(of_out, **launch | {"ndrange": of_out.shape})
