"""A Python function as a handler of XLA's foreign function interface (`xla/ffi/api/c_api.h` in jaxlib)."""

from __future__ import annotations

import ctypes
from collections.abc import Callable
from ctypes import CFUNCTYPE, POINTER, Structure, byref, c_char_p, c_int, c_int64, c_size_t, c_void_p
from typing import Any

from numba_ka.frameworks import xla_entry
from numba_ka.native.loader import Library, keep_forever

# The addresses of the operands and of the results, the one string attribute, and the stream, if on a GPU.
Body = Callable[[list[int], list[int], bytes, int | None], None]

_MAJOR, _MINOR = 0, 3  # of the header that this follows
_METADATA_EXTENSION = 1
_UNKNOWN_ERROR = 2
_ENTRY = Library((xla_entry.__name__,), ("enter",), c_functions=xla_entry.C_FUNCTIONS)


def _structure(**fields: Any) -> Any:
    """Each begins with its size and a list of extensions."""
    members = [("struct_size", c_size_t), ("extensions", c_void_p), *fields.items()]
    return type("Structure", (Structure,), {"_fields_": members})


class _Span(Structure):
    _fields_ = (("data", c_void_p), ("size", c_size_t))


_Version = _structure(major=c_int, minor=c_int)
_Buffer = _structure(dtype=c_int, data=c_size_t)
_Buffers = _structure(size=c_int64, types=c_void_p, items=POINTER(POINTER(_Buffer)))
_Attributes = _structure(size=c_int64, types=c_void_p, names=c_void_p, items=POINTER(POINTER(_Span)))
_NewError = _structure(message=c_char_p, code=c_int)
_StreamQuery = _structure(context=c_void_p, stream=c_size_t)
_Function = CFUNCTYPE(c_void_p, c_void_p)  # from its arguments to an error or null
_Api = _structure(
    version=_Version, internal=c_void_p, new_error=_Function, others=c_void_p * 3, get_stream=_Function
)
_Frame = _structure(
    api=POINTER(_Api),
    context=c_void_p,
    stage=c_int,
    operands=_Buffers,
    results=_Buffers,
    attributes=_Attributes,
)


class _Metadata(Structure):
    _fields_ = (("struct_size", c_size_t), ("version", _Version), ("traits", ctypes.c_uint32))


class _Extension(Structure):
    _fields_ = (
        ("struct_size", c_size_t),
        ("type", c_int),
        ("next", c_void_p),
        ("metadata", POINTER(_Metadata)),
    )


def handler(body: Body, on_gpu: bool) -> Any:
    """A C function. XLA raises an error with the text of whatever `body` raises."""

    def handle(address: int) -> int | None:
        frame = _Frame.from_address(address)
        if frame.extensions and _answers_query(frame):
            return None
        try:
            stream = None
            if on_gpu:
                query = _StreamQuery(ctypes.sizeof(_StreamQuery), None, frame.context)
                if failure := frame.api[0].get_stream(byref(query)):
                    return failure
                stream = query.stream
            text = frame.attributes.items[0][0]
            body(_data(frame.operands), _data(frame.results), ctypes.string_at(text.data, text.size), stream)
        except BaseException as error:
            message = f"{type(error).__name__}: {error}".encode(errors="replace")
            return frame.api[0].new_error(
                byref(_NewError(ctypes.sizeof(_NewError), None, message, _UNKNOWN_ERROR))
            )
        return None

    @CFUNCTYPE(None, c_void_p, POINTER(c_void_p))
    def answer(frame: int, place: Any) -> None:
        place[0] = handle(frame)

    keep_forever(answer)
    return _Function(_ENTRY.load({"handle": ctypes.cast(answer, c_void_p).value or 0})["enter"])


def _answers_query(frame: Any) -> bool:
    """XLA first calls a handler only to ask for its version. It retires minor ones, though they only add."""
    extension = _Extension.from_address(frame.extensions)
    if extension.type != _METADATA_EXTENSION:
        return False
    metadata, minor = extension.metadata[0], frame.api[0].version.minor if frame.api else _MINOR
    metadata.version, metadata.traits = _Version(ctypes.sizeof(_Version), None, _MAJOR, minor), 0
    return True


def _data(buffers: Any) -> list[int]:
    return [buffer[0].data for buffer in buffers.items[: buffers.size]]
