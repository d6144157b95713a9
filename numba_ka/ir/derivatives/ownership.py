"""Proves that accesses by different items, or in different rounds of a loop, have different addresses.

An index is a sum of atoms times constants. If two equal sums must have an atom equal, they *determine* it.
Indices are taken to be in bounds, so that equal addresses have equal indices on each axis.
"""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator, Sequence
from functools import cache, cached_property

from numba_ka.ir.analysis.cfg import Loop, reverse_postorder
from numba_ka.ir.analysis.ranges import Ranges
from numba_ka.ir.analysis.recurrences import most_rounds
from numba_ka.ir.analysis.uniformity import Uniformity
from numba_ka.ir.derivatives.pointers import Address, address_of
from numba_ka.ir.derivatives.regions import Regions
from numba_ka.ir.model import Block, Buffer, Const, Instr, Param, Value, constant_of, defined_by, i64
from numba_ka.ir.ops import OPS, PURE, Scope
from numba_ka.specialization import ArraySpec, Specialization, leaves

Form = dict[Value, int]
Test = Callable[[Value], bool]

_ONE = i64(1)  # the atom of a form's constant
_DEEPEST = 24


def _sum(*scaled: tuple[Form, int]) -> Form:
    total: Form = defaultdict(int)
    for form, scale in scaled:
        for atom, coefficient in form.items():
            total[atom] += coefficient * scale
    return {atom: coefficient for atom, coefficient in total.items() if coefficient}


class Ownership:
    def __init__(self, regions: Regions, specialization: Specialization) -> None:
        self.regions, self.specialization = regions, specialization
        self._specs = dict(leaves(specialization.arguments))
        self._loops = {counter: loop for loop, counter in regions.counters.items()}
        self._twins: dict[Value, Value] = {}  # the first of the values that are computed alike
        self._leaves: dict[Value, frozenset[Value]] = {}  # the positions and impure values behind each
        self._alike: dict[Hashable, Value] = {}
        for instr in regions.function.instructions():
            self._leaves[instr] = frozenset([instr])
            if instr.op in PURE:
                key = (instr.op, instr.type, instr.attr, *map(self._atom, instr.args))
                first = self._twins[instr] = self._alike.setdefault(key, instr)
                behind = [self._leaves.get(arg, frozenset()) for arg in instr.args]
                self._leaves[instr] = frozenset().union(*behind) if instr.args else frozenset([first])
        self._form = cache(self._find_form)

    def is_exclusive(self, access: Instr, rivals: Sequence[Instr]) -> bool:
        """Whether no other item has this access's address in any of `rivals`, which include it."""
        root = address_of(access.args[0]).root
        if not isinstance(root, Buffer):
            return self._among_items(tuple(rivals), ("global_id", "local_id", "group_id"))
        if root.space == "private":
            return True
        phases = self._phases
        together = ([r for r in rivals if phase in phases[r]] for phase in phases[access])
        return all(self._among_items(tuple(accesses), ("local_id",)) for accesses in together)

    def differs_by_round(self, accesses: Sequence[Instr], loop: Loop) -> bool:
        """Whether one item's accesses in a loop never have an address of another round."""

        def is_fixed(atom: Value) -> bool:
            inside = (leaf for leaf in self._leaves.get(atom, ()) if self.regions.is_inside(leaf, loop))
            return all(map(_is_position, inside))

        clocks = {self.regions.counters.get(loop), *filter(self._striding.__contains__, loop.header.phis)}
        return not clocks.isdisjoint(self._determined(accesses, clocks.__contains__, is_fixed))

    # Items

    @cached_property
    def _among_items(self) -> Callable[[tuple[Instr, ...], tuple[str, ...]], bool]:
        return cache(self._tell_items_apart)

    def _tell_items_apart(self, accesses: tuple[Instr, ...], positions: tuple[str, ...]) -> bool:
        in_group = "group_id" not in positions
        changing = self._between(accesses) if in_group else set()

        def is_shared(leaf: Value) -> bool:
            if _is_position(leaf):
                return not defined_by(leaf, *positions)
            return in_group and self._uniformity.is_uniform(leaf) and leaf not in changing

        def is_fixed(atom: Value) -> bool:
            return all(map(is_shared, self._leaves.get(atom, ())))

        def is_key(atom: Value) -> bool:
            leaves = self._leaves[atom] - self._striding.keys()
            return all(_is_position(leaf) or is_shared(leaf) for leaf in leaves)

        found = self._determined(accesses, is_key, is_fixed)
        known = {(atom.op, atom.axis) for atom in found if isinstance(atom, Instr) and _is_position(atom)}
        known |= {("global_id", self._striding[atom]) for atom in found & self._striding.keys()}
        assert self.specialization.options.derivative
        single = self.specialization.options.derivative.single_group_axes
        return all(
            ("global_id", axis) in known
            or (
                (size == 1 or ("local_id", axis) in known)
                and (in_group or axis in single or ("group_id", axis) in known)
            )
            for axis, size in enumerate(self.specialization.groupsize)
        )

    @cached_property
    def _uniformity(self) -> Uniformity:
        return Uniformity(self.regions.function, self.regions.flow)

    @cached_property
    def _next(self) -> dict[Instr, list[Instr]]:
        """What may run after each instruction."""
        following: dict[Instr, list[Instr]] = {}
        for block in self.regions.flow.order:
            following |= {a: [b] for a, b in zip(block.instrs, block.instrs[1:], strict=False)}
            following[block.terminator] = [target.instrs[0] for target in block.successors]
        return following

    def _until_barrier(self, start: Instr) -> list[Instr]:
        def onward(instr: Instr) -> list[Instr]:
            return self._next[instr] if instr is start or not _is_barrier(instr) else []

        return reverse_postorder(start, onward)

    @cached_property
    def _phases(self) -> dict[Instr, set[Instr]]:
        """For each instruction, the barriers that it may be next after. The first instruction is one."""
        phases: dict[Instr, set[Instr]] = defaultdict(set)
        for start in (self.regions.flow.order[0].instrs[0], *filter(_is_barrier, self._next)):
            for instr in self._until_barrier(start):
                phases[instr].add(start)
        return phases

    def _between(self, accesses: Sequence[Instr]) -> set[Value]:
        """What may be computed after one of these and before another, with no barrier on the way."""
        after = {instr for access in accesses for instr in self._until_barrier(access)}
        sources: dict[Instr | None, list[Instr]] = defaultdict(list, {None: list(accesses)})
        for instr in (instr for instr in after if not _is_barrier(instr)):
            for following in self._next[instr]:
                sources[following].append(instr)
        return set(filter(None, reverse_postorder(None, sources.__getitem__)))

    # Forms

    def _atom(self, value: Value) -> Value:
        return self._twins.get(value, value)

    def _find_form(self, value: Value, depth: int = _DEEPEST) -> Form:
        if isinstance(value, Const):
            return _sum(({_ONE: 1}, value.value))
        step = defined_by(value, "add", "sub", "mul", "shl", "phi") if depth else None
        if step and step.op in ("add", "sub"):
            left, right = (self._form(arg, depth - 1) for arg in step.args)
            return _sum((left, 1), (right, 1 if step.op == "add" else -1))
        if step and step.op != "phi" and (number := constant_of(step.args[1])) is not None:
            scale = number if step.op == "mul" else 1 << number % 64
            if abs(scale) < 2**32:  # a larger one may be meant to wrap
                return _sum((self._form(step.args[0], depth - 1), scale))
        if step and (induction := self.regions.induction(step)):
            loop, start, stride = induction
            if isinstance(stride, Const) and abs(stride.value) < 2**32:
                return _sum(
                    (self._form(start, depth - 1), 1), ({self.regions.counters[loop]: 1}, stride.value)
                )
        return {self._atom(value): 1}

    @cached_property
    def _striding(self) -> dict[Value, int]:
        """The indices of grid-stride loops, with their axes. Each value tells the item and the round."""
        found: dict[Value, int] = {}
        for phi in (phi for loop in self.regions.loops for phi in loop.header.phis):
            induction = self.regions.induction(phi)
            axis = _ndrange_axis(induction[2]) if induction else None
            if induction and axis is not None and self._is_global_id(self._form(induction[1]), axis):
                found[phi] = axis
        return found

    def _is_global_id(self, form: Form, axis: int) -> bool:
        whole, group, local = (self._alike.get((op, "i64", axis)) for op in _POSITIONS)
        size = self.specialization.groupsize[axis]
        return form in ({whole: 1}, {group: size, local: 1} if size > 1 else {group: 1})

    def _axes(self, accesses: Sequence[Instr], is_fixed: Test) -> Iterator[list[Form]]:
        """Forms, one for each access, that are equal wherever two of the addresses are."""
        addresses = [address_of(access.args[0]) for access in accesses]
        starts = [_sum(*((self._form(offset), 1) for offset in a.offsets)) for a in addresses]
        if all(isinstance(stride, Const) for a in addresses for _, stride in a.indices):
            yield [
                _sum((start, 1), *((self._form(place), constant_of(stride)) for place, stride in a.indices))
                for a, start in zip(addresses, starts, strict=True)
            ]
        starts = [self._in_elements(a, start) for a, start in zip(addresses, starts, strict=True)]
        views = [{self._atom(stride): self._form(place) for place, stride in a.indices} for a in addresses]
        if all(map(is_fixed, starts[0])) and all(map(_is_own_stride, views[0])):
            sizes = {len(view) for view in views} | {len(address.indices) for address in addresses}
            same_axes = len(sizes) == 1 and all(view.keys() == views[0].keys() for view in views)
            if same_axes and all(start == starts[0] for start in starts):
                yield from ([view[stride] for view in views] for stride in views[0])

    def _in_elements(self, address: Address, start: Form) -> Form:
        """The two parts of a complex number belong to one element."""
        spec = self._specs.get(address.root.parameter.path) if isinstance(address.root, Param) else None
        size = spec.dtype.itemsize if isinstance(spec, ArraySpec) else 1
        return _sum((start, 1), ({_ONE: 1}, -(start.get(_ONE, 0) % size)))

    # Deduction

    def _determined(self, accesses: Sequence[Instr], is_key: Test, is_fixed: Test) -> set[Value]:
        """The keys that two of these accesses have equal, if their addresses are."""
        blocks = [self.regions.home[access] for access in accesses]
        pending, found = list(self._axes(accesses, is_fixed)), set[Value]()
        while pending:
            for atom in self._solve(pending.pop(), blocks, is_key, is_fixed, pending) - found:
                found.add(atom)
                if (whole := self._dividend(atom, found, is_fixed)) is not None:
                    pending.append([self._form(whole)] * len(blocks))
        return found

    def _dividend(self, atom: Value, found: set[Value], is_fixed: Test) -> Value | None:
        """The number of which this and another known atom are quotient and remainder."""
        part = defined_by(atom, "lshr", "and", "udiv", "urem")
        if part is None or not is_fixed(part.args[1]):
            return None
        whole, by = map(self._atom, part.args)
        other = {"udiv": "urem", "urem": "udiv", "lshr": "and", "and": "lshr"}[part.op]
        if part.op in ("lshr", "and"):
            number = constant_of(by)
            if number is None or number < 0 or (part.op == "and" and number & (number + 1)):
                return None
            by = i64(number.bit_length() if part.op == "and" else (1 << number % 64) - 1)
        return whole if self._alike.get((other, "i64", None, whole, by)) in found else None

    def _solve(
        self, forms: list[Form], blocks: list[Block], is_key: Test, is_fixed: Test, more: list[list[Form]]
    ) -> set[Value]:
        """A key is determined if the smaller terms cannot make up for a change in it, nor the larger."""
        steady = [{a: c for a, c in f.items() if a != _ONE and (is_fixed(a) or is_key(a))} for f in forms]
        if any(terms != steady[0] for terms in steady):
            return set()
        keys = {atom: coefficient for atom, coefficient in steady[0].items() if not is_fixed(atom)}
        terms = [(abs(c), self._width(atom, blocks), atom) for atom, c in keys.items()]
        rest = self._other_terms(forms, blocks, steady[0])
        if not rest and (row := self._row_of(keys)) is not None:
            more.append([self._form(row)] * len(blocks))
            return set(keys)
        terms += [(scale, width, _ONE) for scale, width in rest]
        found = set()
        for term in terms[: len(keys)]:
            scale, width, atom = term
            below = sum(s * w for s, w, _ in (t for t in terms if t is not term) if s <= scale)
            above = math.gcd(*(s for s, _, _ in terms if s > scale))
            if below < scale and (not above or below + scale * width < above):
                found.add(atom)
        return found

    def _other_terms(self, forms: list[Form], blocks: list[Block], steady: Form) -> list[tuple[int, float]]:
        """Each scale, and by how much its multiplier can differ between two accesses."""
        spans: list[dict[int, tuple[float, float]]] = []
        for form, block in zip(forms, blocks, strict=True):
            spans.append({})
            for atom, coefficient in form.items():
                if atom != _ONE and atom not in steady:
                    low, high = self._interval(atom, block)
                    low, high = (low, high) if coefficient > 0 else (-high, -low)
                    before = spans[-1].get(abs(coefficient), (0, 0))
                    spans[-1][abs(coefficient)] = before[0] + low, before[1] + high
        terms = []
        for scale in {scale for span in spans for scale in span}:
            lows, highs = zip(*(span.get(scale, (0, 0)) for span in spans), strict=True)
            terms.append((scale, max(highs) - min(lows)))
        constants = [form.get(_ONE, 0) for form in forms]
        if scale := math.gcd(*(constant - constants[0] for constant in constants)):
            terms.append((scale, (max(constants) - min(constants)) // scale))
        return terms

    def _row_of(self, keys: Form) -> Value | None:
        """The row, in `row * ndrange[axis] + global_id[axis]`."""
        for atom, coefficient in keys.items():
            product = defined_by(atom, "mul") if coefficient == 1 else None
            axis = _ndrange_axis(product.args[1]) if product else None
            if product and axis is not None and self._is_global_id(_sum((keys, 1), ({atom: 1}, -1)), axis):
                return product.args[0]
        return None

    @cached_property
    def _ranges(self) -> Ranges:
        return Ranges(self.regions.function, self.specialization, self.regions.flow)

    def _interval(self, atom: Value, block: Block) -> tuple[float, float]:
        if isinstance(atom, Instr) and atom in self._loops:
            return 0, most_rounds(self._loops[atom], block, self._ranges.of) - 1
        # Its twins stand in other blocks, where its own range may not hold.
        if isinstance(atom, Instr) and not self.regions.flow.dominates(self.regions.home[atom], block):
            return self._ranges.of(atom) if _is_position(atom) else (-math.inf, math.inf)
        return self._ranges.of(atom, block)

    def _width(self, atom: Value, blocks: list[Block]) -> float:
        lows, highs = zip(*(self._interval(atom, block) for block in set(blocks)), strict=True)
        return max(highs) - min(lows)


_POSITIONS = ("global_id", "group_id", "local_id")


def _is_position(value: Value) -> bool:
    return defined_by(value, *_POSITIONS) is not None


def _is_barrier(instr: Instr) -> bool:
    return OPS[instr.op].meets is Scope.GROUP


def _ndrange_axis(value: Value) -> int | None:
    return value.parameter.axis if isinstance(value, Param) and value.parameter.role == "ndrange" else None


def _is_own_stride(value: Value) -> bool:
    """One that an array came with. Any other may be that of a broadcast, which repeats elements."""
    if product := defined_by(value, "mul"):
        return all(map(_is_own_stride, product.args))
    if isinstance(value, Param):
        return value.parameter.role in ("shape", "stride")
    return bool(constant_of(value))
