"""Random numbers without state: each is a function of a 64-bit seed and a 64-bit counter.

The three functions share their bits, so draws are independent only if their seeds or counters differ.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, SupportsIndex

import numpy as np

from numba_ka.language._stub import intrinsic

if TYPE_CHECKING:
    from numpy.typing import DTypeLike

__all__ = ["bits", "normal", "uniform"]


@intrinsic
def bits(seed: SupportsIndex, counter: SupportsIndex) -> np.uint32:
    """The first word of Philox4x32-10, with `seed` as the key and `counter` in the two low words."""
    raise NotImplementedError


@intrinsic
def uniform(seed: SupportsIndex, counter: SupportsIndex, dtype: DTypeLike = np.float32) -> Any:
    """A float in [0, 1), the same on every back end and in every release."""
    raise NotImplementedError


@intrinsic
def normal(seed: SupportsIndex, counter: SupportsIndex, dtype: DTypeLike = np.float32) -> Any:
    """A float from the standard normal distribution. Its last bits may differ by back end."""
    raise NotImplementedError
