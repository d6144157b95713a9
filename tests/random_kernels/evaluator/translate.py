"""Types a kernel, and rewrites it as a Python generator in which each operation is a call.

A variable must keep one type, so that no result depends on where paths merge. Each call of a helper gets
its own translation, and with that its own barriers and arrays.
"""

import ast
import functools
import math
import operator
import textwrap
from dataclasses import dataclass

import numpy as np

from . import numbers
from .collectives import SHUFFLES, Site
from .memory import ATOMICS
from .numbers import IllegalProgram, converter, is_integral, loaded, require

OPERATORS = {
    **{ast.Add: "add", ast.Sub: "sub", ast.Mult: "mul", ast.Div: "truediv", ast.FloorDiv: "floordiv"},
    **{ast.Mod: "mod", ast.Pow: "pow", ast.LShift: "lshift", ast.RShift: "rshift"},
    **{ast.BitAnd: "and_", ast.BitOr: "or_", ast.BitXor: "xor"},
    **{ast.Lt: "lt", ast.LtE: "le", ast.Gt: "gt", ast.GtE: "ge", ast.Eq: "eq", ast.NotEq: "ne"},
    **{ast.USub: "neg", ast.UAdd: "pos", ast.Invert: "invert"},
}
POSITIONS = {
    "ka.subgroup.lane": ("item.lane", "int"),
    "ka.subgroup.index": ("item.subgroup", "int"),
    "ka.subgroup.size": ("item.launch.subgroup_size", "int"),
}


@dataclass(frozen=True)
class Array:
    dtype: str
    ndim: int


@dataclass(frozen=True)
class Shuffled:
    """A number that may have come from an absent lane. It can only be assigned to a variable."""

    number: str


def type_of_argument(value):
    if isinstance(value, np.ndarray):
        return Array(value.dtype.name, value.ndim)
    if isinstance(value, np.generic):
        return loaded(value.dtype.name)
    return {bool: "bool", int: "int64", float: "float"}[type(value)]


def dtype_named(node):
    require(isinstance(node, ast.Attribute), "not a dtype")
    return node.attr.rstrip("_")


def held(type_):
    """The type that a variable has after it is assigned a value of this one."""
    return "int" if isinstance(type_, int) else type_


def present(value):
    require(value is not None, "a value from an absent lane")
    return value


def checked_range(*bounds):
    require(all(bound < 2**63 for bound in bounds) and bounds[2:] != (0,), "a range that int64 cannot give")
    return range(*bounds)


def small(index):
    require(index < 2**63, "an index beyond int64")
    return index


def checked_divisor(item, divisor):
    item.launch.executed["integer division by zero"] += divisor == 0
    return divisor


class Function:
    """`expression` and the methods that it calls give Python source and its type."""

    def __init__(self, definitions, namespace, rank, variables):
        self.definitions, self.namespace, self.rank = definitions, namespace, rank
        self.variables = variables
        self.result = None

    def bind(self, value):
        name = f"_{len(self.namespace)}"
        self.namespace[name] = value
        return name

    def apply(self, operation, *operands):
        type_, function = operation
        return f"{self.bind(function)}({', '.join(operands)})", type_

    def expression(self, node):
        match node:
            case ast.Constant(bool() | float() as value):
                return self.bind(value), type(value).__name__
            case ast.Constant(int(value)):
                return str(value), value if value < 2**63 else "uint64"
            case ast.UnaryOp(ast.USub(), ast.Constant(int(value))):
                require(value <= 2**63, "a constant beyond 64 bits")
                return str(-value), -value
            case ast.Name(name):
                require(name in self.variables, f"{name} is not defined")
                type_ = self.variables[name]
                return (
                    (f"{self.bind(present)}({name})", type_.number)
                    if type(type_) is Shuffled
                    else (name, type_)
                )
            case ast.Tuple(members):
                codes, types = zip(*map(self.expression, members), strict=True)
                return f"({', '.join(codes)},)", tuple(map(held, types))
            case ast.UnaryOp(ast.Not(), operand):
                return f"(not {self.condition(operand)})", "bool"
            case ast.UnaryOp(symbol, operand):
                code, type_ = self.expression(operand)
                return self.apply(numbers.unary(OPERATORS[type(symbol)], type_), code)
            case ast.BinOp(left, symbol, right) | ast.Compare(left, [symbol], [right]):
                return self.binary(OPERATORS[type(symbol)], left, right)
            case ast.Compare(left, [first, second], [middle, right]):
                pair = [ast.Compare(left, [first], [middle]), ast.Compare(middle, [second], [right])]
                return self.expression(ast.BoolOp(ast.And(), pair))
            case ast.BoolOp(symbol, operands):
                codes, types = zip(*map(self.expression, operands), strict=True)
                require(set(types) == {"bool"}, "`and` or `or` of numbers")
                return "(" + f" {type(symbol).__name__.lower()} ".join(codes) + ")", "bool"
            case ast.IfExp(condition, yes, no):
                (yes, type_), (no, other) = self.expression(yes), self.expression(no)
                require(held(type_) == held(other), "the branches differ in type")
                return f"({yes} if {self.condition(condition)} else {no})", held(type_)
            case ast.Subscript():
                return self.subscript(node)
            case ast.Attribute():
                return self.attribute(node)
            case ast.Call():
                return self.call(node)
        raise IllegalProgram(f"unknown expression {ast.unparse(node)}")

    def binary(self, name, left, right):
        (left, first), (right, second) = self.expression(left), self.expression(right)
        operation = numbers.binary(name, first, second)
        if name in ("floordiv", "mod") and is_integral(operation[0]) and not (type(second) is int and second):
            right = f"{self.bind(checked_divisor)}(item, {right})"
        return self.apply(operation, left, right)

    def condition(self, node):
        code, type_ = self.expression(node)
        require(numbers.is_real(type_), "not a condition")
        return code

    def integer(self, node):
        code, type_ = self.expression(node)
        require(is_integral(type_) and type_ != "bool", "not an integer")
        return f"{self.bind(small)}({code})" if type_ == "uint64" else code

    def converted(self, node, dtype):
        code, type_ = self.expression(node)
        return self.apply((dtype, converter(type_, dtype)), code)[0]

    def array(self, node):
        code, type_ = self.expression(node)
        require(isinstance(type_, Array), "not an array")
        return code, type_

    def index(self, node, array):
        """An index as a tuple, and the number of axes that it leaves."""
        codes, ndim = [], array.ndim
        members = node.elts if isinstance(node, ast.Tuple) else [node]
        require(len(members) <= ndim, "too many indices")
        for member in members:
            if isinstance(member, ast.Slice):
                bounds = (member.lower, member.upper, member.step)
                codes.append(f"slice({', '.join(self.integer(b) if b else 'None' for b in bounds)})")
            else:
                codes.append(self.integer(member))
                ndim -= 1
        return f"({', '.join(codes)},)", ndim

    def subscript(self, node):
        code, type_ = self.expression(node.value)
        if isinstance(type_, tuple):
            _, place = self.expression(node.slice)
            require(isinstance(place, int) and -len(type_) <= place < len(type_), "not a place in the tuple")
            return f"{code}[{place}]", type_[place]
        require(isinstance(type_, Array), "not an array")
        index, ndim = self.index(node.slice, type_)
        if ndim:
            return f"{code}.derive({self.bind(operator.getitem)}, {index})", Array(type_.dtype, ndim)
        return f"{code}.load(item, {index})", loaded(type_.dtype)

    def attribute(self, node):
        if ast.unparse(node) in ("math.nan", "math.inf"):
            return self.bind(getattr(math, node.attr)), "float"
        code, type_ = self.expression(node.value)
        match node.attr, type_:
            case "real" | "imag", "complex64" | "complex128":
                return f"{code}.{node.attr}", numbers.PARTS[type_]
            case "T", Array():
                return f"{code}.derive({self.bind(np.transpose)})", type_
            case "size", Array():
                return f"{code}.data.size", "int"
            case "shape", Array(ndim=ndim):
                return f"{code}.data.shape", ("int",) * ndim
        raise IllegalProgram(f"unknown attribute {node.attr}")

    def call(self, node):
        name, arguments = ast.unparse(node.func), node.args
        if name in POSITIONS:
            return POSITIONS[name]
        if name in ("ka.index", "ka.indices"):
            code = f"item.{name[3:]}[{arguments[0].attr if arguments else 'Global'!r}]"
            return code, "int64" if name == "ka.index" else ("int64",) * self.rank
        if name in ("ka.shared", "ka.private"):
            shape, dtype = ast.literal_eval(arguments[0]), dtype_named(arguments[1])
            code = f"item.allocate({self.bind(object())}, {name == 'ka.private'}, {shape}, {dtype!r})"
            return code, Array(dtype, np.size(shape))
        if name == "ka.synchronize":
            return self.collective("group", "synchronize", arguments)
        if name.startswith(("ka.group.", "ka.subgroup.")):
            return self.collective(*name.split(".")[1:], arguments)
        if name.startswith("ka.atomic."):
            return self.atomic(node, shared_kind=None)
        if name == "len":
            return f"len({self.array(*arguments)[0]})", "int"
        if isinstance(node.func, ast.Attribute) and ast.unparse(node.func.value) not in ("np", "math"):
            return self.method(node.func.attr, *self.expression(node.func.value), arguments)
        operands = [self.expression(argument) for argument in arguments]
        codes, types = [code for code, _ in operands], tuple(type_ for _, type_ in operands)
        if name in self.definitions:
            helper, result = translate_function(self.definitions, self.namespace, self.rank, name, types)
            return f"(yield from {self.bind(helper)}(item, {', '.join(codes)}))", result
        return self.apply(numbers.library(name, types), *codes)

    def method(self, name, code, type_, arguments):
        if name == "view" and isinstance(type_, str):
            target = dtype_named(*arguments)
            return self.apply((target, numbers.reinterpret(type_, target)), code)
        require(name == "sum" and isinstance(type_, Array), f"unknown method {name}")
        require(type_.dtype in ("int64", "uint64"), "a sum of other types")
        add = numbers.binary("add", type_.dtype, type_.dtype)[1]
        return f"{self.bind(functools.reduce)}({self.bind(add)}, {code}.elements(item), 0)", type_.dtype

    def collective(self, scope, name, arguments):
        site, codes = Site(scope, name), []
        if arguments:
            code, type_ = self.expression(arguments[0])
            require(isinstance(type_, str | tuple) and type_ != "int", "a collective of a constant")
            site.operand, codes = type_, [code]
        if name in ("reduce", "scan"):
            parameters = [parameter.arg for parameter in arguments[1].args.args]
            inner = Function({}, self.namespace, self.rank, dict.fromkeys(parameters, site.operand))
            body, result = inner.expression(arguments[1].body)
            require(result == site.operand, "the operator changes the type")
            site.combine = eval(f"lambda {', '.join(parameters)}: {body}", self.namespace)
        else:
            codes += map(self.integer, arguments[1:])
        code = f"(yield {self.bind(site)}, {', '.join(codes)})"
        return code, Shuffled(site.operand) if name in SHUFFLES else site.result_type()

    def atomic(self, node, shared_kind):
        name, (array, index, *operands) = node.func.attr, node.args
        code, type_ = self.array(array)
        index, ndim = self.index(index, type_)
        require(
            not ndim and type_.dtype[-2:] in ("32", "64") and type_.dtype[0] != "c", "not an atomic's cell"
        )
        values = "".join(f"{self.converted(operand, type_.dtype)}, " for operand in operands)
        match shared_kind, node.args:
            case "add", [ast.Name(), ast.Constant(), ast.Call(args=[_, _, ast.Constant()]) as ticket]:
                # Items draw tickets in any order, but the sum of all the tickets is fixed.
                if ast.unparse(ticket.func) == "ka.atomic.add":
                    drawn, dtype = self.atomic(ticket, shared_kind=f"ticket {len(self.namespace)}")
                    require(dtype == type_.dtype, "tickets of another type")
                    values = f"{drawn},"
        return f"{code}.atomic(item, {name!r}, {index}, ({values}), {shared_kind!r})", type_.dtype

    def declare(self, target, type_):
        if isinstance(target, ast.Tuple):
            require(isinstance(type_, tuple) and len(type_) == len(target.elts), "cannot be unpacked")
            return "".join(f"{name}, " for name in map(self.declare, target.elts, type_))
        require(isinstance(target, ast.Name) and type_ is not None, "not an assignment of a variable")
        require(self.variables.setdefault(target.id, held(type_)) == held(type_), "a variable of two types")
        return target.id

    def store(self, target, value):
        code, type_ = self.array(target.value)
        index, ndim = self.index(target.slice, type_)
        if not ndim:
            return f"_value = {self.converted(value, type_.dtype)}; {code}.store(item, {index}, _value)"
        source, source_type = self.expression(value)
        convert = converter(loaded(getattr(source_type, "dtype", source_type)), type_.dtype)
        return f"{self.subscript(target)[0]}.assign(item, {source}, {self.bind(convert)})"

    def sequence(self, node):
        """What a `for` loop runs over, and the type of an element."""
        match node:
            case ast.Call(ast.Name("range"), bounds):
                return f"{self.bind(checked_range)}({', '.join(map(self.integer, bounds))})", "int64"
            case ast.Call(ast.Name("reversed"), [ast.Call(ast.Name("range")) as inner]):
                return f"reversed({self.sequence(inner)[0]})", "int64"
        code, type_ = self.array(node)
        require(type_.ndim == 1, "a loop over rows")
        return f"{code}.elements(item)", loaded(type_.dtype)

    def statement(self, node):
        match node:
            case ast.Assign([ast.Subscript() as target], value):
                return self.store(target, value)
            case ast.Assign([target], value):
                code, type_ = self.expression(value)
                return f"{self.declare(target, type_)} = {code}"
            case ast.AugAssign(target, symbol, value):
                return self.statement(ast.Assign([target], ast.BinOp(target, symbol, value)))
            case ast.Expr(ast.Call(ast.Attribute(ast.Attribute(attr="atomic"), name)) as call):
                return self.atomic(call, shared_kind=name if name in ATOMICS else None)[0]
            case ast.Expr(value):
                return self.expression(value)[0]
            case ast.If(condition, body, otherwise):
                return f"if {self.condition(condition)}:\n{self.block(body)}\nelse:\n{self.block(otherwise)}"
            case ast.For(target, sequence, body):
                code, type_ = self.sequence(sequence)
                return f"for {self.declare(target, type_)} in {code}:\n item.iterate()\n{self.block(body)}"
            case ast.While(condition, body):
                return f"while {self.condition(condition)}:\n item.iterate()\n{self.block(body)}"
            case ast.Return(value) if value:
                code, type_ = self.expression(value)
                require(self.result in (None, held(type_)), "results of two types")
                self.result = held(type_)
                return f"return {code}"
            case ast.Return() | ast.Break() | ast.Continue() | ast.Pass():
                return ast.unparse(node)
        raise IllegalProgram(f"unknown statement {ast.unparse(node)}")

    def block(self, body):
        return textwrap.indent("\n".join(map(self.statement, body)) or "pass", " ")


def translate_function(definitions, namespace, rank, name, types):
    definition = definitions[name]
    parameters = [parameter.arg for parameter in definition.args.args]
    require(len(parameters) == len(types), "the wrong number of arguments")
    function = Function(definitions, namespace, rank, dict(zip(parameters, map(held, types), strict=True)))
    body = function.block(definition.body)
    require(function.result is None or isinstance(definition.body[-1], ast.Return), "may return nothing")
    defined = {}
    try:
        exec(f"def run(item, {', '.join(parameters)}):\n yield from ()\n{body}", namespace, defined)
    except SyntaxError as error:  # such as a `break` that has lost its loop
        raise IllegalProgram(str(error)) from None
    return defined["run"], function.result


def translate(source, arguments, rank):
    """The generator function that takes an item and the arguments, and runs that item."""
    definitions = {node.name: node for node in ast.parse(source).body}
    return translate_function(definitions, {}, rank, "kernel", list(map(type_of_argument, arguments)))[0]
