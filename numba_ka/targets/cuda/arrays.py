"""Reads the GPU arrays of each ecosystem: where they are, and which stream they belong to."""

from __future__ import annotations

import sys
from collections.abc import Callable
from functools import cache, lru_cache, partial
from typing import Any, NamedTuple

import numpy as np

from numba_ka.errors import LaunchError
from numba_ka.interface import managed_memory, torch_tensors
from numba_ka.interface.arrays import ArrayView, DeviceBuffer, c_strides, dlpack_device
from numba_ka.targets.cuda import dlpack, driver, toolkit
from numba_ka.targets.cuda.streams import DEFAULT, LEGACY, handle_of

Home = Callable[[], int]  # gives the stream on which an array's own framework would now work on it

_IMMUTABLE_PACKAGES = ("jax", "jaxlib")  # they export writable DLPack tensors


class Source(NamedTuple):
    """The `owner` of a view."""

    array: Any
    home: Home
    pooled: bool = False  # its allocator reuses memory in stream order: the default stream need not keep it
    staged: bool = False  # host memory or a copy of it, so the launch blocks


class Family(NamedTuple):
    """Arrays that are read through their own attributes, which is many times quicker than a protocol.

    For generated code, `address` and `form` are expressions of an array `{0}`. `form` lists all else
    that `view` depends on, but for a tensor's storage and a complex one's `is_conj`.
    """

    address: str
    form: str
    view: Callable[[Any, int], ArrayView]


def default_home() -> int:
    return DEFAULT


@lru_cache(maxsize=64)
def _fixed_home(handle: int) -> Home:
    """One object for each stream, since launches compare homes."""
    return default_home if handle == DEFAULT else lambda: handle


def check_not_freed(array: Any) -> None:
    if toolkit.is_array(array) and toolkit.is_freed(array):
        raise LaunchError(managed_memory.FREED)


def managed_view(host: ArrayView, whole: Any, device: int) -> ArrayView:
    """All or part of a managed or mapped array, whose address on the device may differ from the host's."""
    offset = host.address - ArrayView.of_numpy(whole).address
    source = Source(host.owner, _fixed_home(handle_of(whole.stream or DEFAULT)), staged=True)
    return host._replace(address=toolkit.array_address(whole) + offset, owner=source, space=device)


def _numba_view(array: Any, device: int) -> ArrayView:
    check_not_freed(array)
    source = Source(array, _fixed_home(handle_of(array.stream or DEFAULT)))
    shape, strides = tuple(map(int, array.shape)), tuple(map(int, array.strides))
    return ArrayView(toolkit.array_address(array), shape, strides, array.dtype, False, source, device)


@cache
def _cupy_home(device: int) -> Home:
    current = sys.modules["cupy"].cuda.get_current_stream
    return lambda: current(device).ptr


def _cupy_view(array: Any, device: int) -> ArrayView:
    source = Source(array, _cupy_home(device), pooled=True)
    return ArrayView(array.data.ptr, array.shape, array.strides, array.dtype, False, source, device)


@cache
def _torch_home(device: int) -> Home:
    torch = sys.modules["torch"]
    if raw := getattr(torch._C, "_cuda_getCurrentRawStream", None):
        return partial(raw, device)
    return lambda: torch.cuda.current_stream(device).cuda_stream


def _torch_view(tensor: Any, device: int) -> ArrayView:
    return ArrayView(
        *torch_tensors.describe(tensor), False, Source(tensor, _torch_home(device), pooled=True), device
    )


def _buffer_view(buffer: DeviceBuffer, device: int) -> ArrayView:
    source = Source(buffer, _fixed_home(buffer.stream), pooled=True)
    strides = c_strides(buffer.shape, buffer.dtype.itemsize)
    return ArrayView(buffer.address, buffer.shape, strides, buffer.dtype, buffer.readonly, source, device)


BUFFER = Family("{0}.address", "{0}.shape, {0}.dtype, {0}.stream", _buffer_view)
NUMBA = Family(toolkit.ADDRESS_EXPRESSION, "{0}.shape, {0}.strides, {0}.dtype, {0}.stream", _numba_view)
CUPY = Family("{0}.data.ptr", "{0}.shape, {0}.strides, {0}.dtype", _cupy_view)
TORCH = Family(
    "{0}.data_ptr()",
    "{0}.shape, {0}.stride(), {0}.dtype, {0}.is_cuda, {0}.is_neg()",
    _torch_view,
)


def family_of(array: object) -> Family | None:
    if isinstance(array, getattr(sys.modules.get("cupy"), "ndarray", ())):
        return CUPY
    if torch_tensors.is_tensor(array):
        return TORCH
    if isinstance(array, DeviceBuffer):
        return BUFFER
    return NUMBA if toolkit.is_array(array) else None


def device_of(array: Any) -> int:
    """Managed memory and empty arrays count as being on the first device, unless they say otherwise."""
    if driver.device_count() == 1:
        return 0
    if toolkit.is_array(array):
        address = toolkit.array_address(array)
        return driver.device_of(address) if address else toolkit.array_device(array)
    if dlpack_device(array) is not None:
        return int(array.__dlpack_device__()[1])
    address = array.__cuda_array_interface__["data"][0]
    return driver.device_of(address) if address else 0


def view_of(array: Any, device: int, stream: Any) -> ArrayView:
    if family := family_of(array):
        return family.view(array, device)
    if not hasattr(type(array), "__dlpack__"):
        return _interface_view(array, device)
    handle = DEFAULT if stream is None else handle_of(stream)
    view = dlpack.export(array, handle or LEGACY)
    immutable = type(array).__module__.partition(".")[0] in _IMMUTABLE_PACKAGES
    source = Source((array, view.owner), _fixed_home(handle))
    return view._replace(readonly=view.readonly or immutable, owner=source, space=device)


def _interface_dtype(array: Any, interface: dict[str, Any]) -> np.dtype[Any]:
    dtype, own = np.dtype(interface["typestr"]), getattr(array, "dtype", None)
    if dtype.kind != "V":
        return dtype
    if isinstance(own, np.dtype) and own.itemsize == dtype.itemsize:
        return own  # the interface knows a type from outside NumPy only as bytes, in a record too
    return np.lib.format.descr_to_dtype(interface["descr"]) if "descr" in interface else dtype


def _interface_view(array: Any, device: int) -> ArrayView:
    interface = array.__cuda_array_interface__
    if interface.get("mask") is not None:
        raise LaunchError(
            f"a {type(array).__name__} has a mask, which a kernel cannot see; pass it separately"
        )
    dtype = _interface_dtype(array, interface)
    shape = tuple(map(int, interface["shape"]))
    strides = tuple(map(int, interface.get("strides") or c_strides(shape, dtype.itemsize)))
    address, readonly = interface["data"]
    handle = handle_of(interface.get("stream") or DEFAULT)
    return ArrayView(
        address or 0, shape, strides, dtype, bool(readonly), Source(array, _fixed_home(handle)), device
    )
