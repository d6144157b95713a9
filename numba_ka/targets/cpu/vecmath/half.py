"""float16 conversions on the bits, for machines that have no instruction for them. NaNs come out quiet."""

from __future__ import annotations

from .arithmetic import at_most, select
from .builder import FLOAT, Term

_FRACTION_BITS = 10
_BIAS = 15
_SIGN = 0x8000
_INFINITY = 0x7C00
_QUIET = 0x0200
_SMALLEST_NORMAL = 2.0**-14
_SMALLEST_SUBNORMAL = 2.0**-24


def from_half(half: Term) -> Term:
    bits = half.cast("zext", "i32")
    magnitude = bits & (_SIGN - 1)
    shift = FLOAT.fraction_bits - _FRACTION_BITS
    moved = magnitude << shift
    normal = moved + ((FLOAT.bias - _BIAS) << FLOAT.fraction_bits)
    subnormal = (magnitude.cast("sitofp", "float") * _SMALLEST_SUBNORMAL).bits()
    not_finite = (
        moved | FLOAT.bits_of(float("inf")) | select(magnitude > _INFINITY, bits.like(_QUIET << shift), 0)
    )
    finite = select(magnitude < (1 << _FRACTION_BITS), subnormal, normal)
    return (select(magnitude < _INFINITY, finite, not_finite) | ((bits & _SIGN) << 16)).as_float()


def to_half(x: Term) -> Term:
    form = x.format
    shift = form.fraction_bits - _FRACTION_BITS
    magnitude = at_most(abs(x), 2.0 ** (_BIAS + 1))  # which converts to infinity
    bits = magnitude.bits()
    kept = bits >> shift
    # Just under half a unit, and the last kept bit, round to nearest even.
    adjustment = (1 << (shift - 1)) - 1 - ((form.bias - _BIAS) << form.fraction_bits)
    normal = (bits + adjustment + (kept & 1)) >> shift
    # The last place of this sum is worth one subnormal step, so the addition itself rounds.
    subnormal = (magnitude + _SMALLEST_SUBNORMAL * 2.0**form.fraction_bits).bits()
    result = select(magnitude < _SMALLEST_NORMAL, subnormal, normal)
    result = select(x.differs(x), kept | _INFINITY | _QUIET, result) & (_SIGN - 1)
    return (result | ((x.bits() >> (form.width - 16)) & _SIGN)).cast("trunc", "i16")
