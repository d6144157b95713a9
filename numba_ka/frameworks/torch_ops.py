"""Operations under torch: their inputs, autograd and `torch.func`."""

from __future__ import annotations

from typing import Any

import numpy as np
import torch

from numba_ka.errors import LaunchError
from numba_ka.frameworks.inputs import Call
from numba_ka.frameworks.plans import plan_for, plan_named
from numba_ka.frameworks.torch_launch import OPERATORS, Tensors, fake, launch, library, value_forms
from numba_ka.interface.torch_compile import untraced

_is_transformed = torch._C._are_functorch_transforms_active


def run(call: Call) -> Tensors:
    apply = _apply if torch.compiler.is_compiling() else _apply_if_needed
    return apply(*operands(call))


def operands(call: Call) -> tuple[Any, ...]:
    _, recipe, inputs, sizes = call
    # A copy, since autograd would not notice a write to NumPy's array.
    tensors = [torch.as_tensor(x.copy()) if isinstance(x, np.ndarray) else x for x in inputs.arrays]
    device, first = tensors[0].device, 0
    for place, tensor in enumerate(tensors):
        if device.type == "cpu" and tensor.device != device:
            device, first = tensor.device, place
    for place, tensor in enumerate(tensors):
        if tensor.device != device:
            if tensor.ndim or not tensor.is_cpu:  # as in torch's own operations, such a one is a number
                raise LaunchError(
                    f"input {inputs.names[first]!r} is on {device}, but {inputs.names[place]!r} is on "
                    f"{tensor.device}; move one with .to(...)"
                )
            tensors[place] = tensor.to(device)
    return tensors, _key(*recipe), inputs.numbers, sizes


@torch.compiler.assume_constant_result
def _key(*recipe: Any) -> str:
    return plan_for(*recipe).key


@torch.compiler.allow_in_graph
def _apply(tensors: Tensors, key: str, numbers: list[Any], sizes: list[Any]) -> Tensors:
    """`torch.func` sees the rules of an `autograd.Function` only if that is outside the operator."""
    function = _Transformed if _is_transformed() else _Function
    return list(function.apply(_Constants(key, numbers, sizes), *tensors))


@untraced
def _apply_if_needed(tensors: Tensors, key: str, numbers: list[Any], sizes: list[Any]) -> Tensors:
    needs_graph = torch.is_grad_enabled() and any(tensor.requires_grad for tensor in tensors)
    if needs_graph or torch.autograd.forward_ad._current_level >= 0 or _is_transformed():
        return _apply(tensors, key, numbers, sizes)
    return launch(tensors, key, numbers, sizes)


# For graphs that hold the operator. `register_autograd` has no forward mode, and would drop the tangents.
for _operator in OPERATORS:
    library.impl(_operator, _apply_if_needed, "Autograd")


class _Constants:
    """No tuple, since `torch.func` would take that apart."""

    __slots__ = ("key", "numbers", "sizes")

    def __init__(self, key: str, numbers: list[Any], sizes: list[Any]) -> None:
        self.key, self.numbers, self.sizes = key, numbers, sizes


def _forward(constants: _Constants, *tensors: Any) -> tuple[Any, ...]:
    return tuple(launch(tensors, constants.key, constants.numbers, constants.sizes))


def _save(ctx: Any, inputs: tuple[Any, ...], outputs: Tensors) -> None:
    ctx.constants, *tensors = inputs
    ctx.set_materialize_grads(False)  # or else each input would have a tangent, and take part
    ctx.save_for_backward(*tensors)
    ctx.save_for_forward(*tensors)
    ctx.mark_non_differentiable(*[x for x in outputs if not (x.is_floating_point() or x.is_complex())])


def _derivative(ctx: Any, mode: str, active: list[int], seeds: dict[int, Any]) -> list[Any]:
    """The result for each value, or None."""
    constants, inputs = ctx.constants, ctx.saved_tensors
    if (plan := plan_named(constants.key)).is_derivative:
        plan.refuse_second_derivative()
    plan = plan.derivative(mode, tuple(active))
    tensors = list(inputs)
    for place in plan.seeded:
        if (seed := seeds[place]) is None:
            shape, dtype = value_forms(plan, inputs, constants.sizes)[place]
            seed = inputs[0].new_zeros(shape, dtype=dtype)
        tensors.append(seed)
    results = (
        _apply_if_needed(tensors, plan.key, constants.numbers, constants.sizes)
        if active and plan.results
        else ()
    )
    return list(map(dict(zip(plan.results, results, strict=False)).get, range(len(plan.names))))


class _Function(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, *inputs: Any) -> tuple[Any, ...]:
        outputs = _forward(*inputs)
        _save(ctx, inputs, outputs)
        return outputs

    @staticmethod
    def backward(ctx: Any, *cotangents: Any) -> tuple[Any, ...]:
        needed = ctx.needs_input_grad[1:]
        active = [place for place, is_needed in enumerate(needed) if is_needed]
        return None, *_derivative(ctx, "vjp", active, dict(enumerate(cotangents, len(needed))))[: len(needed)]

    @staticmethod
    def jvp(ctx: Any, _: None, *tangents: Any) -> tuple[Any, ...]:
        active = [place for place, tangent in enumerate(tangents) if tangent is not None]
        return tuple(_derivative(ctx, "jvp", active, dict(enumerate(tangents)))[len(tangents) :])


class _Transformed(_Function):
    """The form that `torch.func` needs, which is slower to call."""

    forward = staticmethod(_forward)  # type: ignore[assignment]
    setup_context = staticmethod(_save)

    @staticmethod
    def vmap(info: Any, axes: tuple[Any, ...], constants: _Constants, *tensors: Any) -> tuple[Any, Any]:
        """A launch for each of the batch."""
        rest, count = (constants.key, constants.numbers, constants.sizes), info.batch_size
        columns = [
            [x] * max(count, 1) if axis is None else x.unbind(axis) or [x.sum(axis).to(x.dtype)]
            for x, axis in zip(tensors, axes[1:], strict=True)
        ]
        if count:
            rows = [_apply(list(row), *rest) for row in zip(*columns, strict=True)]
        else:
            rows = [fake([column[0] for column in columns], *rest)]
        results = tuple([torch.stack(column)[:count] for column in zip(*rows, strict=True)])
        return results, (0,) * len(results)
