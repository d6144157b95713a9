"""Prints the seconds of the tree reduction on numba.cuda's simulator. Needs NUMBA_ENABLE_CUDASIM=1."""

import sys
from functools import partial
from types import FunctionType

from benchmarks.contestants.cuda import load_numba_cuda
from benchmarks.contestants.entry import wall_time
from benchmarks.kernels.tree_reduction import CASE, GROUP
from benchmarks.problem import whole_groups

if __name__ == "__main__":
    cuda = load_numba_cuda()
    function = CASE.numba_cuda(cuda).fn
    # The simulator gives a thread its indices by swapping a global, but the kernel has `cuda` in a closure.
    names = {**function.__globals__, "cuda": cuda}

    class Swapped:
        def __getattr__(self, name):
            return getattr(names["cuda"], name)

    function.__closure__[0].cell_contents = Swapped()
    kernel = cuda.jit(FunctionType(function.__code__, names, closure=function.__closure__))
    items = int(sys.argv[1])
    problem = CASE.build(items)
    args = problem.host_args()
    seconds = wall_time(partial(kernel[whole_groups(items, GROUP), GROUP], *args))
    problem.check(args)
    print(seconds)
