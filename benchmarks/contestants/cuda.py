"""Our CUDA target, CUDA C and numba.cuda, all on the same CuPy arrays and CUDA's default stream."""

from __future__ import annotations

import functools
import importlib.util
import math
import tempfile
from typing import Any

import numpy as np

import numba_ka as ka
from benchmarks.application import Application
from benchmarks.c_dialects import cuda_c
from benchmarks.case import Case
from benchmarks.contestants.entry import Entry, Launch, Missing, c_arguments, geometries, poison_in_place
from benchmarks.problem import Output, Problem

GROUP_SHAPES = [
    *[(64,), (128,), (256,), (512,), (1024,)],
    *[(16, 16), (8, 32), (4, 32), (4, 128), (1, 256)],
    *[(1, 1, 128), (1, 2, 128), (1, 8, 32), (2, 2, 64)],
]


@functools.cache
def load_cupy() -> Any:
    try:
        import cupy
    except ImportError:
        raise Missing("pip install cupy-cuda13x, which holds every contestant's arrays") from None
    try:
        cupy.cuda.runtime.getDeviceCount()
    except RuntimeError as error:
        raise Missing(f"no usable NVIDIA GPU: {error}") from None
    return cupy


def load_numba_cuda() -> Any:
    # numba-cuda 0.30 reads this name, which NumPy 2.5 dropped, as late as its first compile.
    if not hasattr(np, "row_stack"):
        vars(np)["row_stack"] = np.vstack
    if importlib.util.find_spec("numba_cuda") is None:
        raise Missing("pip install 'numba-ka[cuda]'")
    return importlib.import_module("numba.cuda")


def require_our_target() -> None:
    try:
        ka.backend("cuda")
    except ka.BackendUnavailable as error:
        raise Missing(str(error)) from None


def describe_device() -> str:
    cupy = load_cupy()
    name = cupy.cuda.runtime.getDeviceProperties(cupy.cuda.Device().id)["name"].decode()
    major, minor = divmod(cupy.cuda.runtime.driverGetVersion() // 10, 100)
    return f"{name}, CUDA {major}.{minor}, CuPy {cupy.__version__}"


def event_time(launch: Launch, prepare: Launch = tuple) -> float:
    """The kernel's own time. An untimed launch goes first, so the GPU never waits for the host."""
    cuda = load_cupy().cuda
    start, stop = cuda.Event(), cuda.Event()
    launch()
    prepare()
    start.record()
    launch()
    stop.record()
    stop.synchronize()
    return cuda.get_elapsed_time(start, stop) / 1000


def upload(problem: Problem) -> list[Any]:
    cupy = load_cupy()
    args = list(problem.args)
    for position, arg in enumerate(problem.args):
        if isinstance(arg, Output | np.ndarray):
            args[position] = cupy.empty(arg.shape, arg.dtype)
        if isinstance(arg, np.ndarray):
            args[position].set(arg)
    return args


def enter(contestant: str, case: Case | Application, problem: Problem, args: list[Any]) -> Entry:
    """`args` comes from `upload`."""

    def check() -> None:
        load_cupy().cuda.runtime.deviceSynchronize()
        problem.check(args)

    if contestant == "ka":
        require_our_target()
        variants: dict[str, Launch] = {"": functools.partial(case.kernel, *args, ndrange=problem.ndrange)}
    elif contestant == "numba-cuda":
        variants = numba_cuda_variants(case, problem, args)
    else:
        variants = c_variants(case, problem, args, keep_denormals=contestant == "cuda-c-ieee")
    return Entry(variants, lambda: poison_in_place(problem, args), check, describe_device(), event_time)


def numba_cuda_variants(case: Case, problem: Problem, args: list[Any]) -> dict[str, Launch]:
    cuda = load_numba_cuda()
    assert case.numba_cuda is not None
    kernel = case.numba_cuda(cuda)
    array_type = load_cupy().ndarray
    views = [cuda.as_cuda_array(arg, sync=False) if isinstance(arg, array_type) else arg for arg in args]
    return {
        name: functools.partial(kernel[groups, shape], *views)
        for name, groups, shape in geometries(case, problem, GROUP_SHAPES)
    }


def c_variants(
    case: Case | Application, problem: Problem, args: list[Any], keep_denormals: bool
) -> dict[str, Launch]:
    arguments = tuple(c_arguments(problem, args))
    variants: dict[str, Launch] = {}
    for label, source in cuda_c(case).items():
        kernel = (ieee_kernel if keep_denormals else load_cupy().RawKernel)(source, case.name)
        for name, groups, shape in geometries(case, problem, GROUP_SHAPES):
            if math.prod(shape) <= kernel.max_threads_per_block:
                variants[f"{name} {label}".strip()] = functools.partial(kernel, groups, shape, arguments)
    return variants


def ieee_kernel(source: str, name: str) -> Any:
    """A RawKernel with NVRTC's defaults. CuPy's own compile step always adds `-ftz=true`."""
    cupy = load_cupy()
    with tempfile.NamedTemporaryFile(suffix=".cubin", dir=_scratch_folder().name, delete=False) as file:
        file.write(compile_cubin(source, f"sm_{cupy.cuda.Device().compute_capability}"))
    return cupy.RawModule(path=file.name).get_function(name)


def compile_cubin(source: str, architecture: str) -> bytes:
    """Needs NVRTC but no GPU."""
    try:
        from cuda.core import Program, ProgramOptions
    except ImportError:
        raise Missing("pip install 'numba-ka[cuda]', which brings cuda-core") from None
    return bytes(Program(source, "c++", ProgramOptions(arch=architecture)).compile("cubin").code)


@functools.cache
def _scratch_folder() -> tempfile.TemporaryDirectory[str]:
    """Lasts as long as the process, since CuPy may load a module's file lazily."""
    return tempfile.TemporaryDirectory(prefix="numba-ka-benchmarks-")
