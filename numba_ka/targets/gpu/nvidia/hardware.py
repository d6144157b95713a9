"""The shape of NVIDIA's warps, blocks and grid."""

from numba_ka.targets.gpu.grid import Hardware

WARP = 32
WIDE = 16  # bytes in the widest access
HARDWARE = Hardware(WARP, WIDE, largest_grid=(2**31 - 1, 65535, 65535), deepest_block=64, most_threads=1024)
