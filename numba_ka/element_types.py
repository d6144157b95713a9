"""The table of the numbers that an array, a record's field or a scalar argument may hold. Free of Numba.

A storage type, such as float16, exists only in memory: it is widened when read and rounded when written.
A new one is a row here, and a row in the op table for each of its two conversions.
"""

from __future__ import annotations

import math
from dataclasses import dataclass
from enum import IntEnum
from fractions import Fraction
from functools import cached_property, lru_cache
from importlib import import_module
from typing import Any, Literal, NamedTuple

import numpy as np

from numba_ka.errors import LaunchError

_NUMBERS = (int, float, complex, np.number, np.bool_)
_FLOAT_BITS = {"float": 32, "double": 64}


class DLPackCode(IntEnum):
    INT = 0
    UINT = 1
    FLOAT = 2
    BFLOAT = 4
    COMPLEX = 5
    BOOL = 6


class Conversions(NamedTuple):
    """How a storage type meets the float that it computes in."""

    computed: str  # that float's name
    widen: str  # the op from the stored bits to that float
    narrow: str  # the op from a float or a double to the stored bits, which rounds once


@dataclass(frozen=True)
class ElementType:
    name: str  # in `module`, in torch, and as the `name` of its dtype
    kind: Literal["b", "i", "u", "f", "c"]  # a dtype from outside NumPy may call itself "V", whatever it is
    stored: str  # the IR type of the number in memory, or of each part of a complex one
    dlpack: DLPackCode
    digits: int = 0  # the bits of a float's significand, with the implicit one
    conversions: Conversions | None = None
    module: str = "numpy"  # imported only when the dtype is asked for

    @cached_property
    def dtype(self) -> np.dtype[Any]:
        try:
            return np.dtype(getattr(import_module(self.module), self.name))
        except ImportError as error:
            raise LaunchError(
                f"{self.name} needs the package {self.module}; run `pip install {self.module}`"
            ) from error

    @property
    def bits(self) -> int:
        return (_FLOAT_BITS.get(self.stored) or int(self.stored[1:])) * (2 if self.kind == "c" else 1)

    @property
    def largest_exponent(self) -> int:
        """Of a real float, and also the bias of its exponent."""
        return (1 << self.bits - self.digits - 1) - 1

    def nearest(self, number: float) -> Any:
        """The nearest scalar of a storage type. ml_dtypes before 0.7 would round twice."""
        if number and math.isfinite(number):
            exponent = max(math.frexp(number)[1], 2 - self.largest_exponent)
            unit = Fraction(2) ** (exponent - self.digits)
            magnitude = round(abs(Fraction(number)) / unit) * unit
            overflows = magnitude >= 2 ** (self.largest_exponent + 1)
            number = math.copysign(math.inf if overflows else magnitude, number)
        return self.dtype.type(float(number))

    @property
    def computed(self) -> ElementType:
        """What a kernel gets when it reads one. A scalar argument travels as this too."""
        return ELEMENT_TYPES[self.conversions.computed] if self.conversions else self

    @property
    def typestr(self) -> str:
        """In the array interfaces, which know a type from outside NumPy only as bytes."""
        return self.dtype.str if self.module == "numpy" else f"|V{self.bits // 8}"


ELEMENT_TYPES = {
    row.name: row
    for row in (
        ElementType("bool", "b", "i8", DLPackCode.BOOL),
        *(ElementType(f"int{bits}", "i", f"i{bits}", DLPackCode.INT) for bits in (8, 16, 32, 64)),
        *(ElementType(f"uint{bits}", "u", f"i{bits}", DLPackCode.UINT) for bits in (8, 16, 32, 64)),
        ElementType(
            "float16", "f", "i16", DLPackCode.FLOAT, 11, Conversions("float32", "from_half", "to_half")
        ),
        ElementType(
            "bfloat16",
            "f",
            "i16",
            DLPackCode.BFLOAT,
            8,
            Conversions("float32", "from_bfloat", "to_bfloat"),
            module="ml_dtypes",
        ),
        ElementType("float32", "f", "float", DLPackCode.FLOAT, 24),
        ElementType("float64", "f", "double", DLPackCode.FLOAT, 53),
        ElementType("complex64", "c", "float", DLPackCode.COMPLEX, 24),
        ElementType("complex128", "c", "double", DLPackCode.COMPLEX, 53),
    )
}
# Each target carries these out itself, or has them expanded.
CONVERSION_OPS = tuple(
    op for row in ELEMENT_TYPES.values() if (pair := row.conversions) for op in (pair.widen, pair.narrow)
)
# A dtype works its name out anew each time that it is asked.
_names: dict[type, str] = {}


def find(dtype: np.dtype[Any]) -> ElementType | None:
    """None for a record, and for what kernels do not take."""
    name = _names.get(dtype.type) or _names.setdefault(dtype.type, dtype.name)
    return ELEMENT_TYPES.get(name) if dtype.isnative else None


def of(dtype: np.dtype[Any]) -> ElementType:
    """For a dtype that has been checked."""
    row = find(dtype)
    assert row is not None, dtype
    return row


def from_dlpack(code: int, bits: int) -> ElementType | None:
    return next((row for row in ELEMENT_TYPES.values() if (row.dlpack, row.bits) == (code, bits)), None)


def kind_of(dtype: np.dtype[Any]) -> str:
    """`dtype.kind`, but right for the types from outside NumPy too. Kernel code may call it."""
    row = find(dtype)
    return row.kind if row else dtype.kind


def digits_of(dtype: np.dtype[Any]) -> int:
    """For kernel code, since `np.finfo` knows only NumPy's own floats."""
    return of(dtype).digits


def product_sum(a: ElementType, b: ElementType, out: ElementType) -> ElementType:
    """What a matrix product of `a` and `b` is summed in, on its way to `out`."""
    if {a.kind, b.kind} & {"f", "c"}:
        return of(np.result_type(a.computed.dtype, b.computed.dtype))
    if a.name == b.name == "int8" or (out.kind in "biu" and out.bits <= 32):
        return ELEMENT_TYPES["int32"]
    return ELEMENT_TYPES["int64" if "i" in (a.kind, b.kind) else "uint64"]


def is_storage(dtype: np.dtype[Any]) -> bool:
    row = find(dtype)
    return row is not None and row.conversions is not None


def is_scalar(value: object) -> bool:
    """Whether `value` is a number of Python's, of NumPy's, or of a type in the table."""
    return isinstance(value, _NUMBERS) or (isinstance(value, np.generic) and find(value.dtype) is not None)


def is_float(value: object) -> bool:
    """Whether `value` is a real float of Python's, of NumPy's, or of a type in the table."""
    return isinstance(value, float) or (isinstance(value, np.generic) and kind_of(value.dtype) == "f")


def is_scalar_class(value: object) -> bool:
    """Whether `value` is such as `np.float32`, which a kernel may call as a cast."""
    if not isinstance(value, type) or not issubclass(value, np.generic):
        return False
    return issubclass(value, _NUMBERS) or value.__name__ in ELEMENT_TYPES


def listed(kinds: str, conjunction: str) -> str:
    """The names of the types of these kinds, for a message."""
    *others, last = (row.name for row in ELEMENT_TYPES.values() if row.kind in kinds)
    return f"{', '.join(others)} {conjunction} {last}"


@lru_cache(maxsize=256)
def dtype_problem(dtype: np.dtype[Any]) -> str | None:
    """Why a kernel cannot take an array of `dtype`, and the remedy."""
    if dtype.hasobject:
        return "holds Python objects; convert it to numbers with .astype(...)"
    if dtype.names:
        fields = (dtype[name].base for name in dtype.names)
        return next(filter(None, (dtype_problem(field) for field in fields if not is_opaque(field))), None)
    if not dtype.isnative:
        return f"is byte-swapped ({dtype.str}); convert it with .astype(x.dtype.newbyteorder('='))"
    if find(dtype) is None:
        remedy = "view it as int64" if dtype.kind in "mM" else "convert it with .astype(...)"
        return f"has dtype {dtype}, but kernels take bool, integers, floats, complex and records; {remedy}"
    return None


def is_opaque(dtype: np.dtype[Any]) -> bool:
    """Text, a time or raw bytes. A record may have such a field, which a kernel can only copy with it."""
    return kind_of(dtype) in "SUMmV" and dtype.names is None
