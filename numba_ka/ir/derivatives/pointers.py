"""Gives each access one array, and a chain of address steps of its own. Then only numbers cross blocks."""

from __future__ import annotations

from typing import NamedTuple

from numba_ka.errors import CompileError
from numba_ka.ir.analysis.points_to import PointsTo
from numba_ka.ir.checkpoints import ir_pass
from numba_ka.ir.edit import Builder, Cursor, rewrite
from numba_ka.ir.model import FALSE, Block, Const, Function, Instr, Value, defined_by, i64
from numba_ka.ir.ops import OPS
from numba_ka.ir.passes.simplify import remove_dead_code, simplify_with_ranges
from numba_ka.specialization import Specialization

_STEPS = ("ptradd", "indexed")


class Address(NamedTuple):
    root: Value
    indices: list[tuple[Value, Value]]  # a place on an axis, and that axis's stride
    offsets: list[Value]  # any other bytes


def _chain(pointer: Value) -> tuple[Value, list[Instr]]:
    steps = []
    while step := defined_by(pointer, *_STEPS):
        steps.append(step)
        pointer = step.args[0]
    return pointer, steps[::-1]


def root_of(pointer: Value) -> Value:
    return _chain(pointer)[0]


def address_of(pointer: Value) -> Address:
    root, steps = _chain(pointer)
    indices = [(step.args[1], step.args[2]) for step in steps if step.op == "indexed"]
    return Address(root, indices, [step.args[1] for step in steps if step.op == "ptradd"])


def rebase(builder: Builder, pointer: Value, start: Value) -> Value:
    """The same steps from another start."""
    for step in _chain(pointer)[1]:
        start = builder.emit(step.op, "ptr", start, *step.args[1:])
    return start


def bytes_of(builder: Builder, step: Instr) -> Value:
    return step.args[1] if step.op == "ptradd" else builder.binary("mul", *step.args[1:])


@ir_pass
def separate_arrays(function: Function, specialization: Specialization) -> None:
    """A pointer that is chosen at run time becomes an array's number and an offset, and its use a branch."""
    passing = (i for i in function.instructions() if i.type == "ptr" and i.op in ("freeze", "addrspacecast"))
    function.replace({instr: instr.args[0] for instr in passing})
    for instr in function.instructions():
        if instr.type == "ptr" and not OPS[instr.op].forwards:
            raise CompileError(
                "This line makes a pointer from a number or from memory, so a derivative cannot tell which "
                "array it reads. Index the arrays themselves.",
                location=instr.location,
            )
    if any(instr.type == "ptr" and instr.op not in _STEPS for instr in function.instructions()):
        rewrite(function, _Choices(function).expand)
        simplify_with_ranges(function, specialization)

    def own_chains(instr: Instr, builder: Builder) -> None:
        if instr.type != "ptr":
            instr.args = [rebase(builder, a, root_of(a)) if a.type == "ptr" else a for a in instr.args]

    rewrite(function, own_chains)
    remove_dead_code(function)


class _Choices:
    def __init__(self, function: Function) -> None:
        self.points_to = PointsTo(function)
        self.numbers = {root: n for n, root in enumerate([*function.params, *function.buffers()])}
        self.parts: dict[Value, tuple[Value, Value]] = {}
        phis: list[Instr] = []
        for block in function.blocks:
            instrs, block.instrs = block.instrs, []
            for instr in instrs:
                block.instrs.append(instr)
                if instr.type == "ptr":
                    self.parts[instr] = self._follow(instr, Builder(block.instrs, instr.location))
                    phis += [instr] * (instr.op == "phi")
        for phi in phis:
            for position, twin in enumerate(self.parts[phi]):
                assert isinstance(twin, Instr)
                twin.args, twin.blocks = [self._of(arg)[position] for arg in phi.args], list(phi.blocks)

    def _of(self, pointer: Value) -> tuple[Value, Value]:
        return self.parts.get(pointer) or (Const("i32", self.numbers.get(pointer, 0)), i64(0))

    def _follow(self, instr: Instr, builder: Builder) -> tuple[Value, Value]:
        if instr.op == "phi":
            return builder.emit("phi", "i32"), builder.emit("phi", "i64")
        if instr.op == "select":
            pairs = zip(self._of(instr.args[1]), self._of(instr.args[2]), strict=True)
            number, offset = (builder.select(instr.args[0], *pair) for pair in pairs)
            return number, offset
        array, start = self._of(instr.args[0])
        return array, builder.binary("add", start, bytes_of(builder, instr))

    def expand(self, instr: Instr, cursor: Cursor) -> Value | None:
        if instr.type == "ptr":
            return None
        position = next(
            (n for n, a in enumerate(instr.args) if a.type == "ptr" and isinstance(root_of(a), Instr)), None
        )
        if position is None:
            return None
        pointer = instr.args[position]
        number, offset = self.parts[root_of(pointer)]
        roots = sorted(self.points_to.of(pointer), key=self.numbers.__getitem__) or [Const("ptr", 0)]
        join, results = Block(), {}
        for root in roots:
            others = cursor.new_block() if root is not roots[-1] else None
            if others:
                chosen = cursor.new_block()
                cursor.branch(cursor.compare("eq", number, self.numbers[root]), chosen, others)
                cursor.move_to(chosen)
            twin = instr.copy()
            twin.args[position] = rebase(cursor, pointer, cursor.emit("ptradd", "ptr", root, offset))
            if (result := self.expand(twin, cursor)) is None:
                cursor.instrs.append(result := twin)
            results[cursor.block] = result
            cursor.jump(join)
            cursor.move_to(others or join)
        cursor.added.append(join)
        return FALSE if instr.type == "void" else cursor.phi(results)
