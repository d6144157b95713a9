"""The benchmark kernels, one module each. Every module ends in a `CASE`."""

from __future__ import annotations

import importlib

from benchmarks.case import Case

# These also have CUDA C and numba.cuda peers.
CORE = (
    "triad",
    "stencil_2d",
    "transpose",
    "tree_reduction",
    "block_scan",
    "histogram",
    "matmul",
    "nbody",
    "black_scholes",
    "mandelbrot",
    "spmv",
    "softmax",
)
FURTHER = ("bitonic_sort", "convolution", "stencil_3d", "layer_norm", "kmeans", "monte_carlo")
ALL = CORE + FURTHER

# Kernels whose only size is a count of items, and a count at which their data exceeds a CPU's caches.
STREAMING = ("triad", "tree_reduction", "block_scan")
BEYOND_CACHES = 2**24


def load(name: str) -> Case:
    return importlib.import_module(f"{__name__}.{name}").CASE


def barrier_free() -> list[str]:
    return [name for name in ALL if load(name).barrier_free]


def compute_bound() -> list[str]:
    return [name for name in ALL if load(name).compute_bound]
