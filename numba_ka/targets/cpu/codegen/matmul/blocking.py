"""The sizes of the blocks in which a product is computed, and the scratch memory that holds them."""

from __future__ import annotations

from typing import NamedTuple

from numba_ka.ir.model import byte_size
from numba_ka.targets.cpu.codegen.emit.machine import CACHE_LINE, Machine


class Blocking(NamedTuple):
    """A tile of `out` stays in registers, and a block of `b` in the second-level cache."""

    element: str  # the type of the sums, which all packed blocks have
    lanes: int
    tile_rows: int
    tile_vectors: int
    depth: int  # the columns of a block of `a`, and the rows of one of `b`
    columns: int  # of a block of `b`
    rows: int = 48  # of a block of `a`; a multiple of `lanes` and of `tile_rows`
    sum_rows: int = 480  # of the block of sums for an `out` that cannot hold them itself

    @classmethod
    def choose(cls, machine: Machine, element: str) -> Blocking:
        """Three quarters of the registers hold sums. Processors with AVX-512 have the larger caches."""
        size, row_bytes = byte_size(element), 2048 if machine.avx512 else 1024
        lanes = machine.register_bits // (8 * size)
        return cls(element, lanes, 6, machine.registers // 8, depth=256, columns=row_bytes // size)

    @property
    def size(self) -> int:
        return byte_size(self.element)

    @property
    def tile_columns(self) -> int:
        return self.tile_vectors * self.lanes

    @property
    def a_pitch(self) -> int:
        """Bytes from row to row. The extra line spreads the rows over the cache's sets."""
        return self.depth * self.size + CACHE_LINE

    @property
    def b_pitch(self) -> int:
        """A block of `b` is a run of panels, each as wide as a tile."""
        return self.tile_columns * self.size

    @property
    def sum_pitch(self) -> int:
        return self.columns * self.size + CACHE_LINE

    @property
    def areas(self) -> tuple[int, ...]:
        """The bytes for `a`, for `b` and for sums."""
        return self.rows * self.a_pitch, self.depth * self.columns * self.size, self.sum_rows * self.sum_pitch
