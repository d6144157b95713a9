"""A 3-vector and a 3x3 matrix as users write them, and what the twins need of the same."""

from typing import NamedTuple


class Vec3(NamedTuple):
    x: float
    y: float
    z: float

    def __add__(a, b):
        return Vec3(a.x + b.x, a.y + b.y, a.z + b.z)

    def __sub__(a, b):
        return Vec3(a.x - b.x, a.y - b.y, a.z - b.z)

    def __mul__(a, s):
        if isinstance(s, Vec3):
            return Vec3(a.x * s.x, a.y * s.y, a.z * s.z)
        return Vec3(a.x * s, a.y * s, a.z * s)

    __rmul__ = __mul__

    def dot(a, b):
        return a.x * b.x + a.y * b.y + a.z * b.z

    def cross(a, b):
        return Vec3(a.y * b.z - a.z * b.y, a.z * b.x - a.x * b.z, a.x * b.y - a.y * b.x)

    def outer(a, b):
        return Mat3(a.x * b, a.y * b, a.z * b)


class Mat3(NamedTuple):
    a: Vec3
    b: Vec3
    c: Vec3

    def __add__(m, n):
        return Mat3(m.a + n.a, m.b + n.b, m.c + n.c)

    def __sub__(m, n):
        return Mat3(m.a - n.a, m.b - n.b, m.c - n.c)

    def __mul__(m, s):
        return Mat3(m.a * s, m.b * s, m.c * s)

    __rmul__ = __mul__

    @property
    def T(m):
        return Mat3(Vec3(m.a.x, m.b.x, m.c.x), Vec3(m.a.y, m.b.y, m.c.y), Vec3(m.a.z, m.b.z, m.c.z))

    def __matmul__(m, n):
        if isinstance(n, Vec3):
            return Vec3(m.a.dot(n), m.b.dot(n), m.c.dot(n))
        return Mat3(
            n.a * m.a.x + n.b * m.a.y + n.c * m.a.z,
            n.a * m.b.x + n.b * m.b.y + n.c * m.b.z,
            n.a * m.c.x + n.b * m.c.y + n.c * m.c.z,
        )

    def det(m):
        return m.a.dot(m.b.cross(m.c))

    def inverse_transpose(m):
        return Mat3(m.b.cross(m.c), m.c.cross(m.a), m.a.cross(m.b)) * (1 / m.det())


EYE = Mat3(Vec3(1.0, 0.0, 0.0), Vec3(0.0, 1.0, 0.0), Vec3(0.0, 0.0, 1.0))


def vec3(row):
    return Vec3(row[0], row[1], row[2])


def mat3(block):
    return Mat3(vec3(block[0]), vec3(block[1]), vec3(block[2]))


def store3x3(block, m):
    block[0], block[1], block[2] = m


# Each moves a gang's items, from item `first` on, between an array of `n` items and registers.
# Lanes past the end hold copies of the last values.
ISPC_ROWS = """
static inline void load3(const uniform float a[], uniform int first, uniform int n, float v[3]) {
    if (first + programCount <= n) {
        aos_to_soa3((uniform float *uniform)a + 3 * first, &v[0], &v[1], &v[2]);
    } else {
        int item = min(first + programIndex, n - 1);
        v[0] = a[3 * item], v[1] = a[3 * item + 1], v[2] = a[3 * item + 2];
    }
}

static inline void store3(uniform float a[], uniform int first, uniform int n, const float v[3]) {
    if (first + programCount <= n) {
        soa_to_aos3(v[0], v[1], v[2], a + 3 * first);
    } else {
        int item = min(first + programIndex, n - 1);
        a[3 * item] = v[0], a[3 * item + 1] = v[1], a[3 * item + 2] = v[2];
    }
}

static inline void load3x3(const uniform float a[], uniform int first, uniform int n, float m[3][3]) {
    float columns[3][3], row[3];
    #pragma unroll
    for (uniform int i = 0; i < 3; i++) {
        load3(a, 3 * first + i * programCount, 3 * n, row);
        columns[0][i] = row[0], columns[1][i] = row[1], columns[2][i] = row[2];
    }
    #pragma unroll
    for (uniform int j = 0; j < 3; j++)
        aos_to_soa3((uniform float *uniform)&columns[j][0], &m[0][j], &m[1][j], &m[2][j]);
}

static inline void store3x3(uniform float a[], uniform int first, uniform int n, const float m[3][3]) {
    if (first + programCount <= n) {
        float columns[3][3];
        #pragma unroll
        for (uniform int j = 0; j < 3; j++)
            soa_to_aos3(m[0][j], m[1][j], m[2][j], (uniform float *uniform)&columns[j][0]);
        #pragma unroll
        for (uniform int i = 0; i < 3; i++)
            soa_to_aos3(columns[0][i], columns[1][i], columns[2][i], a + 9 * first + 3 * i * programCount);
    } else if (first + programIndex < n) {
        #pragma unroll
        for (uniform int e = 0; e < 9; e++) a[9 * (first + programIndex) + e] = m[e / 3][e % 3];
    }
}
"""
