"""The shape of NVIDIA's warps, blocks and grid."""

from numba_ka.specialization import Traits
from numba_ka.targets.gpu.grid import WIDE, Hardware
from numba_ka.targets.gpu.registers import REGISTERS

WARP = 32
BANK = 4  # bytes; shared memory serves one of each of its 32 banks at a time
HARDWARE = Hardware(WARP, WIDE, largest_grid=(2**31 - 1, 65535, 65535), deepest_block=64, most_threads=1024)
TRAITS = Traits(subgroup_size=WARP, native_reductions=True, lane_masks=True, registers=REGISTERS)
