"""Runs a kernel's source in plain Python by the rules of docs/language.md, and shares nothing with numba_ka.

It raises `IllegalProgram` where those rules leave the result open, so it also judges what the generator
and the shrinker propose.
"""

from .launch import Launch
from .numbers import IllegalProgram

__all__ = ["IllegalProgram", "Launch"]
