"""The inclusive prefix sum within each group, by doubling offsets in shared memory."""

import numpy as np
from numba import float32, prange

import numba_ka as ka
from benchmarks.case import Case, parallel
from benchmarks.problem import Output, Problem, blocks, sample, uniform, whole_groups

GROUP = 256


@ka.kernel(groupsize=GROUP, full_groups=True)
def block_scan(x: ka.Const, out):
    i, local = ka.index(), ka.index(ka.Local)
    tile = ka.shared(GROUP, x.dtype)
    total = x[i] if i < x.size else 0.0
    offset = 1
    while offset < GROUP:
        tile[local] = total
        ka.synchronize()
        if local >= offset:
            total += tile[local - offset]
        ka.synchronize()
        offset *= 2
    if i < x.size:
        out[i] = total


C_SOURCE = """
KERNEL block_scan(IN(float) x, OUT(float) out, int n) {
    index_t i = get_global_id(0), l = get_local_id(0);
    __local float tile[GROUP];
    float total = i < n ? x[i] : 0.0f;
    #pragma unroll
    for (int offset = 1; offset < GROUP; offset *= 2) {
        tile[l] = total;
        SYNCHRONIZE();
        if (l >= offset) total += tile[l - offset];
        SYNCHRONIZE();
    }
    if (i < n) out[i] = total;
}
"""


def numba_cuda(cuda):
    @cuda.jit
    def block_scan(x, out):
        i, thread = cuda.grid(1), cuda.threadIdx.x
        tile = cuda.shared.array(GROUP, float32)
        total = x[i] if i < x.size else float32(0)
        offset = 1
        while offset < GROUP:
            tile[thread] = total
            cuda.syncthreads()
            if thread >= offset:
                total += tile[thread - offset]
            cuda.syncthreads()
            offset *= 2
        if i < x.size:
            out[i] = total

    return block_scan


@parallel
def loop(x, out):
    for group in prange((x.size + GROUP - 1) // GROUP):
        start = group * GROUP
        source, target = x[start : start + GROUP], out[start : start + GROUP]
        total = float32(0)
        for k in range(source.size):
            total += source[k]
            target[k] = total


def build(n: int) -> Problem:
    x = uniform(n, seed=1)
    values, where = blocks(x, sample(whole_groups(n, GROUP), 2**10), GROUP, padding=0)
    expected = values.cumsum(axis=1, dtype=np.float64).ravel()[: where.size]
    return Problem((x, Output(n, np.float32, where, expected, tolerance=1e-5)), (n,), extents=(n,))


CASE = Case(
    "block_scan",
    block_scan,
    C_SOURCE,
    loop,
    build,
    sizes={"tiny": (600,), "cpu": (2**22,), "gpu": (2**27,)},
    groupsize=(GROUP,),
    constants={"GROUP": GROUP},
    numba_cuda=numba_cuda,
)
