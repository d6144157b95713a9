"""A released import path of `interface.arrays`."""

from numba_ka.interface.arrays import *  # noqa: F403
