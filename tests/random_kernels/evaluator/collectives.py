"""What the items of a group or a subgroup get from a collective."""

import functools
import itertools
import operator
from dataclasses import dataclass
from typing import Any

from .memory import is_tame
from .numbers import FLOATS, PARTS, Rounded, binary, is_integral, is_real, require

SHUFFLES = {
    "shuffle": lambda lane, source: source,
    "shuffle_up": operator.sub,
    "shuffle_down": operator.add,
    "shuffle_xor": operator.xor,
}


@dataclass(eq=False)
class Site:
    """One barrier or collective, by its place in the source and the calls that led there."""

    scope: str
    name: str
    operand: Any = None  # the type of the value
    combine: Any = None

    def result_type(self):
        if self.name in ("min", "max"):
            members = self.operand if isinstance(self.operand, tuple) else ()
            require(is_real(self.operand) or (members and all(map(is_integral, members))), "has no order")
        if self.name == "sum":
            return binary("add", self.operand, self.operand)[0]
        return {"any": "bool", "all": "bool", "ballot": "uint64"}.get(self.name, self.operand)


def total(type_, values):
    """A sum, if no association changes it."""
    if type_ in FLOATS or type_ in PARTS:
        parts = [part for value in values for part in (value.real, value.imag)]
        require(all(map(is_tame, parts)) and Rounded not in map(type, values), "a sum that may round")
        return functools.reduce(operator.add, values)
    return functools.reduce(binary("add", type_, type_)[1], map(int, values))


def exchange(site, offered):
    """Each item's result, given its arguments by lane or local index. An absent lane gives None."""
    if site.name == "synchronize":
        return [None] * len(offered)
    values = {place: arguments[0] for place, arguments in offered.items()}
    if site.name in SHUFFLES:
        require(all(0 <= by < 64 for _, by in offered.values()), "a shuffle beyond any subgroup")
        return [values.get(SHUFFLES[site.name](lane, by)) for lane, (_, by) in offered.items()]
    if site.name == "scan":
        return list(itertools.accumulate(values.values(), site.combine))
    if site.name == "broadcast":
        source, *others = {source for _, source in offered.values()}
        require(source in values and not others, "broadcast from an item that does not run")
        result = values[source]
    elif site.name == "ballot":
        result = sum(1 << lane for lane, vote in values.items() if vote)
    elif site.name == "sum":
        result = total(site.result_type(), list(values.values()))
    elif site.name == "reduce":
        result = functools.reduce(site.combine, values.values())
    else:
        result = {"min": min, "max": max, "any": any, "all": all}[site.name](values.values())
    return [result] * len(offered)
