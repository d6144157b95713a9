"""The native subset means what it does in Python. Each version of Python has other bytecode for it."""

import ctypes
import itertools

import pytest

from numba_ka.native import jit
from numba_ka.native.loader import Library
from numba_ka.native.translate import translate

from . import programs


def test_native_code_gives_what_python_gives():
    addresses = Library((programs.__name__,), ("choices", "loops")).load()
    for name, address in addresses.items():
        native, plain = ctypes.CFUNCTYPE(*[ctypes.c_int64] * 3)(address), getattr(programs, name)
        pairs = list(itertools.product(range(-2, 12), repeat=2))
        assert [native(*pair) for pair in pairs] == [plain(*pair) for pair in pairs]


def test_what_lies_outside_the_subset_is_named_with_its_line():
    def halve(a):
        return a / 2

    with pytest.raises(
        SyntaxError, match=f"/, as at .*test_translate.py:{halve.__code__.co_firstlineno + 1}"
    ):
        translate([halve], jit.host().triple, (), {})
