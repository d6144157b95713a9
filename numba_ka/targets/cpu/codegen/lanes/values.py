"""The registers that hold each SSA value: scalars where a pattern is known, vectors where they are needed."""

from __future__ import annotations

from collections.abc import Callable
from functools import cached_property, partial, reduce
from typing import TypeVar, cast

from numba_ka.ir.analysis.demanded_bits import MODULAR
from numba_ka.ir.analysis.float_signs import FloatSigns
from numba_ka.ir.analysis.intervals import SWAPPED, WHOLE, within
from numba_ka.ir.analysis.wraparound import is_wraparound
from numba_ka.ir.model import BITS, Buffer, Const, Instr, Value, defined_by, operands_first
from numba_ka.ir.ops import DIVISIONS, PURE
from numba_ka.targets.cpu.codegen.emit.context import Context
from numba_ka.targets.cpu.codegen.emit.text import Reg, constant, constants
from numba_ka.targets.cpu.codegen.lanes import arithmetic, conversions, scaled_wholes
from numba_ka.targets.cpu.codegen.lanes.memos import Memo, worth_a_memo
from numba_ka.targets.cpu.codegen.lanes.patterns import Pattern
from numba_ka.targets.cpu.codegen.lanes.widths import FAR_SHIFTS, IDIOMS, Form, Widths

_NARROWING_DEPTH = 8
_MOST_UNWRITTEN = 16  # pointers in a chain, each made from the last
_NEAR = 2**30
_MAY_BE_SCALAR = {"select": 0, "ptradd": 0, "pow": 1}  # the position of such an operand

Held = TypeVar("Held")


class Values:
    """Guessed values and pointers are written on demand, where they are used; the rest where they stand."""

    def __init__(self, context: Context, widths: Widths) -> None:
        self.context, self.code, self.widths = context, context.code, widths
        self.shapes, self.ranges, self.home = widths.shapes, widths.ranges, widths.home
        self.lanes = self.shapes.gang.lanes
        self.stack_buffers: dict[Value, Reg] = {}
        self._unwritten: dict[Value, int] = {}
        self._memos = {call: Memo(context) for call in worth_a_memo(self.shapes, self.home)}

    @cached_property
    def _signs(self) -> FloatSigns:
        return FloatSigns(self.home, self.ranges)

    def _remember(self, value: Value, form: str, make: Callable[[], Held]) -> Held:
        if (value, form) not in self.code.remembered:
            self.code.remembered[value, form] = make()
        return cast("Held", self.code.remembered[value, form])

    def bind_scalars(self, value: Value, scalars: list[Reg], holds: Reg | None = None) -> None:
        self.code.remembered[value, "scalars"] = scalars, holds

    def is_bound(self, value: Value) -> bool:
        """Whether its scalars have been written."""
        return (value, "scalars") in self.code.remembered

    def bind_vector(self, value: Value, vector: Reg) -> None:
        """An integer may be given in narrower lanes that hold it."""
        if self.lanes == 1:
            self.bind_scalars(value, [self._resize(value, self.code.lane(vector, 0), value.type)])
            return
        self.code.remembered[value, vector.element] = vector
        self.code.remembered[value, "own"] = vector

    def element(self, value: Value) -> str:
        """The lane type in which a value is best kept."""
        return self.widths.element(value)

    def _resize(self, value: Value, held: Reg, element: str) -> Reg:
        if held.element == element:
            return held
        return self.code.resize(held, element, self.widths.extension(value))

    def in_loop(self, instr: Instr) -> bool:
        return self.home[instr] in self.shapes.divergence.flow.loop_of

    def is_invariant(self, instr: Instr) -> bool:
        """Whether it stands in a loop, and is the same in all its rounds."""
        if (loop := self.shapes.divergence.flow.loop_of.get(self.home[instr])) is None:
            return False
        steps = operands_first(instr, (), lambda step: self.home[step] in loop.blocks)
        return all(step.op in PURE or self.home[step] not in loop.blocks for step in steps)

    def define(self, instr: Instr, mask: Reg | None) -> None:
        pattern = self.shapes.of(instr)
        if pattern is None:
            chain = 1 + self._unwritten.get(instr.args[0], 0) if instr.op == "ptradd" else None
            if chain is not None and chain <= _MOST_UNWRITTEN:
                self._unwritten[instr] = chain
            else:
                self.bind_vector(instr, self._compute(instr, mask))
        elif not pattern.guess:
            self.scalars(instr)

    # Scalars

    def scalar(self, value: Value) -> Reg:
        return self.scalars(value)[0][0]

    def scalars(self, value: Value) -> tuple[list[Reg], Reg | None]:
        """One scalar a part, and for a guess the condition under which it holds."""
        if isinstance(value, Const):
            return [constant(value.type, value.value)], None
        if isinstance(value, Buffer):
            return [self.stack_buffers.get(value) or self.context.address(value)], None
        if not isinstance(value, Instr):
            return [self.context.inputs[value]], None
        return self._remember(value, "scalars", lambda: self._derive(value))

    def in_lane(self, value: Value, lane: int, with_offset: bool = True) -> Reg:
        pattern = self.shapes.of(value)
        assert pattern is not None
        scalar = self.scalars(value)[0][pattern.parts[lane]]
        return self.code.offset(scalar, pattern.offsets[lane]) if with_offset else scalar

    def _derive(self, instr: Instr) -> tuple[list[Reg], Reg | None]:
        rule = self.shapes.rules[instr]
        assert rule is not None
        if rule.pattern.base is not None:
            return [constant(instr.type, rule.pattern.base)], None
        # Negative indices are rare, so a branch beats a select. But LLVM can hoist only a select.
        if self.lanes == 1 and is_wraparound(instr) and not self.is_invariant(instr):
            negative, wrapped, index = map(self.scalar, instr.args)
            return [self.code.either(self.code.negate(negative), lambda: index, lambda: wrapped)], None
        scalars, tests = [], [self.scalars(arg)[1] for arg in instr.args]
        for lane in rule.pattern.leaders:
            operands = [self.in_lane(arg, lane, rule.with_offsets) for arg in instr.args]
            own = rule.scalar and rule.scalar(self.code, operands)
            compute = partial(arithmetic.apply, self.context, instr, instr.type, operands)
            memo = self._memos.get(instr)
            scalars.append(own or (memo.call(operands, compute) if memo else compute()))
            tests.append(rule.test(self.code, operands) if rule.test else None)
        return scalars, self.code.both(*tests)

    # Vectors

    def operand(self, value: Value) -> Reg:
        """A scalar if all lanes agree, else a vector."""
        return self.scalar(value) if self.shapes.is_uniform(value) else self.vector(value)

    def fails(self, condition: Value, mask: Reg | None) -> Reg:
        """Whether it is false in some active lane. Scalars decide the terms on which lanes agree."""
        code, terms, guessed, others = self.code, [condition], list[Value](), list[Value]()
        for term in terms:  # grows
            pattern = self.shapes.of(term)
            if pattern and pattern.flat and not any(pattern.parts):
                guessed.append(term)
            elif both := defined_by(term, "and"):
                terms += both.args
            else:
                others.append(term)

        def by_lanes(terms: list[Value]) -> Reg:
            vector = code.both(*map(self.vector, terms))
            return code.any(code.negate(vector), mask) if vector else constant("i1", 0)

        agreed = code.both(*(self.scalar(term) for term in guessed)) or constant("i1", 1)
        holds = code.both(*(self.scalars(term)[1] for term in guessed))
        first = code.either(holds, lambda: code.negate(agreed), lambda: by_lanes(guessed))
        return code.binary("or", first, by_lanes(others))

    def vector(self, value: Value, element: str | None = None, depth: int = 0) -> Reg:
        """All lanes of a value. With a narrower `element`, their low bits."""
        wanted = element or value.type
        return self._remember(value, wanted, lambda: self._materialise(value, wanted, depth))

    def _materialise(self, value: Value, element: str, depth: int) -> Reg:
        pattern = self.shapes.of(value)
        if pattern is not None and not pattern.guess:
            return self._from_pattern(pattern, self.scalars(value)[0], element)
        assert isinstance(value, Instr)
        own = self.code.remembered.get((value, "own"))
        halves = element != value.type and (own.element if own else self.element(value)) == "i64"
        if halves and depth < _NARROWING_DEPTH and self._has_low_half(value):
            low = self._in_form(value, Form(32, value.op, tuple(value.args)), None, depth + 1)
            return self.code.resize(low, element)
        if own is None:
            own = self._remember(value, "own", lambda: self._recompute(value, pattern))
        return self._resize(value, own, element)

    def _recompute(self, instr: Instr, pattern: Pattern | None) -> Reg:
        if (
            pattern is None
            or instr.op not in DIVISIONS
            or instr.op == "floor_rem"
            or isinstance(instr.args[1], Const)
        ):
            return self._compute(instr, None)
        scalars, holds = self.scalars(instr)
        element = self.element(instr)
        return self.code.either(
            holds,
            lambda: self._from_pattern(pattern, scalars, element),
            lambda: self._compute(instr, None),
        )

    def _from_pattern(self, pattern: Pattern, scalars: list[Reg], element: str) -> Reg:
        code = self.code
        if pattern.base is not None and not pattern.flat:
            return constants(element, [pattern.base + offset for offset in pattern.offsets])
        if element == "i1" and len(scalars) > 1:
            vector = self._mask_from_parts(pattern, scalars)
        else:
            splats = [code.splat(code.resize(scalar, element), self.lanes) for scalar in scalars]
            vector = splats[0]
            for part, splat in enumerate(splats[1:], 1):
                vector = code.select(constants("i1", [p == part for p in pattern.parts]), splat, vector)
        if pattern.flat:
            return vector
        return code.offset(vector, constants("i64" if element == "ptr" else element, pattern.offsets))

    def _mask_from_parts(self, pattern: Pattern, scalars: list[Reg]) -> Reg:
        code, bits = self.code, constant("i64", 0)
        for part, scalar in enumerate(scalars):
            lanes = sum(1 << lane for lane, owner in enumerate(pattern.parts) if owner == part)
            bits = code.binary("or", code.select(scalar, constant("i64", lanes), 0), bits)
        packed = bits if self.lanes == 64 else code.cast("trunc", bits, f"i{self.lanes}")
        return code.let("i1", self.lanes, f"bitcast {packed} to <{self.lanes} x i1>")

    def _has_low_half(self, instr: Instr) -> bool:
        """Whether 32 bits of its operands give 32 of a value that others need whole."""
        if instr.op == "shl":
            return within(self.ranges.of(instr.args[1], self.home[instr]), (0, 31))
        return instr.op in MODULAR and instr.op != "phi"

    def _in_form(self, instr: Instr, form: Form, mask: Reg | None, depth: int = 0) -> Reg:
        element, source = f"i{form.bits}", form.operands[-1]
        if form.name in ("trunc", "zext", "sext"):
            if form.bits <= BITS[source.type]:
                return self.vector(source, element, depth)
            return self.code.resize(self.vector(source), element, form.name)
        if form.name in FAR_SHIFTS:
            shifted = self.vector(form.operands[0], element, depth)
            return arithmetic.far_shift(
                self.code, form.name.removeprefix("far "), shifted, self.scalar(source)
            )
        if form.name in ("sitofp", "uitofp") and self._fits_a_double(instr, form):
            return conversions.short_to_double(self.code, self.vector(source))
        operands = [
            self.operand(arg) if arg.type == "i1" else self.vector(arg, element, depth)
            for arg in form.operands
        ]
        if form.name in DIVISIONS and self.shapes.is_uniform(source) and not isinstance(source, Const):
            operands[1] = self.code.resize(self.scalar(source), element)
        if form.name in IDIOMS:
            return arithmetic.idiom(self.code, form.name, *operands)
        op, attr = (instr.op, form.name) if instr.op in ("icmp", "math") else (form.name, None)
        result = element if instr.type == source.type else instr.type
        return arithmetic.apply(
            self.context, Instr(op, result, instr.args, attr, instr.location), result, operands, mask
        )

    def _fits_a_double(self, cast: Instr, form: Form) -> bool:
        """Whether it makes one of a 64-bit integer that is short, on a processor that has no such cast."""
        if form.bits < 64 or cast.type != "double" or conversions.converts_longs(self.context.machine):
            return False
        least = -(2**51) if cast.op == "sitofp" else 0
        return within(self.ranges.of(cast.args[0], self.home[cast]), (least, 2**51 - 1))

    def _compare_offsets(self, instr: Instr) -> Reg | None:
        """`start + offsets < limit` is `offsets < limit - start`, with constants on the left."""
        code, predicate, (value, limit) = self.code, instr.predicate, instr.args
        if self.shapes.is_uniform(value):
            predicate, value, limit = SWAPPED[predicate], limit, value
        pattern = self.shapes.of(value)
        if not pattern or pattern.guess or any(pattern.parts) or not self.shapes.is_uniform(limit):
            return None
        if value.type != "i64" or predicate[0] == "u" or max(map(abs, pattern.offsets)) >= _NEAR:
            return None
        (low, high), (least, most) = (self.ranges.of(arg, self.home[instr]) for arg in (value, limit))
        reach = least - high + min(pattern.offsets), most - low + max(pattern.offsets)
        if not within(reach, WHOLE["i64"]):
            return None
        room = code.binary("sub", self.scalar(limit), self.scalar(value))
        if not within(reach, WHOLE["i32"]):
            room = code.intrinsic("smax", code.intrinsic("smin", room, _NEAR), -_NEAR)
        return code.compare(predicate, constants("i32", pattern.offsets), code.resize(room, "i32"))

    def _compute(self, instr: Instr, mask: Reg | None) -> Reg:
        assert instr.op in PURE
        if instr.op == "icmp" and (result := self._compare_offsets(instr)):
            return result
        if instr.operation == "exp" and self._signs.of(instr.args[0]) < 0:
            return arithmetic.exp_of_negative(self.context, self.vector(instr.args[0]))
        if terms := self.widths.byte_sums.get(instr):
            total = arithmetic.sum_bytes(
                self.code, [self.vector(t, "i8") for t in terms if self.widths.is_byte(t)]
            )
            others = (self.vector(term, "i16") for term in terms if not self.widths.is_byte(term))
            return reduce(partial(self.code.binary, "add"), others, total)
        if product := scaled_wholes.find_scaled_whole(instr, self.shapes.is_uniform):
            return scaled_wholes.multiply(
                self.code, self.scalar(product.scale), self.vector(product.whole), mask
            )
        if form := self.widths.forms.get(instr):
            return self._in_form(instr, form, mask)
        operands = [
            self.operand(arg) if position == _MAY_BE_SCALAR.get(instr.operation) else self.vector(arg)
            for position, arg in enumerate(instr.args)
        ]
        return arithmetic.apply(self.context, instr, instr.type, operands, mask)
