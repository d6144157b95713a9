"""The torch operators that launch any plan, by its key. They know nothing of autograd."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cache, reduce
from operator import or_
from typing import Any

import numpy as np
import torch

from numba_ka.errors import LaunchError
from numba_ka.frameworks.plans import Plan, plan_named
from numba_ka.interface.registry import get_backend
from numba_ka.interface.torch_compile import untraced

Tensors = Sequence[Any]

library = torch.library.Library("numba_ka", "DEF")
_SCHEMA = "(Tensor[] tensors, str plan, Scalar[] numbers, SymInt[] sizes) -> Tensor[]"
library.define(f"launch{_SCHEMA}", tags=(torch.Tag.pt2_compliant_tag,))
# It may wait for its stream, and borrow memory that a CUDA graph would not keep.
library.define(f"derivative{_SCHEMA}", tags=(torch.Tag.pt2_compliant_tag, torch.Tag.cudagraph_unsafe))
OPERATORS = LAUNCH, _DERIVATIVE = torch.ops.numba_ka.launch.default, torch.ops.numba_ka.derivative.default

_NARROW = (torch.float16, torch.bfloat16)
_ORDINARY_KEYS = (
    *("BackendSelect", "ADInplaceOrView"),
    *(prefix + device for prefix in ("", "Autograd", "Autocast") for device in ("CPU", "CUDA")),
)
_ORDINARY = reduce(
    or_, [torch._C.DispatchKeySet(getattr(torch._C.DispatchKey, name)).raw_repr() for name in _ORDINARY_KEYS]
)


def launch(tensors: Tensors, key: str, numbers: list[Any], sizes: list[Any]) -> Tensors:
    """The dispatcher costs more than a launch, so it is left out where it would have nothing to do."""
    keys = torch._C._dispatch_tls_local_include_set().raw_repr()
    for tensor in tensors:
        keys |= torch._C._dispatch_keys(tensor).raw_repr()
    if not keys & ~_ORDINARY and not torch.overrides.has_torch_function(tensors):
        return _run(tensors, key, numbers, sizes)
    with torch._C._AutoDispatchBelowAutograd():
        return (_DERIVATIVE if plan_named(key).is_derivative else LAUNCH)(tensors, key, numbers, sizes)


@cache
def _torch_dtype(dtype: np.dtype[Any]) -> Any:
    if not hasattr(torch, dtype.name):
        raise LaunchError(f"torch has no dtype {dtype} for an output")
    return getattr(torch, dtype.name)


def value_forms(plan: Plan, tensors: Tensors, sizes: list[Any]) -> list[tuple[Any, Any]]:
    """The shape and dtype of each value."""
    outputs = [(shape, _torch_dtype(dtype)) for shape, dtype in plan.output_forms(sizes)]
    return [(tensor.shape, tensor.dtype) for tensor in tensors[: plan.inputs]] + outputs


def _wide(dtype: Any) -> Any:
    return torch.float32 if dtype in _NARROW else dtype


@untraced
def _run(tensors: Tensors, key: str, numbers: list[Any], sizes: list[int]) -> Tensors:
    plan, zeros = plan_named(key), tensors[0].new_zeros
    if plan.is_derivative:
        forms = value_forms(plan, tensors, sizes)
        inputs = [x.float() if x.dtype in _NARROW else x for x in tensors[: plan.inputs]]
        outputs = [zeros(shape, dtype=_wide(dtype)) for shape, dtype in forms[plan.inputs :]]
        seeds = [
            seed.to(_wide(forms[place][1]), copy=True, memory_format=torch.contiguous_format)
            for place, seed in zip(plan.seeded, tensors[plan.inputs :], strict=True)
        ]
        wide = [zeros(forms[place][0], dtype=_wide(forms[place][1])) for place in plan.results]
        plan.launch(inputs + outputs, seeds + wide, numbers, sizes)
        results = [result.to(forms[place][1]) for place, result in zip(plan.results, wide, strict=True)]
    else:
        results = [zeros(shape, dtype=_torch_dtype(dtype)) for shape, dtype in plan.output_forms(sizes)]
        plan.launch([*tensors, *results], (), numbers, sizes)
    if plan.may_report and tensors[0].is_cuda and not torch.cuda.is_current_stream_capturing():
        get_backend(tensors[0]).synchronize()
    return results


def fake(tensors: Tensors, key: str, numbers: list[Any], sizes: list[Any]) -> Tensors:
    plan = plan_named(key)
    forms = value_forms(plan, tensors, sizes)
    return [tensors[0].new_empty(forms[place][0], dtype=forms[place][1]) for place in plan.results]


for _operator in OPERATORS:
    library.impl(_operator, _run, "CompositeExplicitAutograd")
    torch.library.register_fake(_operator, fake, lib=library)
