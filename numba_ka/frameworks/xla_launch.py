"""Launches a plan on XLA's buffers, when a computation reaches its custom call."""

from __future__ import annotations

import ctypes
import json
import math
from collections.abc import Sequence
from contextlib import nullcontext
from functools import lru_cache
from operator import attrgetter
from typing import Any, NamedTuple

import numpy as np

from numba_ka import element_types
from numba_ka.frameworks.plans import Form, Plan, plan_named
from numba_ka.interface import registry
from numba_ka.interface.arrays import DeviceBuffer


class Order(NamedTuple):
    """What a custom call carries, as text. Its operands are the inputs, then the seeds.

    Its results are the outputs; for a derivative, then the copies of the seeds, and its own results.
    """

    key: str
    numbers: Sequence[Any]
    sizes: Sequence[int]
    choice: tuple[str, bool | None] | None  # what `ka.use` had chosen, which XLA's threads cannot see

    @property
    def plan(self) -> Plan:
        return plan_named(self.key)

    def text(self, forms: Sequence[Any]) -> str:
        """With the shape and dtype of each operand and result."""
        return json.dumps([self, [(form.shape, form.dtype.name) for form in forms]])


def current_choice() -> tuple[str, bool | None] | None:
    backend = registry.chosen.get()
    return None if backend is None else (backend.name, registry.takes_device_arrays.get())


@lru_cache(maxsize=1024)
def _read(text: bytes) -> tuple[Order, list[Form]]:
    order, forms = json.loads(text)
    return Order(*order), [(tuple(shape), element_types.ELEMENT_TYPES[name].dtype) for shape, name in forms]


def launch(operands: list[int], results: list[int], text: bytes, stream: int | None) -> None:
    """It copies the seeds itself. If XLA lent an operand to be written, another might be the same buffer."""
    order, forms = _read(text)
    plan, arrays = order.plan, []
    sources = dict(enumerate(operands[plan.inputs :], len(operands) + len(plan.dtypes)))
    for place, (address, (shape, dtype)) in enumerate(zip(operands + results, forms, strict=True)):
        size, is_operand = math.prod(shape) * dtype.itemsize, place < len(operands)
        if stream is None:
            arrays.append(_on_host(address, size, shape, dtype, is_operand))
        else:
            arrays.append(DeviceBuffer(address, shape, dtype, is_operand, stream))
        if size and not is_operand:
            _fill(address, sources.get(place), size, stream)
    made, outputs = arrays[len(operands) :], len(plan.dtypes)
    name, device_arrays = order.choice or (None, None)
    with nullcontext() if name is None else registry.use(name, device_arrays=device_arrays or None):
        plan.launch(
            arrays[: plan.inputs] + made[:outputs], made[outputs:], order.numbers, order.sizes, stream
        )
    if stream is not None and plan.may_report:
        registry.get_backend(max(made, key=attrgetter("address"))).synchronize()  # an empty one is nowhere


def _on_host(address: int, size: int, shape: tuple[int, ...], dtype: Any, readonly: bool) -> Any:
    if not size:
        return np.empty(shape, dtype)
    memory = memoryview((ctypes.c_char * size).from_address(address))
    return np.ndarray(shape, dtype, memory.toreadonly() if readonly else memory)


def _fill(address: int, source: int | None, size: int, stream: int | None) -> None:
    """With a copy of `source`, or with zeros."""
    if stream is None:
        ctypes.memset(address, 0, size) if source is None else ctypes.memmove(address, source, size)
        return
    from numba_ka.targets.cuda import driver

    if source is None:
        driver.call("cuMemsetD8Async", address, 0, size, stream)
    else:
        driver.call("cuMemcpyDtoDAsync_v2", address, source, size, stream)
