"""Random smooth kernels without races, whose derivatives must agree with differences in both modes.

    python -m tests.derivatives.smooth_kernels 0:2000 cpu --jobs 16
    python -m tests.derivatives.smooth_kernels 17 show

Between two barriers each array that a group shares is in one mode: every item has its `own` elements, all
only `read`, or all only `add`.
"""

import argparse
import faulthandler
import functools
import itertools
import random
import sys
import threading
import traceback
from concurrent.futures import BrokenExecutor, ProcessPoolExecutor, ThreadPoolExecutor
from multiprocessing import get_context
from typing import NamedTuple

import numpy as np

import numba_ka as ka
from tests.conformance.support import define

VARIABLES = ("a", "b", "c")
SHARED = ("t", "u", "y")
COLUMNS = 3
PATIENCE = 120  # seconds for one seed
SQUASHES = ("math.sin({})", "math.tanh({})", "math.cos({})", "math.atan({})", "math.exp(-({}) ** 2)")
PAIRS = (
    *("({} * {})", "({} + {})", "({} - {})", "({} / (2 + math.sin({})))", "max({}, {} + 0.03)"),
    *("min({}, {} - 0.07)", "math.hypot({}, 1 + {} ** 2)", "math.sqrt(1 + ({} * {}) ** 2)"),
)


def indented(lines):
    return [f"    {line}" for line in lines]


class Place(NamedTuple):
    depth: int
    together: bool = True  # all running items of the group are here
    counters: tuple = ()
    may_break: bool = False
    lanes: bool = False  # at least those of its subgroup are


class SmoothKernel:
    def __init__(self, seed):
        self.random = rng = random.Random(seed)
        self.names = itertools.count()
        self.size = rng.choice([4, 8, 32, 40])
        self.items = self.size * rng.choice([1, 2, 3]) - rng.choice([0, 0, 1, 3])
        self.grouped, self.returns = rng.random() < 0.75, rng.random() < 0.3
        self.modes = dict.fromkeys(SHARED, "own")
        self.budget = rng.randrange(4, 13)
        body = ["i = ka.index()", "if i >= n:", "    return"][: rng.choice([1, 3])]
        body += ["a, b, c = x[i], s * w[i % 5], 0.5", "p = ka.private(4, np.float64)", "p[:] = b"]
        if self.grouped:
            body += [
                "lane, group = ka.index(ka.Local), ka.index(ka.Group)",
                f"first, count = i - lane, min({self.size}, n - i + lane)",
                f"t = ka.shared({self.size}, np.float64)",
                f"u = ka.shared({self.size}, np.float64)",
                "t[lane], u[lane] = a, b",
            ]
        self.surplus = rng.choice([0, 2]) if "if i >= n:" in body else 0
        while self.budget > 0:
            body += self.statement(Place(3))
        body += ["out[i] = a + 0.7 * b - 0.4 * c + p[i % 4]"]
        self.source = "\n".join(["def smooth(x, w, y, out, grid, ints, s, n):", *indented(body)])

    def arguments(self):
        rng, n = np.random.default_rng(self.items), self.items
        arrays = [rng.normal(size=shape) for shape in (n, 5, (n, COLUMNS), n, 7)]
        duals = [ka.Dual(array, None) for array in arrays]
        return *duals, rng.integers(0, 60, n + 7), ka.Dual(0.8, None), n

    # Expressions

    def integer(self, place, together=False):
        common = [*(name for name, is_same in place.counters if is_same), "n"]
        common += ["group", "ints[group]"] * self.grouped
        own = ["i", "ints[i]", *["lane"] * self.grouped, *(name for name, _ in place.counters)]
        terms = self.random.choices(common if together else common + 2 * own, k=self.random.choice([1, 1, 2]))
        return f"({' + '.join([*terms, str(self.random.randrange(3))])})"

    def element(self, place, array, mode):
        item = "lane" if mode == "own" else f"{self.integer(place)} % count"
        if array != "y":
            return item
        columns = [f"{self.integer(place)} % {COLUMNS}", str(self.random.randrange(COLUMNS))]
        columns += [name for name, _ in place.counters if name.startswith("column")] * 6
        return f"{'i' if mode == 'own' else f'first + {item}'}, {self.random.choice(columns)}"

    def arrays_in(self, *modes):
        return [a for a in (SHARED if self.grouped else "y") if self.modes[a] in modes]

    def leaf(self, place):
        choices = [
            *VARIABLES * 2,
            "s",
            "x[i]",
            f"x[{self.integer(place)} % n]",
            f"w[{self.integer(place)} % 5]",
        ]
        choices += [f"p[{self.integer(place)} % 4]", f"{self.random.uniform(-1, 1):.2f}"]
        choices += [
            f"{a}[{self.element(place, a, self.modes[a])}]" for a in self.arrays_in("own", "read")
        ] * 2
        return self.random.choice(choices)

    def expression(self, place, depth=2):
        kind = self.random.random()
        if depth == 0 or kind < 0.25:
            return self.leaf(place)
        operands = [self.expression(place, depth - 1) for _ in range(2)]
        if kind < 0.35:
            return f"({operands[0]} if {self.condition(place)} else {operands[1]})"
        return self.random.choice(SQUASHES if kind < 0.55 else PAIRS).format(*operands)

    def bounded(self, place):
        return self.random.choice(SQUASHES[:4]).format(self.expression(place))

    def condition(self, place, together=False):
        kind = self.random.random()
        if kind < 0.2:
            first, second = self.condition(place, together), self.condition(place, together)
            return f"({first} {self.random.choice(['and', 'or'])} {second})"
        if kind < 0.55 and not together:
            return f"{self.leaf(place)} > {self.random.uniform(-0.5, 0.5):.3f}"
        test = self.random.choice(["2 == 0", "3 == 0", "3 != 0", "5 != 0"])
        return f"{self.integer(place, together)} % {test}"

    # Statements

    def block(self, place):
        return indented(
            [line for _ in range(self.random.choice([1, 2, 2, 3])) for line in self.statement(place)]
        )

    def statement(self, place):
        self.budget -= 1
        kinds = [self.assign] * 3 + [self.accumulate] * 2 + [self.store] * 3 + [self.scatter]
        if place.depth and self.budget > 0:
            kinds += [self.branch] * 2 + [self.loop] * 4
        if place.together and self.grouped:
            kinds += [self.barrier] * 3 + [self.collective] * 2 + [self.by_subgroup] * bool(place.depth)
        kinds += [self.collective] * 5 * place.lanes
        kinds += [self.jump] * (place.may_break + self.returns)
        return self.random.choice(kinds)(place)

    def assign(self, place):
        if self.random.random() < 0.15:
            return ["a, b, c = b, c, a"]
        return [f"{self.random.choice(VARIABLES)} = {self.bounded(place)}"]

    def accumulate(self, place):
        name, value = self.random.choice(VARIABLES), f"0.3 * {self.bounded(place)}"
        return [
            self.random.choice([f"{name} += {value}", f"{name} -= {value}", f"{name} = max({name}, {value})"])
        ]

    def store(self, place):
        targets = [f"{a}[{self.element(place, a, 'own')}]" for a in self.arrays_in("own")] * 2
        target = self.random.choice([*targets, "out[i]", f"p[{self.integer(place)} % 4]"])
        value = self.bounded(place) if self.random.random() < 0.9 else "0.25"
        return [f"{target} {self.random.choice(['=', '=', '+=', '-=', '*='])} {value}"]

    def scatter(self, place):
        targets = [f"{a}, ({self.element(place, a, 'add')})" for a in self.arrays_in("add")] * 3
        target = self.random.choice([*targets, f"grid, {self.integer(place)} % 7"])
        return [f"ka.atomic.{self.random.choice(['add', 'sub'])}({target}, 0.2 * {self.bounded(place)})"]

    def jump(self, place):
        jump = self.random.choice(["break", "continue"] * place.may_break + ["return"] * self.returns)
        return [
            f"if {self.condition(place)} and {self.condition(place)}:",
            f"    out[i] += {self.leaf(place)}",
            f"    {jump}",
        ]

    def barrier(self, place):
        self.modes = {array: self.random.choice(["own", "own", "read", "read", "add"]) for array in SHARED}
        swaps = self.random.random() < 0.2
        return ["ka.synchronize()", *["t, u = u, t"] * swaps]

    def collective(self, place):
        name, value = self.random.choice(VARIABLES), self.expression(place, 1)
        scope = self.random.choice(["group", "subgroup"][place.lanes :])
        source = f"({self.integer(place)} + ka.subgroup.lane()) % ka.subgroup.size()"
        return self.random.choice(
            [
                [f"{name} = math.sin(0.2 * ka.{scope}.sum({value}))"],
                [f"{name} = math.sin(ka.{scope}.{self.random.choice(['min', 'max'])}({value}))"],
                [f"{name} = math.sin(0.2 * ka.{scope}.scan({value}, operator.add))"],
                [f"{name} = math.sin(ka.{scope}.max(({value} + 0.01 * lane, lane, {self.leaf(place)}))[2])"],
                [
                    f"other = ka.subgroup.shuffle({value}, {source})",
                    f"if ka.subgroup.ballot(True) >> np.uint64({source}) & 1:",
                    f"    {name} = math.sin(other)",
                ],
            ]
        )

    def nested(self, place):
        """A block that leaves the modes as it found them."""
        before = self.modes
        lines = self.block(place)
        changed, self.modes = self.modes is not before, before
        return lines + indented(["ka.synchronize()"] * changed)

    def by_subgroup(self, place):
        name = f"k{next(self.names)}"
        head = self.random.choice(
            [
                f"if ka.subgroup.index() % 2 == {self.random.randrange(2)}:",
                f"for {name} in range(ints[ka.subgroup.index()] // 15):",
            ]
        )
        return [head, *self.block(Place(place.depth - 1, False, place.counters, lanes=True))]

    def branch(self, place):
        together = place.together and self.grouped and self.random.random() < 0.4
        inner = place._replace(depth=place.depth - 1, together=together, lanes=False)
        lines = [f"if {self.condition(place, together)}:", *self.nested(inner)]
        return [*lines, "else:", *self.nested(inner)] if self.random.random() < 0.5 else lines

    def loop(self, place):
        together = place.together and self.grouped and self.random.random() < 0.45
        kind, name = self.random.random(), f"k{next(self.names)}"
        count = f"{self.integer(place, together)} % {self.random.choice([3, 4, 6])}"
        if kind < 0.2:
            name = f"column{name}"
            lines = [f"for {name} in range({self.random.choice([COLUMNS, 'y.shape[1]'])}):"]
        elif kind < 0.4:
            test = f"{name} > 0" + f" and {self.leaf(place)} < 0.9" * (not together)
            lines = [f"{name} = 2 * ({count})", f"while {test}:", f"    {name} //= 2"]
        elif kind < 0.6:  # no compiler can bound this one
            lines = [f"for {name} in range(ints[{self.integer(place, together)} % 7] // 12):"]
        else:
            lines = [f"for {name} in range({count}):"]
        inner = Place(place.depth - 1, together, (*place.counters, (name, together)), not together)
        return lines + self.nested(inner)


def check_seed(seed, backend):
    case = SmoothKernel(seed)
    function = define("import math, operator\n" + case.source)["smooth"]
    kernel = ka.kernel(function, groupsize=case.size, cache=False)
    try:
        ka.testing.check_gradients(
            kernel, *case.arguments(), ndrange=case.items + case.surplus, backend=backend
        )
    except Exception as error:
        error.add_note(f"seed {seed}:\n{case.source}")
        raise


def outcome(seed, backend):
    faulthandler.dump_traceback_later(PATIENCE, exit=True)
    try:
        check_seed(seed, backend)
    except Exception as error:
        is_rough = "not smooth there" in str(error)
        return "not smooth" if is_rough else "".join(traceback.format_exception(error, limit=-4))
    finally:
        faulthandler.cancel_dump_traceback_later()
    return "agree"


def survive(worker, backend, seed):
    """Each thread has a process, and replaces it after a crash or a hang."""
    try:
        worker.pool = getattr(worker, "pool", None) or ProcessPoolExecutor(1, get_context("spawn"))
        return worker.pool.submit(outcome, seed, backend).result()
    except BrokenExecutor:
        worker.pool = None
        return f"seed {seed} crashed or hung"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("seeds")
    parser.add_argument("backend")
    parser.add_argument("--jobs", type=int, default=1)
    options = parser.parse_args()
    if options.backend == "show":
        return print(SmoothKernel(int(options.seeds)).source)
    seeds, counts = range(*map(int, options.seeds.split(":"))), {"agree": 0, "not smooth": 0, "fail": 0}
    run = functools.partial(survive, threading.local(), options.backend)
    with ThreadPoolExecutor(options.jobs) as threads:
        for done, found in enumerate(threads.map(run, seeds), 1):
            counts[found if found in counts else "fail"] += 1
            if found not in counts:
                print(found, flush=True)
            if done % 25 == 0 or done == len(seeds):
                print(options.backend, counts, flush=True)
    return min(counts["fail"], 1)


if __name__ == "__main__":
    sys.exit(main())
