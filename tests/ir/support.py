"""Tests of the form "this IR in, that IR out"."""

import numpy as np

from numba_ka.ir.analysis.cfg import ControlFlow
from numba_ka.ir.text_reader import read_text
from numba_ka.ir.text_writer import write_text
from numba_ka.ir.verify import verify
from numba_ka.specialization import ArraySpec, ScalarSpec, Specialization

# What `param data path=0` and `param value path=1` stand for, unless a test says otherwise.
ARRAY = ArraySpec(np.dtype(np.float32), 1, "C", unit_stride=True, alignment=4, const=False)
SMALL_INTEGER = ScalarSpec(np.dtype(np.int64), small=True)
LAUNCH = Specialization((ARRAY, SMALL_INTEGER), (64,), (0,), whole_groups=True, small=True, disjoint=True)


def _canonical(function):
    function = function.copy()
    reached = ControlFlow(function).order
    function.blocks = reached + [block for block in function.blocks if block not in reached]
    for phi in (phi for block in function.blocks for phi in block.phis):
        sources = sorted(phi.blocks, key=function.blocks.index)
        phi.args, phi.blocks = list(map(phi.incoming, sources)), sources
    return write_text(function, lines=False)


def assert_same(function, expected):
    """Names, spacing, comments and the order of blocks do not count."""
    verify(function)
    assert _canonical(function) == _canonical(read_text(expected))


def assert_pass(run, before, after, *arguments):
    function = read_text(before)
    run(function, *arguments)
    assert_same(function, after)
