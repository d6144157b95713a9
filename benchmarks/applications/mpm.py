"""What the two transfers of the material point method share: constants and quadratic B-spline weights."""

import numba
import numpy as np

import numba_ka as ka
from benchmarks.applications.vec import Vec3

N, DT, MU, LAM, VOL, MASS = 32, 1e-4, 400.0, 400.0, 1e-5, 1e-5
DX = 1 / N
FLOATS = {"DT": DT, "MU": MU, "LAM": LAM, "VOL": VOL, "MASS": MASS, "DX": DX}
CONSTANTS: dict[str, int | str] = {"N": N, **{name: f"{x:.9f}f" for name, x in FLOATS.items()}}


@ka.function
def stencil(x):
    base = Vec3(int(x.x * N - 0.5), int(x.y * N - 0.5), int(x.z * N - 0.5))
    f = x * N - base
    a, b, c = Vec3(1.5, 1.5, 1.5) - f, f - Vec3(1.0, 1.0, 1.0), f - Vec3(0.5, 0.5, 0.5)
    return base, f, (0.5 * a * a, Vec3(0.75, 0.75, 0.75) - b * b, 0.5 * c * c)


@numba.njit(inline="always")
def weights(x, p, base, f, w):
    for d in range(3):
        base[d] = int(x[p, d] * N - 0.5)
        f[d] = x[p, d] * N - base[d]
        w[0, d], w[1, d], w[2, d] = 0.5 * (1.5 - f[d]) ** 2, 0.75 - (f[d] - 1) ** 2, 0.5 * (f[d] - 0.5) ** 2


def taps(x: np.ndarray) -> list[tuple[np.ndarray, np.ndarray, np.ndarray]]:
    """For each of the 27 nodes round every particle: its flat index, its weight and its offset in cells."""
    base = (x.astype(float) * N - 0.5).astype(int)
    f = x.astype(float) * N - base
    w = 0.5 * (1.5 - f) ** 2, 0.75 - (f - 1) ** 2, 0.5 * (f - 0.5) ** 2
    return [
        (np.add(base, (i, j, k)) @ (N * N, N, 1), w[i][:, 0] * w[j][:, 1] * w[k][:, 2], (i, j, k) - f)
        for i, j, k in np.ndindex(3, 3, 3)
    ]


# Valid in all three languages, given `DEVICE`. It returns the first node's offset in the grid.
C_STENCIL = """
DEVICE int axis_weights(float x, float &f, float &w0, float &w1, float &w2) {
    int base = (int)(x * N - 0.5f);
    f = x * N - base;
    w0 = 0.5f * (1.5f - f) * (1.5f - f);
    w1 = 0.75f - (f - 1.0f) * (f - 1.0f);
    w2 = 0.5f * (f - 0.5f) * (f - 0.5f);
    return base;
}

DEVICE int stencil(const float x[3], float f[3], float w[3][3]) {
    int i = axis_weights(x[0], f[0], w[0][0], w[1][0], w[2][0]);
    int j = axis_weights(x[1], f[1], w[0][1], w[1][1], w[2][1]);
    int k = axis_weights(x[2], f[2], w[0][2], w[1][2], w[2][2]);
    return ((i * N + j) * N + k) * 4;
}
"""
