"""`ka.from_cuda`: a kernel with the launch syntax and the meaning of `numba.cuda`."""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Callable, Mapping, Sequence
from types import FunctionType
from typing import Any, NoReturn

from numba_ka.cuda_compat.arguments import unwrap_all
from numba_ka.cuda_compat.arrays import HostMemory
from numba_ka.cuda_compat.configuration import MOST_THREADS, Configuration, configure, count
from numba_ka.cuda_compat.reports import reword
from numba_ka.cuda_compat.signatures import UNSEEN, Declared, Overload, extended, signature_of, with_result
from numba_ka.errors import CompileError, LaunchError
from numba_ka.interface import registry, unwritten
from numba_ka.interface.base import Backend, Inspection
from numba_ka.interface.signature import LAUNCH_KEYWORDS, definition
from numba_ka.interface.torch_compile import untraced
from numba_ka.numba_bridge import decorated
from numba_ka.pickling import is_importable
from numba_ka.reloading import follow_autoreload
from numba_ka.runtime.kernel import Kernel
from numba_ka.runtime.prepare import Settings
from numba_ka.source import caller
from numba_ka.specialization import Options

FORALL_THREADS = 256
_NO_LINKING = "it links CUDA C or PTX (link=), which only an NVIDIA GPU can run. Write that code in Python."

TYPER = "numba_ka.cuda_compat.vocabulary:CudaTyper"
DEBUG_TYPER = "numba_ka.cuda_compat.vocabulary:DebugTyper"


class CudaKernel(decorated.StandIn):
    """A kernel or device function in the language of `numba.cuda`. `ka.from_cuda` makes one."""

    __name__: str
    __numba__ = "py_func"  # where `compile_ptx` finds the code

    def __init__(self, py_func: FunctionType, options: Mapping[str, Any], signatures: Sequence[Any]) -> None:
        functools.update_wrapper(self, py_func)
        super().__init__(options, signatures)
        self.py_func = py_func
        self._declared = Declared(signatures) if signatures else None
        self._kernels: dict[int, Kernel] = {}
        self._is_device_function = bool(options.get("device"))
        self._most_threads = _launch_bound(options.get("launch_bounds"))
        extensions = options.get("extensions")  # programs append to it, so a list stays the same object
        self.extensions: list[Any] = extensions if isinstance(extensions, list) else list(extensions or ())
        self.specializations: dict[Any, CudaKernel] = {}
        follow_autoreload()

    def __repr__(self) -> str:
        return f"<ka.from_cuda {self.py_func.__qualname__}>"

    def __reduce__(self) -> str | tuple[Any, ...]:
        if is_importable(self):
            return self.py_func.__qualname__
        from numba_ka.numba_bridge.by_value import dumps

        return _unpickle, (dumps((self.py_func, decorated.options(self), decorated.signatures(self))),)

    def __call__(self, *args: Any, **keywords: Any) -> NoReturn:
        raise self._refusal(f"launch it as {self.__name__}[blocks, threads](...)")

    @untraced
    def __getitem__(self, configuration: tuple[Any, ...]) -> Configured:
        """`[blocks, threads]`, then optionally a stream and the bytes of dynamic shared memory."""
        if not isinstance(configuration, tuple) or not 2 <= len(configuration) <= 4:
            raise self._refusal("the brackets take blocks and threads, then maybe a stream and shared bytes")
        return self.configure(*configuration)

    def __getattr__(self, name: str) -> NoReturn:
        remedy = f"Try {self.__name__}[blocks, threads].inspect(...)" if name[0] != "_" else ""
        raise AttributeError(f"a kernel that numba-ka runs has no attribute {name!r}: {UNSEEN}. {remedy}")

    @property
    def signatures(self) -> list[tuple[Any, ...]]:
        return list(self.overloads)

    @functools.cached_property
    def overloads(self) -> dict[tuple[Any, ...], Overload]:
        """What is declared. `vectorize` reads its result types here."""
        if not self._declared:
            raise AttributeError
        declared = decorated.signatures(self)
        if self._is_device_function:
            declared = [with_result(self.py_func, signature, self._options(0)) for signature in declared]
        return {signature.args: Overload(signature) for signature in declared}

    def specialize(self, *args: Any) -> CudaKernel:
        """The kernel, declared for the types of `args`."""
        signature = None if self._declared else signature_of(unwrap_all(args))
        if signature is None:
            return self
        if signature not in self.specializations:
            special = CudaKernel(self.py_func, decorated.options(self), [signature])
            special.extensions, self.specializations[signature] = self.extensions, special
        return self.specializations[signature]

    @property
    def specialized(self) -> bool:
        return len(decorated.signatures(self)) == 1

    def get_max_threads_per_block(self, signature: Any = None) -> Any:
        if signature is not None or self.specialized:
            return self._most_threads
        return dict.fromkeys(self.signatures, self._most_threads)

    def compile(self, sig: Any = None) -> None:
        """The code depends on the block's shape too, so it waits for a launch."""

    enable_caching = disable_compile = compile

    def recompile(self) -> None:
        """The next launch copies the global arrays again."""
        self._kernels.clear()

    @untraced
    def configure(self, griddim: Any, blockdim: Any, stream: Any = 0, sharedmem: int = 0) -> Configured:
        if self._is_device_function:
            raise self._refusal("it is a device function (device=True), so only a kernel can call it")
        try:
            configuration = configure(griddim, blockdim, stream, sharedmem)
        except LaunchError as error:
            raise self._refusal(error.message) from None
        if self._most_threads < MOST_THREADS[0] and math.prod(configuration.groupsize) > self._most_threads:
            raise self._refusal(
                f"its launch_bounds allow {self._most_threads} threads a block, not {blockdim}"
            )
        return Configured(self, configuration)

    @untraced
    def forall(self, ntasks: int, tpb: int = 0, stream: Any = 0, sharedmem: int = 0) -> Callable[..., None]:
        """A launch of at least `ntasks` threads along x, in blocks of `tpb`. The kernel guards the excess."""
        try:
            tasks = count(ntasks, "forall")
            threads = count(tpb, "forall") or min(FORALL_THREADS, self._most_threads)
        except LaunchError as error:
            raise self._refusal(error.message) from None
        if tasks == 0:
            return lambda *args, backend=None: None
        return self.configure(-(-tasks // threads), threads, stream, sharedmem)

    def _refusal(self, message: str) -> LaunchError:
        return LaunchError(message, kernel=self.__name__, location=caller())

    def _options(self, shared_bytes: int) -> Options:
        return Options(
            fastmath=bool(decorated.options(self).get("fastmath")),
            fma=decorated.options(self).get("fma", True),
            number_rules="numba",
            typer=DEBUG_TYPER if decorated.options(self).get("debug") else TYPER,
            freeze_globals=True,
            dynamic_shared_bytes=shared_bytes,
        )

    def _kernel(self, shared_bytes: int) -> Kernel:
        if shared_bytes not in self._kernels:
            if decorated.options(self).get("link"):
                raise CompileError(_NO_LINKING, kernel=self.__name__, location=definition(self.py_func))
            settings = Settings(full_groups=True, options=self._options(shared_bytes))
            self._kernels[shared_bytes] = Kernel(_without_launch_keywords(self.py_func), settings)
        return self._kernels[shared_bytes]

    def _arguments(self, args: tuple[Any, ...], stream: Any, afterwards: list[Any]) -> list[Any]:
        try:
            if self.extensions:
                args = tuple(extended(arg, self.extensions, stream, afterwards) for arg in args)
            unwrapped = unwrap_all(args)
            if self._declared:
                self._declared.cast(unwrapped)
        except LaunchError as error:
            raise self._refusal(error.message) from None
        return unwrapped


class Configured:
    """A kernel with its blocks and threads."""

    def __init__(self, kernel: CudaKernel, configuration: Configuration) -> None:
        self.dispatcher = kernel
        self._configuration = configuration

    @property
    def blockdim(self) -> tuple[int, ...]:
        return (*self._configuration.groupsize[::-1], 1, 1)[:3]

    @property
    def griddim(self) -> tuple[int, ...]:
        return tuple(map(operator.floordiv, (*self._configuration.ndrange[::-1], 1, 1), self.blockdim))

    @property
    def stream(self) -> Any:
        return self._configuration.stream

    @property
    def sharedmem(self) -> int:
        return self._configuration.shared_bytes

    @untraced
    def __call__(self, *args: Any, backend: str | Backend | None = None) -> None:
        """Launch. `backend` defaults to where the arrays live, as for any kernel."""
        ndrange, groupsize, stream, shared_bytes = self._configuration
        afterwards: list[Callable[[], None]] = []
        kernel = self.dispatcher._kernel(shared_bytes)
        given = self.dispatcher._arguments(args, stream, afterwards)
        stream = stream if stream and _runs_on_cuda(given, backend) else None
        if backend is not None or registry.chosen.get():
            _stop_tracking(args, backend)
        try:
            kernel(*given, ndrange=ndrange, groupsize=groupsize, backend=backend, stream=stream)
        except Exception as error:
            reword(error, self._configuration)
            raise
        for retrieve in afterwards:
            retrieve()

    def __getattr__(self, name: str) -> NoReturn:
        raise AttributeError(f"numba-ka does not serve the attribute {name!r} of a configured kernel")

    def inspect(self, *args: Any, backend: str | Backend | None = None) -> Inspection:
        """Compile without running."""
        ndrange, groupsize, stream, shared_bytes = self._configuration
        kernel, given = self.dispatcher._kernel(shared_bytes), self.dispatcher._arguments(args, stream, [])
        return kernel.inspect(*given, ndrange=ndrange, groupsize=groupsize, backend=backend)


def _launch_bound(bounds: Any) -> int:
    """The most threads that a block may have. The other bounds only guide NVIDIA's compiler."""
    entries = bounds if isinstance(bounds, tuple | list) else [bounds]
    if len(entries) > 3:
        raise ValueError(f"Got {len(entries)} launch bounds: {bounds}. CUDA takes at most three.")
    return min(entries[0] or MOST_THREADS[0], MOST_THREADS[0])


def _stop_tracking(args: tuple[Any, ...], backend: str | Backend | None) -> None:
    """Only `debug` says what it writes."""
    for arg in args:
        if isinstance(arg, tuple):
            _stop_tracking(arg, backend)
        elif isinstance(arg, HostMemory) and registry.backend(backend).name != "debug":
            unwritten.forget(arg.memory)


def _runs_on_cuda(args: list[Any], backend: str | Backend | None) -> bool:
    """Elsewhere all launches are in order, which satisfies any stream."""
    if backend is None and any(hasattr(arg, "__cuda_array_interface__") for arg in args):
        return True
    return registry.backend(backend).name.partition(":")[0] == "cuda"


def _without_launch_keywords(function: FunctionType) -> FunctionType:
    """A CUDA kernel may have a parameter called `stream`; a `ka` kernel may not."""
    code = function.__code__
    taken = set(code.co_varnames[: code.co_argcount]).intersection(LAUNCH_KEYWORDS)
    if not taken:
        return function
    spare = "_"
    while any(name + spare in (*code.co_varnames, *code.co_cellvars, *code.co_freevars) for name in taken):
        spare += "_"
    local, cells = (
        tuple(name + spare if name in taken else name for name in names)
        for names in (code.co_varnames, code.co_cellvars)
    )
    renamed = code.replace(co_varnames=local, co_cellvars=cells)
    return FunctionType(renamed, function.__globals__, None, function.__defaults__, function.__closure__)


def _unpickle(payload: bytes) -> CudaKernel:
    import pickle

    return CudaKernel(*pickle.loads(payload))


@untraced
def from_cuda(kernel: Any, *, fma: bool = True) -> CudaKernel:
    """A `@numba.cuda.jit` kernel, or the plain function behind one, for any back end.

    Launch it as `ka.from_cuda(kernel)[blocks, threads](*args, backend=None)`. It keeps the axis order and
    the number rules of `numba.cuda`, and needs no GPU. Without `fma`, no multiply and add fuse.
    """
    if isinstance(kernel, CudaKernel) and fma:
        return kernel
    if isinstance(kernel, Kernel) or not isinstance(getattr(kernel, "py_func", kernel), FunctionType):
        raise CompileError(
            f"ka.from_cuda takes a @cuda.jit kernel or a Python function, not a {type(kernel).__name__}",
            location=caller(),
        )
    return _converted(kernel, not decorated.has_fixed_signatures(kernel), bool(fma))


@functools.lru_cache(maxsize=1024)
def _converted(kernel: Any, is_lazy: bool, fma: bool) -> CudaKernel:
    """Remembered, so that `from_cuda(k)` at each launch compiles once."""
    signatures = () if is_lazy else decorated.signatures(kernel)
    options = decorated.options(kernel) if fma else {**decorated.options(kernel), "fma": False}
    return CudaKernel(getattr(kernel, "py_func", kernel), options, signatures)
