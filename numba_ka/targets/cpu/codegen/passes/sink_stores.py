"""Where the sides of a branch store to one place, one store of a phi follows them. It needs no mask."""

from __future__ import annotations

from collections.abc import Hashable, Iterator

from numba_ka.ir.analysis.cfg import ControlFlow
from numba_ka.ir.analysis.points_to import PointsTo, may_alias
from numba_ka.ir.analysis.uniformity import Uniformity
from numba_ka.ir.analysis.value_numbers import ValueNumbers
from numba_ka.ir.checkpoints import ir_pass
from numba_ka.ir.edit import Builder, funnel
from numba_ka.ir.model import Block, Flags, Function, Instr, Value
from numba_ka.ir.ops import PURE, is_repeatable
from numba_ka.ir.passes.loop_form import normalize
from numba_ka.ir.passes.simplify import simplify


@ir_pass
def sink_stores(function: Function, disjoint: bool) -> None:
    if sum(any(instr.op == "store" for instr in block.instrs) for block in function.blocks) < 2:
        return
    flow = normalize(function)
    sinker, joins = _Sinker(function, flow, disjoint), Uniformity(function, flow).divergence.joins
    for join in flow.order:
        if join in joins and join not in flow.loops:
            sinker.sink_into(join, flow.predecessors[join])
    simplify(function)


class _Sinker:
    def __init__(self, function: Function, flow: ControlFlow, disjoint: bool) -> None:
        self.function, self.flow, self.disjoint = function, flow, disjoint
        self.points_to = PointsTo(function)
        self.home = {instr: block for block in flow.order for instr in block.instrs}
        self.original: dict[Value, Value] = {}  # of each copied instruction, which the analyses know
        self.numbers = ValueNumbers(flow, is_repeatable)

    def sink_into(self, join: Block, sources: list[Block]) -> None:
        """The sides that agree on a store meet first, if they are not all. The most go last."""
        while True:
            places: dict[Hashable, dict[Block, Instr]] = {}
            for source in sources:
                for store in self._last_stores(source) if len(source.successors) == 1 else ():
                    places.setdefault(self._place(store), {})[source] = store
            stores = max(places.values(), key=len, default={})
            if len(stores) < 2:
                return
            if len(stores) < len(sources):
                sources = list(stores)
                join = funnel(self.function, sources, join)
            self._sink(stores, join)

    def _place(self, store: Instr) -> Hashable:
        return self.numbers.of(self._address(store)), store.args[1].type, store.alignment

    def _last_stores(self, block: Block) -> Iterator[Instr]:
        """Those for which nothing after them could tell that they come later."""
        later: frozenset[Value] = frozenset()
        for instr in reversed(block.instrs[:-1]):
            if instr.op in ("load", "store"):
                if instr.op == "store" and not may_alias(self._roots(instr), later, self.disjoint):
                    yield instr
                later |= self._roots(instr)
            elif instr.op not in PURE:
                break

    def _address(self, access: Instr) -> Value:
        return self.original.get(access.args[0], access.args[0])

    def _roots(self, access: Instr) -> frozenset[Value]:
        return self.points_to.of(self._address(access))

    def _sink(self, stores: dict[Block, Instr], join: Block) -> None:
        """What the sides' addresses have in common dominates the join. The rest is computed again."""
        store, copies = next(iter(stores.values())), dict[Value, Value]()

        def is_local(step: Instr) -> bool:
            return is_repeatable(step) and not all(self.flow.dominates(self.home[step], b) for b in stores)

        builder = Builder([], store.location)
        phi = builder.phi({source: each.args[1] for source, each in stores.items()})
        # Only one side may have vouched that nothing wraps.
        store.args = [builder.recompute(store.args[0], copies, is_local, without=Flags.NO_WRAP), phi]
        self.home.update(dict.fromkeys(builder.instrs, join))
        self.original.update({copy: self.original.get(step, step) for step, copy in copies.items()})
        for source, each in stores.items():
            source.instrs.remove(each)
        place = len(join.phis)
        join.instrs[place:place] = [*builder.instrs, store]
