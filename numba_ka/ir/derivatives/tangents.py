"""Forward mode: each active instruction is followed by the code for its tangent."""

from __future__ import annotations

from numba_ka.ir.derivatives.activity import Activity
from numba_ka.ir.derivatives.collectives import REDUCTIONS, is_first_extreme
from numba_ka.ir.derivatives.linear import Algebra, Linear, rule_of
from numba_ka.ir.derivatives.pointers import root_of
from numba_ka.ir.derivatives.shadows import Shadows, shadow_location
from numba_ka.ir.edit import Builder
from numba_ka.ir.matmul import Matmul
from numba_ka.ir.model import TRUE, Flags, Instr, Value, byte_size, i64, zero
from numba_ka.ir.reports.sites import Site


class Tangents:
    def __init__(self, activity: Activity, shadows: Shadows, flags: Flags) -> None:
        self.activity, self.shadows = activity, shadows
        self.builder = Builder([])
        self.algebra = Algebra(self.builder, flags)
        self.of: dict[Value, Linear] = {}
        self.screened: dict[Value, Linear] = {}

    def _define(self, value: Value, tangent: Linear) -> None:
        self.of[value], self.screened[value] = tangent, self.algebra.screen(tangent)

    def write(self, sites: dict[int, Site]) -> None:
        builder, blocks = self.builder, self.shadows.function.blocks
        self.shadows.name_buffers(builder, sites)
        for scalar, shadow in self.shadows.scalars.items():
            type = self.shadows.scalar_type(scalar)
            tangent = builder.emit("load", type, shadow, attr=byte_size(type))
            self._define(scalar, self.algebra.cast(Linear(tangent), scalar.type))
        phis = [phi for block in blocks for phi in block.phis if phi in self.activity]
        twins = {phi: Instr("phi", phi.type, blocks=phi.blocks) for phi in phis}
        for block in blocks:
            own, rest, block.instrs = block.phis, block.instrs[len(block.phis) :], builder.instrs
            builder.instrs += [*own, *(twins[phi] for phi in own if phi in twins)]
            for phi in filter(twins.__contains__, own):
                self._define(phi, Linear(twins[phi]))
            for instr in rest:
                builder.instrs.append(instr)
                builder.location = shadow_location(instr)
                if self.activity.writes_shadow(instr):
                    self._write(instr)
                elif instr in self.activity:
                    self._define(instr, self._tangent(instr))
            builder.instrs = []
        for phi, twin in twins.items():
            for arg, source in zip(phi.args, phi.blocks, strict=True):
                twin.args.append(self._exact(arg))
                source.instrs[-1:-1], builder.instrs = builder.instrs, []

    def _exact(self, value: Value) -> Value:
        return self.algebra.exact(self.of[value]) if value in self.of else zero(value.type)

    def _tangent(self, instr: Instr) -> Linear:
        builder, algebra = self.builder, self.algebra
        if rule_of(instr):
            terms = algebra.partials(instr, lambda value: value)
            total = algebra.total(
                [algebra.scale(self.of[a], self.screened[a], f) for a, f in terms if a in self.of]
            )
            return algebra.cast(total, instr.type)
        if instr.op == "load":
            pointer = self.shadows.pointer(builder, instr.args[0])
            return Linear(builder.emit("load", instr.type, pointer, attr=instr.attr))
        tangent = self._exact(instr.args[0])
        if instr.op not in REDUCTIONS:
            return Linear(builder.emit(instr.op, instr.type, tangent, *instr.args[1:]))
        if instr.variant != "fadd":
            won = is_first_extreme(builder, instr.op, instr.args[0], instr, self.shadows.specialization)
            tangent = builder.select(won, tangent, zero(instr.type))
        return Linear(builder.emit(instr.op, instr.type, tangent, attr="fadd"))

    def _write(self, instr: Instr) -> None:
        if instr.op == "group_matmul":
            self._multiply(Matmul.of(instr))
        elif instr.op == "store" or instr.args[1] in self.of:
            tangent, pointer = self._exact(instr.args[1]), self.shadows.pointer(self.builder, instr.args[0])
            self.builder.emit(instr.op, instr.type, pointer, tangent, attr=instr.attr)

    def _multiply(self, product: Matmul) -> None:
        builder, view = self.builder, self.shadows.view
        base = product._replace(out=view(builder, product.out))
        terms = [
            base._replace(**{name: view(builder, factor)})  # type: ignore[arg-type]
            for name, factor in (("a", product.a), ("b", product.b))
            if root_of(factor.data) in self.activity
        ]
        first, *others = terms or [base._replace(k=i64(0))]
        for term in (first, *(other._replace(accumulate=TRUE) for other in others)):
            term.emit(builder)
