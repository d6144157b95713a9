"""Makes a NumPy program from a seed: small arrays with views, mutation, branches, loops and helpers.

Its values stay small whole numbers, so that every dtype and order of operations gives them exactly.
"""

import random
from contextlib import contextmanager

MODULUS = 16


class Program:
    """`source` defines `body(i, rows, results)`. Each tuple has an array for each entry of `shapes`."""

    def __init__(self, seed):
        self.random = random.Random(seed)
        long, short = self.random.choice([(3, 2), (3, 2), (2, 1), (4, 3), (9, 2)])
        self.kinds = [(long,), (long,), (long, long), (short,), (short, long)]
        self.dtype = self.random.choice(["int64", "float64", "float32", "int32"])
        self.mixes = self.dtype == "float32" and self.random.random() < 0.5  # with arrays of Python floats
        self.has_barriers = self.random.random() < 0.2
        self.helpers, self.lines = [], []
        for number in range(self.random.randint(0, 3)):
            self._helper(f"helper{number}")
        self._body()
        self.source = "\n".join(self.lines) + "\n"

    def _begin(self, header, variables, result):
        self.lines.append(header)
        self.variables, self.result = variables, result
        self.counters, self.depth, self.is_uniform = [], 1, result is None

    def _helper(self, name):
        variables = {f"p{n}": shape for n, shape in enumerate([self.kinds[2], *self._shapes(1, 2)])}
        result = self.random.choice(self.kinds)
        self._begin(f"def {name}(i, {', '.join(variables)}):", dict(variables), result)
        self._statements(self.random.randint(0, 3))
        self._add(f"return {self._array(result)}")
        self.helpers.append((name, list(variables.values()), result))

    def _body(self):
        self.shapes = [self.kinds[2], *self._shapes(2, 4)]
        self._begin("def body(i, rows, results):", {f"v{n}": s for n, s in enumerate(self.shapes)}, None)
        for number, name in enumerate(self.variables):
            self._add(f"{name} = rows[{number}][i]{self.random.choice(['', '.copy()', ' + 1'])}")
        self._statements(self.random.randint(3, 7))
        for number, name in enumerate(self.variables):
            if self.random.random() < 0.7:  # an array that is not needed again is compiled differently
                self._add(f"results[{number}][i] = {name}")

    def _shapes(self, least, most):
        return self.random.choices(self.kinds, k=self.random.randint(least, most))

    def _add(self, line):
        self.lines.append("    " * self.depth + line)

    @contextmanager
    def _inside(self, header, is_uniform=False):
        self._add(header)
        before = self.is_uniform
        self.depth, self.is_uniform = self.depth + 1, before and is_uniform
        yield
        self.depth, self.is_uniform = self.depth - 1, before

    def _statements(self, count):
        for _ in range(count):
            simple = [self._rebind] * 3 + [self._assign, self._update, self._store, self._swap]
            self.random.choice(simple + [self._branch, self._loop, self._loop] * (self.depth < 3))()
            if self.has_barriers and self.is_uniform:
                self._add("synchronize()")

    def _rebind(self):
        name = self.random.choice(list(self.variables))
        self._add(f"{name} = {self._array(self.variables[name])}")

    def _swap(self):
        shape = self.random.choice(list(self.variables.values()))
        names = [name for name, other in self.variables.items() if other == shape]
        self._add(f"{', '.join(names)} = {', '.join([*names[1:], self._array(shape)])}")

    def _assign(self):
        shape = self.random.choice(self.kinds)
        self._add(f"{self._view(shape)}[...] = {self._operand(shape)}")

    def _update(self):
        shape = self.random.choice(self.kinds)
        view = self._view(shape)
        self._add(f"target = {view}")
        self._add(f"target {self.random.choice('+-*')}= {self._operand(shape)}")
        self._add(f"target %= {MODULUS}")

    def _store(self):
        self._add(f"{self._element()} = {self._number()}")

    def _branch(self):
        with self._inside(f"if {self._condition()}:"):
            self._statements(self.random.randint(1, 2))
            if self.result and self.random.random() < 0.5:
                self._add(f"return {self._array(self.result)}")
        if self.random.random() < 0.4:
            with self._inside("else:"):
                self._statements(1)

    def _loop(self):
        counter, is_uniform = f"k{self.depth}", self.random.random() < 0.3
        with self._inside(f"for {counter} in range({3 if is_uniform else self._index(5)}):", is_uniform):
            self.counters.append(counter)
            self._statements(self.random.randint(1, 3))
            if not is_uniform and self.random.random() < 0.3:
                with self._inside(f"if {self._condition()}:"):
                    self._add(self.random.choice(["break", "continue"]))
                self._statements(1)
            self.counters.pop()

    def _index(self, extent):
        varying = [f"(i + {term}) % {extent}" for term in (self.random.randrange(5), *self.counters)]
        return self.random.choice([*varying, str(self.random.randrange(-extent, extent) % (extent + 1) - 1)])

    def _element(self):
        name, shape = self.random.choice(list(self.variables.items()))
        return f"{name}[{', '.join(map(self._index, shape))}]"

    def _number(self):
        return self.random.choice([self._element(), self._index(7), f"{self._view(self.kinds[0])}.max()"])

    def _condition(self):
        return self.random.choice([f"{self._element()} > 7", f"(i + {self._index(4)}) % 3 == 0"])

    def _view(self, shape):
        options = []
        for name, own in self.variables.items():
            if own == shape:
                options += [name] * 4 + [f"{name}[::-1]"] + [f"{name}.T"] * (shape == shape[::-1])
            elif own[1:] == shape:
                options.append(f"{name}[{self._index(own[0])}]")
            elif len(own) == len(shape) and own[1:] == shape[1:] and own[0] > shape[0]:
                options.append(f"{name}[{self.random.choice(['-{}:', ':{}']).format(shape[0])}]")
            if len(own) == 2 and len(shape) == 1 and own[0] >= shape[0]:
                options.append(f"{name}[:{shape[0]}, {self._index(own[1])}]")
        return self.random.choice(options)

    def _operand(self, shape):
        """What broadcasts to the shape."""
        return self.random.choice([self._array(shape, 1), self._view(shape[-1:]), self._number()])

    def _array(self, shape, depth=2):
        if depth == 0 or self.random.random() < 0.25:
            return self._view(shape)

        def inner(own=shape):
            return self._array(own, depth - 1)

        dtype, long = "" if self.mixes else f", np.{self.dtype}", self.kinds[0]
        typed = "{}" if self.dtype.startswith("float") else f"({{}}).astype(np.{self.dtype})"
        makers = [
            lambda: typed.format(
                f"(({inner()} {self.random.choice('+-*')} {self._operand(shape)}) % {MODULUS})"
            ),
            lambda: f"({inner()} + 1) % {MODULUS}",
            lambda: f"({inner()}).copy()",
            lambda: f"np.ones({shape}{dtype})",
            lambda: f"np.where({inner()} > 5, {inner()}, {inner()})",
            lambda: typed.format(f"(({inner((shape[0], *long))}) @ ({inner(long + shape[1:])})) % {MODULUS}"),
            lambda: f"{inner()} if {self._condition()} else {inner()}",
            lambda: f"({inner()}, {inner()})[{self._index(2)}]",
            lambda: f"({inner()})[::-1]",
            lambda: f"np.array(({inner()}, {inner()})).max(0)",
        ]
        for name, parameters, result in self.helpers:
            if result == shape:
                makers += [lambda n=name, p=parameters: f"{n}(i, {', '.join(map(inner, p))})"] * 3
        return f"({self.random.choice(makers)()})"
