"""OpenCL C, and our OpenCL target, on PoCL and on Intel's CPU runtime."""

from __future__ import annotations

import functools
import importlib.metadata
import os
from typing import Any

import numpy as np

import numba_ka as ka
from benchmarks.c_dialects import opencl_c
from benchmarks.case import Case
from benchmarks.contestants.entry import Entry, Launch, Missing, Shape, c_arguments, geometries
from benchmarks.problem import Problem

# Runtime: the start of its platform's name, and how to get it.
RUNTIMES = {
    "pocl": (
        "Portable Computing Language",
        "install conda-forge's pocl-cpu and set OCL_ICD_VENDORS to its etc/OpenCL/vendors",
    ),
    "intel": ("Intel(R) OpenCL", "pip install 'numba-ka[opencl-intel]'"),
}
GROUP_SHAPES = [(256,), (1024,), (4096,), (16, 16), (4, 256), (1, 4096), (2, 8, 32), (1, 16, 256)]

# On Intel's runtime a queue does not keep its context alive.
_contexts: list[Any] = []


def enter(contestant: str, case: Case, problem: Problem) -> Entry:
    """`contestant` is a runtime for OpenCL C, or "ka-" and a runtime for our target."""
    ours, runtime = contestant.startswith("ka-"), contestant.removeprefix("ka-")
    queue = open_queue(runtime, ours)
    args = [to_device(queue, arg) for arg in problem.host_args()]

    def launch_ours() -> None:
        case.kernel(*args, ndrange=problem.ndrange)
        queue.finish()

    def poison() -> None:
        for output, array in problem.outputs(args):
            array.set(np.full(array.shape, output.initial))

    def check() -> None:
        for output, array in problem.outputs(args):
            output.check(array.get())

    variants: dict[str, Launch] = {"": launch_ours} if ours else c_variants(queue, case, problem, args)
    device = queue.device
    description = f"{device.platform.name} {device.driver_version}, {device.max_compute_units} compute units"
    return Entry(variants, poison, check, description)


@functools.cache
def open_queue(runtime: str, ours: bool) -> Any:
    announce_intel_runtime()
    try:
        import pyopencl as cl
    except ImportError:
        raise Missing("pip install pyopencl") from None
    if ours:
        try:
            ka.backend("opencl")  # Lets the target set the runtimes up before they load.
        except ka.BackendUnavailable as error:
            raise Missing(str(error)) from None
    else:
        os.environ.pop("POCL_WORK_GROUP_METHOD", None)  # The peer runs with PoCL's default method.
    name, remedy = RUNTIMES[runtime]
    try:
        platforms = cl.get_platforms()
    except cl.Error:
        platforms = []
    for platform in platforms:
        for device in platform.get_devices():
            if platform.name.startswith(name) and device.type & cl.device_type.CPU:
                _contexts.append(cl.Context([device]))
                return cl.CommandQueue(_contexts[-1])
    raise Missing(remedy)


def announce_intel_runtime() -> None:
    """The wheel's own `.icd` files name a wrong path, so the loader is given the library directly."""
    try:
        files = importlib.metadata.files("intel-opencl-rt") or []
    except importlib.metadata.PackageNotFoundError:
        return
    known = [path for path in os.environ.get("OCL_ICD_FILENAMES", "").split(os.pathsep) if path]
    found = [os.path.abspath(str(file.locate())) for file in files if file.name == "libintelocl.so"]
    os.environ["OCL_ICD_FILENAMES"] = os.pathsep.join(dict.fromkeys(known + found))


def to_device(queue: Any, arg: Any) -> Any:
    """The buffer uses NumPy's allocation in place, so it has huge pages whenever our arrays do."""
    import pyopencl as cl
    import pyopencl.array

    if not isinstance(arg, np.ndarray):
        return arg
    buffer = cl.Buffer(queue.context, cl.mem_flags.READ_WRITE | cl.mem_flags.USE_HOST_PTR, hostbuf=arg)
    return pyopencl.array.Array(queue, arg.shape, arg.dtype, data=buffer)


def c_variants(queue: Any, case: Case, problem: Problem, args: list[Any]) -> dict[str, Launch]:
    import pyopencl as cl
    import pyopencl.array

    buffers = [arg.data if isinstance(arg, pyopencl.array.Array) else arg for arg in args]

    def launch(kernel: Any, items: Shape, shape: Shape) -> None:
        cl.enqueue_nd_range_kernel(queue, kernel, items, shape)
        queue.finish()

    variants: dict[str, Launch] = {}
    for label, source in opencl_c(case).items():
        kernel = cl.Kernel(cl.Program(queue.context, source).build("-cl-std=CL3.0"), case.name)
        kernel.set_args(*c_arguments(problem, buffers))
        for name, groups, shape in geometries(case, problem, GROUP_SHAPES):
            items = tuple(count * size for count, size in zip(groups, shape, strict=True))
            variants[f"{name} {label}".strip()] = functools.partial(launch, kernel, items, shape)
    return variants
