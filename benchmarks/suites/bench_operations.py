"""The cost of calling a `ka.op` on 256 elements, beside the framework's own product and hand-written glue."""

import timeit
from functools import cache

import numpy as np
import pytest

import numba_ka as ka
from benchmarks.contestants.entry import Missing

CALLS = 100
A = np.arange(256, dtype=np.float32)


@ka.kernel
def product(a: ka.Const, b: ka.Const, out):
    i = ka.index()
    out[i] = a[i] * b[i]


@ka.kernel
def product_backward(a: ka.Const, b: ka.Const, gradient: ka.Const, of_a, of_b):
    i = ka.index()
    of_a[i], of_b[i] = gradient[i] * b[i], gradient[i] * a[i]


operation = ka.op(product, outputs=lambda a, b: {"out": (a.shape, a.dtype)}, ndrange=lambda a, b: len(a))


def native(a, b):
    return a * b


@cache
def torch_glue():
    import torch

    @torch.library.custom_op("benchmark::product", mutates_args=())
    def forward(a: torch.Tensor, b: torch.Tensor) -> torch.Tensor:
        product(a, b, out := torch.empty_like(a), ndrange=len(a))
        return out

    @torch.library.custom_op("benchmark::product_backward", mutates_args=())
    def backward(
        a: torch.Tensor, b: torch.Tensor, gradient: torch.Tensor
    ) -> tuple[torch.Tensor, torch.Tensor]:
        product_backward(a, b, gradient, *(out := (torch.empty_like(a), torch.empty_like(b))), ndrange=len(a))
        return out

    forward.register_autograd(
        lambda ctx, gradient: backward(*ctx.saved_tensors, gradient),
        setup_context=lambda ctx, inputs, output: ctx.save_for_backward(*inputs),
    )
    return forward


def under_torch(function, device, with_gradients):
    torch = pytest.importorskip("torch", reason="pip install torch")
    if device == "cuda" and not torch.cuda.is_available():
        raise Missing("torch finds no GPU")
    function = function or torch_glue()
    a, b, seed = (torch.tensor(x, device=device, requires_grad=with_gradients) for x in (A, 2 * A, A * 0 + 1))

    def call():
        return torch.autograd.grad(function(a, b), (a, b), seed)[0] if with_gradients else function(a, b)

    return call, lambda result: result.cpu().numpy()


def under_jax(function, device, with_gradients):
    jax = pytest.importorskip("jax", reason="pip install jax")
    if device == "cuda" and jax.default_backend() != "gpu":
        raise Missing("JAX finds no GPU")
    a, b, seed = jax.device_put((A, 2 * A, A * 0 + 1), jax.devices(device)[0])
    if with_gradients:
        gradients = jax.jit(lambda a, b, seed: jax.vjp(function, a, b)[1](seed))
        return lambda: gradients(a, b, seed)[0], np.asarray
    jitted = jax.jit(function)
    return lambda: jitted(a, b), np.asarray


@pytest.mark.parametrize(
    ("row", "contestant"),
    [
        (f"{framework} {device} {work}", contestant)
        for framework, contestants in [("torch", ["ka", "native", "glue"]), ("JAX", ["ka", "native"])]
        for device in ("cpu", "cuda")
        for work in ("forward", "gradients")
        for contestant in contestants
    ],
)
def test_call(stopwatch, monkeypatch, row, contestant):
    monkeypatch.delenv("KA_BACKEND", raising=False)
    framework, device, work = row.split()
    function = {"ka": operation, "native": native}.get(contestant)
    call, wait = (under_torch if framework == "torch" else under_jax)(function, device, work == "gradients")
    np.testing.assert_array_equal(wait(call()), 2 * A if work == "gradients" else 2 * A * A)

    def calls():
        for _ in range(CALLS):
            result = call()
        wait(result)

    stopwatch.repeat(lambda: timeit.timeit(calls, number=1) / CALLS, rounds=30)
