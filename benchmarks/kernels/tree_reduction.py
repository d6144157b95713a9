"""The sum of each group's values, by halving in shared memory."""

import numpy as np
from numba import float32, prange

import numba_ka as ka
from benchmarks.case import Case, parallel_any_order
from benchmarks.problem import Output, Problem, blocks, sample, uniform, whole_groups

GROUP = 256


@ka.kernel(groupsize=GROUP, full_groups=True)
def tree_reduction(x: ka.Const, out):
    i, local = ka.index(), ka.index(ka.Local)
    tile = ka.shared(GROUP, x.dtype)
    tile[local] = x[i] if i < x.size else 0
    step = GROUP // 2
    while step > 0:
        ka.synchronize()
        if local < step:
            tile[local] += tile[local + step]
        step //= 2
    if local == 0:
        out[ka.index(ka.Group)] = tile[0]


C_SOURCE = """
KERNEL tree_reduction(IN(float) x, OUT(float) out, int n) {
    index_t i = get_global_id(0), l = get_local_id(0);
    __local float tile[GROUP];
    tile[l] = i < n ? x[i] : 0.0f;
    #pragma unroll
    for (int step = GROUP / 2; step > 0; step /= 2) {
        SYNCHRONIZE();
        if (l < step) tile[l] += tile[l + step];
    }
    if (l == 0) out[get_group_id(0)] = tile[0];
}
"""


def numba_cuda(cuda):
    @cuda.jit
    def tree_reduction(x, out):
        i, thread = cuda.grid(1), cuda.threadIdx.x
        tile = cuda.shared.array(GROUP, float32)
        tile[thread] = x[i] if i < x.size else float32(0)
        step = GROUP // 2
        while step > 0:
            cuda.syncthreads()
            if thread < step:
                tile[thread] += tile[thread + step]
            step //= 2
        if thread == 0:
            out[cuda.blockIdx.x] = tile[0]

    return tree_reduction


@parallel_any_order
def loop(x, out):
    for group in prange(out.size):
        block = x[group * GROUP : (group + 1) * GROUP]
        total = float32(0)
        for k in range(block.size):
            total += block[k]
        out[group] = total


def build(n: int) -> Problem:
    x = uniform(n, seed=1)
    groups = whole_groups(n, GROUP)
    where = sample(groups, 2**12)
    values, _ = blocks(x, where, GROUP, padding=0)
    out = Output(groups, np.float32, where, values.sum(axis=1, dtype=np.float64), tolerance=1e-5)
    return Problem((x, out), (n,), extents=(n,))


CASE = Case(
    "tree_reduction",
    tree_reduction,
    C_SOURCE,
    loop,
    build,
    sizes={"tiny": (700,), "cpu": (2**24,), "gpu": (2**28,)},
    groupsize=(GROUP,),
    constants={"GROUP": GROUP},
    numba_cuda=numba_cuda,
)
