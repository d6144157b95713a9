"""Operations under JAX: a custom call, whose tangent is a linear primitive that transposes to the `vjp`."""

from __future__ import annotations

import atexit
import json
import os
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from typing import Any

import jax
import numpy as np
from jax.extend.core import Primitive
from jax.interpreters import ad, batching, mlir

from numba_ka import element_types
from numba_ka.errors import LaunchError
from numba_ka.frameworks import xla_ffi, xla_launch
from numba_ka.frameworks.inputs import Call
from numba_ka.frameworks.plans import plan_for
from numba_ka.frameworks.xla_launch import Order

Arrays = Sequence[Any]

_TARGET = "numba_ka_launch"
for _platform in ("cpu", "CUDA"):
    _handler = xla_ffi.handler(xla_launch.launch, on_gpu=_platform == "CUDA")
    jax.ffi.register_ffi_target(_TARGET, jax.ffi.pycapsule(_handler), platform=_platform)


def _finish(process: int) -> None:
    """JAX's own exit would wait with the GIL, which a handler needs. A device does its work in order."""
    if process == os.getpid():
        with suppress(RuntimeError):  # it has none
            jax.block_until_ready([jax.device_put(0, cpu) + 1 for cpu in jax.local_devices(backend="cpu")])


atexit.register(_finish, os.getpid())


def run(call: Call) -> Arrays:
    _, recipe, inputs, sizes = call
    # As text, since JAX compares constants with ==, which is wrong for 0.0 and -0.0.
    order = json.dumps(Order(plan_for(*recipe).key, inputs.numbers, sizes, xla_launch.current_choice()))
    results = _compiled(order, *inputs.arrays)
    if not isinstance(results[0], jax.core.Tracer) and next(iter(results[0].devices())).platform == "cpu":
        results[0].block_until_ready()  # as any launch on the host, it sees the globals as they are now
    return results


@partial(jax.jit, static_argnums=0)
def _compiled(text: str, *inputs: Any) -> Arrays:
    order = Order(*json.loads(text))
    for name, dtype in zip(order.plan.names, [x.dtype for x in inputs] + order.plan.dtypes, strict=True):
        if dtype.name not in element_types.ELEMENT_TYPES:
            raise LaunchError(f"{name!r} has dtype {dtype}, which an operation under JAX cannot take")
    # Under `shard_map`, an input that all devices share gets the sum of their gradients from this cast.
    axes = frozenset().union(*map(_varying, inputs))
    return _launch(text, *[_vary(x, axes) for x in inputs])


def _varying(x: Any) -> frozenset[Any]:
    return jax.typeof(x).manual_axis_type.varying


def _vary(x: Any, axes: frozenset[Any]) -> Any:
    return jax.lax.pcast(x, tuple(missing), to="varying") if (missing := axes - _varying(x)) else x


def _wide(dtype: Any) -> Any:
    return element_types.of(dtype).computed.dtype


def _like(result: Any, value: Any) -> Any:
    """On a mesh with explicit axes, a gradient must be sharded as its input is."""
    result, sharding = result.astype(value.dtype), jax.typeof(value).sharding
    return jax.sharding.reshard(result, sharding) if any(sharding.spec) else result


def _custom_call(text: str, *operands: Any) -> Arrays:
    order = Order(*json.loads(text))
    plan, form = order.plan, jax.ShapeDtypeStruct
    outputs = [form(shape, jax.dtypes.canonicalize_dtype(t)) for shape, t in plan.output_forms(order.sizes)]
    values, made = [*operands[: plan.inputs], *outputs], outputs
    if plan.is_derivative:
        operands = tuple(x.astype(_wide(x.dtype)) for x in operands)
        places = (*range(plan.inputs, len(values)), *plan.seeded, *plan.results)
        made = [form(values[place].shape, _wide(values[place].dtype)) for place in places]
    target = jax.ffi.ffi_call(_TARGET, made, vmap_method="sequential")
    results = target(*operands, order=order.text([*operands, *made]))[len(made) - len(plan.results) :]
    return [
        _vary(_like(result, values[place]), _varying(operands[0]))
        for place, result in zip(plan.results, results, strict=True)
    ]


_launch = jax.custom_jvp(_custom_call, nondiff_argnums=(0,))


def _derivative(text: str, mode: str, active: tuple[int, ...]) -> Order:
    order = Order(*json.loads(text))
    if order.plan.is_derivative:
        order.plan.refuse_second_derivative()
    return order._replace(key=order.plan.derivative(mode, active).key)


@partial(_launch.defjvp, symbolic_zeros=True)
def _jvp(text: str, inputs: Arrays, tangents: Arrays) -> tuple[Arrays, Arrays]:
    zero = jax.custom_derivatives.SymbolicZero
    active = tuple(
        place for place, t in enumerate(tangents) if not isinstance(t, zero) and t.dtype != jax.dtypes.float0
    )
    plan, outputs = _derivative(text, "jvp", active).plan, _launch(text, *inputs)
    results = [np.zeros(x.shape, jax.dtypes.float0) for x in outputs]
    if places := [place - plan.inputs for place in plan.results]:
        types = tuple(jax.typeof(outputs[place]) for place in places)
        found = _tangent.bind(*inputs, *[tangents[n] for n in active], text=text, active=active, types=types)
        for place, tangent in zip(places, found, strict=True):
            results[place] = tangent
    return outputs, results


# Its operands are the inputs, and then the tangents of the active ones, in which it is linear.
_tangent = Primitive("numba_ka_tangent")
_tangent.multiple_results = True


def _push_forward(*operands: Any, text: str, active: tuple[int, ...], types: Any) -> Arrays:
    return _launch(json.dumps(_derivative(text, "jvp", active)), *operands)


def _pull_back(cotangents: Arrays, *operands: Any, text: str, active: tuple[int, ...], types: Any) -> Arrays:
    inputs = operands[: -len(active)]
    order = _derivative(text, "vjp", active)
    # JAX's complex cotangents are the conjugates of ours.
    seeds = [ad.instantiate_zeros(cotangent).conj() for cotangent in cotangents]
    gradients = [gradient.conj() for gradient in _launch(json.dumps(order), *inputs, *seeds)]
    linear = map(ad.is_undefined_primal, operands[len(inputs) :])
    return [None] * len(inputs) + [g if wanted else None for g, wanted in zip(gradients, linear, strict=True)]


def _batch(operands: Arrays, axes: Sequence[int | None], **constants: Any) -> tuple[Arrays, Sequence[int]]:
    def one(mapped: dict[int, Any]) -> Arrays:
        return _tangent.bind(*[mapped.get(place, x) for place, x in enumerate(operands)], **constants)

    batched = {n: jax.numpy.moveaxis(operands[n], axis, 0) for n, axis in enumerate(axes) if axis is not None}
    results = jax.lax.map(one, batched)
    return results, [0] * len(results)


def _refuse(*_: Any, text: str, **constants: Any) -> None:
    Order(*json.loads(text)).plan.refuse_second_derivative()


_tangent.def_impl(_push_forward)
_tangent.def_abstract_eval(lambda *_, text, active, types: types)
mlir.register_lowering(_tangent, mlir.lower_fun(_push_forward, multiple_results=True))
ad.primitive_jvps[_tangent] = _refuse
ad.primitive_transposes[_tangent] = _pull_back
batching.primitive_batchers[_tangent] = _batch
