"""Serves torch's CUDA tensors from host memory.

Such a tensor is a CPU tensor whose storage has a mark, which passes to whatever is computed from it. The
program is told that it is on the GPU. torch's own code and the launch are told the truth.
"""

from __future__ import annotations

import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from types import FrameType, FunctionType
from typing import Any, NoReturn
from unittest import mock

import torch
from torch.autograd.function import BackwardCFunction
from torch.overrides import TorchFunctionMode
from torch.utils.dlpack import from_dlpack

from numba_ka.cuda_compat import devices
from numba_ka.cuda_compat.arrays import HostMemory, over
from numba_ka.cuda_compat.frameworks import streams
from numba_ka.cuda_compat.frameworks.refusal import Partial, not_served, refused
from numba_ka.interface.arrays import host_array

_MARK = "numba_ka_is_cuda"
_GPU = torch.device("cuda", 0)
_PRETENCES = {"is_cuda": True, "is_cpu": False, "device": _GPU, "get_device": 0}
# They take other libraries' arrays, under these keywords, and may give their memory.
_CONVERTING = {torch.as_tensor: "data", torch.asarray: "obj", torch.tensor: "data"}


def _is_program(frame: FrameType) -> bool:
    module = frame.f_globals.get("__name__") or "numba_ka"  # generated code has none
    return module.partition(".")[0] not in ("torch", "numba_ka") or module.startswith("numba_ka.cuda_compat")


def _tensors(value: Any) -> Iterator[torch.Tensor]:
    if isinstance(value, torch.Tensor):
        yield value
    elif isinstance(value, list | tuple):
        for item in value:
            yield from _tensors(item)


def _storage(tensor: torch.Tensor) -> Any:
    try:
        return tensor.untyped_storage()
    except RuntimeError:  # sparse, or under a transform
        return tensor


def _is_marked(tensor: torch.Tensor) -> bool:
    return hasattr(_storage(tensor), _MARK)


def _mark(tensor: torch.Tensor) -> None:
    setattr(_storage(tensor), _MARK, True)


def _is_gpu(place: Any) -> bool | None:
    """None if `place` is no device."""
    if isinstance(place, torch.Tensor):
        return _is_marked(place)
    if type(place) is int:
        place = f"cuda:{place}"
    if not isinstance(place, str | torch.device):
        return None
    if (device := torch.device(place)).type == "cuda":
        devices.select_device(device.index or 0)
    return device.type == "cuda"


def _moved(source: Any, result: torch.Tensor, to_gpu: bool) -> torch.Tensor:
    """Data goes between the host and the GPU only by a copy."""
    if isinstance(source, torch.Tensor):
        if _storage(result) is _storage(source) and _is_marked(source) != to_gpu:
            result = result.clone()
    elif to_gpu:  # a new tensor is a leaf, or it would get no gradient
        result = result.detach().clone().requires_grad_(result.requires_grad)
    if to_gpu:
        _mark(result)
    return result


def _to(tensor: torch.Tensor, *args: Any, **keywords: Any) -> torch.Tensor:
    place = keywords.get("device", keywords.get("other", args[0] if args else None))
    to_gpu = _is_gpu(place)
    if to_gpu and not isinstance(place, torch.Tensor):
        if "device" in keywords:
            keywords["device"] = "cpu"
        else:
            args = ("cpu", *args[1:])
    return _moved(tensor, tensor.to(*args, **keywords), _is_marked(tensor) if to_gpu is None else to_gpu)


def _cuda(tensor: torch.Tensor, device: Any = None, non_blocking: bool = False, **keywords: Any) -> Any:
    return _to(tensor, _GPU if device is None else device, **keywords)


def _type(tensor: torch.Tensor, dtype: Any = None, non_blocking: bool = False, **keywords: Any) -> Any:
    """The old types, such as torch.cuda.FloatTensor, say where as well as what."""
    if dtype is None:
        return tensor.type().replace("torch.", "torch.cuda.") if _is_marked(tensor) else tensor.type()
    if isinstance(dtype, torch.dtype):
        return _to(tensor, dtype, **keywords)
    name = dtype if isinstance(dtype, str) else f"{dtype.__module__}.{dtype.__name__}"
    return _moved(tensor, tensor.type(name.replace(".cuda.", "."), **keywords), ".cuda." in name)


def _parse_to(*args: Any, **keywords: Any) -> Any:
    """It only reads the arguments of Module.to."""
    if args and isinstance(args[0], torch.Tensor) and _is_marked(args[0]):
        args = (_GPU, args[0].dtype, *args[1:])
    return torch._C._nn._parse_to(*args, **keywords)


_MOVES: dict[Any, Callable[..., Any]] = {
    torch.Tensor.to: _to,
    torch.Tensor.type_as: _to,
    torch.Tensor.type: _type,
    torch._C._nn._parse_to: _parse_to,
    torch.Tensor.cuda: _cuda,
    torch.Tensor.cpu: lambda tensor, **keywords: _to(tensor, "cpu", **keywords),
    torch.Tensor.pin_memory: lambda tensor, device=None: tensor.clone(),
    torch.Tensor.record_stream: streams.nothing,
}


def _from_dlpack(source: Any, **keywords: Any) -> torch.Tensor:
    tensor = from_dlpack(source, **keywords)
    if isinstance(source, HostMemory) or any(map(_is_marked, _tensors(source))):
        _mark(tensor)
    return tensor


def _compute(function: Any, args: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
    inputs = list(_tensors([args, list(keywords.values())]))
    asked = _is_gpu(keywords.get("device"))
    to_gpu = any(map(_is_marked, inputs)) if asked is None else asked
    if asked:
        keywords["device"] = "cpu"
    keywords.pop("pin_memory", None)
    if function in _CONVERTING and (args or _CONVERTING[function] in keywords):
        source, *rest = args or [keywords.pop(_CONVERTING[function])]
        if isinstance(source, HostMemory):  # a served array of numba.cuda's or CuPy's
            source = source.memory if function is torch.tensor else _from_dlpack(source)
            to_gpu = asked is not False
        return _moved(source, function(source, *rest, **keywords), to_gpu)
    result = function(*args, **keywords)
    for output in _tensors(result) if to_gpu else ():
        if not any(_storage(output) is _storage(given) for given in inputs):
            _mark(output)
    return result


class _Mode(TorchFunctionMode):
    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        name = getattr(func, "__name__", "")
        name = getattr(func.__self__, "__name__", "") if name == "__get__" else name
        if name in _PRETENCES and args and isinstance(args[0], torch.Tensor):
            if _is_marked(args[0]) and _is_program(sys._getframe(1)):
                return _PRETENCES[name]
        elif name in ("numpy", "__array__") and _is_marked(args[0]):
            if (kwargs or {}).get("force"):
                return func(*args, **kwargs).copy()
            if name == "__array__" or _is_program(sys._getframe(1)):
                raise TypeError("a tensor on cuda:0 does not turn into a NumPy array: use .cpu() first")
        elif func in _MOVES:
            return _MOVES[func](*args, **kwargs or {})
        else:
            return _compute(func, tuple(args), dict(kwargs or {}))
        return func(*args, **kwargs or {})


def _array_interface(tensor: torch.Tensor) -> Any:
    """Not for the launch, which would take the tensor for a GPU's."""
    if not _is_marked(tensor) or sys._getframe(1).f_globals.get("__name__", "").startswith("numba_ka."):
        raise AttributeError("a tensor on the CPU has no __cuda_array_interface__: use .cuda() first")
    return over(host_array(tensor)).__cuda_array_interface__  # type: ignore[arg-type]


def _pretending_start(original: Callable[[threading.Thread], None]) -> Callable[[threading.Thread], None]:
    """A mode holds for one thread."""

    def start(thread: threading.Thread) -> None:
        def run(work: Callable[[], None] = thread.run) -> None:
            del thread.run  # or the thread would keep itself alive
            with _Mode():
                work()

        thread.run = run  # type: ignore[method-assign]
        original(thread)

    return start


def _saved_place(storage: Any) -> str | None:
    return str(_GPU) if hasattr(storage, _MARK) else None


def _loaded(storage: Any, place: str) -> Any:
    if not _is_gpu(place if place.startswith("cuda") else None):
        return None
    setattr(storage, _MARK, True)
    return storage


def _pretending_backward(original: Callable[..., Any]) -> Callable[..., Any]:
    """Autograd calls a program's own backward with no mode, and with gradients that it made itself."""

    def apply(context: Any, *gradients: Any) -> Any:
        if getattr(context, _MARK, False):
            for gradient in _tensors(gradients):
                _mark(gradient)
        with _Mode():
            return original(context, *gradients)

    return apply


def _pretending_forward(original: Callable[..., Any]) -> Any:
    def apply(cls: type, *args: Any, **keywords: Any) -> Any:
        result = original(cls, *args, **keywords)
        for output in _tensors(result):
            if (
                output.grad_fn is not None
                and _is_marked(output)
                and isinstance(output.grad_fn, BackwardCFunction)
            ):
                setattr(output.grad_fn, _MARK, True)
        return result

    return classmethod(apply)


class _DeviceScope(streams.Scope):
    def __init__(self, device: Any = None) -> None:
        _is_gpu(device)


def _properties(device: Any = None) -> Partial:
    served = devices.CONTEXT.device
    return Partial(
        "torch.cuda.get_device_properties()",
        name=served.name,
        major=served.COMPUTE_CAPABILITY_MAJOR,
        minor=served.COMPUTE_CAPABILITY_MINOR,
        multi_processor_count=served.MULTIPROCESSOR_COUNT,
        total_memory=devices.CONTEXT.get_memory_info().total,
        warp_size=served.WARP_SIZE,
    )


_CUDA_CALLS: dict[str, Callable[..., Any]] = {
    **dict.fromkeys(("is_available", "is_initialized"), lambda: True),
    **dict.fromkeys(("init", "synchronize", "empty_cache", "set_stream"), streams.nothing),
    **dict.fromkeys(
        ("manual_seed", "manual_seed_all"), lambda seed: torch.default_generator.manual_seed(seed)
    ),
    **dict.fromkeys(("current_stream", "default_stream"), streams.current_stream),
    "device_count": lambda: 1,
    "current_device": lambda: 0,
    "set_device": lambda device: _DeviceScope(device).use(),
    "get_device_name": lambda device=None: devices.CONTEXT.device.name,
    "get_device_capability": lambda device=None: devices.Device.compute_capability,
    "get_device_properties": _properties,
    "mem_get_info": lambda device=None: devices.CONTEXT.get_memory_info(),
    "stream": lambda stream: streams.Stream.null,
}


def _for_program(served: Callable[..., Any], original: Callable[..., Any]) -> Callable[..., Any]:
    def call(*args: Any, **keywords: Any) -> Any:
        return (served if _is_program(sys._getframe(1)) else original)(*args, **keywords)

    return call


def _refuse_start() -> NoReturn:
    raise not_served("torch's CUDA runtime, as for set_default_device or a typed constructor")


@contextmanager
def serving(framework: str) -> Iterator[None]:
    functions = {
        name for name in torch.cuda.__all__ if isinstance(getattr(torch.cuda, name, None), FunctionType)
    }
    members: dict[str, Any] = {
        name: _for_program(_CUDA_CALLS.get(name) or refused(f"torch.cuda.{name}"), getattr(torch.cuda, name))
        for name in functions | _CUDA_CALLS.keys()
    }
    members |= dict.fromkeys(("Stream", "ExternalStream"), streams.Stream)
    members |= {"Event": streams.Event, "device": _DeviceScope}
    packages = [(0, _saved_place, _loaded), *torch.serialization._package_registry]
    forward = _pretending_forward(vars(torch.autograd.Function)["apply"].__func__)
    with (
        mock.patch.multiple(torch.cuda, _lazy_init=_refuse_start, **members),
        mock.patch.object(torch.autograd.Function, "apply", forward),
        mock.patch.object(BackwardCFunction, "apply", _pretending_backward(BackwardCFunction.apply)),
        mock.patch.object(torch, "from_dlpack", _from_dlpack),
        mock.patch.object(torch.utils.dlpack, "from_dlpack", _from_dlpack),
        mock.patch.object(torch.Tensor, "__cuda_array_interface__", property(_array_interface)),
        mock.patch.object(torch.serialization, "_package_registry", packages),
        mock.patch.object(threading.Thread, "start", _pretending_start(threading.Thread.start)),
        _Mode(),
    ):
        yield
