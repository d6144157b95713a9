"""A histogram of bytes: each group counts in shared memory, then adds its counts to the result."""

import numpy as np
from numba import get_num_threads, int32, prange

import numba_ka as ka
from benchmarks.case import Case, parallel
from benchmarks.problem import PERIOD, Output, Problem, uniform, whole_groups

BINS = 256
PER_ITEM = 64


@ka.kernel(groupsize=BINS)
def histogram(x: ka.Const, out):
    local = ka.index(ka.Local)
    counts = ka.shared(BINS, np.int32)
    counts[local] = 0
    ka.synchronize()
    first = ka.index(ka.Group) * BINS * PER_ITEM + local
    for k in range(PER_ITEM):
        i = first + k * BINS
        if i < x.size:
            ka.atomic.add(counts, x[i], 1)
    ka.synchronize()
    ka.atomic.add(out, local, counts[local])


C_SOURCE = """
KERNEL histogram(IN(uchar) x, OUT(int) out, int n) {
    index_t l = get_local_id(0);
    __local int counts[BINS];
    counts[l] = 0;
    SYNCHRONIZE();
    index_t first = get_group_id(0) * BINS * PER_ITEM + l;
    #pragma unroll
    for (int k = 0; k < PER_ITEM; k++) {
        index_t i = first + k * BINS;
        if (i < n) atomic_add(&counts[x[i]], 1);
    }
    SYNCHRONIZE();
    atomic_add(&out[l], counts[l]);
}
"""


def numba_cuda(cuda):
    @cuda.jit
    def histogram(x, out):
        thread = cuda.threadIdx.x
        counts = cuda.shared.array(BINS, int32)
        counts[thread] = 0
        cuda.syncthreads()
        first = cuda.blockIdx.x * BINS * PER_ITEM + thread
        for k in range(PER_ITEM):
            i = first + k * BINS
            if i < x.size:
                cuda.atomic.add(counts, x[i], 1)
        cuda.syncthreads()
        cuda.atomic.add(out, thread, counts[thread])

    return histogram


@parallel
def loop(x, out):
    threads = get_num_threads()
    share = (x.size + threads - 1) // threads
    counts = np.empty((threads, BINS), np.int32)
    for thread in prange(threads):
        own = counts[thread]
        own[:] = 0
        for value in x[thread * share : (thread + 1) * share]:
            own[value] += 1
    for thread in range(threads):
        for value in range(BINS):
            out[value] += counts[thread, value]


def build(n: int) -> Problem:
    x = uniform(n, seed=1, high=BINS, dtype=np.uint8)
    periods, rest = divmod(n, PERIOD)
    expected = periods * np.bincount(x[:PERIOD], minlength=BINS) + np.bincount(x[:rest], minlength=BINS)
    out = Output(BINS, np.int32, ..., expected, accumulates=True)
    return Problem((x, out), (whole_groups(n, BINS * PER_ITEM) * BINS,), extents=(n,))


CASE = Case(
    "histogram",
    histogram,
    C_SOURCE,
    loop,
    build,
    sizes={"tiny": (17001,), "cpu": (2**23,), "gpu": (2**30,)},
    groupsize=(BINS,),
    constants={"BINS": BINS, "PER_ITEM": PER_ITEM},
    numba_cuda=numba_cuda,
)
