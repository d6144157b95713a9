"""pyopencl's arrays: where their elements are, and copies with any strides."""

from __future__ import annotations

from typing import Any

import numpy as np
import pyopencl as cl

from numba_ka.interface.arrays import ArrayView, c_strides

Bytes = np.ndarray[Any, np.dtype[np.uint8]]


def view_of(array: Any) -> ArrayView:
    """The address counts from the start of the whole allocation, so that sub-buffers are seen to overlap."""
    memory, address, readonly = array.base_data, int(array.offset), False
    space: Any = None
    if isinstance(memory, cl.MemoryObjectHolder):
        parent = memory.get_info(cl.mem_info.ASSOCIATED_MEMOBJECT)
        space = (memory if parent is None else parent).int_ptr
        address += memory.get_info(cl.mem_info.OFFSET)
        readonly = bool(memory.get_info(cl.mem_info.FLAGS) & cl.mem_flags.READ_ONLY)
    elif memory is not None:
        space, address = "shared virtual memory", address + memory.svm_ptr
    shape, strides = tuple(map(int, array.shape)), tuple(map(int, array.strides))
    return ArrayView(address, shape, strides, array.dtype, readonly, array, space)


def device_of(array: Any) -> Any:
    return array.context.devices[0] if array.queue is None else array.queue.device


def memory_of(view: ArrayView) -> tuple[Any, int]:
    """What a kernel takes for an array, or for a staged part of one: its memory and an offset into that."""
    array = view.owner
    if isinstance(array, cl.Buffer):
        return array, view.address
    return array.base_data, int(array.offset)


def unordered_queues(queue: Any, arrays: list[Any]) -> list[Any]:
    """The arrays' queues whose work is not in order with that of `queue` anyway."""
    others = {array.queue for array in arrays if array.queue is not None}
    if not queue.properties & cl.command_queue_properties.OUT_OF_ORDER_EXEC_MODE_ENABLE:
        others.discard(queue)
    return list(others)


def work_so_far(queues: list[Any]) -> list[Any]:
    markers = []
    for queue in queues:
        markers.append(cl.enqueue_marker(queue))
        queue.flush()
    return markers


def hold_back(queues: list[Any], event: Any) -> None:
    """An array's `events` are not enough: `Array.set` and the user's own commands do not wait for them."""
    for queue in queues:
        cl.enqueue_barrier(queue, wait_for=[event])


def _span_in_memory(array: Any) -> tuple[int, int]:
    return view_of(array)._replace(address=int(array.offset)).span


def _copy(queue: Any, array: Any, image: Bytes, offset: int, to_device: bool) -> None:
    memory = array.base_data
    if isinstance(memory, cl.MemoryObjectHolder):
        place = {"dst_offset" if to_device else "src_offset": offset}
    else:
        address = {"data": (memory.svm_ptr + offset, False), "shape": image.shape, "typestr": "|u1"}
        holder = type("Window", (), {"__array_interface__": {**address, "version": 3}})()
        memory, place = cl.SVM(np.asarray(holder)), {}
    before = [*array.events, *work_so_far(unordered_queues(queue, [array]))]
    ends = (memory, image) if to_device else (image, memory)
    cl.enqueue_copy(queue, *ends, wait_for=before, is_blocking=True, **place)


def _elements(array: Any, image: Bytes, low: int) -> np.ndarray[Any, Any]:
    return np.ndarray(array.shape, array.dtype, image, array.offset - low, array.strides)


def read(queue: Any, array: Any) -> np.ndarray[Any, Any]:
    low, high = _span_in_memory(array)
    if low == high:
        return np.empty(array.shape, array.dtype)
    image = np.empty(high - low, np.uint8)
    _copy(queue, array, image, low, to_device=False)
    elements = _elements(array, image, low)
    return elements if elements.flags.forc else elements.copy()


def write(queue: Any, array: Any, values: np.ndarray[Any, Any]) -> None:
    """Blocks. What lies between the elements of a strided array is read, and written back as it was."""
    low, high = _span_in_memory(array)
    if low == high:
        return
    if values.flags.c_contiguous and tuple(array.strides) == c_strides(values.shape, values.itemsize):
        image = values.reshape(-1).view(np.uint8)
    else:
        image = np.empty(high - low, np.uint8)
        if view_of(array).layout == "A":
            _copy(queue, array, image, low, to_device=False)
        _elements(array, image, low)[...] = values
    _copy(queue, array, image, low, to_device=True)


def copy_on_device(queue: Any, destination: Any, source: Any) -> bool:
    """Queue a copy between two buffers, if it is one run of bytes."""
    target, origin = view_of(destination), view_of(source)
    in_buffers = all(isinstance(array.base_data, cl.MemoryObjectHolder) for array in (destination, source))
    alike = target.layout == origin.layout != "A" and destination.context == source.context
    if not (in_buffers and alike and target.space != origin.space):
        return False
    others = unordered_queues(queue, [destination, source])
    before = [*destination.events, *source.events, *work_so_far(others)]
    places = {"byte_count": source.nbytes, "src_offset": source.offset, "dst_offset": destination.offset}
    event = cl.enqueue_copy(queue, destination.base_data, source.base_data, wait_for=before, **places)
    destination.events[:] = source.events[:] = [event]
    queue.flush()
    hold_back(others, event)
    return True
