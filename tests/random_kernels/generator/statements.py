"""Statements that an item can run on its own. A method gives no lines if it does not fit the place."""

from dataclasses import dataclass, replace

from ..evaluator.numbers import LIMITS, PARTS, loaded
from .arguments import Table, scalar_type
from .expressions import COMPARISONS, DTYPES, INTEGERS, REALS, WORDS, Expressions, Scope


@dataclass(frozen=True)
class Place:
    """Where a statement goes."""

    scope: Scope
    depth: int = 0
    together: bool = True  # all running items of a group come here, so it may hold a barrier
    converged: bool = True  # those of a subgroup come here at once
    in_kernel: bool = True
    anchor: int | None = None  # a local index that is sure to be running
    jumps: tuple = ()  # (keyword, the tiles' rules at its target, or None if items may jump one by one)

    def seeing(self, **more):
        scope = replace(self.scope, **{kind: getattr(self.scope, kind) + new for kind, new in more.items()})
        return replace(self, scope=scope)

    def inside(self, together):
        return replace(self, depth=self.depth + 1, together=together, converged=self.converged and together)

    def looping(self, rules):
        returns = tuple(jump for jump in self.jumps if jump[0] == "return")
        return replace(self, jumps=(("break", rules), ("continue", rules), *returns))


def nested(header, body):
    return [f"{header}:", *(f"    {line}" for line in body)]


class Statements(Expressions):
    def __init__(self, random, profile):
        super().__init__(random, profile)
        self.variables = {"a": "int64", "b": "int64"}  # each reaches an output when the kernel ends
        for dtype in self.dtypes[:-1]:
            self.variables[self.fresh("v")] = loaded(dtype)

    def mix(self, name, value):
        """Updates an int64 so that a wrong value stays wrong."""
        return self.pick(f"{name} = {name} * 3 + {value}", f"{name} = ({name} * 3 + {value}) % 2003 - 1001")

    def absorb(self, place, value, type_):
        """Makes a value count towards the kernel's result."""
        if type_ in INTEGERS or type_ == "bool":
            return [self.mix(self.pick("a", "b"), value if type_ == "int64" else f"np.int64({value})")]
        names = [name for name, other in self.variables.items() if other == type_]
        if names and self.chance(0.4):
            return [f"{self.pick(*names)} {self.pick('=', '+=', '-=')} {value}"]
        return self.write_out(place, value, type_)

    def write_out(self, place, value, type_):
        return [f"{self.element(place.scope, self.pass_output(self.storage_for(type_)))} = {value}"]

    def storage_for(self, type_):
        """A dtype to which any value of this type can be cast."""
        if self.chance(0.7):
            return "float16" if type_ in REALS and "float16" in self.dtypes and self.chance(0.5) else type_
        inexact = ("float16", *REALS, *PARTS)
        return self.pick(*(PARTS if type_ in PARTS else inexact if type_ in REALS else DTYPES))

    def observe(self, place):
        type_ = self.any_type()
        return self.write_out(place, self.value(place.scope, type_, self.pick(1, 2, 3), final=True), type_)

    def update(self, place):
        scope = place.scope
        if place.together and self.chance(0.2):
            return [self.mix("u", self.common(scope))]
        if self.chance(0.1):  # `j` is consecutive across items, until only some of them change it
            return [self.pick("j += 1", "j -= 3", "j = i + u % 9")]
        name, type_ = self.pick(*self.variables.items())
        value = self.value(scope, type_)
        if type_ in (*WORDS, *REALS) and self.chance(0.5):
            return [f"{name} {self.pick('+=', '-=')} {self.pick(value, value, 1)}"]
        return [self.mix(name, value) if name in ("a", "b") else f"{name} = {value}"]

    def store(self, place):
        if not place.scope.owned:
            return []
        table = self.pick(*place.scope.owned)
        type_ = loaded(table.dtype)
        source = self.any_type(INTEGERS) if self.chance(0.25) else type_
        symbol = self.pick("=", "=", "+=") if source == type_ != "bool" else "="
        lines = [f"{self.element(place.scope, table)} {symbol} {self.value(place.scope, source, 1)}"]
        other = self.pick(*place.scope.owned)
        return lines + self.absorb(place, self.element(place.scope, other), loaded(other.dtype))

    def row(self, place, table):
        """A short vector that is all the item's own, and its length."""
        if None not in table.index:
            return None, 0
        axis = table.index.index(None)
        index = [
            fixed or str(self.random.randrange(size))
            for fixed, size in zip(table.index, table.shape, strict=True)
        ]
        index[axis] = self.pick(":", ":", "::-1")
        return f"{table.name}[{', '.join(index)}]", table.shape[axis]

    def slices(self, place):
        """Fills, copies, sums or loops over a slice."""
        scope = place.scope
        table = self.pick(*scope.owned) if scope.owned else None
        row, size = self.row(place, table) if table else (None, 0)
        if row and self.chance(0.6):
            type_ = loaded(table.dtype)
            source = self.input(scope, type_)
            if len(source.shape) == 1 and source.shape[0] > size and self.chance(0.6):
                start = f"{self.whole(scope)} % {source.shape[0] - size + 1}"
                return [f"{row} = {source.name}[{start} : {start} + {size}]"]
            return [f"{row} = {self.value(scope, type_, 1)}"]
        if not row or self.chance(0.5):
            table = self.input(scope, self.any_type())
            row = self.sliced(scope, table) + ("[:3]" if len(table.shape) == 1 else "[:3, -1]")
        if table.dtype in ("int64", "uint64") and self.chance(0.4):
            return self.absorb(place, f"{row}.sum()", table.dtype)
        name = self.fresh("e")
        return nested(f"for {name} in {row}", self.absorb(place, name, loaded(table.dtype)))

    def atomic(self, place):
        scope, dtype = place.scope, self.any_type((*WORDS, *REALS))
        names = ("add", "sub", "min", "max", *(("and_", "or_", "xor") if dtype in WORDS else ()))
        name = self.pick(*names)
        value = self.value(scope, dtype, 1) if dtype in WORDS else None
        if dtype in REALS:  # never zero, whose sign a minimum or maximum leaves open
            value = f"np.{dtype}({self.whole(scope)} % 61 * 2 - 61) * 0.25"
        wild = 0.0 if dtype in REALS else None
        if self.chance(0.6):
            cells = self.pass_array("totals", dtype, (4,), wild)
            if dtype in WORDS and self.chance(0.25):
                ticket = f"ka.atomic.add({self.pass_array('tickets', dtype, (1,))}, 0, {self.pick(1, 1, 3)})"
                return [f"ka.atomic.add({cells}, 1, {ticket})"]
            index = self.pick(0, -1, "g % 4", f"{self.whole(scope)} % 4", f"{self.whole(scope)} % 4")
            return [f"ka.atomic.{name}({cells}, {index}, {value})"]
        cell = f"{self.pass_array('cells', dtype, (self.geometry.items,), wild)}, {self.pick('i', '-1 - i')}"
        expected = f"ka.atomic.load({cell}) if {self.condition(scope)} else {scalar_type(dtype)}(1)"
        call = self.pick(
            f"{name}({cell}, {value})", f"exch({cell}, {value})", f"cas({cell}, {expected}, {value})"
        )
        before = [f"ka.atomic.store({cell}, {self.whole(scope)} % 9 + 1)"] if self.chance(0.2) else []
        return before + self.absorb(place, f"ka.atomic.{call}", dtype)

    def trips(self, scope, uniform):
        """A loop's length: 1 to 3, or now and then 0."""
        count = f"{self.common(scope, 0) if uniform else self.leaf(scope, 'int64')} % 3"
        return self.pick("2", f"({count} + 1)", f"({count} + 1)", f"({count})")

    def bounds(self, scope, uniform):
        """A range of up to four numbers."""
        trips, step = self.trips(scope, uniform), self.pick(1, 2, 2, 3, 4, 16)
        whole = self.common(scope) if uniform else self.value(scope, "int64", 1)
        span = f"({self.whole(scope, uniform)} * {self.pick(1, 2, 4, 5)} % {4 * step})"
        start = self.pick(self.whole(scope, True) + " % 100", "n", "n", -7)
        sign = f"({whole} % 2 * 2 - 1)"

        def near_a_limit():
            limit = self.pick(2**63 - 1, 2**63 - 1, 2**31 - 1, 2**31, 2**32 + 1)
            top, bottom = (self.pass_number(str(v)) if self.chance(0.6) else v for v in (limit, -limit - 1))
            return self.pick(
                f"range({top} - {span}, {top}, {step})",
                f"range({top}, {top} - {span}, -{step})",
                f"range({bottom} + {span}, {bottom}, -{step})",
                f"range({bottom} + {span}, {top}, {limit // 3 * 2})",
            )

        numbers = self.pick(
            f"range({trips})",
            f"range({trips})",
            f"range({trips}, 0, -1)",
            f"range(-1, {trips} * 2, 3)",
            f"range(0, -{span}, -{step})",
            f"range(-{span}, 0, {step})",
            f"range({start}, {start} + {span}, {step})",
            f"range({start}, {start} - {span}, -{step})",
            f"range(0, {sign} * {span}, {sign} * {step})",
            f"range(np.{self.pick('int8', 'uint8', 'int32', 'uint32', 'uint64')}({trips}))",
            near_a_limit,
        )
        return f"reversed({numbers})" if self.chance(0.08) else numbers

    def counter(self, place):
        """Counts from a constant across a limit, which an analysis of ranges has to follow."""
        name, type_, step = self.fresh("count"), self.pick(*WORDS), self.pick(1, 1, 2, -1)
        low, high = LIMITS[type_]
        limit = self.pick(low, high, (low + high + 1) // 2)
        start, end = (f"np.{type_}({(limit + by * step - low) % (high - low + 1) + low})" for by in (-2, 1))
        rounds = self.pick(self.trips(place.scope, self.chance(0.5)) + " + 2", "n % 6", 5)
        change = f"{name} {'+=' if step > 0 else '-='} {abs(step)}"
        comparison = f"{name} {self.pick(*COMPARISONS)} {end}"
        return [
            f"{name} = {start}",
            *nested(f"for {self.fresh('k')} in range({rounds})", [change]),
            *self.write_out(place, comparison, "bool"),
            *self.absorb(place, self.pick(name, f"{name} // 3", f"({name} >> 5)"), type_),
        ]

    def walk(self, place):
        """A long loop of constant length, which unrolls into a deep chain of indices."""
        if place.depth:
            return []
        name, table = self.fresh("spot"), self.input(place.scope, self.any_type())
        last, step = table.shape[0] - 1, self.pick(1, "n % 3", "l % 3")
        move = self.pick(
            f"min({name} + {step}, {last})", f"max({name} - {step}, 0)", f"({name} + {step}) % {last}"
        )
        element = self.element(place.scope, replace(table, index=(name, *table.index[1:])))
        return [
            f"{name} = {'i' if last >= self.geometry.items else f'i % {last + 1}'}",
            *nested(f"for {self.fresh('k')} in range({self.pick(7, 32, 64)})", [f"{name} = {move}"]),
            *self.absorb(place, element, loaded(table.dtype)),
        ]

    def private_array(self):
        """The lines that make and fill one, and its table."""
        name, dtype = self.fresh("own"), self.pick(*self.dtypes)
        shape = self.pick((1,), (3,), (5,), (5,), (2, 3))
        lines = [f"{name} = ka.private({shape}, {scalar_type(dtype)})"]
        if self.chance(0.4):
            lines.append(f"{name}[:] = i + 1")
        else:
            counter = self.fresh("k")
            lines += nested(f"for {counter} in range({shape[0]})", [f"{name}[{counter}] = {counter} + i"])
        return lines, Table(name, dtype, shape, (None,) * len(shape))
