"""The types of a kernel's values.

Numbers have Numba's types, as do values that only a Numba extension understands. The types here carry what
Numba's cannot: a constant's value, weakness, alignment and where an array came from.
"""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from enum import Enum
from functools import cached_property
from typing import Any, Self, TypeAlias, TypeVar, assert_never

import numpy as np
from numba import types as nb

from numba_ka import element_types, limits
from numba_ka.limits import Limit
from numba_ka.source import Frame, Location
from numba_ka.typing.extents import Shape


class Refusal(Exception):
    """Why some code cannot be compiled. It gains a frame at each call that it passes on its way out."""

    def __init__(self, message: str, location: Location = ()) -> None:
        super().__init__(message)
        self.message = message
        self.location = location

    def within(self, frame: Frame) -> Refusal:
        outer = type(self)(self.message, (frame, *self.location))
        outer.__cause__ = self.__cause__
        return outer


class TooLarge(Refusal):
    """The kernel is beyond a limit, so nothing more is tried."""


def check_limit(limit: Limit, need: int, location: Location = ()) -> None:
    if need > limit.most:
        raise TooLarge(limit.message(need), location)


def heap_refusal(what: str) -> Refusal:
    return Refusal(
        f"{what} needs heap allocation, which a kernel cannot do. "
        "Use a tuple, a small array or ka.shared(), or pass an array as an argument."
    )


class _WeakFloat(nb.Float):
    def __str__(self) -> str:
        return "float"


class _WeakComplex(nb.Complex):
    def __str__(self) -> str:
        return "complex"


# Python's own float and complex: computed in 64 bits, and adapting to the NumPy float that they meet.
WEAK_FLOAT = _WeakFloat("float64")
WEAK_COMPLEX = _WeakComplex("complex128", WEAK_FLOAT)


class Known:
    """A compile-time constant. It has no run-time value."""

    __slots__ = ("key", "value")

    def __init__(self, value: Any) -> None:
        self.value = value
        self.key: Any = id(value)
        # Both of these tell 0.0 from -0.0, and make nan equal to itself.
        if isinstance(value, float | complex):
            self.key = type(value), repr(value)
        elif isinstance(value, np.generic):
            self.key = type(value), value.dtype, value.tobytes()
        elif isinstance(value, int | str | np.dtype):
            self.key = type(value), value

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Known) and self.key == other.key

    def __hash__(self) -> int:
        return hash(self.key)

    def __str__(self) -> str:
        return getattr(self.value, "__name__", None) or repr(self.value)


NONE = Known(None)


class KnownSize(Known):
    """A constant length. Like one that is not, it is an int64 and also counts as a Python int."""

    __slots__ = ()

    def __init__(self, value: int) -> None:
        super().__init__(np.int64(value))
        self.key = KnownSize, value


@dataclass(frozen=True)
class IntegerChoice:
    """One of several integer constants. It is 64-bit, but still merges into a type that they all fit."""

    low: int
    high: int

    def __str__(self) -> str:
        return "int64"


@dataclass(frozen=True)
class StringChoice:
    """One of several string constants, or of an enum's members, held as its position."""

    options: tuple[Any, ...]

    def __str__(self) -> str:
        return type(self.options[0]).__name__


@dataclass(frozen=True)
class Conflict:
    """A variable whose types do not merge. That is an error only if it is read."""

    types: tuple[Type, ...]


@dataclass(frozen=True)
class Reference:
    """A place in memory."""

    dtype: np.dtype[Any]
    alignment: int  # divides the address of every element
    origins: frozenset[str]  # the parameters and allocations that it may point into
    read_only: str = ""  # why it cannot be written


@dataclass(frozen=True)
class Record(Reference):
    def __str__(self) -> str:
        return f"record({', '.join(self.dtype.names or ())})"


@dataclass(frozen=True)
class Array(Reference):
    ndim: int = 1
    layout: str = "C"
    shape: Shape = ()  # one of another length than `ndim` says nothing
    weak: bool = False  # its elements are Python's floats or complex numbers

    def __post_init__(self) -> None:
        if len(self.shape) != self.ndim:
            vars(self).update(shape=(None,) * self.ndim)

    def __str__(self) -> str:
        return f"{self.ndim}-d {'record' if self.dtype.names else self.dtype} array"


FRESH = "ka.fresh"  # the origin of the arrays that NumPy's functions and operators make


@dataclass(frozen=True)
class Address:
    """A bare pointer."""


@dataclass(frozen=True)
class Composite:
    """A value made of other values. Two of one class and `tag` merge member by member."""

    members: tuple[Type, ...]
    tag: Any = None
    leaves: int = field(init=False, compare=False, repr=False)
    depth: int = field(init=False, compare=False, repr=False)

    def __post_init__(self) -> None:
        """A type that doubles at each step is refused here, before anything has to walk through it."""
        inner = [member for member in self.members if isinstance(member, Composite)]
        leaves = len(self.members) + sum(max(member.leaves, 1) - 1 for member in inner)
        depth = isinstance(self, Tuple) + max((member.depth for member in inner), default=0)
        vars(self).update(leaves=leaves, depth=depth)
        if isinstance(self, Tuple):
            check_limit(limits.TUPLE_VALUES, leaves)
            check_limit(limits.TUPLE_DEPTH, depth)

    def __hash__(self) -> int:
        return self._hash

    @cached_property
    def _hash(self) -> int:
        return hash((self.members, self.tag))

    def with_members(self, members: Iterable[Type]) -> Self:
        return replace(self, members=tuple(members))

    def __str__(self) -> str:
        return type(self).__name__.lower()


class Tuple(Composite):
    """The tag is the class of a named tuple."""

    def __str__(self) -> str:
        return f"{self.tag.__name__ if self.tag else 'tuple'}({', '.join(map(describe, self.members))})"


class Unrolled(Tuple):
    """A tuple whose loop is compiled once for each item."""


class List(Composite):
    """A list display or comprehension. It cannot change, and serves where NumPy takes one for an array."""


class Optional(Composite):
    """A flag, and the value that it has when it is not None."""

    def __str__(self) -> str:
        return f"{self.members[1]} or None"


class Range(Composite):
    """Start, stop and step."""


class Slice(Composite):
    """Start, stop and step, each perhaps None. The tag is `stop - start`, if only that is constant."""


class Method(Composite):
    """An object whose method is about to be called. The tag is the method's name."""


class Closure(Composite):
    """A nested function: its captured variables, then its defaults. The tag is a `Definition`."""


class Partial(Composite):
    """A function and some of its arguments. The tag has the keywords of the last ones."""


class Cursor(Composite):
    """A loop's counter, the range that it runs through, and perhaps the sequence that it indexes.

    The tag is the number of items, if the loop must be compiled once for each.
    """


class Nest(Cursor):
    """The cursor of a product of sequences, its one member. Its loop becomes a loop for each of those."""


class Generator(Composite):
    """A generator expression that has not run: its closure and its outermost iterator."""


class Snapshot(Composite):
    """The elements of an array, for the host to show. The tag has its shape and dtype."""


class Text(Composite):
    """A string that the host will put together. The tag has a format specification for each member."""


Number: TypeAlias = nb.Number | nb.Boolean
# A dispatch that a new member must not slip through ends in `assert_never`, so that mypy points to it.
Type: TypeAlias = (
    nb.Type | Known | IntegerChoice | StringChoice | Conflict | Array | Record | Address | Composite
)
T = TypeVar("T")


def expect(type_: Type, kind: type[T]) -> T:
    """`type_`, where a rule's guard or the making of a composite has settled its kind."""
    assert isinstance(type_, kind), f"expected {kind.__name__}, not {type_}"
    return type_


def is_huge(type_: Type) -> bool:
    """Whether `type_` is an integer constant beyond 64 bits. It can only meet a float or another constant."""
    return isinstance(type_, Known) and isinstance(type_.value, int) and not -(2**63) <= type_.value < 2**64


def number_type(type_: Type) -> Number | None:
    """The Numba type that a number has at run time, or None if `type_` is no number."""
    if isinstance(type_, nb.Number | nb.Boolean):
        return type_
    if isinstance(type_, IntegerChoice):
        return nb.uint64 if type_.high >= 2**63 else nb.int64
    if not isinstance(type_, Known):
        return None
    value = type_.value
    if isinstance(value, np.generic):
        return loaded_type(value.dtype) if element_types.kind_of(value.dtype) in "biufc" else None
    if isinstance(value, bool):
        return nb.boolean
    if isinstance(value, int):
        return None if is_huge(type_) else nb.uint64 if value >= 2**63 else nb.int64
    if isinstance(value, float):
        return WEAK_FLOAT
    return WEAK_COMPLEX if isinstance(value, complex) else None


def as_number(type_: Type) -> Number:
    """`number_type`, for what is known to be a number."""
    number = number_type(type_)
    assert number is not None, f"expected a number, not {type_}"
    return number


def loaded_type(dtype: np.dtype[Any]) -> Number:
    """The type of a number read from an array of `dtype`."""
    row = element_types.find(dtype)
    if row is None:
        raise Refusal(f"a kernel cannot compute with {dtype}. Use a bool, integer, float or complex type.")
    return nb.boolean if row.kind == "b" else getattr(nb, row.computed.name)


def element_number(array: Array) -> Number:
    if array.weak:
        return WEAK_COMPLEX if array.dtype.kind == "c" else WEAK_FLOAT
    return loaded_type(array.dtype)


def dtype_of(number: Number) -> np.dtype[Any]:
    return np.dtype(number.name)


def is_integer(type_: Type) -> bool:
    return isinstance(number_type(type_), nb.Integer)


def is_signed(type_: Type) -> bool:
    """Whether `type_` is a signed integer."""
    number = number_type(type_)
    return isinstance(number, nb.Integer) and number.signed


def is_integral(type_: Type) -> bool:
    return isinstance(number_type(type_), nb.Integer | nb.Boolean)


def is_real(type_: Type) -> bool:
    return isinstance(number_type(type_), nb.Integer | nb.Boolean | nb.Float)


def is_complex(type_: Type) -> bool:
    return isinstance(number_type(type_), nb.Complex)


def is_number(type_: Type) -> bool:
    return number_type(type_) is not None


def references_in(type_: Type) -> list[Reference]:
    if isinstance(type_, Composite):
        return [reference for member in type_.members for reference in references_in(member)]
    if isinstance(type_, Reference):
        return [type_]
    if isinstance(type_, nb.Type | Known | IntegerChoice | StringChoice | Conflict | Address):
        return []
    assert_never(type_)


def is_constant(type_: Type) -> bool:
    if isinstance(type_, Tuple | Slice | Range):
        return all(map(is_constant, type_.members))
    return isinstance(type_, Known)


def constant_of(type_: Type) -> Any:
    """The Python value of a type for which `is_constant` holds."""
    if isinstance(type_, Known):
        return type_.value
    items = [constant_of(member) for member in expect(type_, Composite).members]
    if isinstance(type_, Tuple):
        return type_.tag._make(items) if type_.tag else tuple(items)
    return range(*items) if isinstance(type_, Range) else slice(*items)


def widened(type_: Type) -> Type:
    """`type_` with each constant number replaced by its run-time type."""
    if isinstance(type_, Composite):
        distinct = {member: widened(member) for member in set(type_.members)}
        return type_.with_members(distinct[member] for member in type_.members)
    return number_type(type_) or type_


def describe(type_: Type) -> str:
    """A type as messages name it."""
    if isinstance(type_, Known) and isinstance(type_.value, str) and not isinstance(type_.value, Enum):
        return "str"
    if is_huge(type_):
        return "an integer that does not fit in 64 bits"
    return str(number_type(type_) or type_)
