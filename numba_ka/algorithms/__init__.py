"""Maps, reductions, scans, sorts, searches and matrix products, written as kernels for every back end.

Each takes `backend=`, which is chosen as for a launch. With only host arrays, the call blocks and gives NumPy
results. With a device array it is queued, and the result is an array on that device.
"""

from numba_ka.algorithms.counting import histogram
from numba_ka.algorithms.elementwise import map
from numba_ka.algorithms.matrix_products import matmul
from numba_ka.algorithms.reductions import all, any, mapreduce, max, min, reduce, sum
from numba_ka.algorithms.scans import cumsum, scan
from numba_ka.algorithms.searching import searchsorted
from numba_ka.algorithms.sorting import argsort, sort

__all__ = [
    "all",
    "any",
    "argsort",
    "cumsum",
    "histogram",
    "map",
    "mapreduce",
    "matmul",
    "max",
    "min",
    "reduce",
    "scan",
    "searchsorted",
    "sort",
    "sum",
]
