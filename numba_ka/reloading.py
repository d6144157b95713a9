"""Lets IPython's `%autoreload` update kernels and helpers, as it does plain functions."""

from __future__ import annotations

import sys
from typing import Any


def follow_autoreload() -> None:
    """Call this when making one: a reload makes the new objects before it updates the old."""
    rules = getattr(sys.modules.get("IPython.extensions.autoreload"), "UPDATE_RULES", None)
    if rules is not None and (_are_wrappers, _update) not in rules:
        rules.append((_are_wrappers, _update))


def _are_wrappers(old: Any, new: Any) -> bool:
    return type(old) is type(new) and type(old).__module__.startswith("numba_ka.") and hasattr(old, "py_func")


def _update(old: Any, new: Any) -> None:
    vars(old).update(vars(new))
