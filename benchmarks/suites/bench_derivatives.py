"""`ka.vjp` beside the kernel itself, adjoints by hand, and Warp's. Each is checked against differences."""

import functools

import numpy as np
import pytest

import numba_ka as ka
from benchmarks.contestants import cuda
from benchmarks.contestants.entry import Entry, Missing, wall_time
from benchmarks.derivatives import BY_HAND, PROBLEMS, by_hand, kernels

STEP, TOLERANCE = 1e-7, 2e-3  # the latter of the gradient's length


def is_array(value):
    return hasattr(value, "shape")


@functools.lru_cache(maxsize=1)
def reference(row, scale, backend):
    """A problem, a cotangent, a direction, and the derivative along that by differences in float64."""
    problem, rng = PROBLEMS[row](scale), np.random.default_rng(0)
    weights = rng.standard_normal(problem.shape, np.float32)
    directions = [rng.standard_normal(x.shape, np.float32) for x in problem.inputs if is_array(x)]
    move = ka.backend(backend).asarray

    def result(step):
        changes, out = iter(directions), ka.backend(backend).zeros(problem.shape)
        inputs = [move(x + np.float64(step) * next(changes)) if is_array(x) else x for x in problem.inputs]
        getattr(kernels, row)(*inputs, out, ndrange=problem.ndrange, backend=backend)
        return ka.to_numpy(out)

    slopes = (result(STEP) - result(-STEP)) / (2 * STEP)
    weights[abs(slopes) > 1e5] = 0  # where the step has crossed a jump
    return problem, weights, directions, float(np.vdot(slopes, weights))


def warp_adjoint(row, problem, cotangents, of_out):
    try:
        import warp as wp

        from benchmarks.derivatives import in_warp
    except ImportError:
        raise Missing("pip install warp-lang") from None
    share, given = functools.partial(wp.array, dtype=float, device="cpu", copy=False), iter(cotangents)
    inputs = [share(x) if is_array(x) else x for x in (*problem.inputs, np.zeros_like(of_out))]
    adjoints = [share(next(given)) if is_array(x) else type(x)() for x in problem.inputs] + [share(of_out)]
    grids = {"stencil": tuple(n - 2 for n in problem.shape), "softmax": len(of_out), "rms_norm": len(of_out)}
    launch = {"dim": grids.get(row, problem.ndrange), "device": "cpu", "adjoint": True}
    return functools.partial(wp.launch, getattr(in_warp, row), inputs=inputs, adj_inputs=adjoints, **launch)


def enter(row, contestant):
    kind, _, backend = contestant.partition("-")
    backend, move = backend or "cpu", np.array
    device = f"{ka.backend('cpu').threads} threads"
    if backend == "cuda":
        device = cuda.describe_device()
        from cupy import array as move
    problem, weights, directions, expected = reference(row, 4 if backend == "cuda" else 1, backend)
    inputs, given = [move(x) if is_array(x) else x for x in problem.inputs], move(weights)
    cotangents = [0 * x for x in inputs if is_array(x)]
    out, of_out, launch = 0 * given, given.copy(), {"ndrange": problem.ndrange, "backend": backend}

    def timer(run):
        """A launch clears the cotangent. On a GPU, the time is from the end of its refill."""
        refill = functools.partial(of_out.__setitem__, ..., given)
        if backend == "cuda":
            return cuda.event_time(run, refill)
        refill()
        return wall_time(run)

    if kind == "kernel":
        run = functools.partial(getattr(kernels, row), *inputs, out, **launch)
        return Entry({"": run}, lambda: None, lambda: None, device, timer)  # `reference` has used its results
    if kind == "vjp":
        each = iter(cotangents)
        duals = [ka.Dual(x, next(each)) if is_array(x) else x for x in inputs]
        run = functools.partial(ka.vjp(getattr(kernels, row)), *duals, ka.Dual(out, of_out), **launch)
    elif kind == "hand":
        run = functools.partial(getattr(by_hand, row), *inputs, *cotangents, of_out, **launch)
    else:
        run, device = (
            warp_adjoint(row, problem, cotangents, of_out),
            "Warp, whose CPU launches take one thread",
        )

    def start_again():
        of_out[...] = given
        for array in cotangents:
            array[...] = 0

    def check():
        found = [ka.to_numpy(array).astype(np.float64) for array in cotangents]
        error = (
            abs(sum(map(np.vdot, found, directions)) - expected) / sum(np.vdot(g, g) for g in found) ** 0.5
        )
        if kind == "warp" and not error <= TOLERANCE:
            raise Missing("Warp's gradient is wrong")
        assert error <= TOLERANCE

    return Entry({"": run}, start_again, check, device, timer)


def contestants(*names):
    return [
        (row, name) for row in PROBLEMS for name in names if row in BY_HAND or not name.startswith("hand")
    ]


@pytest.mark.parametrize(("row", "contestant"), contestants("kernel", "vjp", "hand", "warp"))
def test_on_cpu(side_by_side, row, contestant):
    side_by_side(enter)


@pytest.mark.parametrize(("row", "contestant"), contestants("kernel-cuda", "vjp-cuda", "hand-cuda"))
def test_on_gpu(stopwatch, row, contestant):
    cuda.require_our_target()
    stopwatch.race(enter(row, contestant))
