"""The same in NVIDIA Warp, for the CPU, where an item takes a whole row and there is no shared memory."""

import warp as wp

Vector, Matrix, Cube = wp.array(dtype=float), wp.array2d(dtype=float), wp.array3d(dtype=float)
LENGTH = wp.constant(32)


@wp.kernel
def stencil(u: Matrix, rate: float, out: Matrix):
    a, b = wp.tid()
    i, j = a + 1, b + 1
    out[i, j] = u[i, j] + rate * (u[i - 1, j] + u[i + 1, j] + u[i, j - 1] + u[i, j + 1] - 4.0 * u[i, j])


# Warp does not replay a loop of run-time length in the function that it reverses, but it does in a callee.
@wp.func
def row_top(x: Matrix, row: int):
    best = int(0)  # noqa: UP018, RUF046
    for k in range(x.shape[1]):
        if x[row, k] > x[row, best]:
            best = k
    return best


@wp.func
def row_total(x: Matrix, row: int, top: float):
    total = float(0.0)  # noqa: UP018
    for k in range(x.shape[1]):
        total += wp.exp(x[row, k] - top)
    return total


@wp.kernel
def softmax(x: Matrix, out: Matrix):
    row = wp.tid()
    top = x[row, row_top(x, row)]
    scale = 1.0 / row_total(x, row, top)
    for k in range(x.shape[1]):
        out[row, k] = wp.exp(x[row, k] - top) * scale


@wp.func
def row_squares(x: Matrix, row: int):
    squares = float(0.0)  # noqa: UP018
    for k in range(x.shape[1]):
        squares += x[row, k] * x[row, k]
    return squares


@wp.kernel
def rms_norm(x: Matrix, weight: Vector, out: Matrix):
    row = wp.tid()
    scale = 1.0 / wp.sqrt(row_squares(x, row) / float(x.shape[1]))
    for k in range(x.shape[1]):
        out[row, k] = scale * x[row, k] * weight[k]


@wp.kernel
def nbody(bodies: Matrix, out: Matrix):
    i = wp.tid()
    own, total = wp.vec3(bodies[i, 0], bodies[i, 1], bodies[i, 2]), wp.vec3()
    for j in range(bodies.shape[0]):
        d = wp.vec3(bodies[j, 0], bodies[j, 1], bodies[j, 2]) - own
        inverse = 1.0 / wp.sqrt(wp.dot(d, d) + 0.1)
        total += bodies[j, 3] * inverse * inverse * inverse * d
    for axis in range(3):
        out[i, axis] = total[axis]


@wp.kernel
def soft_dtw(first: Matrix, second: Matrix, out: Vector):
    pair = wp.tid()
    costs = wp.vector(1e4, length=LENGTH, dtype=float)
    for i in range(first.shape[1]):
        diagonal, left = wp.where(i > 0, 1e4, 0.0), float(1e4)  # noqa: UP018
        for j in range(LENGTH):
            up = costs[j]
            least = wp.min(wp.min(diagonal, left), up)
            soft = least - wp.log(wp.exp(least - diagonal) + wp.exp(least - left) + wp.exp(least - up))
            gap = first[pair, i] - second[pair, j]
            left = soft + gap * gap
            costs[j] = left
            diagonal = up
    out[pair] = costs[LENGTH - 1]


@wp.func
def weights(f: float):
    return wp.vec3(0.5 * (1.5 - f) * (1.5 - f), 0.75 - (f - 1.0) * (f - 1.0), 0.5 * (f - 0.5) * (f - 0.5))


@wp.kernel
def particles_to_grid(positions: Matrix, masses: Vector, grid: Cube):
    p = wp.tid()
    x, y, z, mass = positions[p, 0], positions[p, 1], positions[p, 2], masses[p]
    i, j, k = int(x - 0.5), int(y - 0.5), int(z - 0.5)
    u, v, w = weights(x - float(i)), weights(y - float(j)), weights(z - float(k))
    for a in range(3):
        for b in range(3):
            for c in range(3):
                wp.atomic_add(grid, i + a, j + b, k + c, mass * u[a] * v[b] * w[c])


@wp.kernel
def resample(image: Matrix, flow: Cube, out: Matrix):
    i, j = wp.tid()
    y, x = flow[0, i, j], flow[1, i, j]
    down, right = y - wp.floor(y), x - wp.floor(x)
    top = wp.clamp(i + int(wp.floor(y)), 0, image.shape[0] - 2)
    left = wp.clamp(j + int(wp.floor(x)), 0, image.shape[1] - 2)
    upper = (1.0 - right) * image[top, left] + right * image[top, left + 1]
    lower = (1.0 - right) * image[top + 1, left] + right * image[top + 1, left + 1]
    out[i, j] = (1.0 - down) * upper + down * lower


@wp.kernel
def pendulums(angles: Vector, lengths: Vector, steps: int, out: Vector):
    i = wp.tid()
    angle, speed = float(angles[i]), float(0.0)  # noqa: UP018
    for _ in range(steps):
        speed -= 0.02 * (9.8 / lengths[i] * wp.sin(angle) + 0.1 * speed)
        angle += 0.02 * speed
    out[i] = angle
