"""A tiled matmul and a tree reduction on each back end, checked against NumPy and timed."""

from __future__ import annotations

import time
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

import numba_ka as ka

TILE = 16
BLOCK = 256

_ROUNDS = 5
_SECONDS = 0.5  # no further round starts after this
_CHECKED_ROWS = 32
_ROW = "  {:<11}{:>13}{:>10}{:>12}{:>17}  {}"


@ka.function
def _element(matrix: Any, row: int, column: int) -> Any:
    return matrix[row, column] if row < matrix.shape[0] and column < matrix.shape[1] else 0.0


@ka.kernel(groupsize=(TILE, TILE), full_groups=True)
def matmul(a: ka.Const[Any], b: ka.Const[Any], out: Any) -> None:
    row, column = ka.indices()
    y, x = ka.indices(ka.Local)
    left = ka.shared((TILE, TILE), a.dtype)
    right = ka.shared((TILE, TILE), b.dtype)
    dot = 0.0
    for offset in range(0, a.shape[1], TILE):
        left[y, x] = _element(a, row, offset + x)
        right[y, x] = _element(b, offset + y, column)
        ka.synchronize()
        for k in range(TILE):
            dot += left[y, k] * right[k, x]
        ka.synchronize()
    if row < out.shape[0] and column < out.shape[1]:
        out[row, column] = dot


@ka.kernel(groupsize=BLOCK, full_groups=True)
def block_sums(values: ka.Const[Any], out: Any) -> None:
    i, lane = ka.index(), ka.index(ka.Local)
    partial = ka.shared(BLOCK, values.dtype)
    partial[lane] = values[i] if i < values.size else 0
    half = BLOCK // 2
    while half > 0:
        ka.synchronize()
        if lane < half:
            partial[lane] += partial[lane + half]
        half //= 2
    if lane == 0:
        out[ka.index(ka.Group)] = partial[0]


class _Job(NamedTuple):
    kernel: ka.Kernel
    size: str
    inputs: tuple[Any, ...]
    out_shape: tuple[int, ...]
    ndrange: tuple[int, ...]
    work: int  # in `unit`s times seconds, over 10**9
    unit: str
    is_right: Callable[[Any], bool]


def _matmul_job(n: int) -> _Job:
    a, b = np.random.default_rng(0).random((2, n, n), np.float32)
    rows = np.linspace(0, n - 1, _CHECKED_ROWS).astype(int)

    def is_right(out: Any) -> bool:
        # einsum avoids BLAS, whose threads would go on spinning into the next timing.
        expected = np.einsum("ik,kj->ij", a[rows], b, dtype=np.float64)
        return bool(np.isfinite(out).all()) and np.allclose(out[rows], expected, rtol=1e-4)

    return _Job(matmul, f"{n} x {n}", (a, b), (n, n), (n, n), 2 * n**3, "GFLOP/s", is_right)


def _reduction_job(n: int) -> _Job:
    values = np.random.default_rng(0).random(n, np.float32)

    def is_right(out: Any) -> bool:
        return np.allclose(out, values.reshape(-1, BLOCK).sum(axis=1, dtype=np.float64), rtol=1e-5)

    return _Job(block_sums, f"{n:,}", (values,), (n // BLOCK,), (n,), values.nbytes, "GB/s", is_right)


def _sizes(backend: ka.Backend) -> tuple[int, int]:
    """The side of the matrices and the length of the reduction."""
    checking = {"python": (16, 2**9), "debug": (64, 2**16)}
    return checking.get(backend.name, (4096, 2**26) if backend.capabilities.gpu else (512, 2**24))


def _run(job: _Job, backend: ka.Backend) -> bool:
    out = backend.asarray(np.full(job.out_shape, np.nan, np.float32))
    inputs = [backend.asarray(array) for array in job.inputs]
    times: list[float] = []
    while len(times) <= _ROUNDS and sum(times[1:]) < _SECONDS:
        start = time.perf_counter()
        job.kernel(*inputs, out, ndrange=job.ndrange, backend=backend)
        backend.synchronize()
        times.append(time.perf_counter() - start)
    best, right = min(times[1:]), job.is_right(ka.to_numpy(out))
    figures = f"{times[0]:.2f} s", f"{best * 1e3:.2f} ms", f"{job.work / best / 1e9:.3g} {job.unit}"
    print(_ROW.format(job.kernel.__name__, job.size, *figures, "ok" if right else "WRONG"), flush=True)
    return right


def run_demo(backends: Sequence[ka.Backend]) -> bool:
    """Print a table. True if every result was right."""
    print(_ROW.format("float32", "size", "1st call", "best call", "rate", "against NumPy"))
    results = []
    for backend in backends:
        print(f"{backend.name}: {backend.platform}, {backend.device}", flush=True)
        side, length = _sizes(backend)
        try:
            results += [_run(_matmul_job(side), backend), _run(_reduction_job(length), backend)]
        except ka.KernelError as error:
            print(f"  FAILED: {error}")
            results.append(False)
    print("\nA first call compiles, or reads the disk cache. For more back ends: python -m numba_ka info")
    return all(results)
