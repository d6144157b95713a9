"""Where paths with different small arrays join, joins their elements instead, which can be registers."""

from __future__ import annotations

import itertools

from numba_ka.errors import CompileError
from numba_ka.ir.analysis.stand_ins import StandIns
from numba_ka.ir.checkpoints import ir_pass
from numba_ka.ir.edit import Builder, Cursor, funnel, rewrite
from numba_ka.ir.model import Block, Const, Function, Instr, Value, byte_size, constant_of, defined_by, i64
from numba_ka.ir.passes.simplify import simplify
from numba_ka.specialization import Specialization

_WIDEST_SPAN = 2048  # bytes


@ir_pass
def resolve_joins(function: Function, specialization: Specialization) -> None:
    """Removes each `joined` and `converted`. Where a copy could be noticed, the pointers join."""
    if not function.uses("joined", "converted"):
        return
    _forward_trivial_joins(function)
    stand_ins = StandIns(function, specialization)
    chosen: dict[Value, list[Instr]] = {}
    forwarded: dict[Value, Value] = {}
    for instr in function.instructions():
        if instr.op == "converted":
            _check_conversion(instr, stand_ins)
            forwarded[instr] = instr.args[0]
        elif instr.op == "joined" and _can_split(instr, stand_ins):
            chosen.setdefault(instr.args[0], []).append(instr)
        elif instr.op == "joined":
            forwarded[instr] = instr.args[0]
    _split(function, chosen, forwarded, stand_ins)
    simplify(function)


def _check_conversion(conversion: Instr, stand_ins: StandIns) -> None:
    if not stand_ins.is_safe(conversion, conversion.args[1], conversion):
        raise CompileError(
            "arrays of different dtypes meet in one variable here, so one must be converted, but it also has "
            "another name and is written later. Give them one dtype, with `dtype=` or `.astype()`.",
            location=conversion.location,
        )


def _forward_trivial_joins(function: Function) -> None:
    """An array that a loop only updates in place comes round as itself."""
    while True:
        same: dict[Value, Value] = {}
        for instr in function.instructions():
            if instr.op == "joined" and not defined_by(instr.args[0], "phi", "select"):
                same[instr] = instr.args[0]
            elif instr.op == "phi" and instr.type == "ptr":
                others = {arg for arg in instr.args if _unmarked(arg) is not instr}
                same |= {instr: others.pop()} if len(others) == 1 else {}
        if not same:
            return
        function.replace(same)


def _unmarked(pointer: Value) -> Value:
    mark = defined_by(pointer, "joined")
    return mark.args[0] if mark else pointer


def _offsets(join: Instr) -> list[int]:
    """Of its elements, in bytes. There are none if they are not constant, as on a path with no array."""
    numbers = [constant_of(arg) for arg in join.args[3:]]
    if None in numbers:
        return []
    steps = (
        [stride * n for n in range(extent)]
        for extent, stride in zip(numbers[::2], numbers[1::2], strict=True)
    )
    return sorted(set(map(sum, itertools.product(*steps))))


def _can_split(join: Instr, stand_ins: StandIns) -> bool:
    choice, offsets = join.args[0], _offsets(join)
    assert isinstance(choice, Instr)
    if not offsets or offsets[-1] - offsets[0] > _WIDEST_SPAN or not stand_ins.lifetimes.sites(choice):
        return False
    return stand_ins.is_safe(join, choice, choice)


def _split(
    function: Function,
    chosen: dict[Value, list[Instr]],
    replacements: dict[Value, Value],
    stand_ins: StandIns,
) -> None:
    """`chosen` has the joins of each phi or select."""
    for choice, joins in chosen.items():
        if isinstance(choice, Instr) and choice.op == "phi":
            block = stand_ins.lifetimes.place[choice][0]
            for source in [source for source in choice.blocks if len(source.successors) > 1]:
                funnel(function, [source], block)  # so that an array is read only on the way here
            replacements |= {join: _split_phi(join, choice, block) for join in joins}

    def expand(instr: Instr, cursor: Cursor) -> None:
        for join in chosen.get(instr, ()) if instr.op == "select" else ():
            is_private = stand_ins.lifetimes.sites(instr) == stand_ins.lifetimes.points_to.of(instr)
            replacements[join] = _gathered(cursor, join, _selected(cursor, join, instr, is_private))

    rewrite(function, expand)
    function.replace(replacements)


def _split_phi(join: Instr, phi: Instr, block: Block) -> Value:
    columns = []
    for pointer, source in zip(phi.args, phi.blocks, strict=True):
        loads: list[Instr] = []
        columns.append(_elements(Builder(loads, join.location), join, pointer))
        source.instrs[-1:-1] = loads
    phis = [
        Instr("phi", row[0].type, row, None, phi.location, phi.blocks) for row in zip(*columns, strict=True)
    ]
    stores: list[Instr] = []
    copy = _gathered(Builder(stores, join.location), join, list(phis))
    count = len(block.phis)
    block.instrs[count:count] = [*phis, *stores]
    return copy


def _selected(cursor: Cursor, join: Instr, pointer: Value, is_private: bool) -> list[Value]:
    """Only a private array may be read where it is not the one chosen."""
    choice = defined_by(pointer, "select")
    if choice is None:
        return _elements(cursor, join, pointer)
    condition, *arms = choice.args
    if is_private:
        pairs = zip(*(_selected(cursor, join, arm, is_private) for arm in arms), strict=True)
        return [cursor.select(condition, *pair) for pair in pairs]
    starts, after = [cursor.new_block(), cursor.new_block()], cursor.new_block()
    cursor.branch(condition, *starts)
    columns = {}
    for start, arm in zip(starts, arms, strict=True):
        cursor.move_to(start)
        values = _selected(cursor, join, arm, is_private)
        columns[cursor.block] = values
        cursor.jump(after)
    cursor.move_to(after)
    return [cursor.phi(dict(zip(columns, row, strict=True))) for row in zip(*columns.values(), strict=True)]


def _elements(builder: Builder, join: Instr, pointer: Value) -> list[Value]:
    type_, alignment = join.args[1].type, constant_of(join.args[2])
    places = (builder.emit("ptradd", "ptr", pointer, i64(offset)) for offset in _offsets(join))
    return [builder.emit("load", type_, place, attr=alignment) for place in places]


def _gathered(builder: Builder, join: Instr, values: list[Value]) -> Value:
    """A fresh array with these elements at the same offsets."""
    offsets, size = _offsets(join), byte_size(join.args[1].type)
    below = offsets[0] // 16 * -16  # which keeps the alignment
    start = builder.emit("fresh", "ptr", i64(16), i64(1), i64(below + offsets[-1] + size))
    for offset, value in zip(offsets, values, strict=True):
        place = builder.emit("ptradd", "ptr", start, i64(below + offset))
        builder.emit("store", "void", place, value, attr=constant_of(join.args[2]))
    return builder.emit("ptradd", "ptr", start, Const("i64", below))
