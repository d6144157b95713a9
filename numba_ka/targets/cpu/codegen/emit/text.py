"""Writes the LLVM text of one function, over scalars and vectors alike."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple, TypeVar, cast

from numba_ka.ir.llvm.writer import literal, type_suffix
from numba_ka.ir.model import BITS, INTEGERS, Flags, byte_size, wrap


def spell(element: str, lanes: int) -> str:
    return f"<{lanes} x {element}>" if lanes else element


class Reg(NamedTuple):
    """A named value or a constant. `lanes` is 0 for a scalar."""

    element: str
    lanes: int
    name: str

    @property
    def type(self) -> str:
        return spell(self.element, self.lanes)

    @property
    def suffix(self) -> str:
        return (f"v{self.lanes}" if self.lanes else "") + type_suffix(self.element)

    @property
    def flags(self) -> list[bool] | None:
        """Of a mask that `constants` has made."""
        is_known = self.element == "i1" and self.name.startswith("<")
        return ["true" in lane for lane in self.name.split(",")] if is_known else None

    def __str__(self) -> str:
        return f"{self.type} {self.name}"


def constant(element: str, value: Any, lanes: int = 0) -> Reg:
    text = literal(element, wrap(value, element) if element in INTEGERS else value)
    return Reg(element, lanes, f"splat ({element} {text})" if lanes else text)


def constants(element: str, values: Sequence[int]) -> Reg:
    return Reg(element, len(values), "<" + ", ".join(str(constant(element, value)) for value in values) + ">")


def zero(element: str, lanes: int = 0) -> Reg:
    return Reg(element, lanes, "zeroinitializer")


Result = TypeVar("Result", bound="Reg | None")


class Variable(NamedTuple):
    """A stack slot, which LLVM turns back into registers."""

    pointer: Reg
    element: str
    lanes: int


class Code:
    def __init__(self, prefix: str = "") -> None:
        self.lines: list[str] = []
        self.stack: list[str] = []
        self.globals: dict[str, str] = {}  # declarations and definitions, by symbol
        self.named: dict[str, Reg | Variable] = {}
        self.regions: list[slice] = []  # of the lines, for `outlining`
        self._prefix, self._count, self._is_apart = prefix, 0, False
        # Results worth reusing. One made inside a branch is forgotten at the branch's end.
        self.remembered: dict[object, Any] = {}

    def fresh(self, prefix: str = "v") -> str:
        self._count += 1
        return f"%{self._prefix}{prefix}{self._count}"

    def do(self, text: str) -> None:
        self.lines.append("  " + text)

    def let(self, element: str, lanes: int, text: str) -> Reg:
        result = Reg(element, lanes, self.fresh())
        self.named[result.name] = result
        self.lines.append(f"  {result.name} = {text}")
        return result

    def function(self, heading: str) -> str:
        return "\n".join([f"define {heading} {{", *self.stack, *self.lines, "}"])

    # Arithmetic. A number stands for a constant like the other operand, and a scalar is spread over a vector.

    def like(self, model: Reg, operand: Reg | float) -> Reg:
        if not isinstance(operand, Reg):
            return constant(model.element, operand, model.lanes)
        return self.splat(operand, model.lanes) if model.lanes and not operand.lanes else operand

    def binary(self, op: str, left: Reg, right: Reg | float) -> Reg:
        if op in ("add", "sub") and right == 0:
            return left
        return self.let(left.element, left.lanes, f"{op} {left}, {self.like(left, right).name}")

    def compare(self, predicate: str, left: Reg, right: Reg | float) -> Reg:
        op = "fcmp" if left.element in ("float", "double") else "icmp"
        return self.let("i1", left.lanes, f"{op} {predicate} {left}, {self.like(left, right).name}")

    def select(self, condition: Reg, if_true: Reg, if_false: Reg | float) -> Reg:
        return self.let(*if_true[:2], f"select {condition}, {if_true}, {self.like(if_true, if_false)}")

    def negate(self, condition: Reg) -> Reg:
        return self.binary("xor", condition, 1)

    def both(self, *conditions: Reg | None) -> Reg | None:
        """None stands for true."""
        result = None
        for condition in conditions:
            if condition is not None:
                result = condition if result is None else self.binary("and", result, condition)
        return result

    def cast(self, op: str, value: Reg, element: str) -> Reg:
        return self.let(element, value.lanes, f"{op} {value} to {spell(element, value.lanes)}")

    def resize(self, value: Reg, element: str, extension: str = "sext") -> Reg:
        if value.element == element:
            return value
        return self.cast("trunc" if BITS[element] < BITS[value.element] else extension, value, element)

    def offset(self, pointer: Reg, distance: Reg | int) -> Reg:
        """A pointer, or an integer, moved by some bytes."""
        if pointer.element != "ptr":
            return self.binary("add", pointer, distance)
        if not isinstance(distance, Reg):
            return self.offset(pointer, constant("i64", distance)) if distance else pointer
        return self.let("ptr", pointer.lanes or distance.lanes, f"getelementptr i8, {pointer}, {distance}")

    def call(
        self, callee: str, element: str, lanes: int, *operands: Reg | str, flags: Flags = Flags.NONE
    ) -> Reg:
        type, texts = spell(element, lanes), [str(operand) for operand in operands]
        types = (
            text.split()[0] if isinstance(o, str) else o.type for o, text in zip(operands, texts, strict=True)
        )
        self.globals.setdefault(callee, f'declare {type} @"{callee}"({", ".join(types)})')
        text = f'call {flags} {type} @"{callee}"({", ".join(texts)})'
        if element != "void":
            return self.let(element, lanes, text)
        self.do(text)
        return Reg("void", 0, "")

    def intrinsic(self, name: str, first: Reg, *others: Reg | float | str) -> Reg:
        operands = (other if isinstance(other, str) else self.like(first, other) for other in others)
        return self.call(f"llvm.{name}.{first.suffix}", *first[:2], first, *operands)

    # Vectors

    def splat(self, scalar: Reg, lanes: int) -> Reg:
        if scalar.name[0] not in "%@":
            return Reg(scalar.element, lanes, f"splat ({scalar})")
        first = self.let(
            scalar.element, lanes, f"insertelement {spell(scalar.element, lanes)} poison, {scalar}, i32 0"
        )
        return self.let(*first[:2], f"shufflevector {first}, {first.type} poison, {zero('i32', lanes)}")

    def shuffle(self, vector: Reg, order: Sequence[int], other: Reg | None = None) -> Reg:
        """Positions past the end of `vector` take from `other`, or give zero."""
        if list(order) == list(range(vector.lanes)):
            return vector
        if other is None and (flags := vector.flags):
            return constants("i1", [lane < len(flags) and flags[lane] for lane in order])
        operands = f"{vector}, {other or zero(*vector[:2])}, {constants('i32', order)}"
        return self.let(vector.element, len(order), f"shufflevector {operands}")

    def join(self, pieces: Sequence[Reg]) -> Reg:
        """Concatenate vectors, which halving a vector again and again could have given."""
        pieces = list(pieces)
        while len(pieces) > 1:
            at = next(n for n in range(len(pieces) - 1) if pieces[n].lanes == pieces[n + 1].lanes)
            pieces[at : at + 2] = [self.shuffle(pieces[at], range(2 * pieces[at].lanes), pieces[at + 1])]
        return pieces[0]

    def lane(self, vector: Reg, index: Reg | int) -> Reg:
        position = index if isinstance(index, Reg) else constant("i32", index)
        return self.let(vector.element, 0, f"extractelement {vector}, {position}")

    def half_of_pair(self, vector: Reg, index: int) -> Reg:
        """A 32-bit lane as an i64. Two share one extraction, which LLVM would undo but for the assembly."""
        pairs = self.let("i64", vector.lanes // 2, f"bitcast {vector} to {spell('i64', vector.lanes // 2)}")
        hidden = f'call i64 asm "", "=r,0"({self.lane(pairs, index // 2)}) nounwind willreturn memory(none)'
        pair = self.let("i64", 0, hidden)
        return self.binary("ashr", pair if index % 2 else self.binary("shl", pair, 32), 32)

    def bits(self, mask: Reg) -> Reg:
        """A mask as an integer of at least 64 bits."""
        packed = self.let(f"i{mask.lanes}", 0, f"bitcast {mask} to i{mask.lanes}")
        return packed if mask.lanes >= 64 else self.cast("zext", packed, "i64")

    def first_active(self, mask: Reg | None) -> Reg | int:
        return 0 if mask is None else self.intrinsic("cttz", self.bits(mask), "i1 true")

    def last_active(self, mask: Reg | None, lanes: int) -> Reg | int:
        if mask is None:
            return lanes - 1
        return self.binary("xor", self.intrinsic("ctlz", self.bits(mask), "i1 true"), 63)

    def reduce(self, name: str, vector: Reg) -> Reg:
        return self.call(f"llvm.vector.reduce.{name}.{vector.suffix}", vector.element, 0, vector)

    def any(self, condition: Reg, active: Reg | None = None) -> Reg:
        """Whether it holds in some lane, or in some `active` one."""
        return self.reduce("or", self.binary("and", condition, active) if active else condition)

    def all(self, mask: Reg | None) -> Reg | None:
        return mask and self.reduce("and", mask)

    # Memory

    def spill(self, vector: Reg) -> Reg:
        """A copy on the stack, in pieces of 256 bits: loads of single lanes stall on a wider store."""
        array, size = self.allocate(vector.type), byte_size(vector.element)
        step = min(32 // size, vector.lanes)
        for first in range(0, vector.lanes, step):
            piece = self.shuffle(vector, range(first, first + step))
            self.do(f"store volatile {piece}, {self.offset(array, first * size)}, align {step * size}")
        return array

    def reload(self, element: str, pointer: Reg) -> Reg:
        """One lane of a spilled vector. Volatile, or LLVM would extract it, which is slower."""
        return self.let(element, 0, f"load volatile {element}, {pointer}, align {byte_size(element)}")

    def load(self, element: str, lanes: int, pointer: Reg, alignment: int = 0) -> Reg:
        text = f"load {spell(element, lanes)}, {pointer}, align {alignment or byte_size(element)}"
        return self.let(element, lanes, text)

    def store(self, value: Reg, pointer: Reg, alignment: int = 0) -> None:
        self.do(f"store {value}, {pointer}, align {alignment or byte_size(value.element)}")

    def prefetch(self, pointer: Reg, level: int = 1) -> None:
        self.call("llvm.prefetch.p0", "void", 0, pointer, "i32 0", f"i32 {4 - level}", "i32 1")

    def allocate(self, type: str) -> Reg:
        pointer = Reg("ptr", 0, self.fresh("s"))
        self.stack.append(f"  {pointer.name} = alloca {type}, align 64")
        return pointer

    def variable(self, element: str, lanes: int = 0) -> Variable:
        variable = Variable(self.allocate(spell(element, lanes)), element, lanes)
        self.named[variable.pointer.name] = variable
        return variable

    def initialised(self, value: Reg) -> Variable:
        variable = self.variable(*value[:2])
        self.set(variable, value)
        return variable

    def static(self, element: str, start: Reg | None = None) -> Variable:
        """A variable that is cleared, or set to a constant, only when the function starts."""
        start = start or zero(element)
        variable = self.variable(*start[:2])
        self.stack.append(f"  store {start}, {variable.pointer}")
        return variable

    def get(self, variable: Variable) -> Reg:
        return self.load(variable.element, variable.lanes, variable.pointer)

    def set(self, variable: Variable, value: Reg) -> None:
        self.store(value, variable.pointer)

    # Control flow

    def place(self, label: str) -> None:
        self.lines.append(f"{label[1:]}:")

    def jump(self, label: str, then: str | None = None) -> None:
        """Writing goes on at `then`, or in a block that nothing reaches."""
        self.do(f"br label {label}")
        self.place(then or self.fresh("dead"))

    def repeat(self, label: str, unroll: bool = False, vectorise: bool = False) -> None:
        """Jump back to a kernel's loop. Unasked, LLVM may unroll it only if its length is constant."""
        hints = (14 if unroll else 12) if vectorise else (9 if unroll else 4)
        self.jump(f"{label}, !llvm.loop !{hints}")

    def start_loop(self) -> str:
        label = self.fresh("loop")
        self.jump(label, then=label)
        return label

    def branch(self, condition: Reg, label: str, likely: bool | None = None) -> None:
        """Go to `label` if the condition holds."""
        rest = self.fresh("b")
        weights = {None: "", True: ", !prof !0", False: ", !prof !1"}[likely]
        self.do(f"br {condition}, label {label}, label {rest}{weights}")
        self.place(rest)

    @contextmanager
    def scope(self) -> Iterator[None]:
        before = len(self.remembered)
        yield
        while len(self.remembered) > before:
            self.remembered.popitem()

    @contextmanager
    def apart(self, wanted: bool = True) -> Iterator[None]:
        """Code that becomes a function of its own. What only it has allocated is lost when it ends."""
        if self._is_apart or not wanted:
            yield
            return
        first, remembered, self.remembered, self._is_apart = len(self.lines), self.remembered, {}, True
        yield
        self.regions.append(slice(first, len(self.lines)))
        self.remembered, self._is_apart = remembered, False

    @contextmanager
    def when(self, condition: Reg | None, likely: bool | None = None) -> Iterator[None]:
        if condition is None:
            yield
            return
        end = self.fresh("end")
        self.branch(self.negate(condition), end, None if likely is None else not likely)
        with self.scope():
            yield
        self.jump(end, then=end)

    def either(
        self, condition: Reg | None, usual: Callable[[], Result], rare: Callable[[], Result]
    ) -> Result:
        """Run `usual` if the condition holds, or is None, and else `rare`. Gives their result, if any."""
        if condition is None:
            return usual()
        other, end = self.fresh("rare"), self.fresh("end")
        self.branch(self.negate(condition), other, likely=False)
        result = None
        for arm, following in ((usual, other), (rare, end)):
            with self.scope():
                if (value := arm()) is not None:
                    result = result or self.variable(*value[:2])
                    self.set(result, value)
            self.jump(end, then=following)
        return cast("Result", result and self.get(result))

    @contextmanager
    def count(
        self,
        start: Reg,
        stop: Reg,
        step: Reg | int,
        unroll: bool = True,
        fully: bool = False,
        hot: bool = False,
    ) -> Iterator[Reg]:
        """A loop that runs at least once. To be written out `fully`, it needs constant bounds.

        A `hot` one has the first claim to registers.
        """
        counter = self.initialised(start)
        head, rest = self.start_loop(), self.fresh("b")
        with self.scope():
            value = self.get(counter)
            yield value
        following = self.binary("add nsw", value, step)
        self.set(counter, following)
        again = self.compare("slt", following, stop)
        hints = f"!llvm.loop !{7 if fully else 4 if unroll else 2}" + ", !prof !0" * hot
        self.do(f"br {again}, label {head}, label {rest}, {hints}")
        self.place(rest)

    @contextmanager
    def each_bit(self, bits: Reg) -> Iterator[Reg]:
        """A loop over the positions of the set bits."""
        left, end = self.initialised(bits), self.fresh("end")
        head = self.start_loop()
        bits = self.get(left)
        self.branch(self.compare("eq", bits, 0), end)
        self.set(left, self.binary("and", bits, self.binary("sub", bits, 1)))
        with self.scope():
            yield self.intrinsic("cttz", bits, "i1 true")
        self.jump(head, then=end)


LOCAL_NAME = re.compile(r'%(?:[-\w.$]+|"[^"]*")')  # as LLVM prints one
METADATA = """
!0 = !{!"branch_weights", i32 200, i32 1}
!1 = !{!"branch_weights", i32 1, i32 200}
!2 = distinct !{!2, !3, !11}
!3 = !{!"llvm.loop.unroll.disable"}
!4 = distinct !{!4, !5, !11}
!5 = !{!"llvm.loop.unroll.runtime.disable"}
!6 = !{i32 1}
!7 = distinct !{!7, !8, !11}
!8 = !{!"llvm.loop.unroll.full"}
!9 = distinct !{!9, !10, !11}
!10 = !{!"llvm.loop.unroll.count", i32 4}
!11 = !{!"llvm.loop.vectorize.enable", i1 false}
!12 = distinct !{!12, !5, !13}
!13 = !{!"llvm.loop.interleave.count", i32 1}
!14 = distinct !{!14, !10, !13}
"""
