"""Visualisation: rays march through a scan of bytes and blend its colours, until opaque or outside."""

import math

import numpy as np

import numba_ka as ka
from benchmarks.application import Application, Kind
from benchmarks.case import serial
from benchmarks.problem import Output, Problem, sample

STEP = 0.75  # in voxels
OPAQUE = 0.99
BLOBS = 24


def lerp(a, b, f):
    return a + f * (b - a)


def density(volume, x, y, z):
    last = volume.shape[0] - 2
    i, j, k = min(int(z), last), min(int(y), last), min(int(x), last)
    fz, fy, fx = z - i, y - j, x - k
    front = lerp(
        lerp(volume[i, j, k], volume[i, j, k + 1], fx),
        lerp(volume[i, j + 1, k], volume[i, j + 1, k + 1], fx),
        fy,
    )
    back = lerp(
        lerp(volume[i + 1, j, k], volume[i + 1, j, k + 1], fx),
        lerp(volume[i + 1, j + 1, k], volume[i + 1, j + 1, k + 1], fx),
        fy,
    )
    return lerp(front, back, fz)


@ka.kernel
def volume_rendering(volume: ka.Const, colours: ka.Const, camera: ka.Const, image):
    row, column = ka.indices()
    h, w, _ = image.shape
    eye, forward, right, down = camera[0], camera[1], camera[2], camera[3]
    u, v = (column + 0.5 - w / 2) / h, (row + 0.5 - h / 2) / h
    dx, dy, dz = (forward[a] + u * right[a] + v * down[a] for a in range(3))
    length = math.sqrt(dx * dx + dy * dy + dz * dz)
    dx, dy, dz = dx / length, dy / length, dz / length
    near, far = 0.0, math.inf
    for a, d in enumerate((dx, dy, dz)):
        t0, t1 = -eye[a] / d, (volume.shape[0] - 1 - eye[a]) / d
        near, far = max(near, min(t0, t1)), min(far, max(t0, t1))
    red = green = blue = alpha = 0.0
    t = near + 0.5 * STEP
    while t < far and alpha < OPAQUE:
        colour = colours[int(density(volume, eye[0] + t * dx, eye[1] + t * dy, eye[2] + t * dz))]
        weight = (1.0 - alpha) * colour[3]
        red += weight * colour[0]
        green += weight * colour[1]
        blue += weight * colour[2]
        alpha += weight
        t += STEP
    image[row, column] = red, green, blue, alpha


@serial
def mix(a, b, f):
    """Numba would subtract bytes without a sign."""
    return float(a) + f * (float(b) - float(a))


@serial
def loop(volume, colours, camera, image):
    h, w, _ = image.shape
    eye, forward, right, down = camera[0], camera[1], camera[2], camera[3]
    last = volume.shape[0] - 2
    for row in range(h):
        for column in range(w):
            u, v = (column + 0.5 - w / 2) / h, (row + 0.5 - h / 2) / h
            dx = forward[0] + u * right[0] + v * down[0]
            dy = forward[1] + u * right[1] + v * down[1]
            dz = forward[2] + u * right[2] + v * down[2]
            length = math.sqrt(dx * dx + dy * dy + dz * dz)
            dx, dy, dz = dx / length, dy / length, dz / length
            near, far = 0.0, math.inf
            for a, d in enumerate((dx, dy, dz)):
                t0, t1 = -eye[a] / d, (volume.shape[0] - 1 - eye[a]) / d
                near, far = max(near, min(t0, t1)), min(far, max(t0, t1))
            red = green = blue = alpha = 0.0
            t = near + 0.5 * STEP
            while t < far and alpha < OPAQUE:
                x, y, z = eye[0] + t * dx, eye[1] + t * dy, eye[2] + t * dz
                i, j, k = min(int(z), last), min(int(y), last), min(int(x), last)
                fz, fy, fx = z - i, y - j, x - k
                front = mix(
                    mix(volume[i, j, k], volume[i, j, k + 1], fx),
                    mix(volume[i, j + 1, k], volume[i, j + 1, k + 1], fx),
                    fy,
                )
                back = mix(
                    mix(volume[i + 1, j, k], volume[i + 1, j, k + 1], fx),
                    mix(volume[i + 1, j + 1, k], volume[i + 1, j + 1, k + 1], fx),
                    fy,
                )
                colour = colours[int(mix(front, back, fz))]
                weight = (1.0 - alpha) * colour[3]
                red += weight * colour[0]
                green += weight * colour[1]
                blue += weight * colour[2]
                alpha += weight
                t += STEP
            image[row, column] = red, green, blue, alpha


COMMON = """
struct Ray { float d[3], near, far; };

DEVICE float blend(float a, float b, float f) { return a + f * (b - a); }

DEVICE Ray ray_of(const float *__restrict__ camera, int row, int column, int n, int h, int w) {
    float u = (column + 0.5f - 0.5f * w) / h, v = (row + 0.5f - 0.5f * h) / h;
    Ray ray = {{}, 0.0f, INFINITY};
    for (int a = 0; a < 3; a++) ray.d[a] = camera[3 + a] + u * camera[6 + a] + v * camera[9 + a];
    float scale = 1.0f / sqrtf(ray.d[0] * ray.d[0] + ray.d[1] * ray.d[1] + ray.d[2] * ray.d[2]);
    for (int a = 0; a < 3; a++) {
        ray.d[a] *= scale;
        float inverse = 1.0f / ray.d[a], t0 = -camera[a] * inverse, t1 = (n - 1 - camera[a]) * inverse;
        ray.near = max(ray.near, min(t0, t1)), ray.far = min(ray.far, max(t0, t1));
    }
    return ray;
}
"""

CPP = """
typedef float Colour __attribute__((vector_size(16), aligned(4)));

DEVICE uint32_t two_voxels(const uint8_t *p) {
    uint16_t pair;
    memcpy(&pair, p, 2);
    return pair;
}

// Each byte of `corners` is one corner of a cell's face.
DEVICE float on_face(uint32_t corners, float fx, float fy) {
    return blend(blend((int)(corners & 255), (int)(corners >> 8 & 255), fx),
                 blend((int)(corners >> 16 & 255), (int)(corners >> 24), fx), fy);
}

extern "C" void volume_rendering(const uint8_t *__restrict__ volume, const Colour *__restrict__ colours,
                                 const float *__restrict__ camera, Colour *__restrict__ image, int n, int h,
                                 int w) {
    // Samples along a ray are independent, so a batch of them vectorises. Only blending is in order.
    const int BATCH = 32;
    int cells[BATCH], levels[BATCH];
    uint32_t fronts[BATCH], backs[BATCH];
    float fx[BATCH], fy[BATCH], fz[BATCH];
    for (int row = 0; row < h; row++)
        for (int column = 0; column < w; column++) {
            Ray ray = ray_of(camera, row, column, n, h, w);
            Colour sum = {};
            float clear = 1.0f;
            for (float t = ray.near + 0.5f * STEP; t < ray.far && clear > 1 - OPAQUE; t += BATCH * STEP) {
                for (int s = 0; s < BATCH; s++) {
                    float at = min(t + s * STEP, ray.far);
                    float x = camera[0] + at * ray.d[0], y = camera[1] + at * ray.d[1];
                    float z = camera[2] + at * ray.d[2];
                    int i = min((int)z, n - 2), j = min((int)y, n - 2), k = min((int)x, n - 2);
                    cells[s] = (i * n + j) * n + k, fz[s] = z - i, fy[s] = y - j, fx[s] = x - k;
                }
                for (int s = 0; s < BATCH; s++) {
                    const uint8_t *front = volume + cells[s], *back = front + n * n;
                    fronts[s] = two_voxels(front) | two_voxels(front + n) << 16;
                    backs[s] = two_voxels(back) | two_voxels(back + n) << 16;
                }
                for (int s = 0; s < BATCH; s++) {
                    float front = on_face(fronts[s], fx[s], fy[s]), back = on_face(backs[s], fx[s], fy[s]);
                    levels[s] = blend(front, back, fz[s]);
                }
                int size = min(BATCH, (int)ceilf((ray.far - t) / STEP));
                for (int s = 0; s < size && clear > 1 - OPAQUE; s++) {
                    Colour colour = colours[levels[s]];
                    sum += clear * colour[3] * colour;
                    clear *= 1.0f - colour[3];
                }
            }
            sum[3] = 1.0f - clear;
            image[row * w + column] = sum;
        }
}
"""

CUDA = """
DEVICE float on_face(const uint8_t *__restrict__ p, int n, float fx, float fy) {
    return blend(blend(p[0], p[1], fx), blend(p[n], p[n + 1], fx), fy);
}

extern "C" __global__ void volume_rendering(const uint8_t *__restrict__ volume,
                                            const float4 *__restrict__ colours,
                                            const float *__restrict__ camera, float4 *__restrict__ image,
                                            int n, int h, int w) {
    int column = blockIdx.x * blockDim.x + threadIdx.x, row = blockIdx.y * blockDim.y + threadIdx.y;
    Ray ray = ray_of(camera, row, column, n, h, w);
    float4 sum = {};
    for (float t = ray.near + 0.5f * STEP; t < ray.far && sum.w < OPAQUE; t += STEP) {
        float x = camera[0] + t * ray.d[0], y = camera[1] + t * ray.d[1], z = camera[2] + t * ray.d[2];
        int i = min((int)z, n - 2), j = min((int)y, n - 2), k = min((int)x, n - 2);
        const uint8_t *front = volume + (i * n + j) * n + k;
        float fz = z - i, fy = y - j, fx = x - k;
        float4 colour = colours[(int)blend(on_face(front, n, fx, fy), on_face(front + n * n, n, fx, fy), fz)];
        float weight = (1.0f - sum.w) * colour.w;
        sum.x += weight * colour.x, sum.y += weight * colour.y, sum.z += weight * colour.z, sum.w += weight;
    }
    image[row * w + column] = sum;
}
"""

ISPC = """
static inline float blend(float a, float b, float f) { return a + f * (b - a); }

// There is no gather of bytes, so a word is fetched, and two neighbours are taken from `shift` bits up.
static inline float on_edge(const uniform uint8 *uniform base, int cell, uniform int shift, float f) {
    int word = *((const uniform int *varying)(base + cell));
    return blend((word >> shift) & 255, (word >> (shift + 8)) & 255, f);
}

export void volume_rendering(const uniform uint8 volume[], const uniform float colours[],
                             const uniform float camera[], uniform float image[], uniform int n,
                             uniform int h, uniform int w) {
    // The back face's words end at its voxels, so that none passes the volume's end.
    const uniform uint8 *uniform behind = volume + n * n - 2;
    foreach_tiled (row = 0 ... h, column = 0 ... w) {
        float u = (column + 0.5f - 0.5f * w) / h, v = (row + 0.5f - 0.5f * h) / h;
        float d[3];
        for (uniform int a = 0; a < 3; a++) d[a] = camera[3 + a] + u * camera[6 + a] + v * camera[9 + a];
        float scale = 1.0f / sqrt(d[0] * d[0] + d[1] * d[1] + d[2] * d[2]);
        float near = 0, far = floatbits(0x7f800000);
        for (uniform int a = 0; a < 3; a++) {
            d[a] *= scale;
            float inverse = 1.0f / d[a];
            float t0 = -camera[a] * inverse, t1 = (n - 1 - camera[a]) * inverse;
            near = max(near, min(t0, t1));
            far = min(far, max(t0, t1));
        }
        float red = 0, green = 0, blue = 0, alpha = 0;
        for (float t = near + 0.5f * STEP; (t < far) & (alpha < OPAQUE); t += STEP) {
            float x = camera[0] + t * d[0], y = camera[1] + t * d[1], z = camera[2] + t * d[2];
            int i = min((int)z, n - 2), j = min((int)y, n - 2), k = min((int)x, n - 2);
            int cell = (i * n + j) * n + k;
            float fz = z - i, fy = y - j, fx = x - k;
            float front = blend(on_edge(volume, cell, 0, fx), on_edge(volume + n, cell, 0, fx), fy);
            float back = blend(on_edge(behind, cell, 16, fx), on_edge(behind + n, cell, 16, fx), fy);
            int level = 4 * (int)blend(front, back, fz);
            float weight = (1.0f - alpha) * colours[level + 3];
            // Air needs no more gathers.
            if (weight > 0) {
                red += weight * colours[level];
                green += weight * colours[level + 1];
                blue += weight * colours[level + 2];
                alpha += weight;
            }
        }
        int pixel = 4 * (row * w + column);
        image[pixel] = red;
        image[pixel + 1] = green;
        image[pixel + 2] = blue;
        image[pixel + 3] = alpha;
    }
}
"""


def scan(n: int) -> np.ndarray:
    """Overlapping blobs, with air around them."""
    rng = np.random.default_rng(1)
    centres, widths = rng.uniform(0.25, 0.75, (3, BLOBS, 1)), rng.uniform(0.07, 0.16, (3, BLOBS, 1))
    z, y, x = np.exp(-(((np.linspace(0, 1, n) - centres) / widths) ** 2))
    blobs = (z[:, :, None] * y[:, None]).reshape(BLOBS, -1).T @ x
    return (200 * blobs).clip(0, 255).astype(np.uint8).reshape(n, n, n)


def render(volume: np.ndarray, colours: np.ndarray, eye: np.ndarray, rays: np.ndarray) -> np.ndarray:
    n = len(volume)
    ends = (np.array([0, n - 1])[:, None, None] - eye) / rays
    near, far = ends.min(axis=0).max(axis=1), ends.max(axis=0).min(axis=1)
    image = np.zeros((len(rays), 4))
    for step in range(math.ceil(math.sqrt(3) * n / STEP)):
        t = near + (step + 0.5) * STEP
        live = (t < far) & (image[:, 3] < OPAQUE)
        points = (eye + t[live, None] * rays[live]).T[::-1]
        cells = points.astype(np.int64).clip(0, n - 2)
        corners = cells[:, None] + np.indices((2, 2, 2)).reshape(3, 8, 1)
        shares = (1 - np.abs(points[:, None] - corners)).prod(axis=0)
        colour = colours[(shares * volume[tuple(corners)]).sum(axis=0).astype(np.int64)]
        image[live] += (1 - image[live, 3:]) * colour[:, 3:] * np.c_[colour[:, :3], np.ones(len(colour))]
    return image


def build(n: int, h: int, w: int) -> Problem:
    volume, level = scan(n), np.linspace(0, 1, 256)
    opacity = 1 - np.exp(-60 * STEP / n * (level - 0.1).clip(0))
    colours = np.c_[np.sqrt(level), level, 0.6 - 0.4 * level, opacity].astype(np.float32)
    forward, right, down = np.linalg.qr(np.array([[0.5, 1, 0], [0.3, 0, 1], [0.8, 0, 0]]))[0].T
    camera = np.array([n * (0.5 - 2 * forward), forward, 0.5 * right, 0.5 * down], np.float32)
    row, column = where = np.unravel_index(sample(h * w, 2**11), (h, w))
    rays = np.c_[np.ones(row.size), (column + 0.5 - w / 2) / h, (row + 0.5 - h / 2) / h] @ camera[1:]
    expected = render(volume, colours, camera[0], rays / np.linalg.norm(rays, axis=1, keepdims=True))
    # Rounding may move a sample to the next colour, or end a ray one step later.
    image = Output((h, w, 4), np.float32, where, expected, tolerance=5e-3, outliers=5e-3)
    return Problem((volume, colours, camera, image), (h, w), (n, h, w))


APPLICATION = Application(
    "volume_rendering",
    (Kind.DATA_DEPENDENT, Kind.SMALL_INTEGERS, Kind.SHORT_ROWS, Kind.PYTHON_FLOATS),
    volume_rendering,
    loop,
    CPP,
    CUDA,
    ISPC,
    build,
    sizes={"tiny": (13, 11, 19), "cpu": (96, 72, 96), "gpu": (256, 768, 1024)},
    common=COMMON,
    constants={"STEP": f"{STEP}f", "OPAQUE": f"{OPAQUE}f"},
)
