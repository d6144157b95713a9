"""numba.cuda's managed and mapped arrays: NumPy arrays that a GPU may be working on."""

from __future__ import annotations

from typing import Any

import numpy as np

from numba_ka.errors import LaunchError
from numba_ka.numba_bridge import cuda

FREED = "the array's memory has been freed, as by cuda.close(); make a new one"


def has_managed_type(array: object) -> bool:
    """Copies and the results of arithmetic have the type too, in ordinary memory."""
    return isinstance(array, np.ndarray) and hasattr(type(array), "__cuda_array_interface__")


def allocation_of(array: Any) -> Any:
    """The array that numba.cuda made, of which this one is all or part, or None. Only it has the stream."""
    while has_managed_type(array):
        if cuda.holds_device_memory(array):
            return array
        array = array.base
    return None


def wait_for(array: np.ndarray[Any, Any]) -> None:
    """Wait for the work on the array's stream."""
    if (whole := allocation_of(array)) is None:
        return
    try:
        cuda.wait_for(whole)
    except ReferenceError:
        raise LaunchError(FREED) from None
