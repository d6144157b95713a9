"""The arrays that a kernel reads from outside. Code depends on their form, and each launch passes them."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from numba_ka.specialization import SMALL_LIMIT, ArraySpec, GlobalArraySpec

SHORT_EXTENT = 64  # up to this, an extent is a constant even if no small array needs it


class GlobalArray(NamedTuple):
    array: Any  # or a single record
    dtype: np.dtype[Any]
    shape: tuple[int | None, ...]  # the short extents
    is_contiguous: bool
    is_aligned: bool
    is_small: bool

    @classmethod
    def of(cls, array: np.ndarray[Any, Any] | np.void) -> GlobalArray:
        shape = tuple([extent if extent <= SHORT_EXTENT else None for extent in array.shape])
        if isinstance(array, np.void):  # which does not say where it is
            return cls(array, array.dtype, shape, True, False, True)
        span = sum(abs(stride) * extent for stride, extent in zip(array.strides, array.shape, strict=True))
        is_small = max(span, array.nbytes, *array.shape) < SMALL_LIMIT
        return cls(array, array.dtype, shape, array.flags.c_contiguous, array.flags.aligned, is_small)

    @property
    def spec(self) -> GlobalArraySpec:
        """It also holds for a packed copy."""
        array = ArraySpec(
            self.dtype,
            len(self.shape),
            "C" if self.is_contiguous else "A",
            unit_stride=self.is_contiguous,
            alignment=self.dtype.alignment if self.is_aligned else 1,
            const=True,
            is_record=isinstance(self.array, np.void),
        )
        return GlobalArraySpec(array, self.is_small)
