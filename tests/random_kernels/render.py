"""Turns a tree into the source of a module that defines `kernel`."""

from . import tree

HEADER = """\
import numpy as np
import numba_ka as ka

@ka.function
def first(a, b):
    return a

@ka.function
def last(a, b):
    return b

@ka.function
def plus(a, b):
    return a + b
"""
POSITION = (
    "i, l, g = ka.index(), ka.index(ka.Local), ka.index(ka.Group)",
    "row, column, lane = ka.indices()[0], ka.indices()[-1], ka.indices(ka.Local)[-1]",
)


def expression(node):
    match node:
        case tree.Operation("min" | "max" | "abs" | "int" as name, operands) | tree.Call(name, operands):
            return f"{name}({listed(operands)})"
        case tree.Operation("if", (condition, yes, no)):
            return f"({expression(yes)} if {expression(condition)} else {expression(no)})"
        case tree.Operation(symbol, (left, right)):
            return f"({expression(left)} {symbol} {expression(right)})"
        case tree.Load(array, index):
            return f"{array}[{bare(index)}]"
        case tree.Collective("broadcast", value, source):
            return f"ka.group.broadcast({bare(value)}, {source})"
        case tree.Collective(name, value):
            method, _, combine = name.partition(" ")
            return f"ka.group.{method}({listed([value, combine] if combine else [value])})"
    return str(node)


def bare(node):
    text = expression(node)
    return text[1:-1] if text.startswith("(") else text


def listed(nodes):
    return ", ".join(map(bare, nodes))


def statement(node):
    match node:
        case tree.Allocate(name, "row", size):
            return [f"{name} = scratch[g * {size} : (g + 1) * {size}]"]
        case tree.Allocate(name, space, size, dtype):
            return [f"{name} = ka.{space}({size}, np.{dtype})"]
        case tree.Assign(name, value):
            return [f"{name} = {bare(value)}"]
        case tree.Store(array, index, value):
            return [f"{array}[{bare(index)}] = {bare(value)}"]
        case tree.Atomic(name, array, index, value):
            return [f"ka.atomic.{name}({listed([array, index, value])})"]
        case tree.Barrier():
            return ["ka.synchronize()"]
        case tree.If(condition, body, otherwise):
            return [
                f"if {bare(condition)}:",
                *block(body),
                *(["else:", *block(otherwise)] if otherwise else []),
            ]
        case tree.For(counter, bounds, body):
            return [f"for {counter} in range({listed(bounds)}):", *block(body)]
        case tree.While(condition, body):
            return [f"while {bare(condition)}:", *block(body)]
        case tree.Jump(keyword, value):
            return [keyword if value is None else f"{keyword} {bare(value)}"]
    raise TypeError(node)


def block(body, prologue=()):
    lines = [*prologue, *(line for node in body for line in statement(node))]
    return [f"    {line}" for line in lines]


def function(node, decorator, constant=()):
    parameters = [f"{name}: ka.Const" if name in constant else name for name in node.parameters]
    return [decorator, f"def {node.name}({listed(parameters)}):", *block(node.body, POSITION), ""]


def render(program):
    lines = [HEADER]
    for helper in program.helpers:
        lines += function(helper, "@ka.function")
    geometry = program.geometry
    decorator = f"@ka.kernel(groupsize={geometry.groupsize}, full_groups={geometry.full_groups})"
    lines += function(program.kernel, decorator, program.constant)
    lines.append(f"# ndrange={geometry.ndrange}\n")
    return "\n".join(lines)
