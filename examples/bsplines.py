"""B-spline bases by the Cox-de Boor recurrence, one point an item. Writes bsplines.png.

The degree is `ka.Static`, so it can size a private array, and each degree gets code of its own.
"""

import argparse

import numpy as np

import numba_ka as ka


@ka.function
def find_span(knots, degree, x):
    """The last non-empty knot interval that starts at or before x."""
    low, high = degree, knots.size - degree - 1
    while high - low > 1:
        middle = (low + high) // 2
        if knots[middle] <= x:
            low = middle
        else:
            high = middle
    return low


@ka.kernel
def evaluate(knots: ka.Const, points: ka.Const, bases, degree: ka.Static):
    point = ka.index()
    x = points[point]
    span = find_span(knots, degree, x)
    values = ka.private(degree + 1, bases.dtype)  # only so many bases are not zero at x
    values[0] = 1
    for order in range(1, degree + 1):
        carried = 0.0
        for k in range(order):
            start, end = knots[span + k + 1 - order], knots[span + k + 1]
            share = values[k] / (end - start)
            values[k] = carried + (end - x) * share
            carried = (x - start) * share
        values[order] = carried
    for k in range(degree + 1):
        bases[span - degree + k, point] = values[k]


def clamped_bases(breaks, degree, points):
    """One row for each basis function. The points lie between the first break and the last."""
    knots = np.pad(breaks, degree, mode="edge")
    bases = np.zeros((knots.size - degree - 1, points.size), points.dtype)
    evaluate(knots, points, bases, degree, ndrange=points.size)
    return bases


def draw(breaks, degrees, path):
    from matplotlib.figure import Figure

    points = np.linspace(breaks[0], breaks[-1], 401, dtype=np.float32)
    figure = Figure(figsize=(8, 2 * len(degrees)), layout="constrained")
    for degree, axes in zip(degrees, figure.subplots(len(degrees), squeeze=False).flat, strict=True):
        axes.plot(points, clamped_bases(breaks, degree, points).T)
        axes.set(title=f"Degree {degree}", xticks=breaks)
        axes.grid(axis="x")
    figure.supxlabel("x, with a line at each knot")
    figure.savefig(path)
    print("wrote", path)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--degrees", type=int, nargs="+", default=[1, 2, 3])
    parser.add_argument("--out", default="bsplines.png")
    options = parser.parse_args()
    draw(np.float32([0, 0.15, 0.3, 0.6, 0.75, 1]), options.degrees, options.out)
