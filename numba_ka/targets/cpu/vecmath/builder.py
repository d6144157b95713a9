"""An expression builder that writes LLVM text for one function of a fixed number of lanes.

No instruction carries a fast-math flag, so LLVM may not reorder or fuse anything: that is what keeps the
results identical for every lane count, and the error-free transformations valid.
"""

from __future__ import annotations

import copy
import struct
from collections.abc import Callable
from typing import NamedTuple, TypeAlias


class Format(NamedTuple):
    """An IEEE 754 binary format."""

    element: str
    integer: str
    width: int
    fraction_bits: int
    bias: int

    @property
    def sign_bit(self) -> int:
        return 1 << (self.width - 1)

    def rounded(self, number: float) -> float:
        return number if self.width == 64 else struct.unpack("f", struct.pack("f", number))[0]

    def bits_of(self, number: float) -> int:
        return int.from_bytes(struct.pack(">d" if self.width == 64 else ">f", number))


FLOAT = Format("float", "i32", 32, 23, 127)
DOUBLE = Format("double", "i64", 64, 52, 1023)
FORMATS = {"float": FLOAT, "double": DOUBLE}
_FLOAT_OF_INTEGER = {"i32": "float", "i64": "double"}

Operand: TypeAlias = "Term | float"
_Operator: TypeAlias = "Callable[[Term, Operand], Term]"


def _arithmetic(on_floats: str, on_integers: str, *, reflected: bool = False) -> _Operator:
    def operator(self: Term, other: Operand) -> Term:
        left, right = self, self.like(other)
        if reflected:
            left, right = right, left
        opcode = on_floats if self.element in FORMATS else on_integers
        return self.builder.emit(self.element, f"{opcode} {left}, {right.name}")

    return operator


def _comparison(on_floats: str, on_integers: str) -> _Operator:
    def operator(self: Term, other: Operand) -> Term:
        opcode = f"fcmp {on_floats}" if self.element in FORMATS else f"icmp {on_integers}"
        return self.builder.emit("i1", f"{opcode} {self}, {self.like(other).name}")

    return operator


class Term:
    """One value a lane. Comparisons are false for NaN and signed for integers; `>>` shifts in zeros."""

    def __init__(self, builder: Builder, element: str, name: str) -> None:
        self.builder = builder
        self.element = element
        self.name = name

    def __str__(self) -> str:
        return f"{self.type} {self.name}"

    @property
    def type(self) -> str:
        return self.builder.type_of(self.element)

    @property
    def format(self) -> Format:
        return FORMATS[self.element]

    def like(self, operand: Operand) -> Term:
        """The operand as a value: a Python number takes this value's type."""
        return operand if isinstance(operand, Term) else self.builder.constant(self.element, operand)

    __add__ = __radd__ = _arithmetic("fadd", "add")
    __mul__ = __rmul__ = _arithmetic("fmul", "mul")
    __sub__ = _arithmetic("fsub", "sub")
    __rsub__ = _arithmetic("fsub", "sub", reflected=True)
    __truediv__ = _arithmetic("fdiv", "")
    __rtruediv__ = _arithmetic("fdiv", "", reflected=True)
    __and__ = _arithmetic("", "and")
    __or__ = _arithmetic("", "or")
    __xor__ = _arithmetic("", "xor")
    __lshift__ = _arithmetic("", "shl")
    __rshift__ = _arithmetic("", "lshr")
    __lt__ = _comparison("olt", "slt")
    __gt__ = _comparison("ogt", "sgt")
    __ge__ = _comparison("oge", "sge")
    equals = _comparison("oeq", "eq")
    differs = _comparison("une", "ne")  # true for NaN

    def __neg__(self) -> Term:
        return self.builder.emit(self.element, f"fneg {self}")

    def __abs__(self) -> Term:
        return self.intrinsic("fabs")

    def cast(self, opcode: str, element: str) -> Term:
        return self.builder.emit(element, f"{opcode} {self} to {self.builder.type_of(element)}")

    def bits(self) -> Term:
        return self.cast("bitcast", self.format.integer)

    def as_float(self) -> Term:
        return self.cast("bitcast", _FLOAT_OF_INTEGER[self.element])

    def intrinsic(self, name: str, *others: Operand) -> Term:
        """Call a generic LLVM intrinsic whose operands and result all have this value's type."""
        builder = self.builder
        prefix = f"v{builder.lanes}" if builder.lanes > 1 else ""
        suffix = f"f{self.format.width}" if self.element in FORMATS else self.element
        symbol = f"llvm.{name}.{prefix}{suffix}"
        operands = [str(self.like(operand)) for operand in (self, *others)]
        builder.declare(self.type, symbol, [self.type] * len(operands))
        return builder.emit(self.element, f"call {self.type} @{symbol}({', '.join(operands)})")


class Builder:
    """The body of one function, and the options that shape it."""

    def __init__(self, lanes: int, *, fma: bool, avx512: bool, fast: bool) -> None:
        self.lanes = lanes
        self.fma = fma
        self.avx512 = avx512
        self.fast = fast
        self.lines: list[str] = []
        self.declarations: set[str] = set()

    def with_lanes(self, lanes: int) -> Builder:
        """One that writes into the same function."""
        twin = copy.copy(self)
        twin.lanes = lanes
        return twin

    def type_of(self, element: str) -> str:
        return element if self.lanes == 1 else f"<{self.lanes} x {element}>"

    def constant(self, element: str, number: float) -> Term:
        if element in FORMATS:
            # LLVM spells every floating-point constant with the bits of a double.
            text = f"0x{DOUBLE.bits_of(FORMATS[element].rounded(number)):016X}"
        else:
            half_range = 1 << (int(element[1:]) - 1)
            text = str((int(number) + half_range) % (2 * half_range) - half_range)
        return Term(self, element, text if self.lanes == 1 else f"splat ({element} {text})")

    def instruction(self, text: str) -> str:
        """Append an instruction of any type, and return the name of its result."""
        name = f"%v{len(self.lines)}"
        self.lines.append(f"  {name} = {text}")
        return name

    def emit(self, element: str, text: str) -> Term:
        return Term(self, element, self.instruction(text))

    def declare(self, result: str, symbol: str, parameters: list[str]) -> None:
        self.declarations.add(f"declare {result} @{symbol}({', '.join(parameters)})")
