"""NumPy's operators and functions on small arrays."""

import numpy as np
import pytest

from tests.conformance.support import kernel_from

from .support import check_body, check_expressions, sample


def test_making_arrays(backend):
    check_expressions(
        [
            *("np.array([0.0, 1.5, i])", "np.array([[1, 2, 3], [i, 5, 6]])", "np.array((v, -v))"),
            *("np.array([*v, 1.0])", "np.array([i > 3, True])", "np.array(v, np.float32)", "np.array(2.5)"),
            *("np.array(range(1, 7, 2))", "np.array([1j, i])", "np.array([])", "np.asarray((i, 2), np.int8)"),
            *(
                "np.zeros(3)",
                "np.zeros((2, len(v)), np.int32)",
                "np.ones((2, 0))",
                "np.ones([2], dtype=bool)",
            ),
            *("np.full((2, 2), i)", "np.full(3, v[0])", "np.full((2, 3), v)", "np.full(2, 1.5, np.int16)"),
            *("np.zeros_like(m)", "np.ones_like(v, np.uint8)", "np.full_like(m, i)", "np.zeros_like((1, 2))"),
            *("np.eye(3)", "np.eye(2, 4, 1, np.int64)", "np.identity(m.shape[1] + 1)", "np.eye(3, k=i % 3)"),
            *("np.arange(4)", "np.arange(1, 2, 0.3)", "np.arange(5, 0, -2, np.float32)", "np.arange(v.size)"),
            *("np.linspace(v[0], 2, 5)", "np.linspace(0, 1, 4, endpoint=False)", "m.T.copy()", "np.copy(v)"),
            *("m.astype(np.int32)", "np.float16(v)", "m.T.flatten()", "np.arange(100.0).reshape(10, -1) * i"),
            *("np.concatenate((v, m[0], [1.0]))", "np.concatenate([m, m], axis=-1)", "np.append(m, i)"),
            *("np.stack((v, v + 1), 1)", "np.stack([m, -m])"),
            *("np.vstack((v, m))", "np.hstack([v, i])", "np.hstack((m, m))", "np.column_stack([v, m.T])"),
            *(
                "np.array([0.0] * 2 + [i])",
                "np.sort(v)",
                "np.argsort([i % 3, np.nan, 1, 1])",
                "(m > 0).cumsum()",
            ),
        ],
        v=sample(3),
        m=sample(2, 3),
    )


def test_operators_and_ufuncs(backend):
    check_expressions(
        [
            *(
                "v + m",
                "2 - v",
                "m.T * m[:, 0]",
                "v[:, None] / v",
                "v**2",
                "2**v",
                "-m",
                "abs(v)",
                "v // 0.3",
            ),
            *("v % 0.3", "v + (1, 2, 3)", "[[1.0], [2.0]] * v", "v < m", "(v > 0) & ~(v > 1)", "v == v[1]"),
            *("k // 4", "k % 4", "k << 2", "k ^ k[::-1]", "k / 2", "k * v", "divmod(k, 5)[1]", "z * v"),
            *("np.sqrt(abs(m))", "np.arctan2(v, m)", "np.maximum(v, 0)", "np.floor(v)", "np.isnan(v)"),
            *("np.logical_not(v > 0)", "np.logical_or(v > 0, k > 0)", "np.sign(k)", "np.modf(v)[0]"),
            *(
                "np.exp((1.0, i))",
                "np.where(v > 0, m, -1)",
                "np.where(i > 5, v, -v)",
                "np.clip(m, -0.5, abs(v))",
            ),
            *("v.clip(0)", "np.clip(0.1, v, None)", "np.round(v, 1)", "v.round()", "z.conj()", "abs(z)"),
            *(
                "np.real(z) + v.real + v.imag",
                "np.array_equal(v, v.copy())",
                "np.allclose(v, v + 1e-3 * (i % 2))",
            ),
            *("v[0] + v", "np.array(2.0) * i", "np.ones((9, 9)) * v[0] + np.arange(9)"),
        ],
        v=sample(3),
        m=sample(2, 3),
        k=sample(3, dtype=np.int64),
        z=sample(3, dtype=np.complex128),
    )


def test_products(backend):
    check_expressions(
        [
            *("m @ v", "v @ m.T", "m @ m.T", "v @ (v + 1)", "s @ v", "v @ s", "s @ s", "m @ s", "s @ m.T"),
            *(
                "s[:1] @ s",
                "np.dot(m, v)",
                "m.dot(s[0])",
                "np.dot(2, v)",
                "np.dot(v, [1, 2, 3])",
                "np.vdot(z, z)",
            ),
            *(
                "np.matmul(k[None], k[:, None])",
                "np.cross(v, m[0])",
                "np.cross(m, v)",
                "np.cross(k, (0, 0, 1))",
            ),
            *("np.outer(v, m)", "np.trace(s[0])", "m.trace(1)", "np.diag(v)", "np.diag(k, -1)", "np.diag(m)"),
            *(
                "m.diagonal(2)",
                "np.diag(m, -5)",
                "z @ s[1]",
                "np.inner(m, m)",
                "s.mT * 1",
                "np.trace(long, i % 5 - 2)",
                "long[:2] @ long[2]",
            ),
        ],
        v=sample(3),
        m=sample(2, 3),
        s=sample(2, 3, 3),
        k=sample(3, dtype=np.int64),
        z=sample(3, dtype=np.complex128),
        long=sample(3, 1100),
    )


def test_reductions_along_axes(backend):
    check_expressions(
        [
            *("s.sum(0)", "s.sum(axis=(0, 2))", "np.sum(s, -1, keepdims=True)", "s.sum(keepdims=True)"),
            *("s.prod(1)", "s.mean(axis=1)", "s.var(2)", "s.std(0, ddof=1)", "np.var(s, ddof=1)", "s.min(2)"),
            *(
                "np.amax(s, (1, 2))",
                "s.argmin(1)",
                "np.argmax(s, axis=0)",
                "(s > 0).any(0)",
                "np.all(s > -1, 1)",
            ),
            *(
                "np.count_nonzero(s > 0, axis=2)",
                "(s > 0).sum(1)",
                "s[0, 0].sum(0)",
                "sum(s)",
                "(2 * s).max()",
            ),
            *("np.mean([1, 2, i])", "long.sum(1)", "max(s[0, 0] * 2)", "sum(s[k] * k for k in range(2))"),
            *(
                "np.linalg.norm(s)",
                "np.linalg.norm(s, axis=1)",
                "np.linalg.norm(long[0])",
                "np.linalg.norm(long, 1)",
            ),
            *(f"np.linalg.norm(s[0, 0], {order})" for order in (0, 1, 2, 3, "np.inf", "-np.inf")),
            *(f"np.linalg.norm(s[0], {order})" for order in (1, -1, "np.inf", "'fro'")),
            *("np.linalg.norm((3, i))", "np.linalg.norm(s, 1, -1, True)"),
        ],
        s=sample(2, 3, 4),
        long=sample(2, 1100),
    )


def test_indexing(backend):
    check_expressions(
        [
            *(
                "M[np.array([i, 0, -1])]",
                "m[:, [2, 0]]",
                "m[1, abs(k) % 3]",
                "v[[[0, 1], [2, 0]]]",
                "v[1:] * 2",
            ),
            *("m[::-1, 1:] + 1", "V[i : i + 1] * 2", "long[i : i + 3] * 2", "long[3 * i : 3 * (i + 1)] + v"),
            *("long[:3] - long[-3:]", "long[i : i + i % 2 * 2 + 1] * v", "M[(i, *(abs(k[:2]) % 2))]"),
            *(
                "long[k[0] % 9 : k[0] % 9 + len(v)] @ m.T",
                "max(*v)",
                "tuple(v * 2)[1]",
                "(m * 2).reshape(-1) + 1",
            ),
        ],
        v=sample(3),
        m=sample(2, 3),
        k=sample(3, dtype=np.int64),
        long=sample(1100),
    )


def test_comprehensions(backend):
    check_expressions(
        [
            *("[x * 2 for x in v]", "[[a * b for a in v] for b in m[0]]", "[v[i] for i in range(3)] + [i]"),
            *("[a * b for a in range(3) for b in range(a)]", "[v[j] for j in range(len(v)) if j != 1]"),
            *("[x if x > 0 else 0 for x in v]", "[x for x in v] if i % 2 else [-x for x in v]"),
            *("np.stack([row / row[0] for row in m])", "[*[n * x for n, x in enumerate(v)], *[1, i]]"),
            *("[sum(m[i, j] for j in range(3)) for i in range(2)][i % 2]", "sum([v, v])"),
            *("[*v, 1 if i else 2, *v]", "max([y * y for y in [x + 1 for x in v]])"),
        ],
        v=sample(3),
        m=sample(2, 3),
    )


def test_rearranging(backend):
    check_expressions(
        [
            *("m.T.ravel()", "np.reshape(m.T, (2, 3))", "m[:, ::2].reshape(-1)", "m[:1, :1].reshape(())"),
            *("np.ascontiguousarray(m.T)", "np.flip(m)", "np.flip(m, -1)", "m.swapaxes(0, -1)"),
            *("np.expand_dims(m, (0, 2))", "m[None, :, :1].squeeze()", "np.squeeze(m[None, :1], 0)"),
            *("np.atleast_2d(m[0])", "np.atleast_1d(m)", "np.cumsum(m, axis=1)"),
            *("np.sum((m[0], m[1]))", "np.max((m[0], m[1]))", "np.prod(((1, 2), (3, i)))"),
        ],
        m=sample(2, 3),
    )


def test_reshaping_gives_a_view_exactly_where_numpy_does(backend):
    def body(i, m, out):
        a = m[i] * 1
        a.T.ravel()[1] = 1
        a[:, 0].ravel()[1] = 2
        a.transpose(0, 1).ravel()[2] = 3
        a.T.reshape(3, 4)[1, 1] = 4
        a.T.reshape(2, 2, 3)[1, 0, 2] = 5
        a[:, ::2].reshape(-1)[2] = 6
        a[::-1, ::-1].reshape(2, 6)[1, 0] = 7
        a[:, 1:].reshape(-1)[0] = 8
        np.float64(a)[0, 0] = 9
        sum((a,))[0, 1] = 10
        before = m[i].T.ravel()
        m[i] = a
        out[i] = before

    check_body(body, sample(3, 4), sample(12))


def test_what_needs_no_new_array_takes_any_length(backend):
    check_expressions(
        ["np.allclose(long, 0.0, atol=3.5)", "np.expand_dims(long, i % 2).shape[1]", "np.flip(long)[1]"],
        long=sample(1100),
    )


def test_out(backend):
    def body(i, v, m, k):
        np.add(v[i], m[i, 0], out=v[i])
        np.dot(m[i], v[i], m[i, 1])
        np.negative(v[i, ::-1], v[i])
        np.matmul(m[i], m[i], out=m[i])
        np.clip(m[i], -1, 2, out=m[i])[0, 0] = 5
        np.greater(v[i], np.sqrt(abs(v[i]), out=None), out=k[i])

    check_body(body, sample(3), sample(3, 3), sample(3, dtype=np.int32))


def test_pythons_functions_take_a_0d_array_as_a_number(backend):
    check_expressions(["float(np.array(x)) + math.sin(np.array(x)) + max(np.array(i), 3)"], x=sample())


def test_float32_stays_float32(backend):
    check_expressions(
        ["0.5 * v", "np.sqrt(v * v)", "np.outer(v, v) @ v", "np.linalg.norm(v) * v", "np.zeros_like(v) + 1"],
        tolerance=1e-5,
        v=sample(3, dtype=np.float32),
    )


def test_python_floats_in_an_array_adapt(backend):
    """NumPy would make each of these float64."""
    expressions = ["np.eye(3) @ v", "np.zeros(3) + v", "v * np.array([0.5, 1, 2])", "v * np.ones(3).sum()"]
    expressions += ["np.linalg.solve(np.eye(3) * 2, v)", "np.arange(3) * v", "np.full(3, 0.1) * v"]
    lines = [f"sizes[{n}] = ({e}).itemsize" for n, e in enumerate([*expressions, "np.zeros(3, float) + v"])]
    sizes = np.zeros(len(lines), int)
    kernel_from("sizes, v", lines)(sizes, np.ones(3, np.float32), ndrange=1)
    assert sizes.tolist() == [4] * len(expressions) + [8]


@pytest.mark.only_on("cpu", "cuda")
def test_sorting_and_medians(backend):
    v = sample(11)
    v[::2, 3], v[::3, 5], v[::4, 9], v[1, 0] = np.nan, np.inf, np.nan, -np.inf
    check_expressions(
        [
            *("np.sort(v)", "np.sort(v[:1])", "np.sort(v[:0])", "np.sort(n[0])", "np.sort(n[1] > 2)"),
            *("np.median(v[:6])", "np.median(v[6:].astype(np.float32))", "np.median(n, 0, keepdims=True)"),
            *("np.median(n[0].astype(np.int64) + 2**62 + 999)", "np.median(np.full(2, 2**63, np.uint64))"),
        ],
        v=v,
        n=(sample(3, 4) * 9).astype(np.int16),
    )
