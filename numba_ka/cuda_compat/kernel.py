"""`ka.from_cuda`: a kernel with the launch syntax and the meaning of `numba.cuda`."""

from __future__ import annotations

import functools
from collections.abc import Callable, Mapping, Sequence
from types import FunctionType
from typing import Any, NoReturn

from numba_ka.cuda_compat.arguments import Declared, unwrap
from numba_ka.cuda_compat.configuration import Configuration, configure, count
from numba_ka.errors import CompileError, KernelError, LaunchError
from numba_ka.interface import registry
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
_SPELLINGS = {
    "ka.synchronize": "cuda.syncthreads",
    "ka.subgroup.synchronize": "cuda.syncwarp",
    "ka.fence": "cuda.threadfence",
    "ka.atomic": "cuda.atomic",
    "ka.shared": "cuda.shared.array",
    "ka.private": "cuda.local.array",
}
_LEFT_OUT_OPTIONS = {
    "link": "it links CUDA C or PTX (link=), which only an NVIDIA GPU can run. Write that code in Python.",
    "extensions": "argument extensions (extensions=) are not supported. Convert the arguments first.",
}

TYPER = "numba_ka.cuda_compat.vocabulary:CudaTyper"


class CudaKernel(decorated.StandIn):
    """A kernel or device function in the language of `numba.cuda`. `ka.from_cuda` makes one."""

    __name__: str

    def __init__(self, py_func: FunctionType, options: Mapping[str, Any], signatures: Sequence[Any]) -> None:
        functools.update_wrapper(self, py_func)
        super().__init__(options, signatures)
        self.py_func = py_func
        self._declared = Declared(signatures) if signatures else None
        self._kernels: dict[int, Kernel] = {}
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
        remedy = ""
        if name.startswith(("inspect_", "get_", "compile")):
            remedy = f": NVIDIA's compiler never sees it. Try {self.__name__}[blocks, threads].inspect(...)"
        elif name == "overloads":
            remedy = ' (`vectorize` and `guvectorize` need it for target="cuda": write a kernel instead)'
        raise AttributeError(f"a kernel that numba-ka runs has no attribute {name!r}{remedy}")

    def specialize(self, *args: Any) -> CudaKernel:
        """A launch finds the code for its arguments quickly as it is."""
        return self

    @untraced
    def configure(self, griddim: Any, blockdim: Any, stream: Any = 0, sharedmem: int = 0) -> Configured:
        if decorated.options(self).get("device"):
            raise self._refusal("it is a device function (device=True), so only a kernel can call it")
        try:
            return Configured(self, configure(griddim, blockdim, stream, sharedmem))
        except LaunchError as error:
            raise self._refusal(error.message) from None

    @untraced
    def forall(self, ntasks: int, tpb: int = 0, stream: Any = 0, sharedmem: int = 0) -> Callable[..., None]:
        """A launch of at least `ntasks` threads along x, in blocks of `tpb`. The kernel guards the excess."""
        try:
            tasks, threads = count(ntasks, "forall"), count(tpb, "forall") or FORALL_THREADS
        except LaunchError as error:
            raise self._refusal(error.message) from None
        if tasks == 0:
            return lambda *args, backend=None: None
        return self.configure(-(-tasks // threads), threads, stream, sharedmem)

    def _refusal(self, message: str) -> LaunchError:
        return LaunchError(message, kernel=self.__name__, location=caller())

    def _kernel(self, shared_bytes: int) -> Kernel:
        if shared_bytes not in self._kernels:
            for option, problem in _LEFT_OUT_OPTIONS.items():
                if decorated.options(self).get(option):
                    raise CompileError(problem, kernel=self.__name__, location=definition(self.py_func))
            options = Options(
                fastmath=bool(decorated.options(self).get("fastmath")),
                number_rules="numba",
                typer=TYPER,
                freeze_globals=True,
                dynamic_shared_bytes=shared_bytes,
            )
            settings = Settings(full_groups=True, options=options)
            self._kernels[shared_bytes] = Kernel(_without_launch_keywords(self.py_func), settings)
        return self._kernels[shared_bytes]

    def _arguments(self, args: tuple[Any, ...]) -> tuple[Any, ...]:
        args = tuple(map(unwrap, args))
        try:
            return self._declared.cast(args) if self._declared else args
        except LaunchError as error:
            raise self._refusal(error.message) from None


class Configured:
    """A kernel with its blocks and threads."""

    def __init__(self, kernel: CudaKernel, configuration: Configuration) -> None:
        self._source = kernel
        self._configuration = configuration

    @untraced
    def __call__(self, *args: Any, backend: str | Backend | None = None) -> None:
        """Launch. `backend` defaults to where the arrays live, as for any kernel."""
        ndrange, groupsize, stream, shared_bytes = self._configuration
        kernel, args = self._source._kernel(shared_bytes), self._source._arguments(args)
        stream = stream if stream and _runs_on_cuda(args, backend) else None
        try:
            kernel(*args, ndrange=ndrange, groupsize=groupsize, backend=backend, stream=stream)
        except KernelError as error:
            _reword(error, len(ndrange))
            raise

    def inspect(self, *args: Any, backend: str | Backend | None = None) -> Inspection:
        """Compile without running."""
        ndrange, groupsize, _, shared_bytes = self._configuration
        kernel, args = self._source._kernel(shared_bytes), self._source._arguments(args)
        return kernel.inspect(*args, ndrange=ndrange, groupsize=groupsize, backend=backend)


def _reword(error: KernelError, rank: int) -> None:
    """Give the remedy in the names that the kernel's author uses."""
    for ours, theirs in _SPELLINGS.items():
        error.message = error.message.replace(ours, theirs)
    error.args = (error.message,)
    if rank > 1 and not isinstance(error, CompileError):
        error.add_note(f"Threads and blocks are given as ({', '.join('zyx'[-rank:])}).")


def _runs_on_cuda(args: tuple[Any, ...], backend: str | Backend | None) -> bool:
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
def from_cuda(kernel: Any) -> CudaKernel:
    """A `@numba.cuda.jit` kernel, or the plain function behind one, for any back end.

    Launch it as `ka.from_cuda(kernel)[blocks, threads](*args, backend=None)`. It keeps the axis order and
    the number rules of `numba.cuda`, and needs no GPU.
    """
    if isinstance(kernel, CudaKernel):
        return kernel
    if isinstance(kernel, Kernel) or not isinstance(getattr(kernel, "py_func", kernel), FunctionType):
        raise CompileError(
            f"ka.from_cuda takes a @cuda.jit kernel or a Python function, not a {type(kernel).__name__}",
            location=caller(),
        )
    return _converted(kernel, not decorated.has_fixed_signatures(kernel))


@functools.lru_cache(maxsize=1024)
def _converted(kernel: Any, is_lazy: bool) -> CudaKernel:
    """Remembered, so that `from_cuda(k)` at each launch compiles once."""
    signatures = () if is_lazy else decorated.signatures(kernel)
    return CudaKernel(getattr(kernel, "py_func", kernel), decorated.options(kernel), signatures)
