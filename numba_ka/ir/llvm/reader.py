"""Reads one inlined LLVM function into the model, splitting aggregates into scalars."""

from __future__ import annotations

import math
import operator
import re
import struct
from collections.abc import Callable, Iterator, Sequence
from functools import cache, reduce
from itertools import pairwise
from typing import Any

from numba_ka.errors import CompileError
from numba_ka.ir.edit import Builder
from numba_ka.ir.llvm import syntax
from numba_ka.ir.llvm.debug_info import DebugInfo
from numba_ka.ir.llvm.syntax import Aggregate, Tokens, Type, UnknownSyntax
from numba_ka.ir.model import (
    BITS,
    FLOATS,
    Attr,
    Block,
    Buffer,
    Const,
    Flags,
    Function,
    Instr,
    Param,
    Value,
    byte_size,
    constant_of,
    i64,
    unsigned,
    zero,
)
from numba_ka.ir.ops import CASTS, FLOAT_BINARY, INTEGER_BINARY, OPS
from numba_ka.ir.variants import INTEGER_MATH, MATH_FUNCTIONS
from numba_ka.specialization import Parameter

# A scalar, or a list of these for an aggregate.
Operand = Any

DEFINITION = re.compile(r'([%@]"[^"]*"|[%@!][-\w.$]+) = (.*)')
_LABEL = re.compile(r'("[^"]*"|[-\w.$]+):')
_HINTS = ("llvm.lifetime.", "llvm.assume", "llvm.experimental.noalias", "llvm.dbg.", "llvm.donothing")
_MATH_ALIASES = {
    "minnum": "fmin",
    "maxnum": "fmax",
    "fmuladd": "fma",
    "nearbyint": "rint",
    "roundeven": "rint",
}
_ATOMIC_REMEDY = "a raw atomic instruction; use ka.atomic"


def read_function(text: str, name: str, parameters: Sequence[Parameter]) -> Function:
    definitions: dict[str, str] = {}
    header, body, inside = "", [], False
    for line in text.split("\n"):
        if inside:
            inside = line != "}"
            body.append(line)
        elif line.startswith("define") and re.search(rf'@"?{name}"?\(', line):
            header, inside = line, True
        elif match := DEFINITION.match(line):
            definitions[match[1]] = match[2].removeprefix("type ")
    return Reader(definitions).read(header, body[:-1], parameters)


def scalars_of(operand: Operand) -> Iterator[Value]:
    if isinstance(operand, list):
        for member in operand:
            yield from scalars_of(member)
    else:
        yield operand


def build_operand(type: Type, make: Callable[[str, int], Value], offset: int = 0) -> Operand:
    """An operand of this type, from `make(scalar type, byte offset)`."""
    if isinstance(type, str):
        return make(type, offset)
    starts = syntax.member_offsets(type)
    return [
        build_operand(member, make, offset + start)
        for member, start in zip(type.members, starts, strict=False)
    ]


def _placed(type: Type, operand: Operand) -> list[tuple[int, Value]]:
    """Each scalar of an operand with its byte offset."""
    offsets = scalars_of(build_operand(type, lambda _, offset: i64(offset)))
    return list(zip(map(constant_of, offsets), scalars_of(operand), strict=True))


class Reader:
    def __init__(self, definitions: dict[str, str]) -> None:
        self.definitions = definitions
        self.debug_info = DebugInfo(definitions)
        self.values: dict[str, Operand] = {}
        self._tables: dict[tuple[bytes, int], Buffer] = {}  # each call of a helper brings its own copy
        self.blocks: dict[str, Block] = {}
        self.phis: list[tuple[Operand, Type, Tokens]] = []
        self.prologue = Builder([])  # constant expressions, which go to the top of the entry block
        self.builder = self.prologue

    def read(self, header: str, body: list[str], parameters: Sequence[Parameter]) -> Function:
        params = [Param(parameter) for parameter in parameters]
        names = [token for token in Tokens(header, {}).items if token.startswith("%")]
        self.values.update(zip(names, params, strict=True))
        # An entry block without a label takes the first number that no parameter has.
        label = f"%{sum(name[1:].isdigit() for name in names)}"
        lines: dict[str, list[Tokens]] = {}
        for line in body:
            if match := _LABEL.match(line):
                label = "%" + match[1]
            elif line.strip() and not line.lstrip().startswith(("#dbg", ";")):
                lines.setdefault(label, []).append(Tokens(line, self.definitions))
        self.blocks = {label: Block() for label in self._definitions_first(lines)}
        for label, block in self.blocks.items():
            for tokens in lines[label]:
                self.builder = Builder(block.instrs, self.debug_info.location(tokens.after("!dbg")))
                self._guarded(self._instruction, tokens)
        for phi, type, tokens in self.phis:
            self._guarded(self._fill_phi, phi, type, tokens)
        function = Function(params, list(self.blocks.values()))
        function.blocks[0].instrs[:0] = self.prologue.instrs
        return function

    def _guarded(self, step: Callable[..., None], *args: Any) -> None:
        try:
            step(*args)
        except UnknownSyntax as error:
            raise CompileError(
                f"This line compiles to something that kernels cannot use: {error}. "
                "Write it with scalar arithmetic, `math` and the `ka` intrinsics.",
                location=self.builder.location,
            ) from None

    @staticmethod
    def _definitions_first(lines: dict[str, list[Tokens]]) -> list[str]:
        """Reachable labels, each after one of its predecessors and so after all that dominate it."""
        order = [next(iter(lines))]
        seen = set(order)
        for label in order:
            items = lines[label][-1].items
            for keyword, target in pairwise(items):
                if keyword == "label" and target not in seen:
                    seen.add(target)
                    order.append(target)
        return order

    # Operands

    def _operand(self, type: Type, tokens: Tokens) -> Operand:
        tokens.take_words(syntax.ATTRIBUTES)
        token = tokens.take()
        if token in self.values:
            return self.values[token]
        if token in ("undef", "poison", "zeroinitializer", "null"):
            return build_operand(type, lambda scalar, _: zero(scalar))
        if token.startswith("@"):
            return self._table(token)
        if token.startswith('c"'):
            return [Const("i8", byte) for byte in syntax.unescape(token)]
        if isinstance(type, Aggregate):
            members = [self._typed(tokens) for _ in type.members]
            tokens.take()
            return members
        if token == "getelementptr":
            tokens.take_words(syntax.FLAGS)
            tokens.expect("(")
            address = self._address(tokens, self.prologue)
            tokens.expect(")")
            return address
        try:
            if type in FLOATS:
                return Const(type, syntax.read_float(token))
            return Const(type, int({"true": "1", "false": "0"}.get(token, token)))
        except ValueError:
            raise UnknownSyntax(f"`{token}`") from None

    def _typed(self, tokens: Tokens) -> Operand:
        operand = self._operand(tokens.type(), tokens)
        tokens.accept(",")
        return operand

    def _table(self, name: str) -> Buffer:
        tokens = Tokens(self.definitions.get(name, ""), self.definitions)
        if "constant" not in tokens.items or "external" in tokens.items:
            raise UnknownSyntax(f"the host symbol `{name[1:]}`")
        tokens.position = tokens.items.index("constant") + 1
        type = tokens.type()
        data = bytearray(syntax.size_of(type))
        for offset, value in _placed(type, self._operand(type, tokens)):
            if not isinstance(value, Const):
                raise UnknownSyntax("a table of host addresses")
            size = byte_size(value.type)
            if value.type in FLOATS:
                data[offset : offset + size] = struct.pack("<f" if size == 4 else "<d", value.value)
            else:
                data[offset : offset + size] = unsigned(value.value, value.type).to_bytes(size, "little")
        table = Buffer("constant", len(data), max(int(tokens.after("align") or 1), 8), data=bytes(data))
        self.values[name] = table = self._tables.setdefault((table.data, table.alignment), table)
        return table

    def _address(self, tokens: Tokens, builder: Builder) -> Value:
        type: Type = tokens.type()
        tokens.expect(",")
        address = self._typed(tokens)
        outermost = True
        while tokens.peek() in BITS:
            index = self._typed(tokens)
            if not outermost:
                assert isinstance(type, Aggregate)
                if len(set(type.members)) > 1:
                    start = i64(syntax.member_offsets(type)[index.value])
                    address, type = builder.emit("ptradd", "ptr", address, start), type.members[index.value]
                    continue
                type = type.members[0] if type.members else "i8"
            offset = builder.binary("mul", builder.resize(index, "i64"), syntax.size_of(type))
            address, outermost = builder.emit("ptradd", "ptr", address, offset), False
        return address

    # Instructions

    def _instruction(self, tokens: Tokens) -> None:
        name = tokens.take() if tokens.items[1] == "=" else None
        tokens.accept("=")
        tokens.take_words(frozenset({"tail", "musttail", "notail"}))
        op = tokens.take()
        flags = [flag for flag in tokens.take_words(syntax.FLAGS) if flag in syntax.FAST_MATH]
        if op in INTEGER_BINARY or op in FLOAT_BINARY or op == "frem":
            result = self._binary(op, tokens)
        elif op in CASTS:
            source = self._typed(tokens)
            tokens.expect("to")
            result = self.builder.emit(op, str(tokens.type()), source)
        elif op in ("icmp", "fcmp"):
            predicate = tokens.take()
            result = self._binary(op, tokens)
            result.type, result.attr = "i1", predicate
        elif reader := getattr(self, f"_read_{op}", None):
            result = reader(tokens)
        else:
            raise UnknownSyntax(_ATOMIC_REMEDY if op in ("atomicrmw", "cmpxchg", "fence") else f"`{op}`")
        if flags and isinstance(result, Instr):
            result.flags = _fast_math(tuple(flags)) & OPS[result.op].flags
        if name is not None:
            self.values[name] = result

    def _binary(self, op: str, tokens: Tokens) -> Instr:
        left = self._typed(tokens)
        right = self._operand(left.type, tokens)
        return (
            self.builder.math("fmod", left, right) if op == "frem" else self.builder.binary(op, left, right)
        )

    def _read_fneg(self, tokens: Tokens) -> Operand:
        value = self._typed(tokens)
        return self.builder.emit("fneg", value.type, value)

    def _read_freeze(self, tokens: Tokens) -> Operand:
        type = tokens.type()
        values = scalars_of(self._operand(type, tokens))
        return build_operand(type, lambda scalar, _: self.builder.emit("freeze", scalar, next(values)))

    def _read_select(self, tokens: Tokens) -> Operand:
        condition, type = self._typed(tokens), tokens.type()
        first = scalars_of(self._operand(type, tokens))
        tokens.expect(",")
        second = scalars_of(self._typed(tokens))
        return build_operand(type, lambda *_: self.builder.select(condition, next(first), next(second)))

    def _read_phi(self, tokens: Tokens) -> Operand:
        type = tokens.type()
        phi = build_operand(type, lambda scalar, _: self.builder.emit("phi", scalar))
        self.phis.append((phi, type, tokens))
        return phi

    def _fill_phi(self, phi: Operand, type: Type, tokens: Tokens) -> None:
        while tokens.accept("["):
            operand = self._operand(type, tokens)
            tokens.expect(",")
            source = self.blocks.get(tokens.take())
            tokens.expect("]")
            tokens.accept(",")
            for member, value in zip(scalars_of(phi), scalars_of(operand), strict=True):
                assert isinstance(member, Instr)
                if source is not None and source not in member.blocks:
                    member.args.append(value)
                    member.blocks.append(source)

    @staticmethod
    def _member_path(tokens: Tokens) -> list[int]:
        path = []
        while tokens.peek().isdigit():
            path.append(int(tokens.take()))
            tokens.accept(",")
        return path

    def _read_extractvalue(self, tokens: Tokens) -> Operand:
        operand = self._typed(tokens)
        for index in self._member_path(tokens):
            operand = operand[index]
        return operand

    def _read_insertvalue(self, tokens: Tokens) -> Operand:
        result, member = list(self._typed(tokens)), self._typed(tokens)
        *outer, last = self._member_path(tokens)
        inner = result
        for index in outer:
            inner[index] = list(inner[index])
            inner = inner[index]
        inner[last] = member
        return result

    def _read_getelementptr(self, tokens: Tokens) -> Operand:
        return self._address(tokens, self.builder)

    def _read_alloca(self, tokens: Tokens) -> Operand:
        size = syntax.size_of(tokens.type())
        if tokens.accept(",") and tokens.peek() in BITS:
            count = self._typed(tokens)
            if not isinstance(count, Const):
                raise UnknownSyntax("stack memory of a run-time size")
            size *= count.value
        return Buffer("private", size, int(tokens.after("align") or 8))

    def _access(
        self, op: str, type: str, pointer: Value, offset: int, alignment: int, *value: Value
    ) -> Instr:
        address = self.builder.emit("ptradd", "ptr", pointer, i64(offset)) if offset else pointer
        return self.builder.emit(op, type, address, *value, attr=math.gcd(alignment, offset))

    def _read_load(self, tokens: Tokens) -> Operand:
        if tokens.peek() == "atomic":
            raise UnknownSyntax(_ATOMIC_REMEDY)
        type = tokens.type()
        tokens.expect(",")
        pointer, alignment = self._typed(tokens), int(tokens.after("align") or 1)
        return build_operand(
            type, lambda scalar, offset: self._access("load", scalar, pointer, offset, alignment)
        )

    def _read_store(self, tokens: Tokens) -> None:
        if tokens.peek() == "atomic":
            raise UnknownSyntax(_ATOMIC_REMEDY)
        type = tokens.type()
        operand = self._operand(type, tokens)
        tokens.expect(",")
        pointer, alignment = self._typed(tokens), int(tokens.after("align") or 1)
        for offset, value in _placed(type, operand):
            self._access("store", "void", pointer, offset, alignment, value)

    def _read_br(self, tokens: Tokens) -> None:
        if tokens.accept("label"):
            self.builder.jump(self.blocks[tokens.take()])
            return
        condition = self._typed(tokens)
        _, if_true, _, _, if_false = (tokens.take() for _ in range(5))
        if if_true == if_false:
            self.builder.jump(self.blocks[if_true])
        else:
            self.builder.branch(condition, self.blocks[if_true], self.blocks[if_false])

    def _read_ret(self, tokens: Tokens) -> None:
        self.builder.emit("ret", "void")

    _read_unreachable = _read_ret

    def _read_call(self, tokens: Tokens) -> Operand:
        tokens.take_words(syntax.ATTRIBUTES)
        type = tokens.type()
        if tokens.peek() == "(":
            tokens.skip_parentheses()
        callee = tokens.take()
        if not callee.startswith("@"):
            raise UnknownSyntax("a call through a function pointer")
        callee = callee[1:].strip('"')
        if callee.startswith(_HINTS):
            return None
        tokens.expect("(")
        args = []
        while not tokens.accept(")"):
            args.append(self._typed(tokens))
        if callee.startswith(("llvm.memcpy", "llvm.memmove", "llvm.memset")):
            return self._copy_bytes(*args[:3])
        if callee.startswith("llvm.expect"):
            return args[0]
        op, variant = _identify(callee)
        if op == "math" and variant in INTEGER_MATH:
            args = [arg for arg in args if arg.type == type]  # without the flag that allows poison
        if isinstance(type, Aggregate):
            return self.builder.emit_several(op, list(map(str, type.members)), *args, attr=variant)
        return self.builder.emit(op, type, *args, attr=variant)

    def _copy_bytes(self, target: Value, source: Value, size: Value) -> None:
        if not isinstance(size, Const) or (source.type != "ptr" and not isinstance(source, Const)):
            raise UnknownSyntax("a block copy of a run-time size")
        step = math.gcd(size.value, 8)
        type, offsets = f"i{8 * step}", range(0, size.value, step)
        pieces: list[Value]
        if isinstance(source, Const):
            pieces = [Const(type, unsigned(source.value, "i8") * 0x0101010101010101)] * len(offsets)
        else:
            pieces = [self._access("load", type, source, offset, 1) for offset in offsets]
        for offset, piece in zip(offsets, pieces, strict=True):
            self._access("store", "void", target, offset, 1, piece)


@cache
def _fast_math(words: tuple[str, ...]) -> Flags:
    """Without `nnan` and `ninf`: a kernel keeps its nans and infinities."""
    allowed = (flag for flag in Flags.FAST_MATH if str(flag) in words or "fast" in words)
    return reduce(operator.or_, allowed, Flags.NONE)


def _identify(callee: str) -> tuple[str, Attr]:
    """The op and variant that a called symbol stands for."""
    prefix, _, rest = callee.partition(".")
    name, *suffixes = rest.split(".")
    if prefix == "ka" and name in OPS:
        variant = suffixes[0] if suffixes and suffixes[0] not in BITS else None
        return name, int(variant) if variant and variant.isdigit() else variant
    candidates = [_MATH_ALIASES.get(name, name)] if prefix == "llvm" else [callee, callee.removesuffix("f")]
    for candidate in candidates:
        if candidate in MATH_FUNCTIONS:
            return "math", candidate
    if callee.startswith("NRT_"):
        raise UnknownSyntax("a heap allocation; use ka.private, ka.shared or an argument")
    raise UnknownSyntax(f"a call to the host function `{callee}`")
