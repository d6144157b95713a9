"""Takes apart the arguments of a launch in `@njit` code: into constants, and variables with their words."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from llvmlite import ir
from numba import types as nb
from numba.core import cgutils
from numba.experimental.jitclass.base import _mangle_attr
from numba.np.numpy_support import as_dtype

from numba_ka.numba_bridge.call_words import OWN_MEMORY, Kind, Variable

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


# The way to a value: an argument's position, then positions in tuples and the names of fields.
Route = tuple[int | str, ...]


class Description:
    """`arguments` has a `Variable` for each part that the types leave open."""

    def __init__(self, types: Sequence[Any]) -> None:
        self._types = types
        self._routes: dict[Variable, Route] = {}
        self._boxed: list[Variable] = []  # a structure's fields come with it
        self.word_count = 0
        self.arguments = tuple(self._describe(type_, (position,)) for position, type_ in enumerate(types))

    def _describe(self, type_: Any, route: Route) -> Any:
        if isinstance(type_, nb.BaseTuple):
            items = [self._describe(item, (*route, position)) for position, item in enumerate(type_.types)]
            return tuple.__new__(getattr(type_, "instance_class", tuple), items)
        if (constant := _constant(type_)) is not _NO_CONSTANT:
            return constant
        if isinstance(type_, nb.Array):
            return self._add(route, "array", 2 + 2 * type_.ndim, readonly=not type_.mutable)
        if _is_number(type_):
            scalar_class = _PYTHON_NUMBERS.get(type_) or as_dtype(type_).type
            return self._add(route, "number", _number_width(type_), scalar_class=scalar_class)
        if isinstance(type_, nb.Record):
            return self._add(route, "record", 2, dtype=as_dtype(type_))
        if isinstance(type_, nb.RangeType):
            return self._add(route, "range", 3)
        if isinstance(type_, nb.EnumMember) and _is_number(type_.dtype):
            return self._add(route, "member", _number_width(type_.dtype))
        if isinstance(type_, nb.ClassInstanceType):
            fields = {name: self._describe(field, (*route, name)) for name, field in type_.struct.items()}
            return self._add(route, "structure", 0, fields=fields)
        return self._add(route, "text" if type_ == nb.unicode_type else "object", 0)

    def _add(self, route: Route, kind: Kind, width: int, **details: Any) -> Variable:
        first, self.word_count = self.word_count, self.word_count + width
        variable = Variable(kind, len(self._boxed), range(first, self.word_count), **details)
        self._routes[variable] = route
        if all(isinstance(step, int) for step in route):
            self._boxed.append(variable)
        return variable

    def _part(self, context: Any, builder: Any, arguments: Any, variable: Variable) -> tuple[Any, Any]:
        """Its type, and its value as a borrowed reference."""
        first: Any
        first, *steps = self._routes[variable]
        type_, value = self._types[first], arguments[first]
        for step in steps:
            if isinstance(step, int):
                type_, value = type_.types[step], builder.extract_value(value, step)
            else:
                data = context.make_helper(builder, type_, value=value).data
                fields = context.make_data_helper(builder, type_.get_data_type(), ref=data)
                type_, value = type_.struct[step], getattr(fields, _mangle_attr(step))
        return type_, value

    def words(self, context: Any, builder: Any, arguments: Sequence[Any]) -> list[Any]:
        return [
            word
            for variable in self._routes
            if variable.words
            for word in _WORDS[variable.kind](
                context, builder, *self._part(context, builder, arguments, variable)
            )
        ]

    def to_box(self, context: Any, builder: Any, arguments: Sequence[Any]) -> list[tuple[Any, Any]]:
        """A type and a value for each variable, which Numba can make a Python object of."""
        parts = []
        for variable in self._boxed:
            type_, value = self._part(context, builder, arguments, variable)
            if variable.kind == "range":
                type_ = nb.UniTuple(type_.dtype, 3)
                value = context.make_tuple(builder, type_, cgutils.unpack_tuple(builder, value, 3))
            elif variable.kind == "record":
                type_, value = nb.uint64, builder.ptrtoint(value, WORD)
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


def _record_words(context: Any, builder: Any, type_: Any, value: Any) -> list[Any]:
    """As an array with no axes."""
    return [builder.ptrtoint(value, WORD), WORD(0)]


_WORDS = {
    **{"array": _array_words, "record": _record_words},
    **{"number": _number_words, "range": _range_words, "member": _member_words},
}
