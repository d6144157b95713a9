"""Layer normalisation, one group a row, with the mean and the variance from group collectives."""

import math

import numpy as np
from numba import float32, prange

import numba_ka as ka
from benchmarks.case import Case, parallel_any_order
from benchmarks.problem import Output, Problem, sample, uniform

GROUP = 128


@ka.kernel(groupsize=GROUP)
def layer_norm(x: ka.Const, gain: ka.Const, bias: ka.Const, epsilon, out):
    row, local = ka.index(ka.Group), ka.index(ka.Local)
    width = x.shape[1]
    total = 0.0
    for j in range(local, width, GROUP):
        total += x[row, j]
    mean = ka.group.sum(total) / width
    squares = 0.0
    for j in range(local, width, GROUP):
        deviation = x[row, j] - mean
        squares += deviation * deviation
    scale = 1.0 / math.sqrt(ka.group.sum(squares) / width + epsilon)
    for j in range(local, width, GROUP):
        out[row, j] = (x[row, j] - mean) * scale * gain[j] + bias[j]


C_SOURCE = """
KERNEL layer_norm(IN(float) x, IN(float) gain, IN(float) bias, float epsilon, OUT(float) out, int width) {
    index_t first = get_group_id(0) * width, l = get_local_id(0);
    float total = 0.0f, squares = 0.0f;
    for (index_t j = l; j < width; j += GROUP) total += x[first + j];
    float mean = work_group_reduce_add(total) / width;
    for (index_t j = l; j < width; j += GROUP) {
        float deviation = x[first + j] - mean;
        squares += deviation * deviation;
    }
    float scale = 1.0f / sqrt(work_group_reduce_add(squares) / width + epsilon);
    for (index_t j = l; j < width; j += GROUP)
        out[first + j] = (x[first + j] - mean) * scale * gain[j] + bias[j];
}
"""


@parallel_any_order
def loop(x, gain, bias, epsilon, out):
    width = x.shape[1]
    for row in prange(x.shape[0]):
        total = squares = float32(0)
        for j in range(width):
            total += x[row, j]
        mean = total / float32(width)
        for j in range(width):
            squares += (x[row, j] - mean) * (x[row, j] - mean)
        scale = float32(1) / math.sqrt(squares / float32(width) + epsilon)
        for j in range(width):
            out[row, j] = (x[row, j] - mean) * scale * gain[j] + bias[j]


def build(rows: int, width: int) -> Problem:
    x, gain, bias = uniform((rows, width), seed=1), uniform(width, seed=2), uniform(width, seed=3)
    epsilon = np.float32(1e-5)
    where = sample(rows, 256)
    centred = x[where] - x[where].mean(axis=1, keepdims=True, dtype=np.float64)
    expected = centred / np.sqrt(centred.var(axis=1, keepdims=True) + epsilon) * gain + bias
    out = Output(x.shape, np.float32, where, expected, tolerance=1e-5)
    return Problem((x, gain, bias, epsilon, out), (rows * GROUP,), extents=(width,))


CASE = Case(
    "layer_norm",
    layer_norm,
    C_SOURCE,
    loop,
    build,
    sizes={"tiny": (3, 301), "cpu": (8192, 768), "gpu": (2**18, 768)},
    groupsize=(GROUP,),
    constants={"GROUP": GROUP},
)
