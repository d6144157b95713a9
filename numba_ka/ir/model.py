"""Values, instructions, blocks and functions. `ops` says what each instruction means."""

from __future__ import annotations

import struct
from collections import Counter, defaultdict
from collections.abc import Callable, Container, Hashable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from enum import Flag, auto
from typing import Any, Generic, Literal, NamedTuple, TypeVar

from numba_ka.source import Location
from numba_ka.specialization import Parameter

BITS = {"i1": 1, "i8": 8, "i16": 16, "i32": 32, "i64": 64, "float": 32, "double": 64, "ptr": 64}
INTEGERS = frozenset({"i1", "i8", "i16", "i32", "i64"})
FLOATS = frozenset({"float", "double"})


class Flags(Flag):
    """What an instruction may assume or do, with LLVM's names and meanings."""

    NONE = 0
    NUW = auto()
    NSW = auto()
    AFN = auto()
    ARCP = auto()
    CONTRACT = auto()
    NSZ = auto()
    REASSOC = auto()
    NO_WRAP = NUW | NSW
    FAST_MATH = AFN | ARCP | CONTRACT | NSZ | REASSOC

    def __str__(self) -> str:
        return " ".join(str(flag.name).lower() for flag in self)


def several(*types: str) -> str:
    """The type of an instruction with several results, each of which a `result` reads."""
    return "{" + ",".join(types) + "}"


def result_types(type: str) -> tuple[str, ...]:
    return () if type == "void" else tuple(type.strip("{}").split(","))


def byte_size(type: str) -> int:
    return (BITS[type] + 7) // 8


def wrap(value: int, type: str) -> int:
    """The canonical form of an integer: signed, but 0 or 1 for i1."""
    if type == "i1":
        return value & 1
    half = 1 << (BITS[type] - 1)
    return ((value + half) & (2 * half - 1)) - half


def unsigned(value: int, type: str) -> int:
    return value & ((1 << BITS[type]) - 1)


class Value:
    __slots__ = ("type",)
    type: str


class Const(Value):
    """An integer, a float or the null pointer. Equal constants compare and hash alike."""

    __slots__ = ("_key", "value")

    def __init__(self, type: str, value: Any) -> None:
        self.type = type
        self.value: Any = wrap(value, type) if type in INTEGERS else value
        self._key = (type, struct.pack("d", value) if type in FLOATS else self.value)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Const) and self._key == other._key

    def __hash__(self) -> int:
        return hash(self._key)

    def __repr__(self) -> str:
        return f"{self.type} {self.value}"


TRUE, FALSE = Const("i1", 1), Const("i1", 0)


def i64(value: int) -> Const:
    return Const("i64", value)


def zero(type: str) -> Const:
    return Const(type, 0.0 if type in FLOATS else 0)


def constant_of(value: Value) -> Any:
    """The number that a value is, or None."""
    return value.value if isinstance(value, Const) else None


class Param(Value):
    __slots__ = ("parameter",)

    def __init__(self, parameter: Parameter) -> None:
        self.type = parameter.type
        self.parameter = parameter


@dataclass(eq=False)
class Buffer(Value):
    """The address of memory that the kernel declares. `location` is empty for the compiler's own."""

    space: Literal["shared", "private", "constant"]
    size: int
    alignment: int
    location: Location = ()
    shape: tuple[int, ...] = ()
    data: bytes = b""
    type: str = "ptr"


@dataclass(eq=False)
class Slot:
    """Storage for values that live across a cut: one word a group if uniform, else one an item."""

    type: str
    uniform: bool = False
    interval: tuple[int, int] | None = None
    roots: frozenset[Value] = frozenset()  # of a pointer
    locations: list[Location] = field(default_factory=list)


class Reduction(NamedTuple):
    operation: str
    type: str
    barrier: Location


Attr = str | int | Slot | Reduction | None
_Kind = TypeVar("_Kind")


class _AttrOf(Generic[_Kind]):
    """An instruction's `attr`, where its op is known to give it this class."""

    def __init__(self, kind: type[_Kind]) -> None:
        self.kind = kind

    def __get__(self, instr: Instr, owner: object) -> _Kind:
        assert isinstance(instr.attr, self.kind), instr
        return instr.attr


class Instr(Value):
    """`blocks` holds a branch's targets, or the predecessors that a phi's operands come from."""

    __slots__ = ("args", "attr", "blocks", "flags", "location", "op")

    variant = predicate = callee = _AttrOf(str)
    axis = alignment = site = number = _AttrOf(int)
    slot = _AttrOf(Slot)
    reduction = _AttrOf(Reduction)

    def __init__(
        self,
        op: str,
        type: str,
        args: Iterable[Value] = (),
        attr: Attr = None,
        location: Location = (),
        blocks: Iterable[Block] = (),
        flags: Flags = Flags.NONE,
    ) -> None:
        self.op, self.type, self.args, self.attr = op, type, list(args), attr
        self.location, self.blocks, self.flags = location, list(blocks), flags

    def copy(self) -> Instr:
        return Instr(self.op, self.type, self.args, self.attr, self.location, self.blocks, self.flags)

    @property
    def operation(self) -> str:
        """The op, or for `math` the function."""
        return self.variant if self.op == "math" else self.op

    def incoming(self, block: Block) -> Value:
        return self.args[self.blocks.index(block)]

    def __repr__(self) -> str:
        return f"<{self.op} {self.type}{'' if self.attr is None else f' {self.attr}'}>"


def defined_by(value: Value, *ops: str) -> Instr | None:
    """The value as an instruction, if it is one of these."""
    return value if isinstance(value, Instr) and value.op in ops else None


def operands_first(
    value: Value, done: Container[Value], descend: Callable[[Instr], bool] = lambda instr: True
) -> list[Instr]:
    """The instructions behind a value that are not `done`, each after its operands. It never recurses."""
    order: dict[Instr, None] = {}
    entered: set[Instr] = set()
    pending = [(value, False)]
    while pending:
        value, leaving = pending.pop()
        if not isinstance(value, Instr) or value in done:
            continue
        if leaving:
            order[value] = None
        elif value not in entered:
            entered.add(value)
            pending.append((value, True))
            pending += [(arg, False) for arg in reversed(value.args)] if descend(value) else []
    return list(order)


@dataclass(eq=False, repr=False)
class Block:
    """Phis first; `br` or `ret` last."""

    instrs: list[Instr] = field(default_factory=list)

    @property
    def terminator(self) -> Instr:
        return self.instrs[-1]

    @property
    def successors(self) -> list[Block]:
        return self.instrs[-1].blocks

    @property
    def phis(self) -> list[Instr]:
        count = 0
        while self.instrs[count].op == "phi":
            count += 1
        return self.instrs[:count]


@dataclass(eq=False, repr=False)
class Function:
    """The first block is the entry, and has no predecessor."""

    params: list[Param]
    blocks: list[Block]
    name: str = ""
    # What costly analyses have found, under a `fingerprint`. Copies share it.
    solved: dict[Hashable, Any] = field(default_factory=dict)

    def instructions(self) -> Iterator[Instr]:
        for block in self.blocks:
            yield from block.instrs

    def use_counts(self) -> Counter[Value]:
        return Counter(arg for instr in self.instructions() for arg in instr.args)

    def users(self) -> dict[Value, list[Instr]]:
        """Empty for a value that has none."""
        found: dict[Value, list[Instr]] = defaultdict(list)
        for instr in self.instructions():
            for arg in instr.args:
                found[arg].append(instr)
        return found

    def uses(self, *ops: str) -> bool:
        return any(instr.op in ops for instr in self.instructions())

    def buffers(self, space: str | None = None) -> list[Buffer]:
        found = {arg: None for instr in self.instructions() for arg in instr.args if isinstance(arg, Buffer)}
        return [buffer for buffer in found if space in (None, buffer.space)]

    def param(self, parameter: Parameter) -> Param:
        """The value of a parameter, which is added if the function lacks it."""
        for param in self.params:
            if param.parameter == parameter:
                return param
        self.params.append(Param(parameter))
        return self.params[-1]

    def replace(self, replacements: Mapping[Value, Value]) -> None:
        """Redirect every use, following chains. The replaced instructions are dropped."""
        if not replacements:
            return
        for block in self.blocks:
            block.instrs = [instr for instr in block.instrs if instr not in replacements]
            for instr in block.instrs:
                instr.args = [resolve(arg, replacements) for arg in instr.args]

    def copy(self) -> Function:
        """New blocks and instructions over the same parameters and buffers."""
        blocks = {block: Block() for block in self.blocks}
        values: dict[Value, Instr] = {instr: instr.copy() for instr in self.instructions()}
        for block, twin in blocks.items():
            twin.instrs = [values[instr] for instr in block.instrs]
        for instr in values.values():
            instr.args = [values.get(arg, arg) for arg in instr.args]
            instr.blocks = [blocks[block] for block in instr.blocks]
        return Function(list(self.params), list(blocks.values()), self.name, self.solved)


def resolve(value: Value, replacements: Mapping[Value, Value]) -> Value:
    while value in replacements:
        value = replacements[value]
    return value
