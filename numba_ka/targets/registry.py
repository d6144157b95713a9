"""A released import path of `interface.registry`, which pickled back ends name."""

from numba_ka.interface.registry import *  # noqa: F403
