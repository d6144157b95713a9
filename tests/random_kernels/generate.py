"""Random kernels that end, and have no race and no barrier mismatch, by construction.

Between two barriers each tile has one rule (see `Expressions`). Where control flow merges with other rules
than it forked with, a barrier is added.
"""

import itertools
import math
from dataclasses import dataclass, replace
from random import Random

import numpy as np

from .evaluate import ATOMICS, positions_by_group
from .expressions import PRIVATE_SIZE, Expressions, Names, folded
from .tree import (
    Allocate,
    Assign,
    Atomic,
    Barrier,
    Call,
    Collective,
    For,
    Function,
    Geometry,
    If,
    Jump,
    Load,
    Program,
    Store,
    While,
    op,
)


@dataclass(frozen=True)
class Profile:
    statements: int
    depth: int
    items: int
    alone: dict[str, int]  # weights of the methods that make a statement for any control flow
    together: dict[str, int]  # and of those that need all running items


PROFILES = {
    "mixed": Profile(
        statements=18,
        depth=3,
        items=300,
        alone={"update": 5, "memory": 4, "jump": 4, "early_return": 1, "call": 2, "branch": 3, "loop": 3},
        together={"exchange": 5, "collective": 3, "group_branch": 2, "group_loop": 4, "skewed_loop": 1},
    ),
    "barrier nests": Profile(
        statements=26,
        depth=4,
        items=100,
        alone={"update": 2, "memory": 1, "jump": 4, "early_return": 1, "call": 2, "branch": 1, "loop": 1},
        together={"exchange": 10, "collective": 1, "group_branch": 6, "group_loop": 9, "skewed_loop": 1},
    ),
}
GROUPSIZES = [
    *[(size,) for size in (1, 3, 8, 16, 31, 32, 33, 64, 64, 100, 128, 250)],
    *[(4, 4), (3, 5), (2, 32), (8, 8), (7, 1), (1, 24), (5, 18), (2, 2, 8), (3, 2, 3), (2, 3, 16)],
]
NESTING = {"branch", "loop", "group_branch", "group_loop", "skewed_loop"}
COLLECTIVES = ["sum", "min", "max", "any", "all", "reduce first", "reduce last", "scan plus", "broadcast"]
TILES = ("s", "t", "slab")  # two in shared memory and one in global memory
HELPER_PARAMETERS = ("x", "y", "same", "totals", "own", *TILES, "n")
OUTPUT_COLUMNS = 7


@dataclass(frozen=True)
class Place:
    """Where a statement goes."""

    names: Names
    depth: int = 0
    together: bool = True  # all running items of a group come here, so it may hold a barrier
    in_kernel: bool = True
    anchor: int | None = None  # a local index that is sure to be running
    jumps: tuple = ()  # (keyword, the rules at its target, or None if items may jump one by one)

    def inside(self, together, uniform=(), varying=()):
        names = Names(self.names.uniform + uniform, self.names.varying + varying)
        return replace(self, names=names, depth=self.depth + 1, together=together)

    def looping(self, rules):
        returns = tuple(jump for jump in self.jumps if jump[0] == "return")
        return replace(self, jumps=(("break", rules), ("continue", rules), *returns))


def random_geometry(random, items):
    groupsize = random.choice(GROUPSIZES)
    whole = random.random() < 0.4
    counts = [1] * len(groupsize)
    for _ in range(random.randint(1, min(8, max(1, items // math.prod(groupsize) // len(groupsize))))):
        counts[random.randrange(len(counts))] += 1
    ndrange = []
    for size, count in zip(groupsize, counts, strict=True):
        start = random.choice([0, 0, 0, 2, -3])
        ndrange.append(range(start, start + size * count - (0 if whole else random.randrange(size))))
    return Geometry(tuple(ndrange), groupsize, full_groups=random.random() < 0.2)


class Generator(Expressions):
    """Each method that a profile names gives a list of statements, empty if it does not fit the place."""

    def __init__(self, random, profile):
        super().__init__(random, random_geometry(random, profile.items))
        self.profile = profile
        self.budget = 0
        self.helpers = []  # (function, the rules that it starts and ends with, or None if it has no barrier)
        self.counters = (f"k{number}" for number in itertools.count())
        self.columns_first = self.chance(0.5)

    def block(self, place, length=None):
        weights = self.profile.alone | (self.profile.together if place.together else {})
        body = []
        for _ in range(length or self.random.randint(1, 3)):
            made = []
            while not made and self.budget > 0:
                (kind,) = self.random.choices(list(weights), list(weights.values()))
                if kind not in NESTING or place.depth < self.profile.depth:
                    made = getattr(self, kind)(place)
            self.budget -= 1
            body += made
        return body or self.update(place)

    def absorb(self, value, name=None):
        name = name or self.pick("a", "b", "c")
        return Assign(name, folded(op("+", op("*", name, 3), value)))

    def output(self, column):
        if self.columns_first:
            return op("+", "i", column * self.geometry.items)
        return op("+", op("*", "i", OUTPUT_COLUMNS), column)

    def update(self, place):
        names = place.names
        if place.together and self.chance(0.3):
            return [self.absorb(self.integer(names, uniform=True), "u")]
        if self.chance(0.2):
            return [Assign("f", self.real(names))]
        if self.chance(0.2):  # `j` is consecutive across items, until only some of them change it
            return [Assign("j", self.pick(op("+", "j", 1), op("-", "j", 3), op("+", "i", op("%", "u", 9))))]
        return [self.absorb(self.integer(names))]

    def use_tile(self, names, tile):
        rule, detail = self.rules[tile]
        if rule == "read":
            return self.absorb(self.tile_load(names, tile))
        if rule == "own":
            return Store(
                tile, detail, folded(op("+", self.pick("a", "b", "c"), self.integer(names, depth=1)))
            )
        return Atomic(
            detail, tile, self.index(names, self.tile_size, "l"), op("%", self.variable(names, False), 16)
        )

    def memory(self, place):
        value = folded(self.integer(place.names, depth=1))
        slot = self.random.randrange(len(ATOMICS))
        cell = op("+", op("%", self.variable(place.names, False), 4), 4 * slot)
        choices = [
            Store("own", op("-", op("%", self.variable(place.names, False), PRIVATE_SIZE), 2), value),
            Atomic(list(ATOMICS)[slot], "totals", cell, value),
            *(self.use_tile(place.names, tile) for tile in self.rules),
        ]
        if place.in_kernel:
            choices.append(Store("out", self.output(0), op("+", Load("out", self.output(0)), value)))
        return [self.pick(*choices)]

    def restore(self, rules):
        changed, self.rules = self.rules != rules, rules
        return [Barrier()] if changed else []

    def next_rule(self, rule):
        if rule != "read" and self.chance(0.85):
            return "read", None
        return ("own", self.own_cell()) if self.chance(0.75) else ("atomic", self.pick(*ATOMICS))

    def exchange(self, place):
        """A barrier, with the same tile used on both sides of it."""
        tile = self.pick(*TILES)
        before = self.use_tile(place.names, tile)
        self.rules = {name: self.next_rule(rule) for name, (rule, _) in self.rules.items()}
        return [before, Barrier(), self.use_tile(place.names, tile)]

    def collective(self, place):
        name = self.pick(*COLLECTIVES[: None if place.anchor is not None else -1])
        if name in ("any", "all"):
            value, result = self.condition(place.names), op("if", "vote", 3, 8)
            return [Assign("vote", Collective(name, value)), self.absorb(result, "u")]
        collective = Collective(name, self.pick("a", "b", "c"), place.anchor)
        return [
            Assign("r", collective),
            self.absorb("r", None if name == "scan plus" else self.pick("u", "a")),
        ]

    def digest(self):
        return folded(op("+", op("+", op("-", "a", "b"), op("+", "c", "u")), op("int", op("*", "f", 4.0))))

    def jump(self, place):
        allowed = [(keyword, rules) for keyword, rules in place.jumps if rules is None or place.together]
        if not allowed:
            return []
        keyword, rules = self.pick(*allowed)
        condition = self.condition(place.names, uniform=rules is not None)
        barrier = [Barrier()] if rules not in (None, self.rules) else []
        return [If(condition, [*barrier, Jump(keyword, self.digest() if keyword == "return" else None)])]

    def early_return(self, place):
        if not place.in_kernel:
            return []
        rare = op("==", op("%", self.pick("a", "b", "l"), self.pick(3, 7, 11)), 0)
        condition = self.pick(
            rare, rare, op(">=", "i", self.geometry.items - 3), op("<", "l", op("%", "u", 3))
        )
        if place.anchor is not None:
            condition = op("and", condition, op("!=", "l", place.anchor))
        return [If(condition, [Store("out", self.output(1), self.digest()), Jump("return")])]

    def call(self, place):
        allowed = [(helper, rules) for helper, rules in self.helpers if rules is None or place.together]
        if not allowed:
            return []
        helper, rules = self.pick(*allowed)
        barrier = [] if rules is None else self.restore(rules)
        arguments = (*HELPER_PARAMETERS, self.pick("a", "b", "c"), "u")
        return [*barrier, Assign("r", Call(helper.name, arguments)), self.absorb("r")]

    def closed_block(self, place):
        """A block that ends with the rules that it began with."""
        rules = self.rules
        body = self.block(place)
        if place.together and self.rules == rules:
            body += self.exchange(place)
        return body + self.restore(rules)

    def branch(self, place, together=False):
        condition = self.condition(place.names, uniform=together or self.chance(0.15))
        inner = place.inside(together)
        return [If(condition, self.closed_block(inner), self.closed_block(inner) if self.chance(0.4) else ())]

    def group_branch(self, place):
        return self.branch(place, together=True)

    def loop(self, place, together=False, uniform=None):
        uniform = together or self.chance(0.4) if uniform is None else uniform
        counter, trips = next(self.counters), self.trips(place.names, uniform)
        inner = place.inside(together, **{"uniform" if together and uniform else "varying": (counter,)})
        vote = Collective("any", op("<", counter, self.trips(place.names, False)))
        body = self.closed_block(inner.looping(self.rules if together else None))
        if self.chance(0.55):
            bounds = self.pick((trips,), (trips,), (trips, 0, -1), (-1, op("*", trips, 2), 3))
            return [For(counter, bounds, body)]
        condition = vote if together and uniform and self.chance(0.3) else op("<", counter, trips)
        return [Assign(counter, 0), While(condition, [Assign(counter, op("+", counter, 1)), *body])]

    def group_loop(self, place):
        return self.loop(place, together=True)

    def skewed_loop(self, place):
        """Every item takes the branch equally often, but in different iterations."""
        counter, period = next(self.counters), self.pick(2, 3)
        body = self.closed_block(place.inside(True, varying=(counter,)).looping(self.rules))
        turn = op("==", op("%", op("+", counter, self.pick("l", "i", "lane")), period), 0)
        return [For(counter, (period * 2,), [If(turn, body), self.absorb(counter)])]

    def ragged_end(self, place):
        """Barriers that only some items reach, which is legal because the others reach no further barrier."""
        place = replace(place, anchor=None)
        if self.chance(0.5):
            return self.loop(place, together=True, uniform=False)
        return [If(self.condition(place.names), self.closed_block(place.inside(True)))]

    def variables(self):
        start = {"b": op("-", "row", "column"), "c": "l", "j": op("-", "i", 2), "f": Load("y", "i")}
        names = Names(("u", "u", "g", "n"), ("a", "b", "c", "a", "b", "c", "i", "j", "l", "column", "lane"))
        return [Assign(name, value) for name, value in start.items()], names

    def add_helper(self, together):
        rules = {tile: self.next_rule(self.pick("read", "own")) for tile in TILES} if together else None
        self.rules, self.budget = rules or {}, self.profile.statements // 5
        body, names = self.variables()
        place = Place(names, self.profile.depth - 2, together, in_kernel=False, jumps=(("return", rules),))
        body += self.closed_block(place) + self.loop(place, together) + [Jump("return", self.digest())]
        self.helpers.append(
            (Function(f"helper{len(self.helpers)}", (*HELPER_PARAMETERS, "a", "u"), body), rules)
        )

    def allocations(self):
        geometry, size = self.geometry, self.tile_size
        fill = [Store("s", "k", op("+", "k", "g")), Store("t", "k", op("-", "n", "k"))]
        whole = all(
            extent % group == 0 for extent, group in zip(geometry.extents, geometry.groupsize, strict=True)
        )
        strided, serial = For("k", ("l", size, geometry.group_items), fill), For("k", (size,), fill)
        return [
            Allocate("s", "shared", size, "int32"),
            Allocate("t", "shared", size, "int64"),
            Allocate("slab", "row", size, "int32"),
            Allocate("own", "private", PRIVATE_SIZE, self.pick("int32", "int64")),
            For("k", (PRIVATE_SIZE,), [Store("own", "k", op("+", "k", "l"))]),
            strided if whole else If(op("==", "l", 0), [serial]),
            Barrier(),
        ]

    def kernel_body(self):
        body, names = self.variables()
        body += [Assign("a", Load("x", "i")), Assign("u", op("+", "n", "g")), *self.allocations()]
        *_, smallest_group = positions_by_group(self.geometry)
        place = Place(names, anchor=self.pick(None, self.pick(*smallest_group)["l"]))
        self.rules = {"s": ("own", "l"), "t": ("read", None), "slab": ("own", self.own_cell())}
        self.budget = self.profile.statements
        body += self.exchange(place)
        while self.budget > 0:
            body += self.block(place)
        if self.chance(0.35):
            self.budget = 3
            body += self.ragged_end(place)
        results = [self.digest(), "a", "b", "c", "j", Load("own", op("%", "a", PRIVATE_SIZE))]
        body += [Store("out", self.output(column), value) for column, value in enumerate(results, 1)]
        return [*body, Store("reals", "i", "f")]

    def integers(self, count, limit, dtype):
        array = np.array([self.random.randint(-limit, limit) for _ in range(count)], dtype)
        return np.repeat(array, 2)[::2] if self.chance(0.1) else array

    def arguments(self):
        geometry = self.geometry
        same = np.zeros(geometry.items, np.int64)
        for group in positions_by_group(geometry):
            same[[position["i"] for position in group]] = self.random.randrange(100)
        return {
            "x": self.integers(self.input_size, 1000, self.pick("int16", "int32", "int64")),
            "y": self.integers(self.input_size, 40, np.float32) / np.float32(4),
            "same": same,
            "n": self.random.randint(-20, 50),
            "out": self.integers(geometry.items * OUTPUT_COLUMNS, 9, np.int64),
            "reals": np.full(geometry.items, -1, np.float32),
            "totals": self.integers(4 * len(ATOMICS), 500, self.pick("int32", "int64")),
            "scratch": self.integers(math.prod(geometry.num_groups) * self.tile_size, 1000, np.int32),
        }

    def program(self):
        for together in self.pick((), (False,), (True,), (True,), (False, True), (True, True)):
            self.add_helper(together)
        arguments = self.arguments()
        kernel = Function("kernel", tuple(arguments), self.kernel_body())
        constant = self.pick((), ("x", "y", "same"), ("x", "y", "same"))
        return Program(self.geometry, [helper for helper, _ in self.helpers], kernel, arguments, constant)


def generate(seed, profile="mixed"):
    return Generator(Random(f"{profile} {seed}"), PROFILES[profile]).program()
