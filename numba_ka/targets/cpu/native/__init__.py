"""The parts of a CPU launch that must run without the interpreter: the guard, the entry and the thread pool.

They are written in the subset of Python that `numba_ka.native` turns into machine code. The package thus
needs no C compiler, and a launch from the disk cache does not import Numba.
"""
