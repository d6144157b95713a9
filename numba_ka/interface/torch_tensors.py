"""torch's tensors, read through their own attributes. torch is never imported here."""

from __future__ import annotations

import sys
import warnings
from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np

from numba_ka import element_types
from numba_ka.errors import LaunchError
from numba_ka.source import caller_level

Description = tuple[int, tuple[int, ...], tuple[int, ...], np.dtype[Any]]  # address, shape, strides, dtype

_NO_MEMORY = (
    "the tensor has no memory of its own, as on the meta device, under a torch.func transform or while torch "
    "traces; pass a plain tensor, or call the kernel through ka.op"
)


def is_tensor(x: object) -> bool:
    return isinstance(x, getattr(sys.modules.get("torch"), "Tensor", ()))


def is_plain(x: object) -> bool:
    """A tensor of no subclass that could stand for other memory."""
    return is_tensor(x) and type(x) in (sys.modules["torch"].Tensor, sys.modules["torch"].nn.Parameter)


@cache
def _numpy_dtype(dtype: Any) -> np.dtype[Any]:
    row = element_types.ELEMENT_TYPES.get(str(dtype).removeprefix("torch."))
    if row is None:
        raise LaunchError(
            f"the tensor has dtype {dtype}, but kernels take bool, integers, "
            f"{element_types.listed('fc', 'and')}; convert it with .to(...)"
        )
    return row.dtype


# `storage_end` for generated code, without the cost of a call.
STORAGE_END = "(storage := {0}.untyped_storage()).data_ptr() + storage.nbytes()"


def storage_end(tensor: Any) -> int:
    """The address after the tensor's storage, which can be freed or shrunk under it."""
    storage = tensor.untyped_storage()
    return storage.data_ptr() + storage.nbytes()


def describe(tensor: Any) -> Description:
    """Refuses a tensor whose values are not simply the ones in memory. Strides count bytes."""
    torch = sys.modules["torch"]
    if tensor.layout is not torch.strided or tensor.is_nested:
        raise LaunchError("the tensor is sparse or nested; pass .to_dense(), or the tensors that it holds")
    if tensor.is_conj() or tensor.is_neg():
        raise LaunchError("the tensor is conjugated or negated lazily; pass .resolve_conj().resolve_neg()")
    dtype = _numpy_dtype(tensor.dtype)
    try:
        if tensor.is_meta or (type(tensor) is not torch.Tensor and _is_fake(tensor)):
            raise LaunchError(_NO_MEMORY)
        address, end = tensor.data_ptr(), storage_end(tensor)
    except RuntimeError:
        raise LaunchError(_NO_MEMORY) from None
    size, shape = dtype.itemsize, tuple(tensor.shape)
    strides = tuple([stride * size for stride in tensor.stride()])
    last = address + sum([(extent - 1) * stride for extent, stride in zip(shape, strides, strict=True)])
    if last + size > end and 0 not in shape:
        raise LaunchError(
            "the tensor's storage has been freed or shrunk, and no longer holds its elements; "
            "restore it, or pass another tensor"
        )
    return address, shape, strides, dtype


def host_reader(dtype: Any, written: bool) -> Callable[[Any], tuple[Any, ...]]:
    """For a fast path: gives a host tensor's address, shape, strides in elements, and `storage_end`.

    It gives () for a tensor of another dtype, and for one that calls for an error or a warning.
    """
    is_complex, is_grad_enabled = dtype.is_complex, sys.modules["torch"].is_grad_enabled

    def read(tensor: Any) -> tuple[Any, ...]:
        if tensor.dtype is not dtype or not tensor.is_cpu or tensor.is_neg():
            return ()
        if (is_complex and tensor.is_conj()) or (written and tensor.requires_grad and is_grad_enabled()):
            return ()
        try:
            storage = tensor.untyped_storage()
            return tensor.data_ptr(), tensor.shape, tensor.stride(), storage.data_ptr() + storage.nbytes()
        except RuntimeError:
            return ()

    return read


def _is_fake(tensor: Any) -> bool:
    return tensor.untyped_storage().device.type == "meta"


class _Loan:
    __slots__ = ("__array_interface__", "storage")

    def __init__(self, interface: dict[str, Any], storage: Any) -> None:
        self.__array_interface__, self.storage = interface, storage


def on_host(tensor: Any) -> np.ndarray[Any, Any] | None:
    """A NumPy array over the tensor, good until its storage moves, or None if it is on a device.

    `Tensor.numpy` would forbid torch to resize that storage ever again.
    """
    if tensor.is_cuda and type(tensor) is sys.modules["torch"].Tensor:
        return None  # its back end checks it
    address, shape, strides, dtype = describe(tensor)
    if not tensor.is_cpu:
        return None
    if 0 in shape:
        return np.empty(shape, dtype)
    typestr = element_types.of(dtype).typestr
    interface = {"data": (address, False), "shape": shape, "strides": strides, "typestr": typestr}
    array = np.asarray(_Loan(interface, tensor.untyped_storage()))
    return array if array.dtype is dtype else array.view(dtype)


def share(tensor: Any) -> np.ndarray[Any, Any]:
    """A NumPy array over a host tensor, for the user to keep."""
    row = element_types.of(_numpy_dtype(tensor.dtype))
    if row.module == "numpy":
        return tensor.detach().numpy()
    return tensor.detach().view(getattr(sys.modules["torch"], f"int{row.bits}")).numpy().view(row.dtype)


def stamp(tensor: Any) -> tuple[Any, ...]:
    """Where a tensor is, in two numbers, and then all else about it that a launch relies on."""
    return (
        tensor.data_ptr(),
        tensor.untyped_storage().nbytes(),
        tensor.shape,
        tensor.stride(),
        tensor.dtype,
        tensor.is_cuda,
        tensor.is_conj(),
        tensor.is_neg(),
    )


def untracked(x: Any) -> Any:
    """For writes that will be undone: the same memory, unknown to autograd."""
    return x.data if is_tensor(x) else x


def note_writes(writer: str, tensors: tuple[Any, ...]) -> None:
    """Tell autograd, as an in-place operation does, so that it refuses to use values that it had saved."""
    torch = sys.modules["torch"]
    for tensor in tensors:
        if tensor.requires_grad and torch.is_grad_enabled():
            warnings.warn(
                f"{writer} writes to a tensor that requires grad. Autograd cannot see the write, so "
                "gradients will ignore it. Write under torch.no_grad() or to .detach() if that is meant, or "
                "else call the kernel through ka.op, which has derivatives.",
                stacklevel=caller_level(),
            )
        version_bumper()(tensor)


def version_bumper() -> Callable[[Any], None]:
    """Give it one tensor, as it is slow to tell that a tuple is none. It passes over inference tensors."""
    return sys.modules["torch"].autograd.graph.increment_version
