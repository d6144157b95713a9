"""A kernel's launch geometry and arguments: numbers, and views with random layouts."""

import collections
import itertools
import math
from dataclasses import dataclass, replace

from ..arrays import draws
from ..program import Geometry

GROUPSIZES = [
    *[(size,) for size in (1, 3, 8, 16, 16, 31, 32, 32, 33, 64, 64, 100, 128, 250)],
    *[(4, 4), (3, 5), (2, 32), (8, 8), (7, 1), (1, 24), (5, 18), (2, 2, 8), (3, 2, 3), (2, 3, 16)],
]
STARTS = (0,) * 12 + (2, 2, -3, -3, -40, 2**31 - 5, -(2**40))
SAME_SIZE = [
    ("int8", "uint8"),
    ("int16", "uint16"),
    ("int32", "uint32", "float32"),
    ("int64", "uint64", "float64"),
]


@dataclass(frozen=True)
class Table:
    """An array, and the elements of it that an item may use."""

    name: str
    dtype: str
    shape: tuple[int, ...]
    index: tuple[str | None, ...]  # None for an axis along which any index will do


def python_number(value):
    if isinstance(value, complex):
        return f"complex({python_number(value.real)}, {python_number(value.imag)})"
    return repr(value).replace("nan", "math.nan").replace("inf", "math.inf")


def scalar_type(dtype):
    return "np.bool_" if dtype == "bool" else f"np.{dtype}"


class Arguments:
    def __init__(self, random, profile):
        self.random, self.profile = random, profile
        self.geometry = self.random_geometry(profile.items)
        self.buffers, self.arguments = {}, {}
        self.read_only = set()
        self.serials = collections.defaultdict(itertools.count)
        self.wild = self.pick(0.0, 0.1, 0.3, 0.3, 0.8)

    def pick(self, *choices):
        """One of the choices, called first if it is a function."""
        choice = self.random.choice(choices)
        return choice() if callable(choice) else choice

    def chance(self, probability):
        return self.random.random() < probability

    def fresh(self, stem):
        return f"{stem}{next(self.serials[stem])}"

    def random_geometry(self, items):
        random, groupsize, whole = self.random, self.pick(*GROUPSIZES), self.chance(0.4)
        counts = [1] * len(groupsize)
        for _ in range(random.randint(1, min(11, max(1, items // math.prod(groupsize) // len(groupsize))))):
            counts[random.randrange(len(counts))] += 1
        ndrange = []
        for size, count in zip(groupsize, counts, strict=True):
            start = self.pick(*STARTS)
            ndrange.append(range(start, start + size * count - (0 if whole else random.randrange(size))))
        return Geometry(tuple(ndrange), groupsize, full_groups=self.chance(0.2))

    def number(self, dtype, wild):
        return python_number(*draws(self.random, dtype, 1, wild))

    def pass_number(self, text):
        name = self.fresh("p")
        self.arguments[name] = text
        return name

    def pass_array(self, stem, dtype, shape, wild=None):
        """An argument whose first and last elements in memory are those of its buffer."""
        name, buffer = self.fresh(stem), self.fresh("memory")
        transposed = len(shape) > 1 and self.chance(0.25)
        shape = shape[::-1] if transposed else shape
        steps = [self.pick(2, -1, -2, 3) if self.chance(0.2) else 1 for _ in shape]
        whole = tuple((size - 1) * abs(step) + 1 for size, step in zip(shape, steps, strict=True))
        wild = self.wild if wild is None else wild
        values = f"sample({dtype!r}, {math.prod(whole)}, {self.random.randrange(1000)}, {wild})"
        self.buffers[buffer] = f"guarded({values}, {self.pick('end', 'end', 'start')!r})"
        view = buffer if len(shape) == 1 else f"{buffer}.reshape{whole}"
        if set(steps) != {1}:
            view += f"[{', '.join(f'::{step}' for step in steps)}]"
        self.arguments[name] = view + ".T" * transposed
        return name

    def pass_input(self, dtype):
        size = 2 * self.geometry.items + 16
        shape = self.pick((size,), (size,), (size,), (self.geometry.items,), (size // 2, 3), (4, size // 2))
        name = self.pass_array("x", dtype, shape)
        if self.chance(0.5):
            self.read_only.add(name)
        return Table(name, dtype, shape, (None,) * len(shape))

    def pass_output(self, dtype):
        """An array in which each item has elements of its own."""
        geometry, width = self.geometry, self.random.randint(2, 5)
        items, mine = geometry.items, self.pick("i", "i", "i", "-1 - i", f"{geometry.items - 1} - i")
        place = [f"ka.indices()[{axis}] - {span.start}" for axis, span in enumerate(geometry.ndrange)]
        shape, index = self.pick(
            ((items,), (mine,)),
            ((items,), (mine,)),
            ((items, width), (mine, None)),
            ((width, items), (None, mine)),
            (geometry.extents, tuple(text.removesuffix(" - 0") for text in place)),
        )
        return Table(self.pass_array("out", dtype, shape), dtype, shape, index)

    def rearranged(self, table):
        """The suffix that makes another view of the same elements, and how an item finds its own in that."""
        if len(table.shape) > 1 and self.chance(0.5):
            return ".T", replace(table, shape=table.shape[::-1], index=table.index[::-1])
        first, *others = table.index
        if first is None and table.shape[0] > 2 and self.chance(0.6):
            start, step = self.pick((1, 1), (0, 2), (1, 2), (-2, -1), (-1, -3))
            size = len(range(table.shape[0])[start::step])
            return f"[{start}::{step}]", replace(table, shape=(size, *table.shape[1:]))
        if self.chance(0.3):
            return "[:]", table
        return "[::-1]", replace(table, index=(first and f"-1 - ({first})", *others))

    def pass_alias(self, table):
        """Another argument that overlaps this one, perhaps with another dtype."""
        suffix, alias = self.rearranged(table)
        kin = next((family for family in SAME_SIZE if table.dtype in family), None)
        if kin and self.chance(0.3):
            alias = replace(alias, dtype=self.pick(*kin))
            suffix += f".view(np.{alias.dtype})"
        name = self.fresh("alias")
        self.arguments[name] = self.arguments[table.name] + suffix
        return replace(alias, name=name)
