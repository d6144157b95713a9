"""A pytest plug-in that stands in for an AMD GPU: clang compiles and links each kernel's OpenCL C.

$KA_AMD_COMPILER is the command, but for the source, which comes on its input. See tools/compile_for_amd.sh.
"""

import os
import shlex
import subprocess
from unittest import mock

import numpy as np

import numba_ka as ka
from numba_ka.interface.arrays import ArrayView
from numba_ka.targets.opencl import BACKEND, devices
from tests import shadow

from .support import stand_in

pytest_plugins = ["tests.shadow"]

DEVICE = stand_in(
    version="OpenCL 2.0",
    opencl_c_version="OpenCL C 2.0",
    extensions="cl_khr_fp64 cl_khr_int64_base_atomics cl_khr_int64_extended_atomics "
    "cl_amd_device_attribute_query",
    max_work_group_size_amd=1024,
    single_fp_config=0xBF,
)


class Compiling(shadow.Shadow, BACKEND):
    refusals = ka.LaunchError

    def check(self, program, variant):
        code = self.compile(program, variant)
        command = [
            *shlex.split(os.environ["KA_AMD_COMPILER"]),
            "-cl-std=CL1.2",
            *code.options,
            "-x",
            "cl",
            "-",
        ]
        run = subprocess.run(command, input=code.source, capture_output=True, text=True)
        assert run.returncode == 0, run.stderr

    def place_of(self, launch):
        return None

    def resident(self, values, place):
        return np.array(values)

    def view(self, array, stream):
        return ArrayView.of_numpy(array)


def pytest_configure():
    with mock.patch.object(devices, "usable_device", return_value=DEVICE):
        shadow.install("opencl", Compiling(0))
