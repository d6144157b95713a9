"""A released import path of `interface.base`."""

from numba_ka.interface.base import *  # noqa: F403
