"""Particle physics: lattice QCD's staggered Dirac operator. Complex 3x3 algebra on a periodic 4-d lattice."""

import numpy as np

import numba_ka as ka
from benchmarks.application import Application, Kind
from benchmarks.case import serial
from benchmarks.problem import Output, Problem, sample, uniform

MASS = 0.05


@ka.kernel
def staggered_fermions(links: ka.Const, field: ka.Const, out, side, duration, mass):
    site = ka.index()
    hops = ka.private(3, np.complex64)
    hops[:] = 0
    stride, phase = 1, 1.0
    for mu, n in enumerate((side, side, side, duration)):
        x = site // stride % n
        ahead = site + ((x + 1) % n - x) * stride
        behind = site + ((x - 1) % n - x) * stride
        for a in range(3):
            for b in range(3):
                forward = links[site, mu, a, b] * field[ahead, b]
                backward = links[behind, mu, b, a].conjugate() * field[behind, b]
                hops[a] += phase * (forward - backward)
        if x % 2 == 1:
            phase = -phase
        stride *= n
    for a in range(3):
        out[site, a] = mass * field[site, a] + 0.5 * hops[a]


@serial
def loop(links, field, out, side, duration, mass):
    hops = np.empty(3, np.complex64)
    for site in range(len(field)):
        hops[:] = 0
        stride, phase = 1, 1.0
        for mu, n in enumerate((side, side, side, duration)):
            x = site // stride % n
            ahead = site + ((x + 1) % n - x) * stride
            behind = site + ((x - 1) % n - x) * stride
            for a in range(3):
                for b in range(3):
                    forward = links[site, mu, a, b] * field[ahead, b]
                    backward = links[behind, mu, b, a].conjugate() * field[behind, b]
                    hops[a] += phase * (forward - backward)
            if x % 2 == 1:
                phase = -phase
            stride *= n
        for a in range(3):
            out[site, a] = mass * field[site, a] + 0.5 * hops[a]


CPP = """
// Three complex numbers and two idle lanes.
typedef float Row __attribute__((vector_size(32), aligned(4)));
typedef int Lanes __attribute__((vector_size(32)));

// The idle lanes read on into the next row, which the last site does not have.
template <bool CAREFUL> DEVICE Row load(const float *p) {
    return CAREFUL ? Row{p[0], p[1], p[2], p[3], p[4], p[5]} : *(const Row *)p;
}

DEVICE Row swapped(Row v) { return __builtin_shuffle(v, Lanes{1, 0, 3, 2, 5, 4, 7, 6}); }

// Lanes 2a and 2a + 1 get the sum of the three complex numbers in `rows[a]`.
DEVICE Row row_sums(const Row *rows) {
    Row sum = {};
    #pragma GCC unroll 3
    for (int b = 0; b < 6; b += 2) {
        Row two = __builtin_shuffle(rows[0], rows[1], Lanes{0, 1, 8, 9, 0, 1, 0, 1} + b);
        sum += __builtin_shuffle(two, rows[2], Lanes{0, 1, 2, 3, 8 + b, 9 + b, 0, 1});
    }
    return sum;
}

template <bool CAREFUL>
DEVICE void update(const float *__restrict__ links, const float *__restrict__ field, float *__restrict__ out,
                   int site, const int *ahead, const int *behind, const float *phases, float mass) {
    const Row conjugate = {1, -1, 1, -1, 1, -1, 1, -1};
    // Products are summed part by part, and put together as complex numbers once at the end.
    Row straight[3] = {}, crossed[3] = {}, by_real = {}, by_imaginary = {};
    #pragma GCC unroll 4
    for (int mu = 0; mu < 4; mu++) {
        const float *u = links + (site * 4 + mu) * 18, *v = links + (behind[mu] * 4 + mu) * 18;
        const float *q = field + behind[mu] * 6;
        Row p = phases[mu] * load<CAREFUL>(field + ahead[mu] * 6);
        #pragma GCC unroll 3
        for (int a = 0; a < 3; a++) {
            Row forward = load<CAREFUL>(u + 6 * a), backward = phases[mu] * load<CAREFUL>(v + 6 * a);
            straight[a] += forward * p, crossed[a] += forward * swapped(p);
            by_real += backward * q[2 * a], by_imaginary += backward * q[2 * a + 1];
        }
    }
    Row products[3];
    #pragma GCC unroll 3
    for (int a = 0; a < 3; a++)
        products[a] = __builtin_shuffle(straight[a] - swapped(straight[a]), crossed[a] + swapped(crossed[a]),
                                        Lanes{0, 9, 2, 11, 4, 13, 6, 15});
    Row hops = row_sums(products) - (by_real * conjugate + swapped(by_imaginary));
    Row result = mass * load<CAREFUL>(field + site * 6) + 0.5f * hops;
    memcpy(out + site * 6, &result, 24);
}

extern "C" void staggered_fermions(const float *__restrict__ links, const float *__restrict__ field,
                                   float *__restrict__ out, int side, int duration, double, float mass) {
    int ahead[4], behind[4], site = 0;
    auto neighbours = [&](int mu, int x, int n, int stride) {
        ahead[mu] = site + (x == n - 1 ? 1 - n : 1) * stride;
        behind[mu] = site + (x == 0 ? n - 1 : -1) * stride;
    };
    for (int t = 0; t < duration; t++)
        for (int z = 0; z < side; z++)
            for (int y = 0; y < side; y++) {
                // The last site and its neighbours have at least two of these coordinates at their ends.
                bool careful = (t == duration - 1) + (z == side - 1) + (y == side - 1) >= 2;
                for (int x = 0; x < side; x++, site++) {
                    neighbours(0, x, side, 1), neighbours(1, y, side, side);
                    neighbours(2, z, side, side * side), neighbours(3, t, duration, side * side * side);
                    static const float signs[2] = {1, -1};
                    float phases[4] = {1, signs[x & 1], signs[(x + y) & 1], signs[(x + y + z) & 1]};
                    if (careful) update<true>(links, field, out, site, ahead, behind, phases, mass);
                    else update<false>(links, field, out, site, ahead, behind, phases, mass);
                }
            }
}
"""

CUDA = """
extern "C" __global__ void staggered_fermions(const float2 *__restrict__ links,
                                              const float2 *__restrict__ field, float2 *__restrict__ out,
                                              int side, int duration, double, float mass) {
    int site = blockIdx.x * blockDim.x + threadIdx.x, stride = 1;
    unsigned rest = site;
    float phase = 1.0f;
    float2 hops[3] = {};
    #pragma unroll
    for (int mu = 0; mu < 4; mu++) {
        int n = mu < 3 ? side : duration, x = mu < 3 ? rest % side : rest;
        int ahead = site + (x == n - 1 ? 1 - n : 1) * stride, behind = site + (x == 0 ? n - 1 : -1) * stride;
        const float2 *forward = links + (site * 4 + mu) * 9, *backward = links + (behind * 4 + mu) * 9;
        for (int b = 0; b < 3; b++) {
            float2 p = field[ahead * 3 + b], q = field[behind * 3 + b];
            p.x *= phase, p.y *= phase, q.x *= phase, q.y *= phase;
            for (int a = 0; a < 3; a++) {
                float2 u = forward[3 * a + b], v = backward[3 * b + a];
                hops[a].x = hops[a].x + u.x * p.x - u.y * p.y - v.x * q.x - v.y * q.y;
                hops[a].y = hops[a].y + u.x * p.y + u.y * p.x - v.x * q.y + v.y * q.x;
            }
        }
        if (x & 1) phase = -phase;
        rest /= side, stride *= side;
    }
    for (int a = 0; a < 3; a++) {
        float2 own = field[site * 3 + a];
        out[site * 3 + a] = make_float2(mass * own.x + 0.5f * hops[a].x, mass * own.y + 0.5f * hops[a].y);
    }
}
"""

ISPC = """
// Lanes over sites would gather every number, so they run over the six floats of a row instead.
static inline void update(const uniform float links[], const uniform float field[], uniform float out[],
                          uniform int site, const uniform int at[4], uniform int side, uniform int duration,
                          uniform float mass) {
    uniform float products[3][6], backwards[6];
    foreach (k = 0 ... 6) {
        // Products are summed part by part, and put together as complex numbers once at the end.
        float straight[3] = {0, 0, 0}, crossed[3] = {0, 0, 0};
        float by_real = 0, by_imaginary = 0;
        int partner = programIndex ^ 1;
        uniform int stride = 1, parity = 0;
        #pragma unroll
        for (uniform int mu = 0; mu < 4; mu++) {
            uniform int n = mu < 3 ? side : duration;
            uniform int ahead = site + (at[mu] == n - 1 ? 1 - n : 1) * stride;
            uniform int behind = site + (at[mu] == 0 ? n - 1 : -1) * stride;
            uniform float phase = 1 - 2 * (parity & 1);
            const uniform float *uniform u = links + (site * 4 + mu) * 18;
            const uniform float *uniform v = links + (behind * 4 + mu) * 18;
            const uniform float *uniform q = field + behind * 6;
            float p = phase * field[ahead * 6 + k];
            float swapped = shuffle(p, partner);
            #pragma unroll
            for (uniform int a = 0; a < 3; a++) {
                float forward = u[6 * a + k], backward = phase * v[6 * a + k];
                straight[a] += forward * p;
                crossed[a] += forward * swapped;
                by_real += backward * q[2 * a];
                by_imaginary += backward * q[2 * a + 1];
            }
            parity += at[mu];
            stride *= n;
        }
        bool real = (programIndex & 1) == 0;
        #pragma unroll
        for (uniform int a = 0; a < 3; a++)
            products[a][k] = select(real, straight[a] - shuffle(straight[a], partner),
                                    crossed[a] + shuffle(crossed[a], partner));
        backwards[k] = select(real, by_real, -by_real) + shuffle(by_imaginary, partner);
    }
    #pragma unroll
    for (uniform int k = 0; k < 6; k++) {
        const uniform float *uniform row = &products[k / 2][k % 2];
        out[site * 6 + k] = mass * field[site * 6 + k] + 0.5f * (row[0] + row[2] + row[4] - backwards[k]);
    }
}

export void staggered_fermions(const uniform float links[], const uniform float field[], uniform float out[],
                               uniform int side, uniform int duration, uniform double mass64,
                               uniform float mass) {
    uniform int site = 0;
    for (uniform int t = 0; t < duration; t++)
        for (uniform int z = 0; z < side; z++)
            for (uniform int y = 0; y < side; y++)
                for (uniform int x = 0; x < side; x++) {
                    uniform int at[4] = {x, y, z, t};
                    update(links, field, out, site++, at, side, duration, mass);
                }
}
"""


def build(side: int, duration: int) -> Problem:
    shape, sites = (duration, side, side, side), duration * side**3
    # Smeared links are not unitary, so any matrices will do.
    links = uniform((sites, 4, 3, 6), seed=1, low=-0.7, high=0.7).view(np.complex64)
    field = uniform((sites, 6), seed=2, low=-1, high=1).view(np.complex64)
    where = sample(sites, 2**12)
    at = np.array(np.unravel_index(where, shape))[::-1]
    expected = MASS * field[where].astype(np.complex128)
    for mu, step in enumerate(np.eye(4, dtype=np.int64)[:, :, None]):
        ahead, behind = (np.ravel_multi_index(tuple(x[::-1]), shape, "wrap") for x in (at + step, at - step))
        forward = np.einsum("sab,sb->sa", links[where, mu], field[ahead])
        backward = np.einsum("sba,sb->sa", links[behind, mu].conj(), field[behind])
        expected += 0.5 * (-1) ** at[:mu].sum(axis=0)[:, None] * (forward - backward)
    out = Output((sites, 3), np.complex64, where, expected, tolerance=1e-5)
    return Problem((links, field, out, side, duration, MASS), (sites,), (np.float32(MASS),))


APPLICATION = Application(
    "staggered_fermions",
    (Kind.PERIODIC, Kind.SHORT_ROWS, Kind.PRIVATE, Kind.PYTHON_FLOATS),
    staggered_fermions,
    loop,
    CPP,
    CUDA,
    ISPC,
    build,
    sizes={"tiny": (3, 5), "cpu": (10, 24), "gpu": (24, 96)},
)
