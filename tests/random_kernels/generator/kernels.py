"""Whole kernels: control flow, helpers, and which features a kernel mixes."""

import ast
from dataclasses import dataclass, replace
from random import Random

from ..program import Program, names_in
from .cooperation import BARRIER, Cooperation
from .expressions import Scope
from .statements import Place, nested

# The weights of the methods that make statements.
FEATURES = {
    "numbers": {"observe": 5, "update": 3},
    "memory": {"store": 4, "slices": 2, "view": 2},
    "atomics": {"atomic": 4},
    "loops": {"loop": 4, "nest": 2, "counter": 2, "walk": 1, "jump": 2},
    "branches": {"branch": 4, "jump": 1, "early_return": 1, "call": 2},
    "barriers": {
        "exchange": 5,
        "use_tile": 2,
        "group_branch": 3,
        "group_loop": 3,
        "skewed_loop": 1,
        "jump": 2,
    },
    "collectives": {"collective": 5, "group_branch": 1, "group_loop": 1, "early_return": 1},
    "subgroups": {"subgroup": 5, "subgroup_branch": 1, "group_loop": 1, "early_return": 1},
    "skewed subgroups": {"subgroup": 5, "skewed_loop": 4, "exchange": 3, "group_loop": 1},
}
BARRIER_NESTS = {"update": 2, "use_tile": 1, "jump": 4, "early_return": 1, "call": 2, "branch": 2, "loop": 1}
BARRIER_NESTS |= {"exchange": 10, "collective": 1, "group_branch": 6, "group_loop": 9, "skewed_loop": 1}
TOGETHER = {"exchange", "collective", "group_branch", "group_loop", "skewed_loop", "subgroup_branch"}
NESTING = {"branch", "loop", "nest", "group_branch", "group_loop", "skewed_loop", "subgroup_branch"}
POSITIONS = {"i": "ka.index()", "l": "ka.index(ka.Local)", "g": "ka.index(ka.Group)"}


@dataclass(frozen=True)
class Profile:
    statements: int
    depth: int
    items: int
    weights: dict[str, int]
    plain: bool = False  # only int64 and shallow expressions, which leaves compile time for control flow


def profile_of(seed, random):
    """Of 20 seeds, two are nests of barriers, one mixes all features, and the others a few."""
    if seed % 10 == 4:
        return Profile(random.choice([6, 8, 10, 26]), 4, 100, BARRIER_NESTS, plain=True)
    large = seed % 20 == 9
    weights = {"update": 2, "observe": 1}
    for feature in FEATURES if large else random.sample([*FEATURES, "numbers"], random.randint(1, 3)):
        weights |= FEATURES[feature]
    return Profile(14 if large else random.randint(2, 6), 3, random.choice([60, 120, 250]), weights)


class Generator(Cooperation):
    def __init__(self, random, profile):
        super().__init__(random, profile)
        self.budget = 0
        self.helpers = []  # (source, call, its rules at entry and exit, or None if it has no barrier)

    def block(self, place, length=None):
        weights = {
            kind: weight
            for kind, weight in self.profile.weights.items()
            if (place.together or kind not in TOGETHER)
            and (place.depth < self.profile.depth or kind not in NESTING)
        }
        body = []
        for _ in range(length or self.random.randint(1, 3)):
            made = []
            while not made and self.budget > 0:
                made = getattr(self, *self.random.choices(list(weights), list(weights.values())))(place)
            self.budget -= 1
            body += made
        return body or self.update(place)

    def closed_block(self, place):
        """A block that ends with the rules that it began with."""
        rules = self.rules
        body = self.block(place)
        if place.together and rules and self.rules == rules:
            body += self.exchange(place)
            body += self.block(place, 1) if self.chance(0.3) else []
        return body + self.restore(rules)

    def view(self, place):
        """Names a view, for the next few statements."""
        name, owned = self.fresh("view"), place.scope.owned and self.chance(0.6)
        table = self.pick(*place.scope.owned) if owned else self.input(place.scope, self.any_type())
        suffix, view = self.rearranged(table)
        place = place.seeing(**{"owned" if owned else "inputs": (replace(view, name=name),) * 3})
        self.budget -= 1
        return [f"{name} = {table.name}{suffix}", *self.block(place)]

    def jump(self, place):
        allowed = [(keyword, rules) for keyword, rules in place.jumps if rules is None or place.together]
        if not allowed:
            return []
        keyword, rules = self.pick(*allowed)
        barrier = [BARRIER] if rules not in (None, self.rules) else []
        leave = "return a - b + u" if keyword == "return" else keyword
        return nested(f"if {self.condition(place.scope, uniform=rules is not None)}", [*barrier, leave])

    def early_return(self, place):
        if not place.in_kernel:
            return []
        rare = f"{self.pick('a', 'b', 'l')} % {self.pick(3, 7, 11)} == 0"
        condition = self.pick(rare, rare, f"i >= {self.geometry.items - 3}", "l < u % 3")
        if place.anchor is not None:
            condition += f" and l != {place.anchor}"
        return nested(f"if {condition}", [*self.write_out(place, "a - b", "int64"), "return"])

    def call(self, place):
        allowed = [(call, rules) for _, call, rules in self.helpers if rules is None or place.together]
        if not allowed:
            return []
        call, rules = self.pick(*allowed)
        return [*([] if rules is None else self.restore(rules)), *self.absorb(place, call, "int64")]

    def choice(self, condition, inner):
        lines = nested(f"if {condition}", self.closed_block(inner))
        return lines + nested("else", self.closed_block(inner)) if self.chance(0.4) else lines

    def branch(self, place):
        return self.choice(self.condition(place.scope, uniform=self.chance(0.15)), place.inside(False))

    def group_branch(self, place):
        return self.choice(self.condition(place.scope, uniform=True), place.inside(True))

    def subgroup_branch(self, place):
        if not place.converged:
            return []
        condition = self.pick("ka.subgroup.index() % 2 == 0", "ka.subgroup.any(a % 29 == 0)")
        return self.choice(condition, replace(place.inside(False), converged=True, jumps=()))

    def loop(self, place, together=False, uniform=None):
        uniform = together or self.chance(0.4) if uniform is None else uniform
        counter, scope, counted = self.fresh("k"), place.scope, self.chance(0.7)
        value = counter if counted else f"np.int64({counter})"
        seen = {"uniform": (value,)} if together and uniform else {"varying": ((value, "int64"),)}
        inner = place.inside(together).seeing(**seen).looping(self.rules if together else None)
        body = ([self.mix("b", value)] if self.chance(0.5) else []) + self.closed_block(inner)
        if counted:
            return nested(f"for {counter} in {self.bounds(scope, uniform)}", body)
        condition = f"{counter} < {self.trips(scope, uniform)}"
        if together and uniform and self.chance(0.3):
            condition = f"ka.group.any({counter} < {self.trips(scope, False)})"
        return [f"{counter} = 0", *nested(f"while {condition}", [f"{counter} += 1", *body])]

    def nest(self, place):
        """Two loops around a body so small that a compiler will unroll them, or work out their lengths."""
        body = [f"{self.pick('a', 'b')} += 1", *self.pick(list, lambda: self.write_out(place, 7, "int64"))]
        uniform = self.chance(0.7)
        for _ in range(2):
            body = nested(f"for {self.fresh('k')} in {self.bounds(place.scope, uniform)}", body)
        return body

    def group_loop(self, place):
        return self.loop(place, together=True)

    def skewed_loop(self, place):
        """Every item takes the branch equally often, but in different iterations."""
        counter, period = self.fresh("k"), self.pick(2, 3)
        inner = replace(place.inside(True), converged=False).seeing(varying=((counter, "int64"),))
        turn = f"({counter} + {self.pick('l', 'i', 'ka.indices(ka.Local)[-1]')}) % {period} == 0"
        body = nested(f"if {turn}", self.closed_block(inner.looping(self.rules)))
        return nested(f"for {counter} in range({period * 2})", [*body, self.mix("a", counter)])

    def ragged_end(self, place):
        """Barriers that only some items reach, which is legal because the others reach no further barrier."""
        place = replace(place, anchor=None, converged=False)
        if self.chance(0.5):
            return self.loop(place, together=True, uniform=False)
        return nested(f"if {self.condition(place.scope)}", self.closed_block(place.inside(True)))

    def add_helper(self, scope, together):
        """Its parameters are the kernel's variables and arguments that it uses."""
        outer = self.rules
        rules = (
            {tile: self.next_rule(tile, self.pick("read", "own")) for tile in self.tiles}
            if together
            else None
        )
        self.rules, self.budget = rules or {}, 1 + self.profile.statements // 6
        depth = self.profile.depth - 2
        place = Place(scope, depth, together, converged=False, in_kernel=False, jumps=(("return", rules),))
        body = self.closed_block(place) + (self.loop(place, together) if self.chance(0.5) else [])
        body.append("return a - b + u")
        known = {*POSITIONS, "u", "j", *self.variables, *self.arguments, *self.tiles}
        known |= {table.name for table in scope.owned}
        call = f"{self.fresh('helper')}({', '.join(sorted(known & names_in(' '.join(body))))})"
        self.helpers.append((["@ka.function", *nested(f"def {call}", body)], call, rules))
        self.rules = outer

    def owned_arrays(self):
        lines, tables = [], []
        if self.chance(0.6):
            lines, table = self.private_array()
            tables.append(table)
        if not tables or self.chance(0.6):
            tables.append(self.pass_output(self.pick(*self.dtypes)))
            tables += [self.pass_alias(tables[-1]) for _ in range(self.pick(0, 1, 1, 2))]
        return lines, tuple(tables)

    def kernel_body(self):
        weights = self.profile.weights
        scope = Scope(("u", "u", "g", "n"), tuple((name, "int64") for name in ("i", "i", "j", "l")))
        body = ["u = n + g", "j = i - 2"]
        body += [
            f"{name} = {self.value(scope, type_, self.pick(0, 0, 1))}"
            for name, type_ in self.variables.items()
        ]
        scope = replace(scope, varying=scope.varying + tuple(self.variables.items()) * 2)
        if "store" in weights:
            lines, owned = self.owned_arrays()
            body, scope = body + lines, replace(scope, owned=owned)
        if "exchange" in weights:
            body += self.make_tiles(self.random.randint(1, 1 + self.profile.statements // 8))
        for _ in range(self.pick(0, 1, 1 + self.profile.statements // 16) if "call" in weights else 0):
            self.add_helper(scope, together="exchange" in weights and self.chance(0.7))
        last_group = zip(self.geometry.extents, self.geometry.groupsize, strict=True)
        anchor = 0
        for extent, size in last_group:
            anchor = anchor * size + self.random.randrange((extent - 1) % size + 1)
        place = Place(scope, anchor=self.pick(None, anchor))
        self.budget = self.profile.statements
        while self.budget > 0:
            body += self.block(place)
        if "exchange" in weights and self.chance(0.3):
            self.budget = 2
            body += self.ragged_end(place)
        results = {"a * 5 - b * 3 + u + j": "int64"} | dict(list(self.variables.items())[2:])
        if not self.chance(0.7):  # a kernel that never asks for its group compiles in another way
            results = {value.replace(" + u", ""): type_ for value, type_ in results.items()}
        for value, type_ in results.items():
            body += self.write_out(place, value, type_)
        return body if "u" in names_in(" ".join(body[1:])) else body[1:]

    def program(self):
        self.arguments |= {"n": str(self.random.randint(-20, 50)), "zero": "0"}
        body = self.kernel_body()
        used = names_in(" ".join(body))
        body = [f"{name} = {call}" for name, call in POSITIONS.items() if name in used] + body
        arguments = {name: text for name, text in self.arguments.items() if name in used}
        parameters = [f"{name}: ka.Const" if name in self.read_only else name for name in arguments]
        lines = [
            line for source, call, _ in self.helpers if call.partition("(")[0] in used for line in source
        ]
        source = "\n".join(lines + nested(f"def kernel({', '.join(parameters)})", body))
        memory = names_in(" ".join(arguments.values()))
        buffers = tuple((name, text) for name, text in self.buffers.items() if name in memory)
        return Program(ast.unparse(ast.parse(source)), self.geometry, buffers, tuple(arguments.items()))


def draft(seed, attempt=0):
    profile = profile_of(seed, Random(seed))
    return Generator(Random(f"{seed} {attempt}"), profile).program()
