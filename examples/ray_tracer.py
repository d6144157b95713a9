"""Traces rays through a tree of triangles, with shadows and reflections. Writes ray_tracer.png.

Vectors are NumPy's own, and the light and the sky are global arrays.
"""

import argparse
from typing import NamedTuple

import numpy as np

import numba_ka as ka

EYE, LIGHT = np.array([0.0, 1.6, -3.4]), np.array([-2.0, 6.0, -3.0]) / 7
SKY = np.array([0.55, 0.7, 0.95])
BOUNCES, SHINE = 3, 0.3
LEAF = 4  # triangles


class Scene(NamedTuple):
    boxes: np.ndarray  # each node's lowest and highest corner
    first: np.ndarray  # its first child, or a leaf's first triangle
    count: np.ndarray  # 0 for an inner node
    triangles: np.ndarray
    colours: np.ndarray


@ka.function
def hits_box(origin, inverse, box, far):
    a, b = (box[0] - origin) * inverse, (box[1] - origin) * inverse
    return max(np.minimum(a, b).max(), 0) <= min(np.maximum(a, b).min(), far)


@ka.function
def distance_to(corners, origin, direction):
    """By the method of Möller and Trumbore. It is infinite for a miss."""
    edge, other, start = corners[1] - corners[0], corners[2] - corners[0], origin - corners[0]
    p = np.cross(direction, other)
    scale = 1 / (edge @ p)
    u = start @ p * scale
    if u < 0 or u > 1:
        return np.inf
    q = np.cross(start, edge)
    v, t = direction @ q * scale, other @ q * scale
    return t if v >= 0 and u + v <= 1 and t > 0 else np.inf


@ka.function
def nearest(scene, origin, direction):
    """The distance to the first triangle on a ray, and its number or -1."""
    inverse, stack = 1 / direction, np.empty(32, np.int32)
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
def shade(scene, origin, direction):
    colour, weight = np.zeros(3), 1.0
    light = LIGHT.astype(direction.dtype)
    for _ in range(BOUNCES):
        distance, triangle = nearest(scene, origin, direction)
        if triangle < 0:
            break
        corners = scene.triangles[triangle]
        normal = np.cross(corners[1] - corners[0], corners[2] - corners[0])
        normal /= np.linalg.norm(normal)
        if normal @ direction > 0:
            normal = -normal
        origin = origin + distance * direction + 1e-4 * normal
        brightness = 0.25 if nearest(scene, origin, light)[1] >= 0 else 0.25 + max(normal @ light, 0)
        colour += weight * (1 - SHINE) * brightness * scene.colours[triangle]
        weight *= SHINE
        direction = direction - 2 * (direction @ normal) * normal
    return colour + weight * SKY.astype(direction.dtype)


@ka.function
def camera_ray(row, column, image):
    height, width = image.shape[:2]
    direction = np.array([column - width / 2 + 0.25, height / 10 - row, 1.1 * height]).astype(image.dtype)
    return EYE.astype(image.dtype), direction / np.linalg.norm(direction)


@ka.kernel
def render(scene: ka.Const, image):
    row, column = ka.indices()
    image[row, column] = shade(scene, *camera_ray(row, column, image))


def surface(points):
    """The triangles of a grid of points, two for each square."""
    a, b, c, d = points[:-1, :-1], points[1:, :-1], points[1:, 1:], points[:-1, 1:]
    return np.stack([a, b, c, a, c, d], axis=2).reshape(-1, 3, 3)


def ring_on_a_floor(detail, dtype=np.float32):
    u, v = np.meshgrid(*[np.linspace(0, 2 * np.pi, detail + 1)] * 2)
    radius = 0.75 + 0.28 * np.cos(v)
    x, y, z = radius * np.cos(u), radius * np.sin(u), 0.28 * np.sin(v)
    ring = surface(np.stack([x, 0.6 + 0.45 * y - 0.89 * z, 0.89 * y + 0.45 * z], axis=2))
    x, z = np.meshgrid(*[np.linspace(-4, 4, 11)] * 2)
    floor = surface(np.stack([x, 0 * x - 0.05, z], axis=2))
    is_dark = np.indices((10, 10)).sum(0).repeat(2)[:, None] % 2
    colours = np.r_[np.tile([1.0, 0.35, 0.1], (len(ring), 1)), np.where(is_dark, 0.15, [0.9, 0.9, 0.85])]
    return build_tree(np.r_[ring, floor].astype(dtype), colours.astype(dtype))


def build_tree(triangles, colours):
    """Each node is split at the median of its longest side."""
    order, spans, nodes = np.arange(len(triangles)), [(0, len(triangles))], []
    for start, stop in spans:
        part = triangles[order[start:stop]]
        box = part.min((0, 1)) - 1e-4, part.max((0, 1)) + 1e-4
        if stop - start <= LEAF:
            nodes.append((box, start, stop - start))
            continue
        order[start:stop] = order[start:stop][part.mean(1)[:, np.argmax(box[1] - box[0])].argsort()]
        nodes.append((box, len(spans), 0))
        spans += [(start, (start + stop) // 2), ((start + stop) // 2, stop)]
    boxes, first, count = map(np.array, zip(*nodes, strict=True))
    return Scene(boxes, first.astype(np.int32), count.astype(np.int32), triangles[order], colours[order])


if __name__ == "__main__":
    from matplotlib.image import imsave

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--height", type=int, default=480)
    parser.add_argument("--detail", type=int, default=64, help="squares round the ring")
    parser.add_argument("--out", default="ray_tracer.png")
    options = parser.parse_args()
    image = np.empty((options.height, options.height * 4 // 3, 3), np.float32)
    render(ring_on_a_floor(options.detail), image, ndrange=image.shape[:2])
    imsave(options.out, image.clip(0, 1) ** (1 / 2.2))
    print("wrote", options.out)
