"""Runs NumPy source for each row, in a kernel and in Python."""

import numpy as np

import numba_ka as ka
from tests.conformance.support import define, kernel_from

ITEMS = 37


def sample(*shape, dtype=np.float64):
    """A row for each item, of values that no two arrays share."""
    values = np.random.default_rng([*shape, np.dtype(dtype).num]).normal(size=(2, ITEMS, *shape))
    kind = np.dtype(dtype).kind
    return (values[0] + 1j * values[1] if kind == "c" else values[0] * (9 if kind == "i" else 1)).astype(
        dtype
    )


def check_expressions(expressions, tolerance=1e-12, dtypes=True, **arrays):
    """Each must have NumPy's values, shape and dtype. `A` is the whole of the array whose row is `a`."""
    rows = [f"{name} = {name.upper()}[i]" for name in arrays]
    whole = {name.upper(): array for name, array in arrays.items()}
    expected = {}
    for expression in expressions:
        body = "; ".join([*rows, f"return {expression}"])
        compute = define(f"def compute(i): {body}", **whole)["compute"]
        expected[expression] = np.array([compute(i) for i in range(ITEMS)])
    lines = list(rows)
    for number, (expression, wanted) in enumerate(expected.items()):
        lines += [f"value = np.asarray({expression})", f"outputs[{number}][i] = value"]
        lines.append(f"assert value.shape == {wanted.shape[1:]}, f'shape of {number}: {{value.shape}}'")
        if dtypes:
            lines.append(f"assert value.dtype == '{wanted.dtype}', f'dtype of {number}: {{value.dtype}}'")
    outputs = tuple(np.full_like(wanted, 77) for wanted in expected.values())
    kernel_from(", ".join(["outputs", *whole]), lines)(outputs, *whole.values(), ndrange=ITEMS)
    for output, (expression, wanted) in zip(outputs, expected.items(), strict=True):
        np.testing.assert_allclose(output, wanted, tolerance, tolerance, err_msg=expression)


def check_body(body, *arguments, tolerance=1e-12, items=ITEMS):
    """`body(i, *arguments)` must leave the arrays as it does in Python."""
    expected = [a.copy() if isinstance(a, np.ndarray) else a for a in arguments]
    for i in range(items):
        body(i, *expected)

    @ka.kernel
    def each(*arguments):
        body(ka.index(), *arguments)

    each(*arguments, ndrange=items)
    for actual, wanted in zip(arguments, expected, strict=True):
        np.testing.assert_allclose(actual, wanted, tolerance, tolerance)
