"""Each group sorts its keys with a bitonic network: 36 barriers and xor-permuted accesses."""

import math

import numpy as np
from numba import prange, uint64

import numba_ka as ka
from benchmarks.case import Case, parallel
from benchmarks.problem import Output, Problem, blocks, sample, uniform, whole_groups

GROUP = 256


@ka.kernel(groupsize=GROUP, full_groups=True)
def bitonic_sort(x: ka.Const, out):
    i, local = ka.index(), ka.index(ka.Local)
    keys = ka.shared(GROUP, x.dtype)
    keys[local] = x[i] if i < x.size else math.inf
    ka.synchronize()
    run = 2
    while run <= GROUP:
        stride = run // 2
        while stride > 0:
            partner = local ^ stride
            if partner > local:
                low, high = keys[local], keys[partner]
                if (low > high) == ((local & run) == 0):
                    keys[local], keys[partner] = high, low
            ka.synchronize()
            stride //= 2
        run *= 2
    if i < x.size:
        out[i] = keys[local]


C_SOURCE = """
KERNEL bitonic_sort(IN(float) x, OUT(float) out, int n) {
    index_t i = get_global_id(0), l = get_local_id(0);
    __local float keys[GROUP];
    keys[l] = i < n ? x[i] : INFINITY;
    SYNCHRONIZE();
    #pragma unroll
    for (int run = 2; run <= GROUP; run *= 2) {
        #pragma unroll
        for (int stride = run / 2; stride > 0; stride /= 2) {
            index_t partner = l ^ stride;
            if (partner > l) {
                float low = keys[l], high = keys[partner];
                if ((low > high) == ((l & run) == 0)) {
                    keys[l] = high;
                    keys[partner] = low;
                }
            }
            SYNCHRONIZE();
        }
    }
    if (i < n) out[i] = keys[l];
}
"""


@parallel
def loop(x, out):
    for group in prange((x.size + GROUP - 1) // GROUP):
        start = group * GROUP
        count = min(GROUP, x.size - start)
        keys = np.empty(GROUP, x.dtype)
        for k in range(GROUP):
            keys[k] = x[start + k] if k < count else math.inf
        run = 2
        while run <= GROUP:
            stride = run // 2
            while stride > 0:
                # One branch-free exchange for each pair, which beats a quicksort at this size.
                for pair in range(GROUP // 2):
                    first = 2 * pair - (pair & (stride - 1))
                    flip = stride if first & run else 0
                    low, high = uint64(first + flip), uint64(first + stride - flip)
                    keys[low], keys[high] = min(keys[low], keys[high]), max(keys[low], keys[high])
                stride //= 2
            run *= 2
        for k in range(count):
            out[start + k] = keys[k]


def build(n: int) -> Problem:
    x = uniform(n, seed=1)
    values, where = blocks(x, sample(whole_groups(n, GROUP), 2**11), GROUP, padding=np.inf)
    return Problem((x, Output(n, np.float32, where, np.sort(values).ravel()[: where.size])), (n,), (n,))


CASE = Case(
    "bitonic_sort",
    bitonic_sort,
    C_SOURCE,
    loop,
    build,
    sizes={"tiny": (300,), "cpu": (2**19,), "gpu": (2**26,)},
    groupsize=(GROUP,),
    constants={"GROUP": GROUP},
    compute_bound=True,
)
