"""A released import path of `lowering.emit.values`."""

from numba_ka.lowering.emit.values import *  # noqa: F403
from numba_ka.lowering.emit.values import TypedValue

Value = TypedValue
