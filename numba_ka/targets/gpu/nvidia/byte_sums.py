"""Sums over the four bytes of a word in one instruction: products, distances and squared distances."""

from __future__ import annotations

from collections import Counter, defaultdict
from typing import NamedTuple

from numba_ka.ir.checkpoints import ir_pass
from numba_ka.ir.edit import Builder, rewrite
from numba_ka.ir.model import Const, Function, Instr, Value, constant_of, defined_by
from numba_ka.ir.passes.simplify import remove_dead_code
from numba_ka.targets.gpu.nvidia.ops import ARITHMETIC

_BYTES = 4
_FEWEST_WEIGHTED = 3  # of a word's bytes, where constants multiply them


class _Word(NamedTuple):
    value: Value
    kind: str  # of its bytes: "s32" or "u32", as PTX has it


class _Group(NamedTuple):
    """The terms that one instruction can sum."""

    operation: str  # "product", "distance", "square", or "weighted" with one word
    words: tuple[_Word, ...]


class _Term(NamedTuple):
    group: _Group
    place: int
    weight: int = 1


@ir_pass
def sum_bytes(function: Function) -> None:
    """After `load_words` and `narrow_integers`. Sums wrap, so their order is free."""
    if not any(map(_byte, function.instructions())):
        return
    uses = function.use_counts()
    inner = {
        arg
        for block in function.blocks
        for sums in [{instr for instr in block.instrs if (instr.op, instr.type) == ("add", "i32")}]
        for instr in sums
        for arg in instr.args
        if arg in sums and uses[arg] == 1
    }

    def expand(instr: Instr, builder: Builder) -> Value | None:
        if (instr.op, instr.type) != ("add", "i32") or instr in inner:
            return None
        addends, pending = list[Value](), instr.args[::-1]
        while pending:
            if (value := pending.pop()) in inner and isinstance(value, Instr):
                pending += value.args[::-1]
            else:
                addends.append(value)
        return _sum(builder, addends)

    rewrite(function, expand)
    remove_dead_code(function)


def _sum(builder: Builder, addends: list[Value]) -> Value | None:
    groups, terms = defaultdict[_Group, list[_Term]](list), [_term(addend) for addend in addends]
    for term in filter(None, terms):
        groups[term.group].append(term)
    whole = {group: members for group, members in groups.items() if _fills_word(group, members)}
    if not whole:
        return None
    total: Value = Const("i32", 0)
    for addend, found in zip(addends, terms, strict=True):
        if found is None or found.group not in whole:
            total = builder.binary("add", addend, total)
    for group, members in whole.items():
        total = _add_group(builder, group, members, total)
    return total


def _fills_word(group: _Group, terms: list[_Term]) -> bool:
    counts = Counter(term.place for term in terms)
    if group.operation != "weighted":
        return len(counts) == len(terms) == _BYTES
    weights = [term.weight for term in terms]
    fits = max(weights) < (128 if min(weights) < 0 else 256) and min(weights) >= -128
    return fits and len(counts) == len(terms) >= _FEWEST_WEIGHTED


def _add_group(builder: Builder, group: _Group, terms: list[_Term], total: Value) -> Value:
    first, second = group.words[0], group.words[-1]
    if group.operation == "weighted":
        weights = sum((term.weight & 0xFF) << 8 * term.place for term in terms)
        second = _Word(Const("i32", weights), "s32" if any(term.weight < 0 for term in terms) else "u32")
    if group.operation == "distance":
        return builder.emit(
            ARITHMETIC, "i32", first.value, second.value, total, attr="vabsdiff4.u32.u32.u32.add"
        )
    if group.operation == "square":
        operands = first.value, second.value, Const("i32", 0)
        first = second = _Word(
            builder.emit(ARITHMETIC, "i32", *operands, attr="vabsdiff4.u32.u32.u32"), "u32"
        )
    return builder.emit(
        ARITHMETIC, "i32", first.value, second.value, total, attr=f"dp4a.{first.kind}.{second.kind}"
    )


def _term(value: Value) -> _Term | None:
    if byte := _byte(value):
        return _Term(_Group("weighted", (byte[0],)), byte[1])
    if (size := defined_by(value, "math")) and size.variant == "abs":
        return _of_pair("distance", defined_by(size.args[0], "sub"))
    if not (product := defined_by(value, "mul")):
        return None
    left, right = product.args
    if isinstance(right, Const) and (byte := _byte(left)):
        return _Term(_Group("weighted", (byte[0],)), byte[1], right.value)
    if left is right and (difference := defined_by(left, "sub")):
        return _of_pair("square", difference)
    return _of_pair("product", product)


def _of_pair(operation: str, step: Instr | None) -> _Term | None:
    one, other = map(_byte, step.args) if step else (None, None)
    if not (one and other) or one[1] != other[1]:
        return None
    is_unsigned = one[0].kind == other[0].kind == "u32"
    return (
        _Term(_Group(operation, (one[0], other[0])), one[1])
        if is_unsigned or operation == "product"
        else None
    )


def _byte(value: Value) -> tuple[_Word, int] | None:
    """The word from which a value is a widened byte, and that byte's place."""
    widened = defined_by(value, "zext", "sext")
    cut = widened and defined_by(widened.args[0], "trunc")
    if not (widened and cut and cut.type == "i8" and cut.args[0].type == "i32"):
        return None
    kind, shift = "s32" if widened.op == "sext" else "u32", defined_by(cut.args[0], "lshr")
    if shift and (bits := constant_of(shift.args[1])) in (8, 16, 24):
        return _Word(shift.args[0], kind), bits // 8
    return _Word(cut.args[0], kind), 0
