"""Operations under JAX, against JAX's own."""

import sys
from functools import partial

import numpy as np
import pytest

import numba_ka as ka
from tests.frameworks.operations import (
    Line,
    binned,
    cube,
    elementwise,
    impure,
    largest,
    mixed,
    plain_rotate,
    plain_wave,
    random,
    root,
    rotate,
    wave,
)
from tests.product.support import python, require

require("jax")
jax = pytest.importorskip("jax")
jnp = jax.numpy
pytestmark = [pytest.mark.only_on("cpu", "cuda"), pytest.mark.slow]
plain = partial(plain_wave, jnp)


@pytest.fixture
def arrays(backend):
    with jax.default_device(jax.devices(backend)[0]):
        yield lambda *shapes, **options: list(map(jnp.asarray, random(*shapes, **options)))


def close(got, expected, tolerance=1e-5):
    for a, b in zip(jax.tree.leaves(got), jax.tree.leaves(expected), strict=True):
        assert isinstance(a, jax.Array) and (a.shape, a.dtype) == (b.shape, b.dtype)
        np.testing.assert_allclose(np.complex128(a), np.complex128(b), rtol=tolerance, atol=tolerance)


def both_modes(function, *inputs):
    out, pull_back = jax.vjp(function, *inputs)
    return out, pull_back(out), jax.jvp(function, inputs, inputs)


def agree(ours, theirs, *inputs, tolerance=1e-5):
    close(*(jax.jit(partial(both_modes, function))(*inputs) for function in (ours, theirs)), tolerance)


def test_without_jit(arrays):
    x, weight = arrays((2, 3), 3)
    close(both_modes(wave, x, weight), both_modes(plain, x, weight))
    close(wave(x, np.asarray(weight), factor=3.0), plain(x, weight, 3.0))
    assert [bool(jnp.signbit(wave(x, weight, zero)).any()) for zero in (0.0, -0.0)] == [False, True]


def test_a_traced_number_takes_part(arrays):
    agree(wave, plain, *arrays((2, 3), 3), 3.0)


def test_transposed_repeated_constant_and_empty_inputs(arrays):
    x, weight = arrays((3, 2), 3)
    agree(lambda x: wave(x.T, weight), lambda x: plain(x.T, weight), x)
    agree(lambda w: wave(w[None], w), lambda w: plain(w[None], w), weight)
    agree(wave, plain, x.T[:0], weight)


def test_several_outputs_and_integers(arrays):
    x, table = arrays(3, (3, 4))
    places = jnp.array([0, 6, 2])
    agree(lambda x: binned(x, places, 4), lambda x: (jnp.zeros(4).at[places % 4].add(x), x * x), x)
    agree(lambda x: binned(x, places, 4)[1], jnp.square, x)
    agree(lambda x: largest(x)[0], lambda x: x.max(1), table)
    close(largest(table)[1], table.argmax(1))


def test_arrays_in_tuples_and_dataclasses(arrays):
    def ours(x, a, slope):
        return mixed(x, (a, 4), Line(slope, 0.5), cube, mode="add")

    agree(ours, lambda x, a, slope: x**3 * a + 4 + slope / 2, *arrays(3, 3, 3))


@pytest.mark.parametrize("dtype", [jnp.float16, jnp.bfloat16])
def test_narrow_floats(arrays, dtype):
    def wide(x, weight):
        return plain(jnp.float32(x), jnp.float32(weight)).astype(dtype)

    agree(wave, wide, *arrays((2, 3), 3, dtype=dtype), tolerance=2e-2)


def test_complex_values(arrays):
    x, y, angle = arrays(3, 3, 3)
    agree(rotate, partial(plain_rotate, jnp), x + 1j * y, angle)


def test_vmap_inside_and_outside_derivatives(arrays):
    batch, weight = arrays((2, 4, 3), 3)
    agree(jax.vmap(wave, (1, None)), jax.vmap(plain, (1, None)), batch, weight)
    for jacobian in jax.jacrev, jax.jacfwd:
        close(jax.jit(jacobian(wave, 1))(batch[0], weight), jax.jit(jacobian(plain, 1))(batch[0], weight))


def test_scan_and_checkpoint(arrays):
    def steps(function):
        return lambda x, w: jax.lax.scan(jax.checkpoint(lambda x, _: (function(x, w), None)), x, length=3)[0]

    agree(steps(wave), steps(plain), *arrays((2, 3), 3))


@pytest.mark.parametrize("outer", [jax.jacrev, jax.jacfwd])
@pytest.mark.parametrize("inner", [jax.jacrev, jax.jacfwd])
def test_a_second_derivative_is_refused(arrays, outer, inner):
    with pytest.raises(ka.LaunchError, match="no second derivative"):
        jax.eval_shape(outer(inner(wave)), *arrays((1, 2), 2))


def test_errors(arrays):
    (x,) = arrays(3)
    with pytest.raises(jax.errors.JaxRuntimeError, match="ValueError: no root below zero"):
        jax.jit(root)(-x).block_until_ready()
    with pytest.raises(jax.errors.JaxRuntimeError, match="writes to 'x'"):
        impure(x).block_until_ready()
    with pytest.raises(ka.LaunchError, match=r"shape of output 'total'.*static_argnums"):
        jax.jit(binned)(x, jnp.arange(3), 4)
    close(root(x), jnp.sqrt(x))


@pytest.mark.only_on("cpu")
def test_the_choice_of_a_back_end_reaches_xlas_threads(arrays):
    @elementwise
    @ka.kernel
    def shifted(x, out):
        out[ka.index()] = x[ka.index() + 1]

    with ka.use("debug"), pytest.raises(jax.errors.JaxRuntimeError, match="BoundsError"):
        jax.jit(lambda x: shifted((x @ x)[0]))(*arrays((100, 100))).block_until_ready()


@pytest.mark.only_on("cpu")
@pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning")
def test_an_interrupt_on_entering_the_handler_is_an_error(arrays):
    """A profile function raises where a signal would. XLA runs so small a call in this thread."""

    def interrupt(frame, event, _):
        if event == "call" and frame.f_code.co_filename.endswith("xla_ffi.py"):
            raise KeyboardInterrupt

    (x,), function = arrays(3), jax.jit(root)
    function(x).block_until_ready()
    sys.setprofile(interrupt)
    try:
        with pytest.raises((ValueError, jax.errors.JaxRuntimeError), match="KeyboardInterrupt"):
            function(x).block_until_ready()
    finally:
        sys.setprofile(None)


def test_several_devices_and_an_exit_with_work_in_flight():
    python(
        "-c",
        """
import jax
jax.config.update("jax_platforms", "cpu")
jax.config.update("jax_num_cpu_devices", 2)
from tests.frameworks.test_jax import agree, close, jnp, plain, random, wave
from jax.sharding import PartitionSpec as P

mesh = jax.sharding.Mesh(jax.devices(), "rows")
split = jax.shard_map(wave, mesh=mesh, in_specs=(P("rows"), P()), out_specs=P("rows"))
x, weight = random((4, 3), 3)
agree(split, plain, x, weight)
with jax.set_mesh(jax.make_mesh((2,), ("rows",), (jax.sharding.AxisType.Explicit,))):
    gradients = (jax.jit(jax.grad(lambda x: f(x, weight).sum())) for f in (wave, plain))
    close(*(gradient(jax.device_put(x, P("rows"))) for gradient in gradients))
slow = jax.jit(lambda x: jax.lax.fori_loop(0, 100, lambda _, x: wave(x @ x, x[0]), x))
slow(slow(jnp.ones((200, 200))))
""",
    )
