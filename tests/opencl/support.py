import dataclasses
from types import SimpleNamespace

import pyopencl as cl

from numba_ka.targets.opencl import BACKEND


def lacking(device, **changes):
    """A back end for the same device that believes it has less."""
    twin = BACKEND(int(device.name.partition(":")[2] or 0))
    twin.profile = dataclasses.replace(twin.profile, **changes)
    if not twin.profile.has_warps:
        twin.traits = dataclasses.replace(twin.traits, native_reductions=False, lane_masks=False)
    return twin


def stand_in(**changes):
    """Answers as a plain GPU of OpenCL 1.2 would."""
    answers = {
        **{"name": "gpu", "platform": SimpleNamespace(name="Vendor"), "type": cl.device_type.GPU},
        **{"version": "OpenCL 1.2", "opencl_c_version": "OpenCL C 1.2", "compiler_available": True},
        **{"address_bits": 64, "endian_little": True, "extensions": "", "single_fp_config": 0},
        **{"max_work_group_size": 256, "max_work_item_sizes": [1024] * 3, "local_mem_size": 2**16},
        **{"max_parameter_size": 1024, "max_constant_buffer_size": 2**16},
    }
    return type("Device", (), answers | changes)()
