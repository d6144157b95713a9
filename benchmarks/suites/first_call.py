"""Prints the seconds that the first call of a tiny matmul takes. Numba and numba_ka are already imported."""

import sys
from functools import partial

from benchmarks.contestants.entry import wall_time
from benchmarks.kernels.matmul import CASE

if __name__ == "__main__":
    problem = CASE.problem("tiny")
    args = problem.host_args()
    kernel = partial(CASE.kernel, ndrange=problem.ndrange, backend="cpu")
    seconds = wall_time(partial(kernel if sys.argv[1] == "ka" else CASE.prange, *args))
    problem.check(args)
    print(seconds)
