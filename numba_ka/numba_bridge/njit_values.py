"""Takes apart the arguments of a launch in `@njit` code: into constants, and variables with their words."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from llvmlite import ir
from numba import types as nb
from numba.core import cgutils
from numba.np.numpy_support import as_dtype

from numba_ka.numba_bridge.call_words import OWN_MEMORY, Variable

WORD = ir.IntType(64)

# Numba cannot tell Python's numbers from NumPy's of the same width, and gives them back as Python's.
_PYTHON_NUMBERS = {nb.boolean: bool, nb.int64: int, nb.float64: float, nb.complex128: complex}
_NO_CONSTANT = object()
_MEMINFO_SIZE = 4  # the word that is 0 unless Numba allocated the memory


def _constant(type_: Any) -> Any:
    if hasattr(type_, "stands_for"):  # a kernel or a helper
        return type_.stands_for
    if isinstance(type_, nb.IntegerLiteral | nb.BooleanLiteral | nb.StringLiteral):
        return type_.literal_value
    if isinstance(type_, nb.NumberClass):
        return as_dtype(type_.instance_type).type
    if isinstance(type_, nb.DType):
        return as_dtype(type_.dtype)
    if isinstance(type_, nb.Function) and callable(type_.typing_key):
        return type_.typing_key
    for kind, attribute in ((nb.Dispatcher, "dispatcher"), (nb.Module, "pymod"), (nb.Omitted, "value")):
        if isinstance(type_, kind):
            return getattr(type_, attribute)
    return None if type_ == nb.none else _NO_CONSTANT


def _is_number(type_: Any) -> bool:
    return isinstance(type_, nb.Number | nb.Boolean)


def _number_width(type_: Any) -> int:
    return 1 + isinstance(type_, nb.Complex)


class Description:
    """`arguments` has a `Variable` for each part that the types leave open."""

    def __init__(self, types: Sequence[Any]) -> None:
        self._variables: list[tuple[Variable, Any, tuple[int, ...]]] = []  # each with its type and path
        self.word_count = 0
        self.arguments = tuple(self._describe(type_, (position,)) for position, type_ in enumerate(types))

    def _describe(self, type_: Any, path: tuple[int, ...]) -> Any:
        if isinstance(type_, nb.BaseTuple):
            items = [self._describe(item, (*path, position)) for position, item in enumerate(type_.types)]
            return tuple.__new__(getattr(type_, "instance_class", tuple), items)
        if (constant := _constant(type_)) is not _NO_CONSTANT:
            return constant
        if isinstance(type_, nb.Array):
            return self._add(type_, path, "array", 2 + 2 * type_.ndim, readonly=not type_.mutable)
        if _is_number(type_):
            scalar_class = _PYTHON_NUMBERS.get(type_) or as_dtype(type_).type
            return self._add(type_, path, "number", _number_width(type_), scalar_class=scalar_class)
        if isinstance(type_, nb.RangeType):
            return self._add(type_, path, "range", 3)
        if isinstance(type_, nb.EnumMember) and _is_number(type_.dtype):
            return self._add(type_, path, "member", _number_width(type_.dtype))
        return self._add(type_, path, "text" if type_ == nb.unicode_type else "object", 0)

    def _add(self, type_: Any, path: tuple[int, ...], kind: Any, width: int, **details: Any) -> Variable:
        first, self.word_count = self.word_count, self.word_count + width
        variable = Variable(kind, len(self._variables), range(first, self.word_count), **details)
        self._variables.append((variable, type_, path))
        return variable

    def _values(self, builder: Any, arguments: Sequence[Any]) -> list[tuple[Variable, Any, Any]]:
        return [
            (variable, type_, builder.extract_value(arguments[first], rest) if rest else arguments[first])
            for variable, type_, (first, *rest) in self._variables
        ]

    def words(self, context: Any, builder: Any, arguments: Sequence[Any]) -> list[Any]:
        return [
            word
            for variable, type_, value in self._values(builder, arguments)
            if variable.words
            for word in _WORDS[variable.kind](context, builder, type_, value)
        ]

    def to_box(self, context: Any, builder: Any, arguments: Sequence[Any]) -> list[tuple[Any, Any]]:
        """A type and a value for each variable, which Numba can make a Python object of."""
        parts = []
        for variable, type_, value in self._values(builder, arguments):
            if variable.kind == "range":
                type_ = nb.UniTuple(type_.dtype, 3)
                value = context.make_tuple(builder, type_, cgutils.unpack_tuple(builder, value, 3))
            parts.append((type_, value))
        return parts


def _number_words(context: Any, builder: Any, type_: Any, value: Any) -> list[Any]:
    if isinstance(type_, nb.Complex):
        parts = cgutils.unpack_tuple(builder, value, 2)
        return [_number_words(context, builder, type_.underlying_float, part)[0] for part in parts]
    if isinstance(type_, nb.Float):
        value = builder.bitcast(value, ir.IntType(type_.bitwidth))
    return [(builder.sext if getattr(type_, "signed", False) else builder.zext)(value, WORD)]


def _member_words(context: Any, builder: Any, type_: Any, value: Any) -> list[Any]:
    return _number_words(context, builder, type_.dtype, value)


def _range_words(context: Any, builder: Any, type_: Any, value: Any) -> list[Any]:
    """An extent below zero is refused, and so stands for any range that 64 signed bits cannot hold."""
    start, stop, step = (
        _number_words(context, builder, type_.dtype, part)[0]
        for part in cgutils.unpack_tuple(builder, value, 3)
    )
    extent = builder.select(builder.icmp_signed(">", stop, start), builder.sub(stop, start), WORD(0))
    if not type_.dtype.signed:
        extent = builder.select(builder.icmp_signed("<", builder.or_(start, stop), WORD(0)), WORD(-1), extent)
    return [extent, start, step]


def _array_words(context: Any, builder: Any, type_: Any, value: Any) -> list[Any]:
    array = context.make_array(type_)(context, builder, value)
    shape, strides = (
        cgutils.unpack_tuple(builder, part, type_.ndim) for part in (array.shape, array.strides)
    )
    owner = cgutils.alloca_once_value(builder, WORD(0))
    with builder.if_then(cgutils.is_not_null(builder, array.meminfo)):
        fields = builder.bitcast(array.meminfo, WORD.as_pointer())
        is_own = cgutils.is_not_null(builder, builder.load(builder.gep(fields, [WORD(_MEMINFO_SIZE)])))
        builder.store(builder.select(is_own, WORD(OWN_MEMORY), builder.ptrtoint(array.parent, WORD)), owner)
    return [builder.ptrtoint(array.data, WORD), *shape, *strides, builder.load(owner)]


_WORDS = {"array": _array_words, "number": _number_words, "range": _range_words, "member": _member_words}
