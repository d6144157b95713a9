"""Has the driver compile a kernel."""

from __future__ import annotations

import warnings
from typing import Any

import pyopencl as cl

from numba_ka.errors import CompileError
from numba_ka.targets.gpu.nvidia.assembler_workarounds import repair
from numba_ka.targets.opencl.code import KernelCode
from numba_ka.targets.opencl.profile import Profile


def build_kernel(code: KernelCode, name: str, profile: Profile, context: Any, device: Any) -> Any:
    """It changes the warning filters for a while, which all threads share."""
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", cl.CompilerWarning)  # even "Compilation done" is one
            program = cl.Program(context, code.source).build(list(code.options), [device], cache_dir=False)
            if profile.runtime == "nvidia":
                program = _repaired(program, code, context, device)
        return cl.Kernel(program, code.symbol)
    except cl.Error as error:
        made = "OpenCL C" if profile.format == "c" else "SPIR-V"
        raise CompileError(
            f"OpenCL device {profile.name} could not build the {made} that numba-ka made of this kernel. "
            "The fault may be numba-ka's or the driver's: please report it, with this error's `log`, "
            "which has the driver's words. Until then, use another back end.",
            kernel=name,
            log=str(error),
        ) from None


def _repaired(program: Any, code: KernelCode, context: Any, device: Any) -> Any:
    """NVIDIA's binary is PTX, for the same assembler that CUDA has."""
    ptx = program.binaries[program.devices.index(device)].decode("latin-1")
    if (repaired := repair(ptx)) == ptx:
        return program
    return cl.Program(context, [device], [repaired.encode("latin-1")]).build(list(code.options), [device])
