"""What a code object reads from outside itself."""

from __future__ import annotations

import dis
import hashlib
from functools import lru_cache
from types import CodeType
from typing import NamedTuple

_ATTRIBUTE_LOADS = ("LOAD_ATTR", "LOAD_METHOD")
_IGNORED = ("EXTENDED_ARG", "NOP", "CACHE")
_CODE_FIELDS = (
    *("co_code", "co_names", "co_varnames", "co_freevars", "co_cellvars", "co_exceptiontable", "co_flags"),
    *("co_argcount", "co_posonlyargcount", "co_kwonlyargcount"),
    *("co_qualname", "co_filename", "co_firstlineno", "co_linetable"),  # errors quote these
)


class Read(NamedTuple):
    """A global or closure variable and the attributes taken from it, as in `np.linalg.norm`."""

    from_closure: bool
    name: str
    attributes: tuple[str, ...]


class Summary(NamedTuple):
    """One function's code, with that of the functions nested in it."""

    digest: str
    reads: tuple[Read, ...]
    words: frozenset[str]  # every name and string, any of which may be used as an attribute
    imports: bool


def summarize(code: CodeType) -> Summary:
    return _summarize(id(code), code)  # code objects compare equal across files


@lru_cache(maxsize=512)
def _summarize(_identity: int, code: CodeType) -> Summary:
    reads: list[Read] = []
    words = {*code.co_names, *(constant for constant in code.co_consts if isinstance(constant, str))}
    imports = chained = False
    for instruction in dis.get_instructions(code):
        operation, name = instruction.opname, instruction.argval
        if operation in _IGNORED:
            chained = chained and not instruction.is_jump_target
        elif operation in _ATTRIBUTE_LOADS and chained and not instruction.is_jump_target:
            reads[-1] = reads[-1]._replace(attributes=(*reads[-1].attributes, name))
        else:
            from_closure = operation == "LOAD_DEREF" and name in code.co_freevars
            chained = from_closure or operation in ("LOAD_GLOBAL", "LOAD_NAME")
            if chained:
                reads.append(Read(from_closure, name, ()))
            imports = imports or operation == "IMPORT_NAME"

    for nested in code.co_consts:
        if isinstance(nested, CodeType):
            inner = summarize(nested)
            reads += [read for read in inner.reads if not read.from_closure or read.name in code.co_freevars]
            words |= inner.words
            imports = imports or inner.imports
    text = repr([_constant(code.co_consts), *(getattr(code, field) for field in _CODE_FIELDS)])
    digest = hashlib.sha256(text.encode()).hexdigest()
    return Summary(digest, tuple(dict.fromkeys(reads)), frozenset(words), imports)


def _constant(value: object) -> object:
    """A stand-in whose repr is the same in every process."""
    if isinstance(value, CodeType):
        return {"code": summarize(value).digest}
    if isinstance(value, tuple):
        return tuple(map(_constant, value))
    if isinstance(value, frozenset):
        return sorted(repr(_constant(member)) for member in value)
    return value
