"""The kernels, written with no thought of their derivatives."""

import math

import numpy as np

import numba_ka as ka

LANES, TILE, LENGTH = 128, 256, 32


@ka.kernel
def stencil(u: ka.Const, rate, out):
    i, j = ka.indices()
    out[i, j] = u[i, j] + rate * (u[i - 1, j] + u[i + 1, j] + u[i, j - 1] + u[i, j + 1] - 4 * u[i, j])


@ka.kernel(groupsize=(1, LANES))
def softmax(x: ka.Const, out):
    row, lane = ka.indices()
    top, total = -math.inf, 0.0
    for k in range(lane, x.shape[1], LANES):
        top = max(top, x[row, k])
    top = ka.group.max(top)
    for k in range(lane, x.shape[1], LANES):
        total += math.exp(x[row, k] - top)
    scale = 1 / ka.group.sum(total)
    for k in range(lane, x.shape[1], LANES):
        out[row, k] = math.exp(x[row, k] - top) * scale


@ka.kernel(groupsize=(1, LANES))
def rms_norm(x: ka.Const, weight: ka.Const, out):
    row, lane = ka.indices()
    squares = 0.0
    for k in range(lane, x.shape[1], LANES):
        squares += x[row, k] ** 2
    scale = 1 / math.sqrt(ka.group.sum(squares) / x.shape[1])
    for k in range(lane, x.shape[1], LANES):
        out[row, k] = scale * x[row, k] * weight[k]


@ka.kernel(groupsize=TILE)
def nbody(bodies: ka.Const, out):
    """A body is a position and a mass."""
    i, lane = ka.index(), ka.index(ka.Local)
    tile = ka.shared((TILE, 4), bodies.dtype)
    x, y, z = bodies[i, 0], bodies[i, 1], bodies[i, 2]
    ax = ay = az = 0.0
    for start in range(0, len(bodies), TILE):
        for field in range(4):
            tile[lane, field] = bodies[start + lane, field]
        ka.synchronize()
        for j in range(TILE):
            dx, dy, dz = tile[j, 0] - x, tile[j, 1] - y, tile[j, 2] - z
            inverse = 1 / math.sqrt(dx * dx + dy * dy + dz * dz + 0.1)
            pull = tile[j, 3] * inverse * inverse * inverse
            ax, ay, az = ax + pull * dx, ay + pull * dy, az + pull * dz
        ka.synchronize()
    out[i, 0], out[i, 1], out[i, 2] = ax, ay, az


@ka.kernel
def soft_dtw(first: ka.Const, second: ka.Const, out):
    """Dynamic time warping with a soft minimum, of one pair of series an item."""
    pair = ka.index()
    costs = ka.private(LENGTH, first.dtype)
    costs[:] = 1e4
    for i in range(first.shape[1]):
        diagonal, left = 1e4 if i else 0.0, 1e4
        for j in range(LENGTH):
            up = costs[j]
            least = min(diagonal, left, up)
            soft = least - math.log(
                math.exp(least - diagonal) + math.exp(least - left) + math.exp(least - up)
            )
            left = soft + (first[pair, i] - second[pair, j]) ** 2
            costs[j], diagonal = left, up
    out[pair] = costs[LENGTH - 1]


@ka.function
def spline(position):
    """The first of three nodes, and their quadratic weights."""
    node = int(position - 0.5)
    f = position - node
    return node, (0.5 * (1.5 - f) ** 2, 0.75 - (f - 1) ** 2, 0.5 * (f - 0.5) ** 2)


@ka.kernel
def particles_to_grid(positions: ka.Const, masses: ka.Const, grid):
    p = ka.index()
    (i, u), (j, v), (k, w) = spline(positions[p, 0]), spline(positions[p, 1]), spline(positions[p, 2])
    for a, b, c in np.ndindex(3, 3, 3):
        ka.atomic.add(grid, (i + a, j + b, k + c), masses[p] * u[a] * v[b] * w[c])


@ka.kernel
def resample(image: ka.Const, flow: ka.Const, out):
    """Bilinear, at displaced positions."""
    i, j = ka.indices()
    y, x = flow[0, i, j], flow[1, i, j]
    down, right = y - np.floor(y), x - np.floor(x)
    top = min(max(i + math.floor(y), 0), image.shape[0] - 2)
    left = min(max(j + math.floor(x), 0), image.shape[1] - 2)
    upper = (1 - right) * image[top, left] + right * image[top, left + 1]
    lower = (1 - right) * image[top + 1, left] + right * image[top + 1, left + 1]
    out[i, j] = (1 - down) * upper + down * lower


@ka.kernel
def pendulums(angles: ka.Const, lengths: ka.Const, steps, out):
    i = ka.index()
    angle, speed = angles[i], 0.0
    for _ in range(steps):
        speed -= 0.02 * (9.8 / lengths[i] * math.sin(angle) + 0.1 * speed)
        angle += 0.02 * speed
    out[i] = angle
