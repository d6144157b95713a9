"""Random expressions of a given type, as source."""

from dataclasses import dataclass

from ..evaluator.numbers import LIMITS, PARTS, loaded
from .arguments import Arguments, Table, scalar_type

INTEGERS = ("int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64")
REALS = ("float32", "float64")
DTYPES = ("bool", *INTEGERS, "float16", *REALS, *PARTS)
WORDS = ("int32", "uint32", "int64", "uint64")  # the integer types in which arithmetic is done
COMPARISONS = ("<", "<=", ">", ">=", "==", "!=")


@dataclass(frozen=True)
class Scope:
    uniform: tuple[str, ...]  # int64 values that are equal for all items of a group that meet at a barrier
    varying: tuple[tuple[str, str], ...]  # values with their types
    owned: tuple[Table, ...] = ()
    inputs: tuple[Table, ...] = ()


class Expressions(Arguments):
    """A kernel keeps to a few `dtypes`, so that its operations meet each other."""

    def __init__(self, random, profile):
        super().__init__(random, profile)
        count = 0 if profile.plain else random.randint(1, 3)
        self.dtypes = [*(self.pick(*DTYPES, *WORDS, *REALS, *REALS) for _ in range(count)), "int64"]
        self.inputs = []
        self.divides_by_zero = self.chance(0.15)  # seldom, since the back ends for debugging report it

    def any_type(self, among=DTYPES):
        return self.pick(*[type_ for type_ in map(loaded, self.dtypes) if type_ in among] or among)

    def whole(self, scope, uniform=False):
        """An int64 variable."""
        varying = [name for name, type_ in scope.varying if type_ == "int64"]
        return self.pick(*(scope.uniform if uniform or self.chance(0.2) else varying))

    def index(self, scope, size, base, limit):
        """An index into `size` cells. `base` is a variable below `limit`."""
        anywhere = self.pick(
            f"{self.whole(scope)} % {size}",
            f"{self.whole(scope)} % {size} - {size // 2}",
            f"({base} + {self.whole(scope, True)}) % {size}",
            f"min({base} * 3 + 1, {size - 1})",
            self.random.randrange(-size, size),
        )
        if size < limit or self.chance(0.25):
            return str(anywhere)
        shift = self.random.randint(1, min(7, max(1, size // 2)))
        # `base - shift` crosses zero inside a vector.
        fitting = [base, base, f"{base} - {shift}", f"-1 - {base}", f"~{base}", f"{size - 1} - {base}"]
        fitting += [f"{base} // {shift}", f"max({base} - {shift}, 0)", f"{base} + {size - limit}"]
        if size > 2 * limit:
            fitting += [f"{base} + {shift}", f"{base} * 2", f"{base} ^ {shift}"]
        return self.pick(*fitting)

    def element(self, scope, table):
        axes = zip(table.index, table.shape, strict=True)
        index = (fixed or self.index(scope, size, "i", self.geometry.items) for fixed, size in axes)
        return f"{table.name}[{', '.join(index)}]"

    def input(self, scope, type_):
        tables = [table for table in (*self.inputs, *scope.inputs) if loaded(table.dtype) == type_]
        if not tables or self.chance(0.1):
            dtype = (
                "float16" if type_ == "float32" and "float16" in self.dtypes and self.chance(0.7) else type_
            )
            self.inputs.append(self.pass_input(dtype))
            return self.inputs[-1]
        return self.pick(*tables)

    def load(self, scope, type_):
        owned = [table for table in scope.owned if loaded(table.dtype) == type_]
        if owned and self.chance(0.5):
            return self.element(scope, self.pick(*owned))
        table = self.input(scope, type_)
        if len(table.shape) == 1 and self.chance(0.15):
            place = self.pick("j", f"{self.whole(scope)} * 9", f"i + {table.shape[0] // 2 + 3}")
            return f"({table.name}[{place}] if 0 <= {place} < {table.name}.size else {self.constant(type_)})"
        return self.element(scope, table)

    def constant(self, type_):
        if type_ in PARTS:
            return f"np.{type_}(complex({self.constant(PARTS[type_])}, {self.constant(PARTS[type_])}))"
        return f"{scalar_type(type_)}({self.number(type_, 0.5)})"

    def literal(self, type_):
        """A Python number that leaves the other operand's type as it is."""
        if type_ in REALS:
            return f"({self.pick(self.number(type_, 0.3), 0.1, self.random.randint(-9, 9))})"
        low = 0 if type_ == "uint32" else -9
        return f"({self.number(type_, 1) if self.chance(0.3) else self.random.randint(low, 9)})"

    def leaf(self, scope, type_):
        variables = [name for name, other in scope.varying if other == type_]
        if variables and self.chance(0.65):
            return self.whole(scope) if type_ == "int64" else self.pick(*variables)
        if self.chance(0.75):
            return self.load(scope, type_)
        if self.chance(0.5):
            return self.constant(type_)
        return self.pass_number(self.number(type_, 0.5) if type_ == "int64" else self.constant(type_))

    def value(self, scope, type_, depth=2, final=False):
        """A `final` value is never added to, so it may be a product that rounds."""
        if depth <= 0 or self.chance(0.7 if self.profile.plain else 0.15):
            return self.leaf(scope, type_)
        if self.chance(0.06):
            yes, no = (self.value(scope, type_, depth - 1, final) for _ in range(2))
            return f"({yes} if {self.condition(scope, depth=depth - 1)} else {no})"
        if type_ == "bool":
            return self.truth(scope, depth)
        if self.chance(0.2) or type_ not in (*WORDS, *REALS, *PARTS):
            return self.cast(scope, type_, depth)
        if type_ in WORDS:
            return self.integer(scope, type_, depth)
        return (self.real if type_ in REALS else self.complex)(scope, type_, depth, final)

    def cast(self, scope, type_, depth):
        source = self.any_type(DTYPES if type_ in PARTS else ("bool", *INTEGERS, *REALS))
        if source == type_ or self.chance(0.2):
            source = self.pick(*INTEGERS, *REALS)
        if source in REALS and type_ in INTEGERS:
            if source[-2:] == type_[-2:] and self.chance(0.3):
                real = self.leaf(scope, source)
                return f"({real}.view(np.{type_}) if {real} == {real} else {self.constant(type_)})"
            real, (low, high) = self.value(scope, source, depth - 2), LIMITS[type_]
            rounded = self.pick(real, real, real, f"int({real})") if type_ != "uint64" else real
            if type_ == "int64" and self.chance(0.5):
                rounded = f"{self.pick('math.floor', 'math.ceil', 'math.trunc', 'round')}({real})"
            return (
                f"(np.{type_}({rounded}) if {low - 1.0} < {real} < {high + 1.0} else {self.constant(type_)})"
            )
        if source in WORDS and source[-2:] == type_[-2:] and type_ not in PARTS and self.chance(0.3):
            return f"{self.leaf(scope, source)}.view(np.{type_})"
        half = type_ == "float32" and self.chance(0.5 if "float16" in self.dtypes else 0.05)
        return f"np.{'float16' if half else type_}({self.value(scope, source, depth - 1)})"

    def operands(self, scope, type_, depth, final=False):
        """Two operands that are computed in this type."""
        weaker = {
            "int64": ("bool", *INTEGERS[:-1]),
            "uint64": ("bool", *INTEGERS),
            "float32": (*INTEGERS, "float32"),
            "float64": (*INTEGERS, *REALS),
        }
        pair = [self.value(scope, type_, depth - 1, final)]
        if self.chance(0.25):
            pair.append(self.literal(type_))
        else:
            other = self.any_type(weaker[type_]) if type_ in weaker and self.chance(0.35) else type_
            pair.append(self.value(scope, other, depth - 1, final))
        return pair[:: self.pick(1, 1, -1)]

    def integer(self, scope, type_, depth):
        bits = int(type_[-2:])

        def one():
            narrow = type_ == "int64" and self.chance(0.15)
            return self.value(
                scope, self.pick("int8", "uint8", "int16", "uint16") if narrow else type_, depth - 1
            )

        def infix(*symbols):
            return "(" + f" {self.pick(*symbols)} ".join(self.operands(scope, type_, depth)) + ")"

        def division():
            if self.divides_by_zero:
                return infix("//", "%")
            positive = self.pick(2, 3, 7, 8, 64, 1000, 2**31 - 1)
            divisor = self.pick(positive, -positive if type_[0] == "i" else 5, lambda: f"({one()} | 1)")
            return f"({one()} {self.pick('//', '%')} {divisor})"

        def shift():
            count = self.pick(1, bits - 1, self.random.randrange(bits), lambda: f"({one()} & {bits - 1})")
            return f"({one()} {self.pick('<<', '>>')} {count})"

        def twice():
            leaf = self.leaf(scope, type_)
            changed = self.pick(f"~{leaf}", f"-{leaf}", f"(-1 - {leaf})" if bits == 64 else f"({leaf} + 1)")
            return f"({changed} {self.pick('+', '-', '*', '^', '&')} {leaf})"

        choices = [
            *[lambda: infix("+", "-", "*")] * 4,
            *[lambda: infix("&", "|", "^"), division] * 2,
            *[lambda: f"{self.pick('-', '-', '~', '+', 'abs')}({one()})"] * 2,
            lambda: f"{self.pick('min', 'max')}({', '.join(self.operands(scope, type_, depth))})",
            lambda: f"(({one()}) ** {self.pick(2, 3, 5)})" if self.chance(0.3) else twice(),
            shift,
        ]
        if type_ == "int64":
            choices.append(lambda: self.special_integer(scope))
        return self.pick(*choices)

    def special_integer(self, scope):
        axis, whole = self.random.randrange(len(self.geometry.ndrange)), self.whole(scope)
        base, modulus = self.pick(3, 3, -2, whole), self.pick(7, 998244353)
        return self.pick(
            f"ka.indices({self.pick('', '', 'ka.Local', 'ka.Group')})[{axis}]",
            f"({whole} - pow({base}, {self.whole(scope)} & 15, {modulus}))",
            lambda: f"np.int64(len({self.sliced(scope, self.input(scope, self.any_type()))}))",
        )

    def sliced(self, scope, table):
        """A slice of the first axis, with any bounds."""

        def bound():
            whole = self.whole(scope)
            return self.pick("", whole, f"{whole} % 9", f"-({whole} % 9)", self.number("int64", 0.3))

        step = self.pick("", "", 2, -1, -3, f"{self.whole(scope)} % 4 * 2 - 3", f"{self.whole(scope)} | 1")
        return f"{table.name}[{bound()}:{bound()}:{step}]"

    def tame(self, scope, type_):
        """A small multiple of 1/4. Sums and products of these are exact."""
        if type_ in PARTS:
            return f"complex({self.tame(scope, PARTS[type_])}, {self.tame(scope, PARTS[type_])})"
        return f"(np.{type_}({self.whole(scope)} % 61 - 30) * {self.pick(0.25, -0.5)})"

    def real(self, scope, type_, depth, final):
        def one():
            return self.value(scope, type_, depth - 1, final)

        def infix(*symbols, final=False):
            return "(" + f" {self.pick(*symbols)} ".join(self.operands(scope, type_, depth, final)) + ")"

        complex_type = "complex64" if type_ == "float32" else "complex128"
        choices = [
            *[lambda: infix("+", "-"), lambda: f"{self.pick('-', '-', '+', 'abs')}({one()})"] * 3,
            lambda: f"{self.pick('min', 'max')}({', '.join(self.operands(scope, type_, depth, final))})",
            lambda: f"({one()} / {self.pick(3, 0.1, lambda: self.load(scope, type_))})" if final else one(),
            lambda: infix("//", "%"),
            lambda: f"np.{self.pick('floor', 'ceil', 'trunc', 'rint')}({one()})",
            lambda: f"math.copysign({one()}, {self.tame(scope, type_)})",
            lambda: f"({self.tame(scope, type_)} * {self.tame(scope, type_)})",
            lambda: f"np.{type_}({self.leaf(scope, self.any_type(INTEGERS))} / ({self.whole(scope)} | 1))",
        ]
        if final:
            choices += [lambda: infix("*", "*", "/", final=True)] * 5
        if complex_type in self.dtypes:
            choices += [
                lambda: f"({self.value(scope, complex_type, depth - 1)}).{self.pick('real', 'imag')}"
            ] * 3
        return self.pick(*choices)

    def complex(self, scope, type_, depth, final):
        def one():
            return self.value(scope, type_, depth - 1)

        return self.pick(
            lambda: f"({one()} {self.pick('+', '-')} {one()})",
            lambda: f"{self.pick('-', 'np.conj')}({one()})",
            lambda: f"complex({', '.join(self.value(scope, PARTS[type_], depth - 1) for _ in range(2))})",
            lambda: f"({self.tame(scope, type_)} * {self.tame(scope, type_)})",
        )

    def truth(self, scope, depth):
        type_ = self.any_type()

        def one():
            return self.value(scope, "bool", depth - 1)

        if self.chance(0.2) or type_ == "bool":
            return self.pick(
                lambda: f"({one()} {self.pick('and', 'or', '&', '|', '^', '==')} {one()})",
                lambda: f"({self.pick('not ', '~')}{one()})",
                lambda: f"bool({self.value(scope, self.any_type(), depth - 1)})",
            )
        if type_ in REALS and self.chance(0.25):
            return (
                f"math.{self.pick('isnan', 'isinf', 'isfinite')}({self.value(scope, type_, depth - 1, True)})"
            )
        if type_ in PARTS:
            return (
                f"({self.value(scope, type_, depth - 1)} {self.pick('==', '!=')} {self.leaf(scope, type_)})"
            )
        if type_ in INTEGERS and self.chance(0.4):
            pair = self.value(scope, type_, depth - 1), self.value(scope, self.any_type(INTEGERS), depth - 1)
        else:
            pair = self.operands(scope, type_, depth, final=True)
        return "(" + f" {self.pick(*COMPARISONS)} ".join(pair) + ")"

    def common(self, scope, depth=1):
        """An int64 that is the same for all the items of a group."""
        if depth == 0 or self.chance(0.3):
            whole = self.whole(scope, True)
            table = self.input(scope, "int64") if self.chance(0.2) else None
            return (
                f"{table.name}[{', '.join(f'{whole} % {size}' for size in table.shape)}]" if table else whole
            )
        left = self.common(scope, depth - 1)
        right = self.pick(lambda: self.common(scope, depth - 1), self.random.randint(2, 9))
        # No compiler can tell that the last of these is uniform.
        return self.pick(f"({left} {self.pick(*'+-*^')} {right})", f"({left} + l * zero // 8)")

    def condition(self, scope, uniform=False, depth=1):
        if depth and self.chance(0.15):
            return (
                "("
                + self.pick(" and ", " or ").join(self.condition(scope, uniform, 0) for _ in range(2))
                + ")"
            )
        if not uniform and self.chance(0.35):
            return self.truth(scope, depth + 1)
        if not uniform and self.chance(0.55):
            count = self.geometry.group_items
            position, size = self.pick(
                ("l", count), ("i", self.geometry.items), ("ka.indices(ka.Local)[-1]", 8)
            )
            bound = self.pick(self.random.randrange(size), f"{self.whole(scope, True)} % {size + 1}")
            return (
                "("
                + f" {self.pick(*COMPARISONS)} ".join([position, str(bound)][:: self.pick(1, 1, -1)])
                + ")"
            )
        whole = self.common(scope, depth) if uniform else self.value(scope, "int64", depth)
        return f"({whole} % {self.pick(2, 3, 4)} {self.pick('==', '!=', '!=', '>')} 0)"
