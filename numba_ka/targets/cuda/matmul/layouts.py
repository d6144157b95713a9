"""Where the elements of an input's tile lie in shared memory.

A tile is a number of *lines*, each contiguous. In a *k-major* tile they run along the inner axis, and there
is one for each row of `a` or column of `b`. In the other kind there is one for each step of the inner axis.
"""

from __future__ import annotations

from typing import NamedTuple

from numba_ka.targets.cuda.matmul.code import Int

CHUNK = 16  # bytes in the widest access
PANEL = 128  # bytes of a line that the swizzle permutes: as many as the banks hold
PERIOD = 8  # lines after which it repeats
ALIGNMENT = PERIOD * PANEL  # wgmma takes a line's number from its address


class Layout(NamedTuple):
    """Tensor cores want lines cut into panels, and a panel's chunks permuted by xor with the line's number.

    Other tiles have padded lines. Either way, the same chunk of eight lines is in different banks.
    """

    k_major: bool
    lines: int
    width: int  # of a line, in bytes
    swizzled: bool

    @property
    def panel_stride(self) -> int:
        return self.lines * PANEL

    @property
    def size(self) -> int:
        return self.lines * (max(self.width, PANEL) if self.swizzled else self.width + CHUNK)

    def offset(self, line: Int, byte: Int) -> Int:
        if not self.swizzled:
            return line * (self.width + CHUNK) + byte
        return byte // PANEL * self.panel_stride + line * PANEL + (byte % PANEL ^ line % PERIOD * CHUNK)

    def moved(self, address: Int, lines: int, bytes: int) -> Int:
        """An address further on. The steps share no bit with the line and the byte that it stands for."""
        if not self.swizzled:
            return address + (lines * (self.width + CHUNK) + bytes)
        panels, within = divmod(bytes, PANEL)
        return (address ^ (within ^ lines % PERIOD * CHUNK)) + (panels * self.panel_stride + lines * PANEL)
