"""The parts of a CPU launch that must run without the interpreter: the argument guard and the thread pool.

`guard` and `work_distribution` are written in a small subset of Python, which `native.translate` turns into
LLVM IR. The package thus needs no C compiler, and a launch from the disk cache does not import Numba.
"""
