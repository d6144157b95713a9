"""What a GPU will spend to keep private arrays out of memory, where each store goes on to the L2 cache."""

from numba_ka.specialization import Registers

# A thread has about 1 KB of registers, and seldom is all of an array live at once.
REGISTERS = Registers(bytes=2048, instructions=6000, access=6, scattered=16)
