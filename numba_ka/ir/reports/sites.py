"""Places where a kernel reports to the host, and how the host reads each report.

A report is a site's id and some 64-bit words. Words may be given signed or unsigned.
"""

from __future__ import annotations

import hashlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from numba_ka.errors import BoundsError, format_location
from numba_ka.source import Location

_WORD_MASK = 2**64 - 1


class Field:
    """Describes one value in a report."""

    @property
    def words(self) -> int:
        return 0

    def read(self, words: Iterator[int]) -> Any:
        raise NotImplementedError


@dataclass(frozen=True)
class Fixed(Field):
    """A value that was known when the kernel compiled."""

    value: Any

    def read(self, words: Iterator[int]) -> Any:
        return self.value


@dataclass(frozen=True)
class Number(Field):
    """A number's bits, in the low end of one word; a complex number takes two."""

    dtype: str

    @property
    def words(self) -> int:
        return 2 if self.dtype.startswith("complex") else 1

    def read(self, words: Iterator[int]) -> Any:
        dtype = np.dtype(self.dtype)
        bits = np.array([next(words) & _WORD_MASK for _ in range(self.words)], np.uint64)
        number = bits.astype(f"u{dtype.itemsize // self.words}").view(dtype)[0]
        # Python has no number that prints as a float32 does.
        return number if self.dtype in ("float32", "complex64") else number.item()


@dataclass(frozen=True)
class OneOf(Field):
    """One of a few constants, by its position."""

    options: tuple[Any, ...]

    @property
    def words(self) -> int:
        return 1

    def read(self, words: Iterator[int]) -> Any:
        return self.options[next(words)]


@dataclass(frozen=True)
class _Compound(Field):
    fields: tuple[Field, ...]

    @property
    def words(self) -> int:
        return sum(field.words for field in self.fields)

    def read(self, words: Iterator[int]) -> Any:
        return tuple(field.read(words) for field in self.fields)


@dataclass(frozen=True)
class Items(_Compound):
    """A tuple. A named one has a `name` and `labels`."""

    name: str = ""
    labels: tuple[str, ...] = ()

    def read(self, words: Iterator[int]) -> Any:
        items = _ShownTuple(super().read(words))
        items.name, items.labels = self.name, self.labels
        return items


@dataclass(frozen=True)
class Elements(_Compound):
    """An array."""

    shape: tuple[int, ...]
    dtype: np.dtype[Any]

    def read(self, words: Iterator[int]) -> Any:
        return np.array(super().read(words), self.dtype).reshape(self.shape)


@dataclass(frozen=True)
class Maybe(_Compound):
    """A flag and a value, which is None if the flag is false."""

    def read(self, words: Iterator[int]) -> Any:
        present, value = super().read(words)
        return value if present else None


@dataclass(frozen=True)
class Formatted(_Compound):
    """An f-string: each field with its format specification."""

    specifications: tuple[str, ...]

    def read(self, words: Iterator[int]) -> Any:
        pairs = zip(super().read(words), self.specifications, strict=True)
        return "".join(format(value, spec) if spec else str(value) for value, spec in pairs)


class _ShownTuple(tuple[Any, ...]):
    """Shows NumPy's numbers without their type's name."""

    name = ""
    labels: tuple[str, ...] = ()

    def __repr__(self) -> str:
        texts = [str(item) if isinstance(item, np.generic) else repr(item) for item in self]
        if self.labels:
            texts = [f"{label}={text}" for label, text in zip(self.labels, texts, strict=True)]
        comma = "," if len(texts) == 1 and not self.labels else ""
        return f"{self.name}({', '.join(texts)}{comma})"


@dataclass(frozen=True)
class Site:
    """One `report` in a kernel. If it is `fatal`, the item has ended and the launch must raise."""

    fields: tuple[Field, ...]
    fatal: ClassVar[bool] = False

    @property
    def words(self) -> int:
        return sum(field.words for field in self.fields)

    @property
    def id(self) -> int:
        """A positive 63-bit hash of the content, the same in every process."""
        return int.from_bytes(hashlib.blake2b(repr(self).encode(), digest_size=8).digest()) >> 1

    def values(self, words: Sequence[int]) -> list[Any]:
        stream = (int(word) for word in words)
        return [field.read(stream) for field in self.fields]


@dataclass(frozen=True)
class PrintSite(Site):
    sep: str = " "
    end: str = "\n"

    def text(self, words: Sequence[int]) -> str:
        """What `print` writes, with its line ending."""
        return self.sep.join(str(value) for value in self.values(words)) + self.end


@dataclass(frozen=True)
class ErrorSite(Site):
    """Its first field is the item's `ka.indices()`."""

    fatal: ClassVar[bool] = True

    def exception(self, words: Sequence[int], kernel_name: str, location: Location) -> BaseException:
        raise NotImplementedError


@dataclass(frozen=True)
class RaiseSite(ErrorSite):
    """A `raise` or an `assert`. The other fields are its arguments, those with `keywords` last."""

    cls: type[BaseException]
    keywords: tuple[str, ...] = ()

    def exception(self, words: Sequence[int], kernel_name: str, location: Location) -> BaseException:
        item, *arguments = self.values(words)
        split = len(arguments) - len(self.keywords)
        try:
            error = self.cls(*arguments[:split], **dict(zip(self.keywords, arguments[split:], strict=True)))
        except Exception as failure:
            error = failure  # as in Python, where building the exception would have raised
        origin = f"in kernel {kernel_name!r}, item {item_text(item)}"
        if not error.args:
            error.args = (origin,)
        elif error.args == (str(error),):
            error.args = (f"{error} ({origin})",)
        if origin not in str(error):
            error.add_note(origin)
        if location:
            error.add_note(format_location(location))
        return error


@dataclass(frozen=True)
class BoundsSite(ErrorSite):
    """An index outside its array. The other fields are the index and the array's shape."""

    array: str
    axis: int

    def exception(self, words: Sequence[int], kernel_name: str, location: Location) -> BaseException:
        item, index, shape = self.values(words)
        return BoundsError(
            f"index {index} is out of bounds for axis {self.axis} of `{self.array}`, "
            f"whose shape is {shape}, in item {item_text(item)}",
            kernel=kernel_name,
            location=location,
            array=self.array,
            index=index,
            axis=self.axis,
            shape=tuple(shape),
            item=tuple(item),
        )


def item_text(indices: Sequence[int]) -> str:
    """An item's position as messages show it."""
    return str(indices[0] if len(indices) == 1 else tuple(indices))
