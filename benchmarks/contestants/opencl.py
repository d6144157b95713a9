"""OpenCL C, and our OpenCL target, on PoCL and on Intel's CPU runtime; our target on a GPU too."""

from __future__ import annotations

import functools
import os
from typing import Any

import numpy as np

import numba_ka as ka
from benchmarks.c_dialects import opencl_c
from benchmarks.case import Case
from benchmarks.contestants.entry import Entry, Launch, Missing, Shape, c_arguments, geometries
from benchmarks.problem import Output, Problem

# Runtime: the start of its platform's name, and how to get it.
RUNTIMES = {
    "pocl": (
        "Portable Computing Language",
        "install conda-forge's pocl-cpu and set OCL_ICD_VENDORS to its etc/OpenCL/vendors",
    ),
    "intel": ("Intel(R) OpenCL", "pip install 'numba-ka[opencl-intel]'"),
}
GROUP_SHAPES = [(256,), (1024,), (4096,), (16, 16), (4, 256), (1, 4096), (2, 8, 32), (1, 16, 256)]

ALIGNMENT = 128  # what a runtime needs to use host memory in place

# On Intel's runtime a queue does not keep its context alive.
_contexts: list[Any] = []


def enter(contestant: str, case: Case, problem: Problem) -> Entry:
    """`contestant` is a runtime for OpenCL C, or "ka-" and a runtime for our target."""
    ours, runtime = contestant.startswith("ka-"), contestant.removeprefix("ka-")
    queue = open_queue(runtime)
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


def enter_on_gpu(kernel: Any, problem: Problem) -> Entry:
    """Our target on NVIDIA's GPU, timed by the device's own events."""
    import pyopencl.array

    queue = timing_queue()
    args = [
        pyopencl.array.empty(queue, arg.shape, arg.dtype) if isinstance(arg, Output) else arg
        for arg in problem.args
    ]
    args = [pyopencl.array.to_device(queue, arg) if isinstance(arg, np.ndarray) else arg for arg in args]
    _, result = next(problem.outputs(args))

    def poison() -> None:
        for output, array in problem.outputs(args):
            pyopencl.enqueue_fill_buffer(queue, array.data, output.initial, 0, array.nbytes)

    def check() -> None:
        for output, array in problem.outputs(args):
            output.check(array.get())

    def event_time(launch: Launch) -> float:
        """As on CUDA, between two events, and behind an untimed launch."""
        launch()
        before = result.events[-1]
        launch()
        result.events[-1].wait()
        return (result.events[-1].profile.end - before.profile.end) / 1e9

    launch = functools.partial(kernel, *args, ndrange=problem.ndrange)
    description = f"{queue.device.name}, OpenCL driver {queue.device.driver_version}"
    return Entry({"": launch}, poison, check, description, event_time)


@functools.cache
def timing_queue() -> Any:
    import pyopencl as cl

    for backend in map(ka.backend, ka.backends()):
        if backend.name.startswith("opencl") and backend.platform.startswith("NVIDIA"):
            profiling = cl.command_queue_properties.PROFILING_ENABLE
            return cl.CommandQueue(backend.context, properties=profiling)
    raise Missing("install NVIDIA's OpenCL driver, and name it in an .icd file")


@functools.cache
def open_queue(runtime: str) -> Any:
    try:
        import pyopencl as cl

        from numba_ka.targets.opencl.devices import platforms
    except ImportError:
        raise Missing("pip install pyopencl") from None
    os.environ.pop("POCL_WORK_GROUP_METHOD", None)  # Both sides run with PoCL's default method.
    name, remedy = RUNTIMES[runtime]
    for platform in platforms():
        for device in platform.get_devices():
            if platform.name.startswith(name) and device.type & cl.device_type.CPU:
                _contexts.append(cl.Context([device]))
                return cl.CommandQueue(_contexts[-1])
    raise Missing(remedy)


def to_device(queue: Any, arg: Any) -> Any:
    """Aligned like the runtime's own buffers, but from NumPy, so it has huge pages when our arrays do."""
    import pyopencl as cl
    import pyopencl.array

    if not isinstance(arg, np.ndarray):
        return arg
    raw = np.empty(arg.nbytes + ALIGNMENT, np.uint8)
    aligned = raw[-raw.ctypes.data % ALIGNMENT :][: arg.nbytes]
    aligned.view(arg.dtype)[:] = arg.ravel()
    buffer = cl.Buffer(queue.context, cl.mem_flags.READ_WRITE | cl.mem_flags.USE_HOST_PTR, hostbuf=aligned)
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
