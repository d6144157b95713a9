"""A released import path, which kernels that were pickled by value name."""

from numba_ka.pickling import _rebuild as _rebuild
