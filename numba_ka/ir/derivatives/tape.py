"""Gives the reverse sweep's stack a place: a private array if it is surely short, or else the launch's tape.

The tape serves a batch of groups at a time. A group that outgrows its share changes no derivative, and
says how much it needs, so that the host can run it again.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Mapping

from numba_ka.errors import format_location
from numba_ka.ir.checkpoints import ir_pass
from numba_ka.ir.derivatives.pruning import Taped
from numba_ka.ir.derivatives.shadows import rank_and_count
from numba_ka.ir.edit import Builder, Cursor, rewrite
from numba_ka.ir.model import (
    BITS,
    FALSE,
    TRUE,
    Block,
    Buffer,
    Const,
    Function,
    Instr,
    Param,
    Slot,
    Value,
    i64,
)
from numba_ka.ir.passes.declarations import expand_global_ids, geometry
from numba_ka.ir.passes.mem2reg import promote_variables
from numba_ka.source import Location
from numba_ka.specialization import SMALL_LIMIT, TAPE_ARGUMENTS, Parameter, Specialization

_MOST_PRIVATE_BYTES = 1024
_MOST_WORDS = 2**31 - 1  # that a group can ask for. It is beyond the limit in any case


@ir_pass
def place_tape(
    function: Function, specialization: Specialization, taped: Mapping[int, Taped], remarks: list[str]
) -> int:
    """Gives the bytes in a word of the launch's tape, or 0 if it needs none."""
    pops = [instr for instr in function.instructions() if instr.op == "pop"]
    word = 8 if any(pop.type == "double" for pop in pops) else 4
    bound = sum(taped[pop.number].runs * _words(pop.type, word) for pop in pops) * word
    frames = Counter[Location]()
    for pop in pops:
        frames[taped[pop.number].loop] += _words(pop.type, word) * word
    place = "in private memory" if bound <= _MOST_PRIVATE_BYTES else "on the launch's tape"
    for location, size in frames.items():
        remarks.append(
            f"Each round of this loop keeps {size} bytes an item {place}.\n{format_location(location)}"
        )
    if bound <= _MOST_PRIVATE_BYTES:
        stack = Buffer("private", max(int(bound), word), word)
        _lower(
            function, word, lambda b, row: b.emit("ptradd", "ptr", stack, b.binary("mul", row, word)), None
        )
        return 0
    _Batch(function, specialization, word).write()
    return word


def _words(type: str, word: int) -> int:
    return max(BITS[type] // (8 * word), 1)


def _lower(
    function: Function,
    word: int,
    place: Callable[[Builder, Value], Value],
    at_turn: Callable[[Cursor, Value], None] | None,
) -> None:
    height, stored = Slot("i64"), f"i{8 * word}"

    def expand(instr: Instr, cursor: Cursor) -> Value | None:
        if instr.op not in ("push", "pop", "turn"):
            return None
        cursor.location, row = (), cursor.emit("restore", "i64", attr=height)
        if instr.op == "turn":
            if at_turn:
                at_turn(cursor, row)
            return FALSE
        type = instr.args[0].type if instr.args else instr.type
        count, bits = _words(type, word), f"i{BITS[type]}"
        after = cursor.binary("add", row, count if instr.args else -count)
        cursor.emit("save", "void", after, attr=height)
        places = [place(cursor, cursor.binary("add", row if instr.args else after, n)) for n in range(count)]
        if instr.args:
            whole = cursor.reinterpret(instr.args[0], bits)
            for n, pointer in enumerate(places):
                part = cursor.resize(cursor.binary("lshr", whole, 32 * n), stored, "zext")
                cursor.emit("store", "void", pointer, part, attr=word)
            return FALSE
        low, *high = (cursor.resize(cursor.emit("load", stored, p, attr=word), bits, "zext") for p in places)
        return cursor.reinterpret(
            cursor.binary("or", low, cursor.binary("shl", high[0], 32)) if high else low, type
        )

    rewrite(function, expand)
    promote_variables(function)


class _Batch:
    """The launch's own groups only number the shares of the tape. Each stands in for one of the user's."""

    def __init__(self, function: Function, specialization: Specialization, word: int) -> None:
        self.function, self.specialization, self.word = function, specialization, word
        self.head = Cursor(function, Block())
        self.head.move_to(self.head.block)
        self.axes = range(len(specialization.groupsize))

    def _argument(self, name: str, *within: int) -> Param:
        path = (len(self.specialization.arguments) + TAPE_ARGUMENTS.index(name), *within)
        is_array = name in TAPE_ARGUMENTS[:3]
        return self.function.param(
            Parameter("data", "ptr", path) if is_array else Parameter("value", "i64", path)
        )

    def write(self) -> None:
        function, head, entry = self.function, self.head, self.head.block
        expand_global_ids(function, self.specialization.groupsize)
        own = [head.emit("group_id", "i64", attr=axis) for axis in self.axes]
        share = head.row_major(own, [geometry(function, "num_groups", axis) for axis in self.axes])
        number = head.binary("add", self._argument("first"), share)
        self._use_tape(share, number)
        ids = self._users_group(number)
        stand_ins: dict[Value, Value] = {
            i: ids[i.axis] for i in function.instructions() if i.op == "group_id"
        }
        for role in ("ndrange", "num_groups"):
            stand_ins |= {geometry(function, role, axis): self._argument(role, axis) for axis in self.axes}
        function.replace(stand_ins)
        inside: Value = TRUE
        for axis, size in enumerate(
            () if self.specialization.whole_groups else self.specialization.groupsize
        ):
            place = head.binary(
                "add", head.binary("mul", ids[axis], size), head.emit("local_id", "i64", attr=axis)
            )
            inside = head.binary(
                "and",
                inside,
                head.compare("slt", place, self._argument("ndrange", axis)) if size > 1 else TRUE,
            )
        head.branch(inside, function.blocks[0], outside := Block([Instr("ret", "void")]))
        function.blocks = [entry, *head.added, outside, *function.blocks]

    def _users_group(self, number: Value) -> list[Value]:
        head, derivative = self.head, self.specialization.options.derivative
        assert derivative is not None
        before = head.block
        with head.only_if(head.compare("ne", self._argument("listed"), 0)):
            place = head.emit("ptradd", "ptr", self._argument("order"), head.binary("mul", number, 8))
            incoming = {before: number, head.block: head.emit("load", "i64", place, attr=8)}
        rest, ids = head.phi(incoming), list[Value]()
        for axis in reversed(self.axes):
            count = self._argument("num_groups", axis)
            most = (SMALL_LIMIT if self.specialization.small else 2**62) // self.specialization.groupsize[
                axis
            ]
            if axis in derivative.single_group_axes:
                ids.insert(0, i64(0))
            else:  # the bound tells range analysis what it knew of the real thing
                ids.insert(0, head.math("umin", head.binary("urem", rest, count) if axis else rest, most))
                rest = head.binary("udiv", rest, count)
        return ids

    def _use_tape(self, share: Value, number: Value) -> None:
        """The items of a group have neighbouring words in each row. A row beyond the last lands on it."""
        function, word, capacity = self.function, self.word, self._argument("capacity")
        start = Cursor(function, entry := Block())
        start.move_to(entry)
        rank, count = rank_and_count(function, start, self.specialization)
        base = start.emit(
            "ptradd", "ptr", self._argument("tape"), start.binary("mul", share, self._argument("stride"))
        )
        last = start.binary("add", capacity, -1)
        highest = Buffer("shared", 4, 4)
        need = start.emit("ptradd", "ptr", self._argument("needs"), start.binary("mul", number, 4))
        with start.only_if(start.compare("eq", rank, 0)):
            for cell in (highest, need):
                start.emit("store", "void", cell, Const("i32", 0), attr=4)
        start.emit("barrier", "void")
        start.jump(function.blocks[0])
        function.blocks[:0] = [entry, *start.added]

        def place(builder: Builder, row: Value) -> Value:
            cell = builder.binary("add", builder.binary("mul", builder.math("umin", row, last), count), rank)
            return builder.emit("ptradd", "ptr", base, builder.binary("mul", cell, word))

        def at_turn(cursor: Cursor, height: Value) -> None:
            cursor.emit(
                "atomic",
                "i32",
                highest,
                cursor.resize(cursor.math("umin", height, _MOST_WORDS), "i32"),
                attr="umax",
            )
            cursor.emit("barrier", "void")
            words = cursor.emit("load", "i32", highest, attr=4)
            cursor.emit("store", "void", need, words, attr=4)
            gives_up, goes_on = cursor.new_block(), cursor.new_block()
            gives_up.instrs.append(Instr("ret", "void"))
            cursor.branch(
                cursor.compare("ugt", cursor.resize(words, "i64", "zext"), capacity), gives_up, goes_on
            )
            cursor.move_to(goes_on)

        _lower(function, word, place, at_turn)
