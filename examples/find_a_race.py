"""A prefix sum that lacks one barrier. It may give the right answer by luck, but `debug` finds the race."""

import numpy as np

import numba_ka as ka

GROUP = 64


@ka.kernel(groupsize=GROUP)
def prefix_sums(x: ka.Const, out, mended: ka.Static):
    i, lane = ka.index(), ka.index(ka.Local)
    sums = ka.shared(GROUP, x.dtype)
    sums[lane] = x[i]
    reach = 1
    while reach < GROUP:
        ka.synchronize()
        earlier = sums[lane - reach] if lane >= reach else 0
        if mended:
            ka.synchronize()  # all items must have read before any writes
        sums[lane] += earlier
        reach *= 2
    out[i] = sums[lane]


def main():
    x = np.arange(GROUP, dtype=np.int32)
    out = np.empty_like(x)
    for mended in (False, True):
        print("With both barriers" if mended else "With one barrier")
        prefix_sums(x, out, mended, ndrange=x.size)
        print(f"{ka.backend().name}: {np.count_nonzero(out != x.cumsum())} of {x.size} sums are wrong")
        try:
            prefix_sums(x, out, mended, ndrange=x.size, backend="debug")
            print("debug: no race")
        except ka.RaceError as error:
            print(f"debug: {error}\n")


if __name__ == "__main__":
    main()
