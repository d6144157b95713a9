"""Gives every access a known address space, with no need for generic pointers.

Pointers become integer offsets from the array or buffer that they lead into. One that may lead into several
also holds its root's number, in the high bits. Afterwards the only pointers are roots, selects between roots
of one space, and a `ptradd` on these just before each access.
"""

from __future__ import annotations

from numba_ka.errors import CompileError
from numba_ka.ir.analysis.points_to import PointsTo
from numba_ka.ir.checkpoints import ir_pass
from numba_ka.ir.edit import Builder, rewrite, split_block
from numba_ka.ir.model import Block, Buffer, Const, Flags, Function, Instr, Value, i64, zero
from numba_ka.ir.ops import ACCESSES, OPS
from numba_ka.ir.passes.simplify import simplify

_TAG_SHIFT = 48


def space_of(pointer: Value) -> str:
    """One of "global", "shared", "private" and "constant", once `separate_address_spaces` has run."""
    while isinstance(pointer, Instr):
        pointer = pointer.args[pointer.op == "select"]
    return pointer.space if isinstance(pointer, Buffer) else "global"


@ir_pass
def separate_address_spaces(function: Function) -> None:
    simplify(function)
    _Separator(function).run()
    simplify(function)


class _Separator:
    def __init__(self, function: Function) -> None:
        self.function = function
        self.points_to = PointsTo(function)
        roots = [*(param for param in function.params if param.type == "ptr"), *function.buffers()]
        self.tags: dict[Value, int] = {root: number for number, root in enumerate(roots)}
        stored = [i.args[1] for i in function.instructions() if i.op == "store" and i.args[1].type == "ptr"]
        self.stored = {root for pointer in stored for root in self.points_to.of(pointer)}
        self.offsets: dict[Value, Value] = {}
        self.mixed: dict[Instr, tuple[list[list[Value]], Value, Value]] = {}

    def roots(self, pointer: Value) -> list[Value]:
        found = set(self.points_to.of(pointer))
        if not found <= self.tags.keys():
            found |= self.stored
        return [root for root in self.tags if root in found]

    def is_tagged(self, pointer: Value) -> bool:
        found = self.points_to.of(pointer)
        return len(found) > 1 or not found <= self.tags.keys()

    def offset(self, builder: Builder, pointer: Value, tagged: bool) -> Value:
        offset = self.offsets.get(pointer, i64(0))
        if tagged and not self.is_tagged(pointer):
            for root in self.roots(pointer):
                return builder.binary("add", offset, self.tags[root] << _TAG_SHIFT)
        return offset

    def run(self) -> None:
        phis = [instr for instr in self.function.instructions() if instr.op == "phi" and instr.type == "ptr"]
        rewrite(self.function, self._expand)
        for phi in phis:
            twin = self.offsets[phi]
            assert isinstance(twin, Instr)
            for pointer, source in zip(phi.args, phi.blocks, strict=True):
                added = Builder([], phi.location)
                twin.args.append(self.offset(added, pointer, self.is_tagged(phi)))
                source.instrs[-1:-1] = added.instrs
        for block in self.function.blocks:  # grows as blocks are split
            block.instrs = [instr for instr in block.instrs if instr not in self.offsets]
            position = next((n for n, instr in enumerate(block.instrs) if instr in self.mixed), None)
            if position is not None:
                self._branch_by_space(block, position)

    def _expand(self, instr: Instr, builder: Builder) -> Value | None:
        """A pointer instruction stays for now, with its offset just before it."""
        pointers = [position for position, arg in enumerate(instr.args) if arg.type == "ptr"]
        moves_number = pointers == [0] and instr.type != "ptr"
        if instr.op in ("load", "store") or (instr.op in ACCESSES and moves_number):
            return self._access(instr, builder)
        if instr.op == "ptrtoint":
            return builder.resize(self._address(builder, instr.args[0]), instr.type)
        if instr.op == "icmp" and instr.args[0].type == "ptr":
            instr.args = [self._address(builder, pointer) for pointer in instr.args]
        elif instr.type == "ptr":
            self.offsets[instr] = self._derive(instr, builder)
        else:
            for position in pointers:
                instr.args[position] = self._in_one_space(instr, position, builder)
        return None

    def _in_one_space(self, instr: Instr, position: int, builder: Builder) -> Value:
        """For an op that is no plain access, and so cannot be written once for each space."""
        roots = self.roots(instr.args[position])
        if len(set(map(space_of, roots))) != 1:
            raise CompileError(
                f"The operation `{instr.op}` must know at compile time whether its array is an argument, "
                "shared or private. Write it once for each.",
                location=instr.location,
            )
        return self._pointer(builder, roots, *self._split(builder, instr.args[position]))

    def _derive(self, instr: Instr, builder: Builder) -> Value:
        tagged = self.is_tagged(instr)
        if instr.op == "phi":
            phi = builder.emit("phi", "i64")
            phi.blocks = list(instr.blocks)
            return phi
        if instr.op == "select":
            return builder.select(instr.args[0], *(self.offset(builder, a, tagged) for a in instr.args[1:]))
        if instr.op in ("ptradd", "freeze", "addrspacecast"):
            start = self.offset(builder, instr.args[0], tagged)
            return builder.binary("add", start, instr.args[1]) if instr.op == "ptradd" else start
        source = "from a number" if instr.op == "inttoptr" else f"with the operation `{instr.op}`"
        raise CompileError(
            f"This makes a pointer {source}, which the device cannot follow. Pass an array instead.",
            location=instr.location,
        )

    def _split(self, builder: Builder, pointer: Value) -> tuple[Value, Value]:
        """The root's number and the offset from it, which may be negative."""
        word = self.offset(builder, pointer, False)
        if not self.is_tagged(pointer):
            return i64(0), word
        tag = builder.binary("ashr", builder.binary("add", word, 1 << _TAG_SHIFT - 1), _TAG_SHIFT)
        return tag, builder.binary("sub", word, builder.binary("shl", tag, _TAG_SHIFT))

    def _choose(self, builder: Builder, tag: Value, options: dict[Value, Value]) -> Value:
        *others, last = options
        chosen = options[last]
        for root in others:
            chosen = builder.select(builder.compare("eq", tag, self.tags[root]), options[root], chosen)
        return chosen

    def _address(self, builder: Builder, pointer: Value) -> Value:
        starts: dict[Value, Value] = {r: builder.emit("ptrtoint", "i64", r) for r in self.roots(pointer)}
        tag, offset = self._split(builder, pointer)
        return builder.binary("add", self._choose(builder, tag, starts), offset) if starts else offset

    def _pointer(self, builder: Builder, roots: list[Value], tag: Value, offset: Value) -> Value:
        return builder.emit("ptradd", "ptr", self._choose(builder, tag, {r: r for r in roots}), offset)

    def _access(self, instr: Instr, builder: Builder) -> Value | None:
        pointer = instr.args[0]
        spaces: dict[str, list[Value]] = {}
        for root in self.roots(pointer):
            if space_of(root) != "constant" or not OPS[instr.op].writes:
                spaces.setdefault(space_of(root), []).append(root)
        if not spaces:  # through a pointer that nothing has set, so never reached
            return zero(instr.type)
        access = instr
        if instr.type == "ptr":
            access = self.offsets[instr] = Instr("load", "i64", instr.args, instr.alignment, instr.location)
        elif instr.op == "store" and instr.args[1].type == "ptr":
            instr.args[1] = self.offset(builder, instr.args[1], True)
        tag, offset = self._split(builder, pointer)
        if len(spaces) > 1:
            self.mixed[access] = list(spaces.values()), tag, offset
        else:
            (roots,) = spaces.values()
            access.args[0] = self._pointer(builder, roots, tag, offset)
        if access is not instr:
            builder.instrs.append(access)
        return None

    def _branch_by_space(self, block: Block, position: int) -> None:
        access = block.instrs[position]
        spaces, tag, offset = self.mixed.pop(access)
        rest = split_block(self.function, block, position)
        block.instrs.pop()
        results, sources = [], []
        for roots in spaces:
            builder = Builder(block.instrs, access.location)
            here = block
            if roots is not spaces[-1]:
                here, block = Block(), Block()
                self.function.blocks += [here, block]
                matches: Value = Const("i1", 0)
                for root in roots:
                    matches = builder.binary("or", matches, builder.compare("eq", tag, self.tags[root]))
                builder.branch(matches, here, block)
                builder = Builder(here.instrs, access.location)
            pointer = self._pointer(builder, roots, tag, offset)
            results.append(access.copy())
            results[-1].args[0] = pointer
            builder.instrs.append(results[-1])
            sources.append(here)
            builder.jump(rest)
        if access.type == "void":
            rest.instrs.remove(access)
        else:
            access.op, access.attr, access.args, access.blocks = "phi", None, list(results), sources
            access.flags = Flags.NONE
