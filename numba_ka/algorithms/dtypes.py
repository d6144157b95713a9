"""The dtypes of results, and what is known about the operators of reductions and scans."""

from __future__ import annotations

import operator
import warnings
from collections.abc import Callable, Sequence
from functools import cache
from types import NoneType
from typing import Any, NamedTuple

import numpy as np

from numba_ka.algorithms.placement import DType, Operand
from numba_ka.dependencies import observed
from numba_ka.dependencies.descriptions import Fingerprint
from numba_ka.dependencies.trace import Table
from numba_ka.element_types import is_storage, kind_of, of
from numba_ka.interface.compile_lock import compiling
from numba_ka.specialization import ArraySpec, ScalarSpec

Function = Callable[..., Any]

_PYTHON_NUMBERS = (int, float, complex)
_KINDS = {"b": 0, "i": 1, "u": 1, "f": 2, "c": 3}
_remembered: Table[DType] = Table(1024)


def _precedes(a: Any, b: Any) -> Any:
    return (a.real < b.real) | ((a.real == b.real) & (a.imag <= b.imag))


def minimum(a: Any, b: Any) -> Any:
    """NumPy's, for complex numbers too."""
    if isinstance(a, np.complexfloating):
        return np.where((a != a) | ((b == b) & _precedes(a, b)), a, b)
    return np.minimum(a, b)


def maximum(a: Any, b: Any) -> Any:
    if isinstance(a, np.complexfloating):
        return np.where((a != a) | ((b == b) & _precedes(b, a)), a, b)
    return np.maximum(a, b)


def _least_number(a: Any, b: Any) -> Any:
    return np.where((b < a) | (a != a), b, a)


def _greatest_number(a: Any, b: Any) -> Any:
    return np.where((b > a) | (a != a), b, a)


# Python's `min` and `max` keep a NaN only if it comes first, which is not associative. These skip them all.
_SKIPPING_NAN: dict[Any, Function] = {min: _least_number, max: _greatest_number}

# Operators that commute: the ufunc whose dtypes they take, what a kernel calls, and their other spellings.
_COMMUTATIVE: list[tuple[Any, ...]] = [
    (np.add, operator.add),
    (np.multiply, operator.mul),
    (np.minimum, minimum),
    (np.maximum, maximum),
    (np.bitwise_and, operator.and_),
    (np.bitwise_or, operator.or_),
    (np.bitwise_xor, operator.xor),
    *((ufunc, ufunc) for ufunc in (np.logical_and, np.logical_or, np.logical_xor, np.fmin, np.fmax)),
]
_KNOWN = {spelling: pair for pair in _COMMUTATIVE for spelling in pair}
_KNOWN |= {min: (np.minimum, min), max: (np.maximum, max)}
_NOT_ASSOCIATIVE = (
    *(np.subtract, np.divide, np.floor_divide, np.remainder, np.power),
    *(operator.sub, operator.truediv, operator.floordiv, operator.mod, operator.pow, pow),
)


class Operator(NamedTuple):
    """An associative function, the dtype of its results, and whether it may take values in any order."""

    function: Function
    dtype: DType
    commutes: bool

    @property
    def owes_leading_nan(self) -> bool:
        """Whether a NaN that comes first must be put into the result afterwards."""
        return self.function in (_least_number, _greatest_number)

    @property
    def working_dtype(self) -> DType:
        """Of partial results, so that a storage type is rounded only once."""
        return of(self.dtype).computed.dtype if is_storage(self.dtype) else self.dtype


def check_callable(name: str, role: str, function: object) -> None:
    if not callable(function):
        raise TypeError(f"{name} takes a function as `{role}`, not a {type(function).__name__}")


@cache
def _known_operator(op: Function, elements: DType, init: type) -> Operator:
    ufunc, function = _KNOWN[op]
    dtype = ufunc.resolve_dtypes((None, elements, None), reduction=True)[0]
    if init is not NoneType and not ufunc.__name__.startswith("logical"):
        dtype = np.result_type(dtype, init(0))
    if kind_of(dtype) == "f":
        function = _SKIPPING_NAN.get(function, function)
    return Operator(function, dtype, commutes=True)


def make_operator(op: Function, elements: DType, init: Any = None) -> Operator:
    """The operator that combines `elements`, after `init` if there is one."""
    if op.__hash__ is not None and op in _KNOWN:
        init_class: type = type(init)
        return _known_operator(op, elements, init_class)
    if op in _NOT_ASSOCIATIVE:
        raise ValueError(
            f"`op` must be associative, since elements combine in parallel; {op.__name__} is not"
        )
    dtype = elements if init is None else np.result_type(elements, init)
    if type(init) is int and dtype.kind in "iu" and dtype != np.uint64:
        dtype = np.dtype(np.int64)  # as for any Python int that is passed to a kernel
    result = mapped_dtype(op, [dtype, dtype])
    return Operator(
        op,
        np.result_type(dtype, result) if _KINDS[kind_of(result)] > _KINDS[kind_of(dtype)] else dtype,
        False,
    )


def element_types(operands: Sequence[Operand]) -> list[Any]:
    """A dtype for each, or the class of a Python number, which adapts to the arrays that it meets."""
    return [type(o.data) if type(o.data) in _PYTHON_NUMBERS else o.dtype for o in operands]


def mapped_dtype(f: Function, types: Sequence[Any]) -> DType:
    """What NumPy gives where `f` also works on whole arrays, and otherwise what `f` gives in a kernel."""
    key = Fingerprint(f), tuple(types), tuple(map(type, types))  # a dtype equals a Python class
    if match := _remembered.find(key, [f]):
        return match.value
    with compiling:
        with observed.recording([f]) as recording:
            in_kernel = _dtype_in_kernel(f, types)
        in_numpy = _dtype_in_numpy(f, types)
        return _remembered.add(key, recording.finish(), in_kernel if in_numpy is None else in_numpy).value


def _dtype_in_numpy(f: Function, types: Sequence[Any]) -> DType | None:
    """Tries `f` on arrays of two elements, on which a branch or a scalar function fails."""
    samples = [np.ones(2, type_) if isinstance(type_, np.dtype) else type_(1) for type_ in types]
    try:
        with np.errstate(all="ignore"), warnings.catch_warnings(action="ignore"):
            result = getattr(f, "py_func", f)(*samples)
    except Exception:
        return None
    is_elementwise = isinstance(result, np.ndarray) and result.shape == (2,)
    return result.dtype if is_elementwise and kind_of(result.dtype) in _KINDS else None


def _dtype_in_kernel(f: Function, types: Sequence[Any]) -> DType:
    from numba_ka.lowering.translate import result_dtype

    specs = [
        ArraySpec(type_, 0, "C", True, type_.alignment, True)
        if isinstance(type_, np.dtype)
        else ScalarSpec(np.dtype(type_), weak=type_ is not int)
        for type_ in types
    ]
    dtype = result_dtype(f, specs)
    floats = {type_ for type_ in types if isinstance(type_, np.dtype) and kind_of(type_) in "fc"}
    only = floats.pop() if len(floats) == 1 else dtype
    return only if is_storage(only) and of(only).computed.dtype == dtype else dtype
