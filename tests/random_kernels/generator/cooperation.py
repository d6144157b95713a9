"""Statements in which items work together: tiles with barriers, collectives and subgroup operations.

Between two barriers each tile has one rule: ("read", None), ("own", the index of the item's own cell) or
("atomic", the operation). Where control flow merges with other rules than it forked with, a barrier is added.
"""

import math

from ..evaluator.memory import ATOMICS
from ..evaluator.numbers import PARTS, loaded
from .arguments import scalar_type
from .expressions import INTEGERS, REALS, WORDS
from .statements import Statements, nested

BARRIER = "ka.synchronize()"


class Cooperation(Statements):
    def __init__(self, random, profile):
        super().__init__(random, profile)
        self.tile_size = 2 * self.geometry.group_items + 1
        self.tiles = {}  # the dtype of each
        self.rules = {}

    def make_tiles(self, count):
        """Shared arrays, and the group's rows of global ones."""
        geometry, size, lines, fill = self.geometry, self.tile_size, [], []
        for _ in range(count):
            name, dtype = self.fresh("tile"), self.pick(*self.dtypes, "int32")
            self.tiles[name] = dtype
            if self.chance(0.7):
                lines.append(f"{name} = ka.shared({size}, {scalar_type(dtype)})")
                fill.append(f"{name}[k] = {self.pick('k + g', 'n - k')}")
            else:
                whole = self.pass_array("scratch", dtype, (math.prod(geometry.num_groups) * size,))
                lines.append(f"{name} = {whole}[g * {size} : (g + 1) * {size}]")
        self.rules = {name: self.next_rule(name, self.pick("read", "read", "own")) for name in self.tiles}
        if not fill:
            return lines
        if any(extent % group for extent, group in zip(geometry.extents, geometry.groupsize, strict=True)):
            return [*lines, *nested("if l == 0", nested(f"for k in range({size})", fill)), BARRIER]
        return [*lines, *nested(f"for k in range(l, {size}, {geometry.group_items})", fill), BARRIER]

    def own_cell(self):
        """An index into a tile that differs for every item of a group."""
        count = self.geometry.group_items
        stride = self.pick(*(step for step in (3, 5, 7, 11) if math.gcd(step, count) == 1))
        shuffled = f"(l * {stride} + 2) % {count}"
        return self.pick(
            "l", "l", "l + 1", f"{count - 1} - l", f"l - {count // 2}", "-1 - l", "l * 2", "l ^ 1", shuffled
        )

    def next_rule(self, tile, rule):
        if rule != "read" and self.chance(0.85):
            return "read", None
        if self.tiles[tile] in WORDS and self.chance(0.25):
            return "atomic", self.pick(*ATOMICS)
        return "own", self.own_cell()

    def use_tile(self, place, tile=None):
        if not self.rules:
            return []
        tile = tile or self.pick(*self.rules)
        (rule, detail), type_, scope = self.rules[tile], loaded(self.tiles[tile]), place.scope
        anywhere = self.index(scope, self.tile_size, "l", self.geometry.group_items)
        if rule == "atomic":
            return [f"ka.atomic.{detail}({tile}, {anywhere}, {self.whole(scope)} % 16)"]
        if rule == "own" and self.chance(0.85):
            return [f"{tile}[{detail}] = {self.value(scope, type_, 1)}"]
        if rule == "read" and place.together and type_ in INTEGERS and self.chance(0.2):
            return [self.mix("u", f"np.int64({tile}[{self.whole(scope, True)} % {self.tile_size}])")]
        return self.absorb(place, f"{tile}[{detail or anywhere}]", type_)

    def restore(self, rules):
        changed, self.rules = self.rules != rules, rules
        return [BARRIER] if changed else []

    def exchange(self, place):
        """A barrier, with the same tile used on both sides of it, or a value that lives across it."""
        if not self.rules or self.chance(0.15):
            name, type_ = self.fresh("r"), self.any_type()
            return [
                f"{name} = {self.value(place.scope, type_, 1)}",
                BARRIER,
                *self.absorb(place, name, type_),
            ]
        tile = self.pick(*self.rules)
        before = self.use_tile(place, tile)
        self.rules = {name: self.next_rule(name, rule) for name, (rule, _) in self.rules.items()}
        return [*before, BARRIER, *self.use_tile(place, tile)]

    def combined(self, place, module, more=()):
        """A call that groups and subgroups both have, and its type."""
        scope, type_ = place.scope, self.any_type()
        name = self.pick("sum", "min", "max", "min", "max", "any", "all", "reduce", "scan", *more)
        value = self.value(scope, type_, 1)
        if name in ("any", "all"):
            value, type_ = self.condition(scope), "bool"
        elif name == "sum" and type_ in (*REALS, *PARTS):
            value = self.tame(scope, type_)
        elif name == "sum" and type_ not in WORDS:
            return f"{module}.sum({value})", "int64"
        elif name in ("min", "max") and type_ in PARTS:
            value, type_ = f"({value}).real", PARTS[type_]
        elif name in ("min", "max") and type_ in WORDS and self.chance(0.3):
            return f"{module}.{name}(({value}, i))[1]", "int64"
        elif name in ("reduce", "scan"):
            result = self.pick(
                "s", "t", *(("s + t", "s + t", "s ^ t", "max(s, t)") if type_ in WORDS else ())
            )
            value += f", lambda s, t: {result}"
        elif name == "broadcast":
            value += f", {place.anchor}"
        return f"{module}.{name}({value})", type_

    def collective(self, place):
        call, type_ = self.combined(place, "ka.group", () if place.anchor is None else ("broadcast",))
        name = self.fresh("r")
        if type_ in ("bool", *INTEGERS) and "scan" not in call and self.chance(0.4):
            return [f"{name} = {call}", self.mix("u", f"np.int64({name})")]
        return [f"{name} = {call}", *self.absorb(place, name, type_)]

    def subgroup(self, place):
        if not place.converged:
            return []
        name, scope = self.fresh("r"), place.scope
        if self.chance(0.5):
            ballot = f"ka.subgroup.ballot({self.condition(scope)})", "uint64"
            call, type_ = ballot if self.chance(0.15) else self.combined(place, "ka.subgroup")
            return [f"{name} = {call}", *self.absorb(place, name, type_)]
        if self.chance(0.15):
            return self.subgroup_exchange(place)
        type_, by, lane = self.any_type(), self.pick(1, 1, 2, 3, 5), "ka.subgroup.lane()"
        chosen = f"{self.whole(scope)} % ka.subgroup.size()"
        method, argument, source = self.pick(
            ("shuffle", chosen, chosen),
            ("shuffle_up", by, f"{lane} - {by}"),
            ("shuffle_down", by, f"{lane} + {by}"),
            ("shuffle_xor", by, f"{lane} ^ {by}"),
        )
        call = f"ka.subgroup.{method}({self.value(scope, type_, 1)}, {argument})"
        return self.from_lane(source, [f"{name} = {call}"], self.absorb(place, name, type_))

    def from_lane(self, source, sending, receiving):
        lanes, lane = self.fresh("lanes"), self.fresh("lane")
        is_running = f"0 <= {lane} < ka.subgroup.size() and ({lanes} >> {lane}) & 1 != 0"
        return [
            f"{lanes} = ka.subgroup.ballot(True)",
            f"{lane} = {source}",
            *sending,
            *nested(f"if {is_running}", receiving),
        ]

    def subgroup_exchange(self, place):
        """Neighbours swap values through shared memory, with only the subgroup's barrier."""
        name, type_, wait = self.fresh("swap"), self.any_type(), "ka.subgroup.synchronize()"
        sending = [
            f"{name} = ka.shared({self.geometry.group_items}, {scalar_type(type_)})",
            f"{name}[l] = {self.value(place.scope, type_, 1)}",
            wait,
        ]
        return [
            *self.from_lane("ka.subgroup.lane() ^ 1", sending, self.absorb(place, f"{name}[l ^ 1]", type_)),
            wait,
        ]
