"""Refuses a kernel that needs what its device lacks."""

from __future__ import annotations

from numba_ka.errors import CompileError, LaunchError
from numba_ka.ir.analysis.launch_constants import launch_uniforms
from numba_ka.ir.model import Function, Instr, byte_size
from numba_ka.ir.ops import ATOMICS, PURE
from numba_ka.ir.passes.address_spaces import space_of
from numba_ka.targets.opencl.profile import Profile


def check_features(function: Function, profile: Profile) -> None:
    def has(instr: Instr, type: str) -> bool:
        return any(value.type == type for value in (instr, *instr.args))

    for offered, needs, what, remedy in (
        (
            profile.float64,
            lambda instr: has(instr, "double"),
            "computes in float64",
            "Use float32 arrays, and cast what varies by item before it meets a Python float, "
            "as in `np.float32(i) / n`.",
        ),
        (
            profile.atomics64,
            lambda instr: instr.op in ATOMICS and has(instr, "i64"),
            "needs 64-bit atomics",
            "Use a 32-bit array.",
        ),
        (
            profile.device_atomics,
            lambda instr: instr.op in ATOMICS and space_of(instr.args[0]) == "global",
            "needs device-wide atomics in SPIR-V",
            "Set KA_OPENCL_FORMAT=c: OpenCL C has them on every device.",
        ),
        (
            profile.device_fences,
            lambda instr: instr.op == "fence",
            "needs a device-wide fence",
            "End the kernel there and launch another, or pass the data itself through atomics.",
        ),
    ):
        if needy := [] if offered else list(filter(needs, function.instructions())):
            uniform = launch_uniforms(function, lambda instr: instr.op in PURE)
            needy.sort(key=uniform.__contains__)  # the host would compute those, were it not for the others
            raise CompileError(
                f"This line {what}, which OpenCL device {profile.name} lacks. {remedy}",
                location=next((instr.location for instr in needy if instr.location), ()),
            )


def bytes_in(function: Function, space: str) -> int:
    return sum(buffer.size + -buffer.size % buffer.alignment for buffer in function.buffers(space))


def check_sizes(function: Function, profile: Profile) -> None:
    parameters = sum(16 if param.type == "ptr" else byte_size(param.type) for param in function.params)
    shared = bytes_in(function, "shared")
    for what, need, limit, remedy in (
        ("arguments", parameters, profile.parameter_bytes, "pass fewer, or gather numbers into an array"),
        ("shared memory", shared, profile.shared_bytes, "make its ka.shared arrays or its groups smaller"),
    ):
        if need > limit:
            raise LaunchError(
                f"it needs {need:,} bytes for {what}, but OpenCL device {profile.name} allows {limit:,}; "
                + remedy,
                need=need,
                limit=limit,
            )
