"""Passes every SPIR-V module that a test emits through `spirv-val`, which must be on PATH.

Without it, the modules go unchecked, unless $CI is set: then they fail.
"""

import functools
import os
import shutil
import subprocess
import warnings


def validate(module):
    program = shutil.which("spirv-val")
    if program is None:
        assert not os.environ.get("CI"), "spirv-val is not on PATH; it comes with conda-forge's spirv-tools"
        warnings.warn("spirv-val is not on PATH, so SPIR-V modules are not validated", stacklevel=1)
        return
    complaint = _complaint(program, "opencl2.2", module)
    if "Capability Int64Atomics is not allowed" in complaint:
        # OpenCL allows it with cl_khr_int64_base_atomics, but the validator cannot be told of extensions.
        complaint = _complaint(program, "spv1.2", module)
    assert not complaint, f"invalid SPIR-V: {complaint}"


def _complaint(program, environment, module):
    result = subprocess.run([program, "--target-env", environment, "-"], input=module, capture_output=True)
    return (result.stderr.decode() or "spirv-val failed") if result.returncode else ""


def validate_all_modules():
    try:
        from numba_ka.targets.opencl import emitter
    except ImportError:  # no pyopencl, so no modules
        return
    emit = emitter.binary

    @functools.wraps(emit)
    def validated(llvm):
        module = emit(llvm)
        validate(module)
        return module

    emitter.binary = validated
