"""Small random nests of loops, branches and barriers, in which the whole group takes one path.

Drivers go wrong on the shape of such control flow, and `tests.random_kernels` seldom keeps a group in
lockstep. The right result comes from running the same text as Python generators, one an item.
`python -m tests.opencl.nests START STOP BACKEND...` checks a range of seeds.
"""

import itertools
import sys
from random import Random

import numpy as np

from tests.conformance.support import define

GROUPS = 5
BARRIER = "ka.synchronize()"


class Nest:
    def __init__(self, seed):
        self.random = random = Random(seed)
        self.size = random.choice([2, 8, 16, 24, 64])
        self.items = GROUPS * self.size - random.choice([0, 0, 1])
        self.returns = random.random() < 0.25
        self.names = itertools.count()
        self.tiles = []
        while len(self.tiles) < 2:
            self.tiles = []
            self.lines = self.block(random.choice([0, 1, 1, 2, 2, 3]), [])

    def block(self, depth, counters):
        lines = []
        for _ in range(self.random.randint(1, 3 if depth < 3 else 2)):
            kinds = [self.exchange, self.exchange, self.tree, self.alone, self.jump]
            kinds += [self.loop, self.loop, self.loop, self.branch] * (depth > 0)
            lines += self.random.choice(kinds)(depth - 1, counters)
        return lines

    def uniform(self, counters, modulus):
        return f"({self.random.choice(['g', 'p', *counters])} + {self.random.randrange(9)}) % {modulus}"

    def exchange(self, depth, counters):
        """Items with even indices never return alone, so their places always hold something."""
        tile = f"tile{next(self.names)}"
        self.tiles.append(tile)
        write = f"{tile}[turn, l] = v"
        read = f"v = (3 * v + {tile}[turn, (l + {self.random.randint(1, 5)}) % count & -2]) & 65535"
        if self.random.random() < 0.3:
            write, read = (line.replace("turn", f"{tile}_turn") for line in (write, read))
            return [write, BARRIER, read, f"{tile}_turn = 1 - {tile}_turn"]
        return self.random.choice([[write, BARRIER, read, BARRIER], [BARRIER, write, BARRIER, read]])

    def tree(self, depth, counters):
        """A sum of the even items, in a loop whose bounds may be unknown when it is compiled."""
        tile, step = f"tile{next(self.names)}", f"step{next(self.names)}"
        self.tiles.append(tile)
        add = [f"if l % 2 == 0 and l < {step} and l + {step} < count:"]
        add += [f"    {tile}[0, l] += {tile}[0, l + {step}]"]
        body = self.random.choice([[BARRIER, *add], [*add, BARRIER]])
        before, after = ([], [BARRIER]) if body[0] == BARRIER else ([BARRIER], [])
        start = self.random.choice(["8", "16 >> p", "2 << p"])
        loop = [f"{step} = {start}", f"while {step} > 1:", *indented([*body, f"{step} //= 2"])]
        total = f"v = (v + {tile}[0, 0]) & 65535"
        return [f"{tile}[0, l] = v", *before, *loop, *after, total, BARRIER]

    def alone(self, depth, counters):
        choices = [["if v % 3 == 0:", "    v += l"], ["for _ in range(v % 3):", "    v = v * 5 & 65535"]]
        choices += [["for _ in range(p):", "    v = v * 7 + 1 & 65535"], ["if l < p:", "    out[i] += 1"]]
        choices += [["if l % 2 == 1 and v % 4 == 0:", "    out[i] += v", "    return"]] * 4 * self.returns
        return self.random.choice(choices)

    def jump(self, depth, counters):
        word = self.random.choice(["break", "continue", "return"]) if counters else "return"
        return [f"if {self.uniform(counters, 5)} == 0:", "    out[i] += v", f"    {word}"]

    def branch(self, depth, counters):
        lines = [f"if {self.uniform(counters, 2)}:", *indented(self.block(depth, counters))]
        if self.random.random() < 0.5:
            lines += ["else:", *indented(self.block(depth, counters))]
        return lines

    def loop(self, depth, counters):
        name, bound = f"k{next(self.names)}", self.random.choice(["p", "2", self.uniform(counters, 4)])
        body = indented(self.block(depth, [*counters, name]))
        if self.random.random() < 0.5:
            return [f"for {name} in range({bound}):", *body]
        return [f"{name} = {bound} + 2", f"while {name} > 0:", f"    {name} //= 2", *body]

    def source(self, parameters, position, allocate):
        tiles = [f"{tile}, {tile}_turn = {allocate(tile)}, 0" for tile in self.tiles]
        start = [position, f"count = min({self.size}, out.size - g * {self.size})", "v, turn = 7 * i, 0"]
        body = indented([*start, *tiles, *self.lines, "out[i] += v"])
        return "\n".join([f"def nest({parameters}):", *body])

    def kernel_source(self):
        position = "i, l, g = ka.index(), ka.index(ka.Local), ka.index(ka.Group)"
        text = self.source("out, p", position, lambda tile: f"ka.shared((2, {self.size}), np.int64)")
        return f"@ka.kernel(groupsize={self.size})\n{text}"

    def expected(self, p):
        text = self.source("out, p, i, tiles", f"g, l = divmod(i, {self.size})", lambda t: f"tiles[{t!r}]")
        item = define(text.replace(BARRIER, "yield") + "\n    yield")["nest"]
        out = np.zeros(self.items, np.int64)
        for first in range(0, self.items, self.size):
            tiles = {tile: np.zeros((2, self.size), np.int64) for tile in self.tiles}
            group = [item(out, p, i, tiles) for i in range(first, min(first + self.size, self.items))]
            for _ in itertools.zip_longest(*group):
                pass
        return out


def indented(lines):
    return [f"    {line}" for line in lines]


def check_nest(seed, backend):
    nest = Nest(seed)
    source = nest.kernel_source()
    kernel = define(source)["nest"]
    for p in (0, 3):
        out = np.zeros(nest.items, np.int64)
        kernel(out, p, ndrange=nest.items, backend=backend)
        np.testing.assert_array_equal(out, nest.expected(p), err_msg=f"seed {seed}, p = {p}:\n{source}")


if __name__ == "__main__":
    from tests.opencl.validation import validate_all_modules

    validate_all_modules()
    for seed, backend in itertools.product(range(*map(int, sys.argv[1:3])), sys.argv[3:]):
        check_nest(seed, backend)
        print(f"seed {seed} is right on {backend}", flush=True)
