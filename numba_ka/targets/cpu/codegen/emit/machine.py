"""What the code generator needs to know of a processor."""

from __future__ import annotations

from functools import cache
from typing import NamedTuple

from numba_ka.native import jit

CACHE_LINE = 64  # bytes

_EARLY_ZEN = ("znver1", "znver2", "znver3")
# Gather instructions lose to scalar loads on these: on Intel's, since the microcode fix for "Downfall".
_SLOW_GATHERS = (
    *("haswell", "broadwell", "skylake", "cascadelake", "cooperlake", "icelake", "tigerlake", "rocketlake"),
    *_EARLY_ZEN,
)


@cache
def _enabled(features: str) -> frozenset[str]:
    """The last mention of a feature holds."""
    signs = {feature[1:]: feature[:1] for feature in features.split(",")}
    return frozenset(name for name, sign in signs.items() if sign == "+")


class Machine(NamedTuple):
    triple: str
    cpu: str
    features: str

    @classmethod
    def host(cls) -> Machine:
        return cls(*jit.host())

    def has(self, feature: str) -> bool:
        return feature in _enabled(self.features)

    @property
    def arm(self) -> bool:
        return self.triple.startswith(("aarch64", "arm64"))

    @property
    def x86(self) -> bool:
        return self.triple.startswith("x86_64")

    @property
    def avx512(self) -> bool:
        return self.has("avx512f")

    @property
    def fma(self) -> bool:
        return self.arm or self.has("fma")

    @property
    def converts_half(self) -> bool:
        return self.arm or self.has("f16c")

    @property
    def register_bits(self) -> int:
        return 512 if self.avx512 else 256 if self.has("avx2") else 128

    @property
    def registers(self) -> int:
        return 32 if self.avx512 or self.arm else 16

    @property
    def lanes(self) -> int:
        """Of 32 bits, in one register."""
        return self.register_bits // 32

    @property
    def atomic_bytes(self) -> int:
        """Of the widest compare-and-swap."""
        return 16 if self.has("cx16") else 8

    @property
    def attributes(self) -> str:
        """For each LLVM function."""
        widths = (
            f'"prefer-vector-width"="{self.register_bits}" "min-legal-vector-width"="{self.register_bits}"'
        )
        # For Windows, LLVM probes unasked, and would take this attribute for the name of a function.
        probes = "" if "windows" in self.triple else '"probe-stack"="inline-asm"'
        # On Apple's Arm, code reaches a jump table only within 4 GB, and the linker puts data anywhere.
        tables = '"no-jump-tables"="true"' if self.arm and "apple" in self.triple else ""
        return f'nounwind "no-builtins" {probes} {tables} {widths}'

    @property
    def extracts_quickly(self) -> bool:
        """Whether lanes reach scalar registers sooner directly than through the stack."""
        return self.cpu in _EARLY_ZEN

    @property
    def masks_stores_slowly(self) -> bool:
        """Whether a masked store takes longer than a store for each lane."""
        return self.cpu in _EARLY_ZEN

    @property
    def compresses(self) -> bool:
        """Whether an instruction or two move a vector's active lanes to its front."""
        return self.has("avx2")

    def masks_cheaply(self, bits: int, store: bool) -> bool:
        """Whether a masked access of such elements costs about what a plain one does."""
        if self.avx512:
            return bits >= 32 or self.has("avx512bw")
        return self.has("avx2") and bits >= 32 and not store

    def gathers(self, bits: int) -> bool:
        return bits >= 32 and self.has("avx2")

    def scatters(self, bits: int) -> bool:
        return bits >= 32 and self.avx512

    def gathers_quickly(self, bits: int) -> bool:
        return self.gathers(bits) and not self.cpu.startswith(_SLOW_GATHERS)

    def permutes(self, bits: int, lanes: int) -> bool:
        """Whether an instruction or two reorder such a vector by run-time lane numbers."""
        return bits == 32 and (lanes in (16, 32) if self.avx512 else lanes == 8 and self.has("avx2"))
