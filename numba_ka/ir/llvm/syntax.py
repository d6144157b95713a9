"""Tokens, types and data layout of LLVM's text."""

from __future__ import annotations

import re
import struct
from typing import NamedTuple

from numba_ka.ir.model import BITS, byte_size

_TOKEN = re.compile(r'[%@c]?"[^"]*"|[%@!#]?[-+\w.$]+|<\{|\}>|\S')
_ESCAPE = re.compile(rb"\\([0-9A-Fa-f]{2}|\\)")


class UnknownSyntax(Exception):
    """The text holds something that the model cannot express."""


class Aggregate(NamedTuple):
    members: tuple[Type, ...]
    packed: bool = False


Type = str | Aggregate


def alignment_of(type: Type) -> int:
    if isinstance(type, str):
        return byte_size(type)
    return 1 if type.packed else max(map(alignment_of, set(type.members)), default=1)


def member_offsets(type: Aggregate) -> list[int]:
    """Where each member starts, and last the padded size."""
    offsets, position = [], 0
    for member in type.members:
        if not type.packed:
            position += -position % alignment_of(member)
        offsets.append(position)
        position += size_of(member)
    return [*offsets, position + -position % alignment_of(type)]


def size_of(type: Type) -> int:
    return byte_size(type) if isinstance(type, str) else member_offsets(type)[-1]


def unescape(quoted: str) -> bytes:
    body = quoted[quoted.index('"') + 1 : -1].encode()
    return _ESCAPE.sub(lambda match: b"\\" if match[1] == b"\\" else bytes([int(match[1], 16)]), body)


def read_float(token: str) -> float:
    if token.startswith("0x"):
        return float(struct.unpack(">d", bytes.fromhex(token[2:].rjust(16, "0")))[0])
    return float(token)


class Tokens:
    """A cursor over one line."""

    def __init__(self, line: str, named_types: dict[str, str]) -> None:
        self.items = [*_TOKEN.findall(line), ""]
        self.position = 0
        self.named_types = named_types

    def peek(self) -> str:
        return self.items[self.position]

    def take(self) -> str:
        self.position += 1
        return self.items[self.position - 1]

    def accept(self, token: str) -> bool:
        found = self.peek() == token
        self.position += found
        return found

    def expect(self, token: str) -> None:
        if not self.accept(token):
            raise UnknownSyntax(f"`{self.peek()}`")

    def take_words(self, words: frozenset[str]) -> list[str]:
        """Consume any run of these keywords, with their arguments."""
        found = []
        while self.peek() in words:
            found.append(self.take())
            if found[-1] == "align":
                self.take()
            elif found[-1] in _WORDS_WITH_ARGUMENTS:
                self.skip_parentheses()
        return found

    def skip_parentheses(self) -> None:
        depth = 0
        while token := self.take():
            depth += (token == "(") - (token == ")")
            if depth == 0:
                return

    def after(self, token: str) -> str | None:
        """The token that follows a later keyword, such as `align`."""
        if token not in self.items[self.position :]:
            return None
        return str(self.items[self.items.index(token, self.position) + 1])

    def type(self) -> Type:
        token = self.take()
        if token in BITS or token == "void":
            return token
        if token == "[":
            count = int(self.take())
            self.expect("x")
            element = self.type()
            self.expect("]")
            return Aggregate((element,) * count)
        if token in ("{", "<{"):
            members = []
            while not self.accept("}" if token == "{" else "}>"):
                members.append(self.type())
                self.accept(",")
            return Aggregate(tuple(members), packed=token == "<{")
        if token in self.named_types:
            return Tokens(self.named_types[token], self.named_types).type()
        raise UnknownSyntax(f"the type `{token}`")


_WORDS_WITH_ARGUMENTS = frozenset(
    {"dereferenceable", "dereferenceable_or_null", "captures", "range", "nofpclass", "initializes"}
)
ATTRIBUTES = _WORDS_WITH_ARGUMENTS | frozenset(
    {"align", "noundef", "nonnull", "noalias", "readonly", "writeonly", "readnone", "nofree", "returned"}
    | {"signext", "zeroext", "immarg", "fastcc", "ccc"}
)
FAST_MATH = frozenset({"fast", "nnan", "ninf", "nsz", "arcp", "contract", "afn", "reassoc"})
# Promises of no overflow are dropped: kernel integers wrap.
FLAGS = FAST_MATH | {"nsw", "nuw", "nusw", "exact", "disjoint", "nneg", "samesign", "inbounds", "volatile"}
