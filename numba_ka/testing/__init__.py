"""Helpers for testing kernels."""

from numba_ka.testing.comparison import compare

__all__ = ["compare"]
