"""What ka.group.matmul refuses when a kernel compiles."""

import numpy as np
import pytest

import numba_ka as ka
from tests.conformance.support import kernel_from


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("x[0], x, out", "2-d arrays of numbers, but `a` is 1-d"),
        ("x, 2.0, out", "`b` is"),
        ("x, x, ka.private((4, 4), np.float32)", "`out` is one item's own"),
        ("np.eye(4), x, out", "`a` is one item's own"),
        ("out, out, x", "read-only"),
        ("x, x, ka.shared((4, 4), np.int32)", "cannot be stored in int32.*such as float32"),
        ("x, x, out, accumulate=out", "`accumulate` must be True or False"),
    ],
)
def test_refusals(arguments, message):
    kernel, x = (
        kernel_from("x: ka.Const, out", [f"ka.group.matmul({arguments})"]),
        np.ones((4, 4), np.float32),
    )
    with pytest.raises(ka.CompileError, match=f"(?s){message}.*line 3"):
        kernel(x, x.copy(), ndrange=4, backend="cpu")
