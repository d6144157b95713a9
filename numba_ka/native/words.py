"""The vocabulary of native code, in which every value is a signed 64-bit word.

`x[i]` is the word at address `x + 8 * i`, and `x.field` is a field of a `Record` at address `x`. Upper-case
globals are constants. `//` and `%` are for non-negative operands, and `>>` shifts in zeros.
"""

from __future__ import annotations

import ctypes
from typing import Any

Word = Any


class Record(ctypes.Structure):
    """A layout that Python and native code share: one word a field. Field names are unique among records."""

    @property
    def address(self) -> int:
        return ctypes.addressof(self)


def fields(*names: str) -> list[tuple[str, Any]]:
    return [(name, ctypes.c_int64) for name in names]


# Never called: `intrinsics` knows them by name. A `place` is written `x.field` or `x[i]`.
stack: Any = None  # (count) -> the address of that many words, until the function returns
load_int: Any = None  # (address) -> a C int
bit_length: Any = None  # (x)
narrow: Any = None  # (the bits of a double) -> the bits of the nearest float
call_int: Any = None  # (function, *arguments) -> the C int that it returns
call_word: Any = None  # (function, *arguments) -> the word that it returns
pause: Any = None  # (): tells the processor that this is a spin loop
float_mode: Any = None  # () -> how this thread's floating-point controls differ from the standard ones
set_float_mode: Any = None  # (such a difference)
atomic_load: Any = None  # (place); all atomics are sequentially consistent
atomic_add: Any = None  # (place, x) -> the old value
atomic_exchange: Any = None  # (place, x) -> the old value
atomic_replace: Any = None  # (place, old, new) -> whether it held `old`
c: Any = None  # c.name(...) calls one of its library's C functions, by default these

# The result, then the parameters: a word, a C int, an unsigned long (32 bits on Windows), or void.
C_FUNCTIONS = {
    "malloc": "ww",
    "free": "vw",
    "clock_gettime": "iiw",
    "sched_yield": "i",
    "QueryPerformanceCounter": "iw",
    "QueryPerformanceFrequency": "iw",
    "SwitchToThread": "i",
    "Py_IncRef": "vw",
    "Py_DecRef": "vw",
    "PyBool_FromLong": "ww",
    "PyContextVar_Get": "iwww",
    "PyErr_CheckSignals": "i",
    "PyErr_Clear": "v",
    "PyErr_Fetch": "vwww",
    "PyErr_NoMemory": "w",
    "PyErr_Occurred": "w",
    "PyErr_Restore": "vwww",
    "PyEval_RestoreThread": "vw",
    "PyEval_SaveThread": "w",
    "PyGILState_Check": "i",
    "PyGILState_Ensure": "i",
    "PyGILState_GetThisThreadState": "w",
    "PyGILState_Release": "vi",
    "PyLong_AsLongLong": "ww",
    "PyLong_AsLongLongAndOverflow": "www",
    "PyLong_FromLongLong": "ww",
    "PyObject_CallOneArg": "www",
    "PyObject_RichCompareBool": "iwwi",
    "PyObject_Vectorcall": "wwwww",
    "PySequence_Tuple": "ww",
    "PyThread_acquire_lock_timed": "iwwi",
    "PyThread_get_thread_ident": "l",
    "PyThread_get_thread_native_id": "l",
    "PyThread_release_lock": "vw",
    "PyType_GetFlags": "lw",
}
