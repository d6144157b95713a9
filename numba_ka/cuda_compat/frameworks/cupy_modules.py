"""Makes `import cupy` and `import cupyx` give modules over NumPy and SciPy, and `import cudf` only names."""

from __future__ import annotations

import importlib
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any, NoReturn

import numpy as np

from numba_ka.cuda_compat import devices
from numba_ka.cuda_compat.frameworks import streams
from numba_ka.cuda_compat.frameworks.cupy_array import Device, Random, function, ndarray
from numba_ka.cuda_compat.frameworks.refusal import Partial, not_served, refused
from numba_ka.errors import BackendUnavailable

_PACKAGES = {"cupy": ("cupy", "cupyx"), "cudf": ("cudf",)}

# The modules whose functions and constants are those of another.
_MODELS = {
    "cupy": "numpy",
    **{f"cupy.{name}": f"numpy.{name}" for name in ("fft", "linalg", "testing", "lib.stride_tricks")},
    **{f"cupyx.scipy.{name}": f"scipy.{name}" for name in ("fft", "linalg", "ndimage", "signal", "special")},
}

_HOLDING_NO_ARRAY = (np.generic, np.dtype, np.finfo, np.iinfo, np.ndindex, np.errstate, np.ufunc)


def _asnumpy(a: Any, stream: Any = None, order: Any = "C", out: Any = None, *, blocking: bool = True) -> Any:
    return a.get(order=order, out=out) if isinstance(a, ndarray) else np.asarray(a, order=order)


def _get_array_module(*args: Any) -> ModuleType:
    return sys.modules["cupy"] if any(isinstance(arg, ndarray) for arg in args) else np


def _get_scipy_module(*args: Any) -> ModuleType:
    return importlib.import_module("scipy" if _get_array_module(*args) is np else "cupyx.scipy")


def _empty(shape: Any, dtype: Any = float, order: Any = "C") -> ndarray:
    return ndarray(shape, dtype, order=order)


def _empty_like(a: Any, dtype: Any = None, order: Any = "K", subok: Any = None, shape: Any = None) -> ndarray:
    model = np.empty_like(a.memory if isinstance(a, ndarray) else a, dtype, order, shape=shape)
    return ndarray(model.shape, model.dtype, strides=model.strides if model.size else None)


def _fuse(*args: Any, **keywords: Any) -> Any:
    """Fusion changes only the speed."""
    return args[0] if args else _fuse


def _properties(device: int) -> dict[str, Any]:
    served = devices.select_device(device)
    return {
        "name": served.name.encode(),
        "uuid": bytes(16),
        **dict(zip(("major", "minor"), served.compute_capability, strict=True)),
        "multiProcessorCount": served.MULTIPROCESSOR_COUNT,
        "maxThreadsPerBlock": served.MAX_THREADS_PER_BLOCK,
        "sharedMemPerBlock": served.MAX_SHARED_MEMORY_PER_BLOCK,
        "warpSize": served.WARP_SIZE,
        "totalGlobalMem": devices.CONTEXT.get_memory_info().total,
    }


class _Subscripted:
    def __init__(self, maker: Any) -> None:
        self._make = function(maker.__getitem__)

    def __getitem__(self, key: Any) -> Any:
        return self._make(key)


def _pool() -> Partial:
    return Partial("cupy.cuda.MemoryPool", free_all_blocks=streams.nothing)


def _copying(make: Callable[..., Any]) -> Callable[..., Any]:
    return function(lambda *args, blocking=False, **keywords: make(*args, **keywords))


def _answering_on_device(ask: Callable[..., bool]) -> Callable[..., Any]:
    return function(lambda *args, **keywords: np.asarray(ask(*args, **keywords)))


def _vectorize(*args: Any, **keywords: Any) -> Callable[..., Any]:
    return function(np.vectorize(*args, **keywords))


_DEVICES = {"Device": Device, "get_device_id": lambda: 0}
_STREAMS = {"Stream": streams.Stream, "Event": streams.Event, "get_current_stream": streams.current_stream}
_STREAMS |= {"get_elapsed_time": streams.Event.elapsed_time, "ExternalStream": streams.Stream}
_OWN: dict[str, dict[str, Any]] = {
    "cupy": {
        "__version__": "14.0.0",  # the first with NumPy 2's rules
        "ndarray": ndarray,
        "asnumpy": _asnumpy,
        "get_array_module": _get_array_module,
        "empty": _empty,
        "empty_like": _empty_like,
        "fuse": _fuse,
        "vectorize": _vectorize,
        **{name: _copying(getattr(np, name)) for name in ("array", "asarray", "asanyarray")},
        **{
            name: _answering_on_device(getattr(np, name))
            for name in ("allclose", "array_equal", "array_equiv")
        },
        **{name: _Subscripted(getattr(np, name)) for name in ("r_", "c_", "mgrid", "ogrid")},
        "is_available": lambda: True,
        "get_default_memory_pool": _pool,
        "get_default_pinned_memory_pool": _pool,
    },
    "cupy.cuda": {**_DEVICES, **_STREAMS, "is_available": lambda: True},
    "cupy.cuda.device": _DEVICES,
    "cupy.cuda.stream": _STREAMS,
    "cupy.cuda.runtime": {
        "getDeviceCount": lambda: 1,
        "getDevice": lambda: 0,
        "getDeviceProperties": _properties,
        "setDevice": lambda device: Device(device).use(),
        "deviceSynchronize": streams.nothing,
        "memGetInfo": devices.CONTEXT.get_memory_info,
        "is_hip": False,
    },
    "cupy.random": {name: function(getattr(np.random, name)) for name in ("default_rng", "RandomState")},
    "cupyx": {"empty_pinned": np.empty, "zeros_pinned": np.zeros, "scatter_add": function(np.add.at)},
    "cupyx.scipy": {"get_array_module": _get_scipy_module},
}
_RANDOM = Random(np.random.RandomState())  # not NumPy's own, whose numbers the host code draws


def _member(module: str, name: str) -> Any:
    path = f"{module}.{name}"
    if any(f"{known}.".startswith(f"{path}.") for known in (*_MODELS, *_OWN)):
        return importlib.import_module(path)
    if module == "cupy.random" and hasattr(_RANDOM, name):
        return getattr(_RANDOM, name)
    model = importlib.import_module(_MODELS[module]) if module in _MODELS else None
    if model is None or isinstance(value := getattr(model, name, model), ModuleType):
        return refused(path)
    if module == "cupy" and isinstance(value, type) and not issubclass(value, _HOLDING_NO_ARRAY):
        return refused(path)
    return function(value) if callable(value) and not isinstance(value, type) else value


class _Module(ModuleType):
    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(f"numba-ka does not serve {self.__name__}.{name}")
        value = vars(self)[name] = _member(self.__name__, name)
        return value

    def __call__(self, *args: Any, **keywords: Any) -> NoReturn:
        """An import cannot tell an unknown module from an unknown function."""
        raise not_served(self.__name__)


class _Importer:
    def __init__(self, packages: tuple[str, ...]) -> None:
        self._packages = packages

    def serves(self, name: str) -> bool:
        return name.partition(".")[0] in self._packages

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        return ModuleSpec(name, self, is_package=True) if self.serves(name) else None  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> ModuleType:
        return _Module(spec.name)

    def exec_module(self, module: ModuleType) -> None:
        vars(module).update(_OWN.get(module.__name__, {}))


@contextmanager
def serving(framework: str) -> Iterator[None]:
    if sys.modules.get(framework) is not None:
        raise BackendUnavailable(f"{framework} has already been imported, so it cannot be served")
    sys.meta_path.insert(0, importer := _Importer(_PACKAGES[framework]))
    try:
        yield
    finally:
        sys.meta_path.remove(importer)
        for name in list(filter(importer.serves, sys.modules)):
            del sys.modules[name]
