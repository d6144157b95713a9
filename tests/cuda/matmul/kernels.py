import math

import numba_ka as ka


def tiled(**options):
    @ka.kernel(**options)
    def multiply(a: ka.Const, b: ka.Const, out, height: ka.Static, width: ka.Static, accumulate):
        i, j = ka.indices(ka.Group)
        top, left = i * height, j * width
        target = out[top : top + height, left : left + width]
        ka.group.matmul(a[top : top + height], b[:, left : left + width], target, accumulate)

    return multiply


def grid(out, height, width, items):
    rows, columns = out.shape
    return {"ndrange": (-(-rows // height), -(-columns // width) * items), "groupsize": (1, items)}


def chained(**options):
    @ka.kernel(**options)
    def multiply(a: ka.Const, b: ka.Const, out, total: ka.Static):
        """`out = (a @ b) @ (a @ b).T + a @ a.T`, for up to 64 rows and columns, by way of shared memory."""
        rows, columns = len(a), b.shape[1]
        first = ka.shared((64, 80), a.dtype)[:rows, :columns]
        second = ka.shared((64, 65), total).T[:rows, :rows]
        ka.group.matmul(a, b, first)
        ka.group.matmul(first, first.T, second)
        ka.group.matmul(a, a.T, second, accumulate=True)
        for n in range(ka.index(ka.Local), rows * rows, math.prod(ka.groupsize())):
            out[n // rows, n % rows] = second[n // rows, n % rows]

    return multiply
