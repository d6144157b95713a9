"""Tests of the form "this IR in, that IR out"."""

import numpy as np

from numba_ka.ir.text_reader import read_text
from numba_ka.ir.text_writer import write_text
from numba_ka.ir.verify import verify
from numba_ka.specialization import ArraySpec, ScalarSpec, Specialization

# What `param data path=0` and `param value path=1` stand for, unless a test says otherwise.
ARRAY = ArraySpec(np.dtype(np.float32), 1, "C", unit_stride=True, alignment=4, const=False)
SMALL_INTEGER = ScalarSpec(np.dtype(np.int64), small=True)
LAUNCH = Specialization((ARRAY, SMALL_INTEGER), (64,), (0,), whole_groups=True, small=True, disjoint=True)


def assert_same(function, expected):
    """Names, spacing and comments do not count."""
    verify(function)
    assert write_text(function, lines=False) == write_text(read_text(expected), lines=False)


def assert_pass(run, before, after, *arguments):
    function = read_text(before)
    run(function, *arguments)
    assert_same(function, after)
