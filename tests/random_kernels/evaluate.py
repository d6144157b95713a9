"""Runs a tree in plain Python, one generator an item, and refuses a program whose result is not defined."""

import collections
import itertools
import operator
import struct

import numpy as np

from . import tree

OPERATIONS = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "//": operator.floordiv,
    "%": operator.mod,
    "&": operator.and_,
    "|": operator.or_,
    "^": operator.xor,
    ">>": operator.rshift,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
    "==": operator.eq,
    "!=": operator.ne,
    "min": min,
    "max": max,
    "abs": abs,
    "int": int,
}
ATOMICS = {name: getattr(operator, name) for name in ("add", "sub", "and_", "or_", "xor")} | {
    "min": min,
    "max": max,
}
REDUCTIONS = {"sum": sum, "min": min, "max": max, "any": any, "all": all}
REDUCTIONS |= {"reduce first": operator.itemgetter(0), "reduce last": operator.itemgetter(-1)}


class IllegalProgram(Exception):
    pass


def exact(value):
    """The value, if 32-bit and 64-bit arithmetic would agree on it."""
    if isinstance(value, float):
        fits = struct.unpack("f", struct.pack("f", value))[0] == value
    else:
        fits = abs(value) < 2**31
    if not fits:
        raise IllegalProgram(f"inexact: {value}")
    return value


def record_access(log, cell, kind, who):
    """Two parties may share a cell only if both read it or both apply the same atomic operation."""
    parties = log.setdefault(cell, {})
    for other_kind, other in parties.items():
        if other != who and (other_kind != kind or kind == "write"):
            raise IllegalProgram(f"race: {other_kind} and {kind}")
    parties[kind] = who if parties.get(kind, who) == who else "several"


View = collections.namedtuple("View", "cells start size")


class Item:
    def __init__(self, group, position):
        self.group = group
        self.position = position

    def locate(self, view, index, kind):
        if not -view.size <= index < view.size:
            raise IllegalProgram(f"out of bounds: {index} of {view.size}")
        offset = view.start + index % view.size
        cell = (id(view.cells), offset)
        record_access(self.group.accesses, cell, kind, self.position["l"])
        record_access(self.group.launch.accesses, cell, kind, self.position["g"])
        if kind != "write" and view.cells[offset] is None:
            raise IllegalProgram("uninitialised read")
        return offset

    def compute(self, node, names):
        if type(node) is str:
            return names[node]
        if type(node) is tree.Load:
            view = names[node.array]
            return view.cells[self.locate(view, self.compute(node.index, names), "read")]
        if type(node) is not tree.Operation:
            return node
        head = self.compute(node.operands[0], names)
        if node.symbol == "if":
            return self.compute(node.operands[1 if head else 2], names)
        if node.symbol in ("and", "or"):
            return self.compute(node.operands[1], names) if bool(head) == (node.symbol == "and") else head
        rest = [self.compute(operand, names) for operand in node.operands[1:]]
        return exact(OPERATIONS[node.symbol](head, *rest))

    def compute_or_wait(self, node, names, calls):
        if isinstance(node, tree.Collective):
            return (yield (*calls, id(node)), node, self.compute(node.value, names))
        if isinstance(node, tree.Call):
            arguments = [self.compute(argument, names) for argument in node.arguments]
            helper = self.group.launch.helpers[node.function]
            return (yield from self.call(helper, arguments, (*calls, id(node))))
        return self.compute(node, names)

    def call(self, function, arguments, calls=()):
        names = self.position | dict(zip(function.parameters, arguments, strict=True))
        jump = yield from self.block(function.body, names, calls)
        return jump and self.compute(jump.value, names)

    def block(self, body, names, calls):
        """Gives the jump that left the block, if one did."""
        for node in body:
            self.group.launch.executed[getattr(node, "keyword", type(node).__name__)] += 1
            if jump := (yield from self.statement(node, names, calls)):
                return jump

    def statement(self, node, names, calls):
        match node:
            case tree.Assign(name, value):
                names[name] = yield from self.compute_or_wait(value, names, calls)
            case tree.Store(array, index, value):
                view, stored = names[array], self.compute(value, names)
                view.cells[self.locate(view, self.compute(index, names), "write")] = stored
            case tree.Atomic(name, array, index, value):
                view, operand = names[array], self.compute(value, names)
                offset = self.locate(view, self.compute(index, names), name)
                view.cells[offset] = exact(ATOMICS[name](view.cells[offset], operand))
            case tree.Barrier():
                yield (*calls, id(node)), node, None
            case tree.If(condition, body, otherwise):
                return (
                    yield from self.block(body if self.compute(condition, names) else otherwise, names, calls)
                )
            case tree.For() | tree.While():
                return (yield from self.loop(node, names, calls))
            case tree.Allocate(name):
                names[name] = self.allocate(node, names, calls)
            case tree.Jump():
                return node

    def loop(self, node, names, calls):
        counted = isinstance(node, tree.For)
        for count in (
            range(*(self.compute(bound, names) for bound in node.bounds)) if counted else range(1000)
        ):
            if counted:
                names[node.counter] = count
            elif not (yield from self.compute_or_wait(node.condition, names, calls)):
                return None
            self.group.launch.executed["iteration"] += 1
            jump = yield from self.block(node.body, names, calls)
            if jump and jump.keyword != "continue":
                return jump if jump.keyword == "return" else None
        if not counted:
            raise IllegalProgram("endless loop")

    def allocate(self, node, names, calls):
        if node.space == "row":
            return View(names["scratch"].cells, names["g"] * node.size, node.size)
        owner = names["l"] if node.space == "private" else None
        fresh = View([None] * node.size, 0, node.size)
        return self.group.launch.allocations.setdefault((names["g"], owner, calls, id(node)), fresh)


def collective_results(node, values):
    """What each running item gets, given what each passed, both by local index."""
    if node.name == "scan plus":
        return dict(zip(values, itertools.accumulate(values.values()), strict=True))
    if node.name != "broadcast":
        return dict.fromkeys(values, REDUCTIONS[node.name](list(values.values())))
    if node.source not in values:
        raise IllegalProgram("broadcast from an item that does not run")
    return dict.fromkeys(values, values[node.source])


class Group:
    def __init__(self, launch):
        self.launch = launch
        self.accesses = {}  # since the last barrier

    def run(self, positions):
        kernel, arguments = self.launch.program.kernel, self.launch.arguments.values()
        running = {position["l"]: Item(self, position).call(kernel, arguments) for position in positions}
        replies = {}
        while True:
            waiting = {}
            for local, item in running.items():
                try:
                    waiting[local] = item.send(replies.get(local))
                except StopIteration:
                    continue
            if not waiting:
                return
            running = {local: running[local] for local in waiting}
            if len({place for place, _, _ in waiting.values()}) > 1:
                raise IllegalProgram("different barriers")
            _, node, _ = next(iter(waiting.values()))
            if isinstance(node, tree.Barrier):
                self.accesses, replies = {}, {}
            else:
                self.launch.executed["Collective"] += len(waiting)
                replies = collective_results(node, {local: value for local, (_, _, value) in waiting.items()})


def positions_by_group(geometry):
    groups = collections.defaultdict(list)
    for linear, place in enumerate(itertools.product(*map(range, geometry.extents))):
        local = group = 0
        for coordinate, size, count in zip(place, geometry.groupsize, geometry.num_groups, strict=True):
            local, group = local * size + coordinate % size, group * count + coordinate // size
        row, column = geometry.ndrange[0].start + place[0], geometry.ndrange[-1].start + place[-1]
        lane = place[-1] % geometry.groupsize[-1]
        groups[group].append(
            {"i": linear, "l": local, "g": group, "row": row, "column": column, "lane": lane}
        )
    return groups.values()


class Launch:
    """Runs a program. `results` has the final arguments, and `executed` counts what ran, by kind."""

    def __init__(self, program):
        self.program = program
        self.helpers = {helper.name: helper for helper in program.helpers}
        self.accesses = {}
        self.allocations = {}
        self.executed = collections.Counter()
        arrays = {name: value for name, value in program.arguments.items() if isinstance(value, np.ndarray)}
        views = {name: View(array.tolist(), 0, array.size) for name, array in arrays.items()}
        self.arguments = program.arguments | views
        for positions in positions_by_group(program.geometry):
            Group(self).run(positions)
        self.results = {name: np.array(views[name].cells, array.dtype) for name, array in arrays.items()}
