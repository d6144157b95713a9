"""A stencil over a Dask array with `map_overlap`, on a local cluster or on the one that --scheduler names.

The kernel travels to the workers by pickle, and each compiles it for its own hardware.
"""

import argparse

import dask.array as da
import numpy as np
from distributed import Client, LocalCluster, progress

import numba_ka as ka


@ka.kernel
def smooth(image: ka.Const, out):
    i, j = ka.indices()
    out[i, j] = image[i - 1 : i + 2, j - 1 : j + 2].mean()


def smooth_block(block, passes):
    """The outermost ring keeps its values, so each pass spoils one more ring of a block's halo."""
    interior = range(1, block.shape[0] - 1), range(1, block.shape[1] - 1)
    old, new = block.copy(), block.copy()
    for _ in range(passes):
        smooth(old, new, ndrange=interior)
        old, new = new, old
    return old


def smooth_blocks(image, passes):
    return image.map_overlap(smooth_block, depth=passes, boundary="none", meta=image, passes=passes)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--side", type=int, default=2000)
    parser.add_argument("--passes", type=int, default=4)
    parser.add_argument("--scheduler", help="the address of a running cluster")
    options = parser.parse_args()
    cluster = options.scheduler or LocalCluster(
        n_workers=2, host="127.0.0.1", dashboard_address="127.0.0.1:0"
    )
    with Client(cluster):
        image = da.random.default_rng(0).random((options.side,) * 2, np.float32, chunks=options.side // 3)
        result = smooth_blocks(image, options.passes).persist()
        progress(result)
        np.testing.assert_allclose(result.compute(), smooth_block(image.compute(), options.passes), rtol=1e-5)
        print(f"\n{image.npartitions} blocks match the result of one process")
    if not options.scheduler:
        cluster.close()
