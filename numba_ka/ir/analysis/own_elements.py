"""Addresses that no two items of a launch share, as that of `a[y, x]`."""

from __future__ import annotations

from numba_ka.ir.analysis.addresses import expand_address
from numba_ka.ir.model import Param, Value, defined_by


def is_own_element(pointer: Value, rank: int) -> bool:
    """Whether each axis of the launch indexes an axis of the array, and only arguments add to that."""
    strides: dict[int, tuple[Value, ...]] = {}
    for product, _ in expand_address(pointer).terms:
        positions = [position for factor in product if (position := defined_by(factor, "global_id"))]
        factors = tuple(factor for factor in product if isinstance(factor, Param))
        if len(positions) > 1 or len(positions) + len(factors) < len(product):
            return False
        for position in positions:
            if position.axis in strides or any(f.parameter.role not in ("shape", "stride") for f in factors):
                return False
            strides[position.axis] = factors
    return len(set(strides.values())) == rank
