"""Helpers for testing kernels."""

from numba_ka.testing.comparison import compare
from numba_ka.testing.gradients import check_gradients

__all__ = ["check_gradients", "compare"]
