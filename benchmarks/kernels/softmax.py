"""The softmax of each row, one group a row: two tree reductions around `exp`."""

import math

import numpy as np
from numba import float32, prange

import numba_ka as ka
from benchmarks.case import Case, parallel_any_order
from benchmarks.problem import Output, Problem, sample, uniform

GROUP = 128


@ka.kernel(groupsize=GROUP)
def softmax(x: ka.Const, out):
    row, local = ka.index(ka.Group), ka.index(ka.Local)
    width = x.shape[1]
    peaks, totals = ka.shared(GROUP, x.dtype), ka.shared(GROUP, x.dtype)

    peak = -math.inf
    for j in range(local, width, GROUP):
        peak = max(peak, x[row, j])
    peaks[local] = peak
    ka.synchronize()
    step = GROUP // 2
    while step > 0:
        if local < step:
            peaks[local] = max(peaks[local], peaks[local + step])
        ka.synchronize()
        step //= 2
    peak = peaks[0]

    total = 0.0
    for j in range(local, width, GROUP):
        weight = math.exp(x[row, j] - peak)
        out[row, j] = weight
        total += weight
    totals[local] = total
    ka.synchronize()
    step = GROUP // 2
    while step > 0:
        if local < step:
            totals[local] += totals[local + step]
        ka.synchronize()
        step //= 2

    scale = 1.0 / totals[0]
    for j in range(local, width, GROUP):
        out[row, j] *= scale


C_SOURCE = """
KERNEL softmax(IN(float) x, OUT(float) out, int width) {
    index_t first = get_group_id(0) * width, l = get_local_id(0);
    __local float peaks[GROUP], totals[GROUP];

    float peak = -INFINITY;
    for (index_t j = l; j < width; j += GROUP) peak = fmax(peak, x[first + j]);
    peaks[l] = peak;
    SYNCHRONIZE();
    #pragma unroll
    for (int step = GROUP / 2; step > 0; step /= 2) {
        if (l < step) peaks[l] = fmax(peaks[l], peaks[l + step]);
        SYNCHRONIZE();
    }
    peak = peaks[0];

    float total = 0.0f;
    for (index_t j = l; j < width; j += GROUP) {
        float weight = exp(x[first + j] - peak);
        out[first + j] = weight;
        total += weight;
    }
    totals[l] = total;
    SYNCHRONIZE();
    #pragma unroll
    for (int step = GROUP / 2; step > 0; step /= 2) {
        if (l < step) totals[l] += totals[l + step];
        SYNCHRONIZE();
    }

    float scale = 1.0f / totals[0];
    for (index_t j = l; j < width; j += GROUP) out[first + j] *= scale;
}
"""


def numba_cuda(cuda):
    @cuda.jit
    def softmax(x, out):
        source, target, thread = x[cuda.blockIdx.x], out[cuda.blockIdx.x], cuda.threadIdx.x
        peaks, totals = cuda.shared.array(GROUP, float32), cuda.shared.array(GROUP, float32)

        peak = float32(-math.inf)
        for j in range(thread, source.size, GROUP):
            peak = max(peak, source[j])
        peaks[thread] = peak
        cuda.syncthreads()
        step = GROUP // 2
        while step > 0:
            if thread < step:
                peaks[thread] = max(peaks[thread], peaks[thread + step])
            cuda.syncthreads()
            step //= 2
        peak = peaks[0]

        total = float32(0)
        for j in range(thread, source.size, GROUP):
            weight = math.exp(source[j] - peak)
            target[j] = weight
            total += weight
        totals[thread] = total
        cuda.syncthreads()
        step = GROUP // 2
        while step > 0:
            if thread < step:
                totals[thread] += totals[thread + step]
            cuda.syncthreads()
            step //= 2

        scale = float32(1) / totals[0]
        for j in range(thread, source.size, GROUP):
            target[j] *= scale

    return softmax


@parallel_any_order
def loop(x, out):
    for row in prange(x.shape[0]):
        peak, total = x[row, 0], float32(0)
        for j in range(x.shape[1]):
            peak = max(peak, x[row, j])
        for j in range(x.shape[1]):
            out[row, j] = math.exp(x[row, j] - peak)
            total += out[row, j]
        scale = float32(1) / total
        for j in range(x.shape[1]):
            out[row, j] *= scale


def build(rows: int, width: int) -> Problem:
    x = uniform((rows, width), seed=1, low=-4, high=4)
    where = sample(rows, 256)
    weights = np.exp(x[where].astype(np.float64))
    out = Output(x.shape, np.float32, where, weights / weights.sum(axis=1, keepdims=True), tolerance=1e-5)
    return Problem((x, out), (rows * GROUP,), extents=(width,))


CASE = Case(
    "softmax",
    softmax,
    C_SOURCE,
    loop,
    build,
    sizes={"tiny": (3, 301), "cpu": (4096, 1024), "gpu": (2**17, 1024)},
    groupsize=(GROUP,),
    constants={"GROUP": GROUP},
    numba_cuda=numba_cuda,
)
