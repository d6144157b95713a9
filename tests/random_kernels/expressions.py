"""Random expressions that stay in bounds, and small enough to be exact in int32 and float32."""

import math
from dataclasses import dataclass

from .tree import Load, op

PRIVATE_SIZE = 5


@dataclass(frozen=True)
class Names:
    """The integer variables in view."""

    uniform: tuple[str, ...]  # equal for all items of a group that meet at a barrier
    varying: tuple[str, ...]


def folded(value):
    """Keeps a value small. The modulus is prime, so a wrong value stays wrong through later updates."""
    return op("-", op("%", value, 2003), 1001)


class Expressions:
    """`rules` says what items may do to each tile until the next barrier.

    A rule is ("read", None), ("own", the index of the item's own cell) or ("atomic", the operation).
    """

    def __init__(self, random, geometry):
        self.random = random
        self.geometry = geometry
        self.input_size = 2 * geometry.items + 16
        self.tile_size = 2 * geometry.group_items + 1
        self.rules = {}

    def pick(self, *choices):
        """One of the choices, called first if it is a function."""
        choice = self.random.choice(choices)
        return choice() if callable(choice) else choice

    def chance(self, probability):
        return self.random.random() < probability

    def variable(self, names, uniform):
        return self.pick(*(names.uniform if uniform or self.chance(0.2) else names.varying))

    def index(self, names, size, base):
        """An index into `size` cells. `base` is a variable below half of that."""
        shift = self.random.randint(1, min(7, size // 2))
        return self.pick(
            base,
            op("+", base, shift),
            op("-", base, shift),  # crosses zero inside a vector
            op("-", -1, base),
            op("-", size - 1, base),
            op("*", base, 2),
            op("//", base, shift),
            op("^", base, shift),
            op("max", op("-", base, shift), 0),
            op("min", op("+", op("*", base, 3), shift), size - 1),
            lambda: op("%", op("+", base, self.pick(*names.uniform)), size // 2),
            lambda: op("-", op("%", self.variable(names, False), size), self.pick(0, size // 2)),
        )

    def own_cell(self):
        """An index into a tile that differs for every item of a group."""
        count = self.geometry.group_items
        stride = self.pick(*(step for step in (3, 5, 7, 11) if math.gcd(step, count) == 1))
        return self.pick(
            "l",
            "l",
            op("+", "l", 1),
            op("-", count - 1, "l"),
            op("-", "l", count // 2),
            op("-", -1, "l"),
            op("*", "l", 2),
            op("^", "l", 1),
            op("%", op("+", op("*", "l", stride), 2), count),
        )

    def tile_load(self, names, tile):
        rule, cell = self.rules[tile]
        return Load(tile, cell if rule == "own" else self.index(names, self.tile_size, "l"))

    def uniform_load(self, names):
        readable = [(tile, self.tile_size) for tile, (rule, _) in self.rules.items() if rule == "read"]
        array, size = self.pick(("x", self.input_size), *readable)
        # No compiler can tell that `same` holds one value for each group.
        return self.pick(Load("same", "i"), Load(array, op("%", self.pick(*names.uniform), size)))

    def load(self, names):
        tiles = [tile for tile, (rule, _) in self.rules.items() if rule != "atomic"]
        if tiles and self.chance(0.4):
            return self.tile_load(names, self.pick(*tiles))
        place = self.pick("j", op("*", self.variable(names, False), 9))
        in_bounds = op("and", op(">=", place, 0), op("<", place, self.input_size))
        return self.pick(
            lambda: Load("x", self.index(names, self.input_size, "i")),
            lambda: Load("x", self.index(names, self.input_size, "i")),
            op("if", in_bounds, Load("x", place), 5),
            Load("own", op("%", self.variable(names, False), PRIVATE_SIZE)),
        )

    def integer(self, names, uniform=False, depth=2):
        if depth == 0 or self.chance(0.25):
            if self.chance(0.65):
                return self.variable(names, uniform)
            return self.uniform_load(names) if uniform else self.load(names)

        def operand():
            return self.integer(names, uniform, depth - 1)

        def variable():
            return self.variable(names, uniform)

        return self.pick(
            lambda: op(self.pick("+", "-", "^", "&", "|", "min", "max"), operand(), operand()),
            lambda: op(self.pick("+", "-", "*"), operand(), self.random.randint(-9, 9)),
            lambda: op("*", variable(), variable()),
            lambda: op(self.pick("//", "%"), operand(), self.pick(2, 3, 8, -5, op("|", variable(), 1))),
            lambda: self.pick(op("abs", operand()), op(">>", operand(), op("&", variable(), 3))),
            lambda: op("if", self.condition(names, uniform, 0), operand(), operand()),
        )

    def condition(self, names, uniform=False, depth=1):
        if depth and self.chance(0.2):
            return op(self.pick("and", "or"), *(self.condition(names, uniform, 0) for _ in range(2)))
        if not uniform and self.chance(0.45):
            count = self.geometry.group_items
            scope, size = self.pick(("l", count), ("l", count), ("i", self.geometry.items), ("lane", 8))
            bound = self.pick(self.random.randrange(size), op("%", self.pick(*names.uniform), size + 1))
            symbol = self.pick("<", "<", "<=", ">", ">=", "==", "!=")
            return op(symbol, scope, bound) if self.chance(0.8) else op(symbol, bound, scope)
        remainder = op("%", self.integer(names, uniform, depth), self.pick(2, 3, 4))
        return op(self.pick("==", "!=", "!=", ">"), remainder, 0)

    def trips(self, names, uniform):
        """A loop's length: 1 to 3, or now and then 0."""
        count = op("%", self.integer(names, uniform, 0), 3)
        return (
            self.pick(2, op("+", count, 1), op("+", count, 1), count)
            if uniform
            else op("+", count, self.pick(0, 1))
        )

    def real(self, names):
        """The next value of `f`, which is always a multiple of 1/4."""
        weight = Load("y", self.index(names, self.input_size, "i"))
        total = op(
            self.pick("+", "-"), "f", op("*", weight, self.pick(3.0, op("%", self.variable(names, False), 7)))
        )
        return self.pick(op("%", total, 64.0), op("min", op("max", total, -512.0), 512.0))
