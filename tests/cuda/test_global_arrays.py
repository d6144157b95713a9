"""A global array on the GPU, while launches are still queued."""

import numpy as np

import numba_ka as ka

from .kernels import LONG, slow_fill


def test_queued_launches_keep_the_contents_of_their_moment(cupy):
    table = np.zeros(32)

    @ka.kernel
    def read(out):
        out[ka.index()] = table[ka.index()]

    for stream in (cupy.cuda.Stream.null, cupy.cuda.Stream(non_blocking=True)):
        with stream:
            busy, rows = cupy.zeros(32), cupy.zeros((8, 32))
            read(rows[0], ndrange=32)
            slow_fill(busy, 1, LONG, ndrange=32)
            for step, row in enumerate(rows):
                table[:] = step
                read(row, ndrange=32)
            assert rows.get()[:, 5].tolist() == list(range(8))
