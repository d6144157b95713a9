"""Small random nests in which items part at branches and jumps, and the paths differ only in constants.

A vectoriser must see that such a value differs by item where the paths meet, though nothing that it is made
of does. The right result comes from running the same text as Python.
`python -m tests.opencl.jumps START STOP BACKEND...` checks a range of seeds.
"""

import itertools
import sys
from random import Random

import numpy as np

import numba_ka as ka
from tests.conformance.support import define
from tests.opencl.nests import indented

ITEMS, ROWS = 125, 8


class Jumps:
    def __init__(self, seed):
        self.random = Random(seed)
        self.names = itertools.count()
        self.helpers, self.tests = [], []
        body = self.random.choice([self.loop, self.block, self.block])(self.random.randint(1, 3), [], False)
        main = ["def item(x, out, n, i):", *indented(["r = s = 0", *body, "out[0, i] += 64 * r + s"])]
        self.source = "\n".join([*self.helpers, *main])

    def block(self, depth, counters, in_helper):
        kinds = [self.effect] * 2 + [self.branch, self.branch, self.loop, self.search, self.call] * (
            depth > 0
        )
        count = self.random.randint(1, 2)
        return [
            line for _ in range(count) for line in self.random.choice(kinds)(depth - 1, counters, in_helper)
        ]

    def effect(self, depth, counters, in_helper):
        name, number, row = self.random.choice("rs"), self.random.randrange(50), self.random.randrange(ROWS)
        choices = [f"{name} = {number}", f"out[{row}, i] = {number}", f"out[{row}, i] += {name} + 1"]
        choices += [self.random.choice([f"s = i + {number}", f"out[{row}, i] += x[s]", f"{name} += 1"])]
        choices += [f"r = {number} if {self.condition(counters)} else r"] * (self.random.random() < 0.2)
        return self.random.sample(choices, self.random.randint(1, 2))

    def condition(self, counters):
        k, number = self.random.choice(["0", *counters]), self.random.randrange(9)
        choices = [f"x[i + {k} + {next(self.names)}] > {number}"] * 4
        choices += [f"(i + {k}) % 3 == {number % 3}", f"n + {k} > {number % 5}", f"r > {5 * number}"]
        if self.tests:  # a compiler joins the branches that test the same thing
            choices += [self.tests[-1], f"not {self.tests[-1]}"]
        first = self.random.choice(choices)
        self.tests += [first] * ("k" not in first)
        if self.random.random() < 0.75:
            return first
        return f"({first} {self.random.choice(['and', 'or'])} {self.condition(counters)})"

    def branch(self, depth, counters, in_helper):
        jumps = ["break", "continue"] * bool(counters) + [f"return {self.random.randrange(50)}"] * in_helper
        jump = [self.random.choice(jumps)] if jumps and self.random.random() < 0.4 else []
        lines = [f"if {self.condition(counters)}:", *indented(self.block(depth, counters, in_helper) + jump)]
        if self.random.random() < 0.6:
            lines += ["else:", *indented(self.block(depth, counters, in_helper))]
        return lines

    def heading(self):
        name = f"k{next(self.names)}"
        return (
            name,
            f"for {name} in range({self.random.choice(['2', '3', '3', 'n', 'n', 'i % 4', 'x[i] - 3'])}):",
        )

    def loop(self, depth, counters, in_helper):
        name, heading = self.heading()
        return [heading, *indented(self.block(depth, [*counters, name], in_helper))]

    def search(self, depth, counters, in_helper):
        name, heading = self.heading()
        inner = [*counters, name]
        found = [*self.block(depth, inner, in_helper), *self.ending(), "break"]
        body = [f"if {self.condition([name])}:", *indented(found), *self.block(depth, inner, in_helper)]
        missing = [*self.block(depth, counters, in_helper), *self.ending()]
        return [heading, *indented(body), "else:", *indented(missing), "out[0, i] += r"]

    def ending(self):
        return [f"{self.random.choice(['r', 'r', 'out[1, i]'])} = {self.random.randrange(50)}"]

    def call(self, depth, counters, in_helper):
        name = f"helper{next(self.names)}"
        body = ["r = s = 0", *self.block(depth + 1, [], True), f"return {self.random.randrange(50)}"]
        self.helpers += [f"def {name}(x, out, n, i):", *indented(body)]
        return [f"r = {name}(x, out, n, i)", "out[0, i] += r"]


def check_source(source, backend):
    """`source` defines `item(x, out, n, i)`."""
    item = define(source)["item"]

    @ka.kernel(groupsize=16)
    def each(x, out, n):
        item(x, out, n, ka.index())

    x = np.random.default_rng(0).integers(0, 10, 4096)
    out, expected = np.zeros((2, ROWS, ITEMS), np.int64)
    for i in range(ITEMS):
        item(x, expected, 3, i)
    each(x, out, 3, ndrange=ITEMS, backend=backend)
    np.testing.assert_array_equal(out, expected, err_msg=source)


if __name__ == "__main__":
    for seed, backend in itertools.product(range(*map(int, sys.argv[1:3])), sys.argv[3:]):
        check_source(Jumps(seed).source, backend)
        print(f"seed {seed} is right on {backend}", flush=True)
