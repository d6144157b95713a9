"""The debug target: the CPU's code, with calls to a checker that follows every access."""

from numba_ka.targets.debug.backend import DebugBackend

BACKEND = DebugBackend
