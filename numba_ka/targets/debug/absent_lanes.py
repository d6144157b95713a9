"""Reports the use of a value that a shuffle took from a lane that is not running.

Each value that may depend on a shuffle gets a twin, its taint: 0, or else the site of a shuffle whose
unspecified result it depends on. Computing with such a value is fine, as long as the result is thrown away.
"""

from __future__ import annotations

from numba_ka.ir.edit import Builder
from numba_ka.ir.model import Block, Const, Function, Instr, Value
from numba_ka.ir.ops import OPS, Op, ops_where
from numba_ka.ir.program import Program
from numba_ka.ir.reports.check_sites import ArithmeticSite
from numba_ka.targets.debug.calls import Calls
from numba_ka.targets.debug.tables import Place

_CLEAN = Const("i32", 0)
_PASSING = ops_where(lambda op: not (op.has_effect or op.reads) or op.name == "shuffle")

# The operand that settles a result, whatever the other one is.
_ABSORBING = {"and": 0, "mul": 0, "or": -1}

_ACTIONS = {"br": "branches on, or indexes with,", "report": "prints or raises"}


def _action(op: Op) -> str | None:
    """How an op would let an unspecified operand matter."""
    if op.atomic or op.meets:
        return "gives an atomic" if op.atomic else "gives a collective"
    return "stores" if op.writes else "indexes with" if op.reads else _ACTIONS.get(op.name)


def track_absent_lanes(program: Program, calls: Calls) -> None:
    """The blocks must be in reverse postorder."""
    if program.function.uses("shuffle"):
        _Tracker(program, calls).run()


def _dependents(function: Function) -> set[Value]:
    found: set[Value] = {instr for instr in function.instructions() if instr.op == "shuffle"}
    count = 0
    while count != len(found):
        count = len(found)
        for instr in function.instructions():
            if instr.op in _PASSING and not found.isdisjoint(instr.args):
                found.add(instr)
    return found


class _Tracker:
    def __init__(self, program: Program, calls: Calls) -> None:
        self.function, self.reports = program.function, program.facts.reports
        self.calls = calls
        self.subgroup_size = program.specialization.traits.subgroup_size
        self.taints: dict[Value, Value] = {}

    def run(self) -> None:
        dependents = _dependents(self.function)
        phis = []
        for block in self.function.blocks:
            instrs, block.instrs = block.instrs, []
            for instr in instrs:
                builder = Builder(block.instrs, instr.location)
                if instr.op == "phi" and instr in dependents:
                    twin = self.taints[instr] = builder.emit("phi", "i32")
                    phis.append((instr, twin))
                elif instr in dependents:
                    self.taints[instr] = self._of_result(instr, builder)
                elif dependents.isdisjoint(instr.args):
                    pass
                elif instr.op == "check_surprise":
                    self._excuse(instr, builder, 0)
                elif instr.op == "br" and any(faults := list(map(self._is_arithmetic_fault, instr.blocks))):
                    self._excuse(instr, builder, int(faults[1]))
                elif _action(OPS[instr.op]):
                    self._check_use(instr, builder)
                block.instrs.append(instr)
        for phi, twin in phis:
            twin.args, twin.blocks = list(map(self._of, phi.args)), list(phi.blocks)
        self.calls.finish()

    def _of(self, value: Value) -> Value:
        return self.taints.get(value, _CLEAN)

    @staticmethod
    def _either(builder: Builder, taints: list[Value]) -> Value:
        result, *others = [taint for taint in taints if taint != _CLEAN] or [_CLEAN]
        for taint in others:
            result = builder.math("umax", result, taint)
        return result

    def _of_result(self, instr: Instr, builder: Builder) -> Value:
        taints = list(map(self._of, instr.args))
        if instr.op == "shuffle":
            return self._of_shuffle(instr, builder)
        if instr.op == "select":
            return self._either(builder, [taints[0], builder.select(instr.args[0], taints[1], taints[2])])
        result = self._either(builder, taints)
        if instr.op in _ABSORBING:
            for operand, taint in zip(instr.args, taints, strict=True):
                absorbs = builder.compare("eq", operand, _ABSORBING[instr.op])
                settles = builder.binary("and", absorbs, builder.compare("eq", taint, 0))
                result = builder.select(settles, _CLEAN, result)
        return result

    def _of_shuffle(self, instr: Instr, builder: Builder) -> Value:
        value, lane = instr.args
        running = builder.emit("ballot", "i64", Const("i1", 1))
        bit = builder.binary("lshr", running, builder.binary("and", lane, self.subgroup_size - 1))
        exists = builder.compare("ult", lane, self.subgroup_size)
        is_present = builder.binary("and", exists, builder.resize(bit, "i1"))
        carried = builder.emit("shuffle", "i32", self._of(value), lane) if value in self.taints else _CLEAN
        site = Const("i32", self.calls.site(Place(instr.location)))
        return self._either(builder, [builder.select(is_present, carried, site), self._of(lane)])

    def _is_arithmetic_fault(self, block: Block) -> bool:
        reports = (self.reports[instr.site][0] for instr in block.instrs if instr.op == "report")
        return isinstance(next(reports, None), ArithmeticSite)

    def _excuse(self, test: Instr, builder: Builder, passing: int) -> None:
        """The checker's own test is no use of a value, and an unspecified one passes it."""
        condition = test.args[0]
        is_clean = builder.compare("eq", self._of(condition), 0)
        test.args[0] = builder.select(is_clean, condition, Const(condition.type, passing))

    def _check_use(self, instr: Instr, builder: Builder) -> None:
        taint = self._either(builder, list(map(self._of, instr.args)))
        failure = self.calls.exit_if(builder, builder.compare("ne", taint, 0))
        mark = self.calls.mark(failure, Place(instr.location, action=str(_action(OPS[instr.op]))))
        self.calls.call(failure, "ka_absent_lane", mark, failure.resize(taint, "i64"))
