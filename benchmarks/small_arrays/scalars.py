"""The examples' arithmetic, operation for operation, on tuples of numbers."""

import math

import numpy as np

import numba_ka as ka
from benchmarks.applications.vec import EYE, Vec3, mat3, store3x3, vec3
from examples import ray_tracer
from examples.mpm import CELLS, DT, LAMBDA, MU
from examples.ray_tracer import BOUNCES, SHINE

CAMERA, LIGHT, SKY = (Vec3(*v.tolist()) for v in (ray_tracer.EYE, ray_tracer.LIGHT, ray_tracer.SKY))


@ka.function
def stencil(x):
    base = Vec3(int(x.x * CELLS - 0.5), int(x.y * CELLS - 0.5), int(x.z * CELLS - 0.5))
    f = x * CELLS - base
    a, b, c = Vec3(1.5, 1.5, 1.5) - f, f - Vec3(1, 1, 1), f - Vec3(0.5, 0.5, 0.5)
    return base, f, (0.5 * (a * a), Vec3(0.75, 0.75, 0.75) - b * b, 0.5 * (c * c))


@ka.kernel
def particles_to_grid(x: ka.Const, v: ka.Const, affine: ka.Const, deformation, grid):
    p = ka.index()
    base, offset, w = stencil(vec3(x[p]))
    c, velocity = mat3(affine[p]), vec3(v[p])
    f = (EYE + DT * c) @ mat3(deformation[p])
    store3x3(deformation[p], f)
    stress = MU * (f @ f.T - EYE) + LAMBDA * math.log(f.det()) * EYE
    spread = c * (1 / CELLS) - 4 * DT * CELLS * stress
    for i, j, k in np.ndindex(3, 3, 3):
        weight = w[i].x * w[j].y * w[k].z
        momentum = weight * (velocity + spread @ (Vec3(i, j, k) - offset))
        node = grid[base.x + i, base.y + j, base.z + k]
        ka.atomic.add(node, 0, momentum.x)
        ka.atomic.add(node, 1, momentum.y)
        ka.atomic.add(node, 2, momentum.z)
        ka.atomic.add(node, 3, weight)


@ka.kernel
def grid_to_particles(x, v, affine, velocities: ka.Const):
    p = ka.index()
    position = vec3(x[p])
    base, offset, w = stencil(position)
    velocity, c = Vec3(0.0, 0.0, 0.0), 0.0 * EYE
    for i, j, k in np.ndindex(3, 3, 3):
        share = w[i].x * w[j].y * w[k].z * vec3(velocities[base.x + i, base.y + j, base.z + k])
        velocity += share
        c += share.outer(Vec3(i, j, k) - offset)
    v[p, 0], v[p, 1], v[p, 2] = velocity
    store3x3(affine[p], 4 * CELLS * c)
    x[p, 0], x[p, 1], x[p, 2] = position + DT * velocity


@ka.function
def hits_box(origin, inverse, box, far):
    a, b = (vec3(box[0]) - origin) * inverse, (vec3(box[1]) - origin) * inverse
    near = np.max((np.minimum(a.x, b.x), np.minimum(a.y, b.y), np.minimum(a.z, b.z)))
    return max(near, 0) <= min(
        np.min((np.maximum(a.x, b.x), np.maximum(a.y, b.y), np.maximum(a.z, b.z))), far
    )


@ka.function
def distance_to(corners, origin, direction):
    corner = vec3(corners[0])
    edge, other, start = vec3(corners[1]) - corner, vec3(corners[2]) - corner, origin - corner
    p = direction.cross(other)
    scale = 1 / edge.dot(p)
    u = start.dot(p) * scale
    if u < 0 or u > 1:
        return np.inf
    q = start.cross(edge)
    v, t = direction.dot(q) * scale, other.dot(q) * scale
    return t if v >= 0 and u + v <= 1 and t > 0 else np.inf


@ka.function
def nearest(scene, origin, direction, stack):
    inverse = Vec3(1 / direction.x, 1 / direction.y, 1 / direction.z)
    stack[0], top, best, found = 0, 1, np.inf, -1
    while top:
        top -= 1
        node = stack[top]
        if not hits_box(origin, inverse, scene.boxes[node], best):
            continue
        first, count = scene.first[node], scene.count[node]
        for triangle in range(first, first + count):
            distance = distance_to(scene.triangles[triangle], origin, direction)
            if distance < best:
                best, found = distance, triangle
        if count == 0:
            stack[top], stack[top + 1] = first, first + 1
            top += 2
    return best, found


@ka.function
def unit(v):
    length = math.sqrt(v.dot(v))
    return Vec3(v.x / length, v.y / length, v.z / length)


@ka.kernel
def render(scene: ka.Const, image):
    (row, column), (height, width, _), real = ka.indices(), image.shape, image.dtype.type
    direction = unit(Vec3(real(column - width / 2 + 0.25), real(height / 10 - row), real(1.1 * height)))
    origin, light, colour, weight = real(1) * CAMERA, real(1) * LIGHT, Vec3(0.0, 0.0, 0.0), 1.0
    stack = ka.private(32, np.int32)
    for _ in range(BOUNCES):
        distance, triangle = nearest(scene, origin, direction, stack)
        if triangle < 0:
            break
        a, b, c = mat3(scene.triangles[triangle])
        normal = unit((b - a).cross(c - a))
        if normal.dot(direction) > 0:
            normal = Vec3(-normal.x, -normal.y, -normal.z)
        origin = origin + distance * direction + 1e-4 * normal
        is_shaded = nearest(scene, origin, light, stack)[1] >= 0
        brightness = 0.25 if is_shaded else 0.25 + max(normal.dot(light), 0)
        colour += weight * (1 - SHINE) * brightness * vec3(scene.colours[triangle])
        weight *= SHINE
        direction = direction - 2 * direction.dot(normal) * normal
    image[row, column, 0], image[row, column, 1], image[row, column, 2] = colour + weight * (real(1) * SKY)
