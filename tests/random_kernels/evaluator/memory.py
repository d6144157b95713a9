"""Arrays that notice races, reads of uninitialised memory and indices out of bounds."""

import math
import operator

import numpy as np

from .numbers import FLOATS, IllegalProgram, Rounded, binary, require, same

ATOMICS = ("add", "sub", "min", "max", "and_", "or_", "xor")


def is_tame(value):
    """Whether thousands of such values have one float32 sum, in whatever order they are added."""
    return not math.isfinite(value) or (abs(value) <= 1024 and value % 0.25 == 0)


class Storage:
    """What the views of one buffer share."""

    def __init__(self, dtype, initialised=True, private=False):
        self.written = None if initialised else set()
        self.private = private
        self.rounded = set()
        self.dtypes = {np.dtype(dtype)}  # under which its bits are seen


class View:
    def __init__(self, data, storage):
        self.data, self.storage = data, storage
        self.address = data.ctypes.data
        storage.dtypes.add(data.dtype)

    def __len__(self):
        return len(self.data)

    def derive(self, function, *arguments):
        try:
            return View(function(self.data, *arguments), self.storage)
        except (IndexError, ValueError) as error:
            raise IllegalProgram(f"out of bounds: {error}") from None

    def locate(self, item, index, kind):
        cell = self.address
        for place, size, stride in zip(index, self.data.shape, self.data.strides, strict=True):
            require(-size <= place < size, "out of bounds")
            cell += place % size * stride
        storage = self.storage
        if not storage.private:
            item.access(cell, kind)
        return cell

    def get(self, cell, index):
        storage = self.storage
        require(storage.written is None or cell in storage.written, "uninitialised read")
        value = self.data.item(index)
        return Rounded(value) if cell in storage.rounded and isinstance(value, float) else value

    def put(self, cell, index, value):
        storage = self.storage
        require(value == value or len(storage.dtypes) == 1, "the bits of a NaN")
        if storage.written is not None:
            storage.written.add(cell)
        (storage.rounded.add if type(value) is Rounded else storage.rounded.discard)(cell)
        self.data[index] = value

    def load(self, item, index):
        return self.get(self.locate(item, index, "read"), index)

    def store(self, item, index, value):
        self.put(self.locate(item, index, "write"), index, value)

    def elements(self, item):
        return (self.load(item, index) for index in np.ndindex(self.data.shape))

    def assign(self, item, value, convert=same):
        if isinstance(value, View):
            require(value.data.shape == self.data.shape, "shapes differ")
            require(not np.may_share_memory(value.data, self.data), "an assignment between overlapping views")
        for index in np.ndindex(self.data.shape):
            self.store(item, index, convert(value.load(item, index) if isinstance(value, View) else value))

    def atomic(self, item, name, index, operands, shared_kind):
        """Items may share the cell with others that have the same `shared_kind`, unless that is None."""
        require(not self.storage.private, "an atomic on private memory")
        dtype = self.data.dtype.name
        if (
            dtype in FLOATS
            and name in ("add", "sub")
            and not all(map(is_tame, (*operands, self.peek(index))))
        ):
            shared_kind = None
        cell = self.locate(item, index, "read" if name == "load" else shared_kind or "write")
        old = None if name == "store" else self.get(cell, index)
        if dtype in FLOATS and name in ("min", "max", "cas"):
            require(old == old and operands[0] == operands[0], "an atomic comparison with NaN")
            require(old or operands[0] or repr(old) == repr(operands[0]), "an atomic comparison of zeros")
        if name in ATOMICS:
            self.put(cell, index, binary(name, dtype, dtype)[1](old, *operands))
        elif name in ("exch", "store") or (name == "cas" and old == operands[0]):
            self.put(cell, index, operands[-1])
        return old

    def peek(self, index):
        """An element's fraction, if its whole part is far from where float32 sums round."""
        try:
            value = operator.getitem(self.data, index).item()
        except IndexError:
            raise IllegalProgram("out of bounds") from None
        return value % 1 if abs(value) < 2**20 else value
