"""Turns modules written in the vocabulary of `words` into LLVM IR."""

from __future__ import annotations

import ast
import inspect
from collections.abc import Iterable
from types import ModuleType
from typing import Any

from llvmlite import ir

from numba_ka.targets.cpu.native.words import C_FUNCTIONS, Record

WORD, INT, BIT, POINTER = ir.IntType(64), ir.IntType(32), ir.IntType(1), ir.PointerType()

_C_TYPES = {"w": WORD, "i": INT, "v": ir.VoidType()}
_ORDER = "seq_cst"
_ARITHMETIC: dict[type, str] = {
    **{ast.Add: "add", ast.Sub: "sub", ast.Mult: "mul", ast.FloorDiv: "udiv", ast.Mod: "urem"},
    **{ast.BitAnd: "and_", ast.BitOr: "or_", ast.LShift: "shl", ast.RShift: "lshr"},
}
_COMPARISONS: dict[type, str] = {
    ast.Eq: "==",
    ast.NotEq: "!=",
    ast.Lt: "<",
    ast.LtE: "<=",
    ast.Gt: ">",
    ast.GtE: ">=",
}
_STANDARD_MXCSR, _MXCSR_FLAGS = 0x1F80, 0x3F  # the flags record exceptions, and control nothing
_PAUSES = {
    "x86_64": ("llvm.x86.sse2.pause", []),
    **dict.fromkeys(("aarch64", "arm64"), ("llvm.aarch64.hint", [INT(1)])),
}


def translate(modules: Iterable[ModuleType], triple: str, exported: Iterable[str]) -> str:
    """One LLVM module with every function of `modules`; only `exported` ones are visible outside it."""
    output = ir.Module("numba_ka.native")
    output.triple = triple
    bodies = []
    for module in modules:
        for node in ast.parse(inspect.getsource(module)).body:
            if isinstance(node, ast.FunctionDef):
                function = ir.Function(output, ir.FunctionType(WORD, [WORD] * len(node.args.args)), node.name)
                function.linkage = "" if node.name in exported else "internal"
                function.attributes.add("nounwind")
                bodies.append((function, node, vars(module)))
    offsets = _field_offsets()
    for function, node, constants in bodies:
        _Function(function, constants, offsets).define(node)
    return str(output)


def _field_offsets() -> dict[str, int]:
    offsets: dict[str, int] = {}
    for record in Record.__subclasses__():
        for name, *_ in record._fields_:
            assert name not in offsets, f"two records have a field {name!r}"
            offsets[name] = getattr(record, name).offset
    return offsets


class _Function(ast.NodeVisitor):
    """Visiting an expression gives a word; visiting a statement emits it."""

    def __init__(self, function: ir.Function, constants: dict[str, Any], offsets: dict[str, int]) -> None:
        self.function = function
        self.constants = constants
        self.offsets = offsets
        self.variables: dict[str, ir.Value] = {}
        self.loop_exits: list[ir.Block] = []
        self.builder = ir.IRBuilder(function.append_basic_block())

    def define(self, node: ast.FunctionDef) -> None:
        names = [parameter.arg for parameter in node.args.args]
        names += [n.id for n in ast.walk(node) if isinstance(n, ast.Name) and isinstance(n.ctx, ast.Store)]
        self.variables = {name: self.builder.alloca(WORD, name=name) for name in dict.fromkeys(names)}
        for name, argument in zip(names, self.function.args, strict=False):
            self.builder.store(argument, self.variables[name])
        self.run(node.body[1:] if ast.get_docstring(node) else node.body)
        self.builder.ret(WORD(0))

    def generic_visit(self, node: ast.AST) -> None:
        raise SyntaxError(f"native code cannot contain {ast.unparse(node)!r}")

    def run(self, statements: list[ast.stmt]) -> None:
        for statement in statements:
            self.visit(statement)

    def block(self) -> ir.Block:
        return self.function.append_basic_block()

    def test(self, node: ast.expr) -> ir.Value:
        return self.builder.icmp_signed("!=", self.visit(node), WORD(0))

    def place(self, node: ast.expr) -> ir.Value:
        if isinstance(node, ast.Name):
            return self.variables[node.id]
        if isinstance(node, ast.Attribute):
            offset = WORD(self.offsets[node.attr])
        else:
            assert isinstance(node, ast.Subscript), ast.unparse(node)
            offset = self.builder.mul(self.visit(node.slice), WORD(8))
        return self.builder.inttoptr(self.builder.add(self.visit(node.value), offset), POINTER)

    # Statements

    def visit_Expr(self, node: ast.Expr) -> None:
        self.visit(node.value)

    def visit_Assign(self, node: ast.Assign) -> None:
        value = self.visit(node.value)
        for target in node.targets:
            self.builder.store(value, self.place(target))

    def visit_AugAssign(self, node: ast.AugAssign) -> None:
        self.builder.store(self.visit(ast.BinOp(node.target, node.op, node.value)), self.place(node.target))

    def visit_Return(self, node: ast.Return) -> None:
        self.builder.ret(WORD(0) if node.value is None else self.visit(node.value))
        self.builder.position_at_end(self.block())

    def visit_Break(self, node: ast.Break) -> None:
        self.builder.branch(self.loop_exits[-1])
        self.builder.position_at_end(self.block())

    def visit_If(self, node: ast.If) -> None:
        if isinstance(node.test, ast.Name) and node.test.id not in self.variables:
            self.run(node.body if self.constants[node.test.id] else node.orelse)  # the other may not link
            return
        with self.builder.if_else(self.test(node.test)) as arms:
            for arm, statements in zip(arms, (node.body, node.orelse), strict=True):
                with arm:
                    self.run(statements)

    def visit_While(self, node: ast.While) -> None:
        head, body, end = self.block(), self.block(), self.block()
        self.builder.branch(head)
        self.builder.position_at_end(head)
        self.builder.cbranch(self.test(node.test), body, end)
        self.builder.position_at_end(body)
        self.loop_exits.append(end)
        self.run(node.body)
        self.loop_exits.pop()
        self.builder.branch(head)
        self.builder.position_at_end(end)

    def visit_For(self, node: ast.For) -> None:
        """Over a `range` with no step, whose stop is evaluated at each turn."""
        assert isinstance(node.iter, ast.Call) and isinstance(node.target, ast.Name)
        start, stop = [ast.Constant(0), *node.iter.args][-2:]
        self.builder.store(self.visit(start), self.place(node.target))
        step = ast.AugAssign(node.target, ast.Add(), ast.Constant(1))
        self.visit(ast.While(ast.Compare(node.target, [ast.Lt()], [stop]), [*node.body, step], []))

    # Expressions

    def visit_Constant(self, node: ast.Constant) -> ir.Value:
        assert isinstance(node.value, int)
        return WORD(int(node.value))

    def visit_Name(self, node: ast.Name) -> ir.Value:
        if node.id in self.variables:
            return self.builder.load(self.place(node), typ=WORD)
        if node.id.isupper():
            return WORD(int(self.constants[node.id]))
        return self.builder.ptrtoint(self.function.module.get_global(node.id), WORD)

    def visit_Attribute(self, node: ast.Attribute | ast.Subscript) -> ir.Value:
        return self.builder.load(self.place(node), typ=WORD)

    visit_Subscript = visit_Attribute

    def visit_BinOp(self, node: ast.BinOp) -> ir.Value:
        return getattr(self.builder, _ARITHMETIC[type(node.op)])(
            self.visit(node.left), self.visit(node.right)
        )

    def visit_UnaryOp(self, node: ast.UnaryOp) -> ir.Value:
        if isinstance(node.op, ast.Not):
            return self.builder.zext(self.builder.not_(self.test(node.operand)), WORD)
        assert isinstance(node.op, ast.USub)
        return self.builder.neg(self.visit(node.operand))

    def visit_Compare(self, node: ast.Compare) -> ir.Value:
        operands = [self.visit(operand) for operand in (node.left, *node.comparators)]
        result = BIT(1)
        for operator, left, right in zip(node.ops, operands, operands[1:], strict=False):
            result = self.builder.and_(
                result, self.builder.icmp_signed(_COMPARISONS[type(operator)], left, right)
            )
        return self.builder.zext(result, WORD)

    def visit_BoolOp(self, node: ast.BoolOp) -> ir.Value:
        """Short-circuits, and gives 0 or 1."""
        decisive = isinstance(node.op, ast.Or)
        result: ast.expr = ast.Constant(not decisive)
        for operand in reversed(node.values):
            arms = (ast.Constant(True), result) if decisive else (result, ast.Constant(False))
            result = ast.IfExp(operand, *arms)
        return self.visit(result)

    def visit_IfExp(self, node: ast.IfExp) -> ir.Value:
        incoming = []
        with self.builder.if_else(self.test(node.test)) as arms:
            for arm, value in zip(arms, (node.body, node.orelse), strict=True):
                with arm:
                    incoming.append((self.visit(value), self.builder.block))
        result = self.builder.phi(WORD)
        for value, block in incoming:
            result.add_incoming(value, block)
        return result

    def visit_Call(self, node: ast.Call) -> ir.Value:
        name = ast.unparse(node.func)
        if name.startswith("atomic_"):
            return self.atomic(name, self.place(node.args[0]), *map(self.visit, node.args[1:]))
        arguments = [self.visit(argument) for argument in node.args]
        if name.startswith("c."):
            return self.call_c(name.removeprefix("c."), arguments)
        if intrinsic := getattr(self, f"emit_{name}", None):
            return intrinsic(*arguments)
        return self.builder.call(self.function.module.get_global(name), arguments)

    def declare(self, name: str, result: ir.Type, parameters: list[ir.Type]) -> ir.Function:
        module = self.function.module
        return module.globals.get(name) or ir.Function(module, ir.FunctionType(result, parameters), name)

    def call_c(self, name: str, arguments: list[ir.Value]) -> ir.Value:
        result, *parameters = (_C_TYPES[letter] for letter in C_FUNCTIONS[name])
        converted = [
            self.builder.trunc(value, kind) for value, kind in zip(arguments, parameters, strict=True)
        ]
        value = self.builder.call(self.declare(name, result, parameters), converted)
        return WORD(0) if isinstance(result, ir.VoidType) else self.builder.sext(value, WORD)

    def atomic(self, name: str, place: ir.Value, *operands: ir.Value) -> ir.Value:
        if name == "atomic_load":
            return self.builder.load_atomic(place, _ORDER, 8, typ=WORD)
        if name == "atomic_replace":
            outcome = self.builder.cmpxchg(place, *operands, _ORDER)
            return self.builder.zext(self.builder.extract_value(outcome, 1), WORD)
        return self.builder.atomic_rmw(
            {"atomic_add": "add", "atomic_exchange": "xchg"}[name], place, *operands, _ORDER
        )

    # Intrinsics

    def emit_min(self, a: ir.Value, b: ir.Value) -> ir.Value:
        return self.builder.select(self.builder.icmp_signed("<", a, b), a, b)

    def emit_max(self, a: ir.Value, b: ir.Value) -> ir.Value:
        return self.builder.select(self.builder.icmp_signed(">", a, b), a, b)

    def emit_stack(self, count: ir.Value) -> ir.Value:
        return self.builder.ptrtoint(self.builder.alloca(WORD, count), WORD)

    def emit_load_int(self, address: ir.Value) -> ir.Value:
        return self.builder.sext(self.builder.load(self.builder.inttoptr(address, POINTER), typ=INT), WORD)

    def emit_bit_length(self, value: ir.Value) -> ir.Value:
        return self.builder.sub(WORD(64), self.builder.ctlz(value, BIT(0)))

    def emit_narrow(self, bits: ir.Value) -> ir.Value:
        single = self.builder.fptrunc(self.builder.bitcast(bits, ir.DoubleType()), ir.FloatType())
        return self.builder.zext(self.builder.bitcast(single, INT), WORD)

    def emit_call_int(self, address: ir.Value, *arguments: ir.Value) -> ir.Value:
        callee = self.builder.inttoptr(address, ir.FunctionType(INT, [WORD] * len(arguments)).as_pointer())
        return self.builder.sext(self.builder.call(callee, arguments), WORD)

    def emit_float_mode(self) -> ir.Value:
        builder, triple = self.builder, self.function.module.triple
        if triple.startswith("x86_64"):
            slot = self.int_slot()
            builder.call(self.declare("llvm.x86.sse.stmxcsr", ir.VoidType(), [slot.type]), [slot])
            controls = builder.and_(builder.load(slot, typ=INT), INT(~_MXCSR_FLAGS))
            return builder.zext(builder.xor(controls, INT(_STANDARD_MXCSR)), WORD)
        if triple.startswith(("aarch64", "arm64")):
            return builder.call(self.declare("llvm.aarch64.get.fpcr", WORD, []), [])
        return WORD(0)

    def emit_set_float_mode(self, mode: ir.Value) -> ir.Value:
        builder, triple = self.builder, self.function.module.triple
        if triple.startswith("x86_64"):
            slot = self.int_slot()
            builder.store(builder.xor(builder.trunc(mode, INT), INT(_STANDARD_MXCSR)), slot)
            builder.call(self.declare("llvm.x86.sse.ldmxcsr", ir.VoidType(), [slot.type]), [slot])
        elif triple.startswith(("aarch64", "arm64")):
            builder.call(self.declare("llvm.aarch64.set.fpcr", ir.VoidType(), [WORD]), [mode])
        return WORD(0)

    def int_slot(self) -> ir.Value:
        entry = ir.IRBuilder()
        entry.position_at_start(self.function.entry_basic_block)
        slot = entry.alloca(INT)
        self.builder.position_at_end(self.builder.block)
        return slot

    def emit_pause(self) -> ir.Value:
        if pause := _PAUSES.get(self.function.module.triple.partition("-")[0]):
            name, operands = pause
            self.builder.call(self.declare(name, ir.VoidType(), [INT] * len(operands)), operands)
        return WORD(0)
