from typing import Any

from numba import types as types

def __getattr__(name: str) -> Any: ...
