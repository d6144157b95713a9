"""A function's statements, under comments that quote the user's lines."""

from __future__ import annotations

import linecache
import os
from collections import defaultdict
from collections.abc import Iterator

import numba_ka.source
from numba_ka.ir.model import Block, Const, Function, Instr, Value, byte_size, defined_by, result_types
from numba_ka.ir.ops import PURE, accessed_type
from numba_ka.ir.passes.address_spaces import space_of
from numba_ka.source import Location
from numba_ka.targets.gpu.nvidia.ops import SINCOS
from numba_ka.targets.opencl.c import expressions
from numba_ka.targets.opencl.c.builtins import SPACES, Builtins
from numba_ka.targets.opencl.c.expressions import ATOM, UNARY, Expr, c_type, with_sign
from numba_ka.targets.opencl.c.structure import Edge, Forever, If, Statement, structure
from numba_ka.targets.opencl.ops import ELEMENT

_LONGEST_INLINED = 60  # characters
_JUMPS = ("return;", "break;", "continue;", "goto ")
_PACKAGE = os.path.dirname(numba_ka.source.__file__) + os.sep

Scope = tuple[int, ...]  # the braces that are open


def declaration(type: str, name: str) -> str:
    return type + name if type.endswith("*") else f"{type} {name}"


class Body:
    """`known` has the parameters and buffers. An array or a buffer is a pointer to its bytes."""

    def __init__(
        self, function: Function, known: dict[Value, Expr], builtins: Builtins, volatile: set[Instr]
    ) -> None:
        self._known, self._builtins, self._volatile = known, builtins, volatile
        self._statements = structure(function)
        self._scopes: dict[Block, Scope] = {}
        self._labels: dict[Block, str] = {}
        self._labelled: set[Block] = set()
        self._survey(self._statements, ())
        self._users: dict[Value, list[tuple[Instr, Block]]] = defaultdict(list)
        for block in self._scopes:
            for instr in block.instrs:
                places = instr.blocks if instr.op == "phi" else [block] * len(instr.args)
                for arg, place in zip(instr.args, places, strict=True):
                    self._users[arg].append((instr, place))
        self._reads: dict[Value, set[Value]] = {}  # the variables in an inlined expression
        self._views: dict[tuple[str, str], str] = {}
        self._variables: dict[str, list[str]] = defaultdict(list)
        self._count = 0
        self._quoted: tuple[str, int] | None = None

    def lines(self) -> list[str]:
        for phi in (phi for block in self._scopes for phi in block.phis):
            self._known[phi] = self._outer_variable(c_type(phi.type))
        text = list(self._write(self._statements))
        views = [f"{type}{name} = ({type}){root};" for (root, type), name in self._views.items()]
        variables = [
            declaration(type, (", *" if type.endswith("*") else ", ").join(names[first : first + 12])) + ";"
            for type, names in self._variables.items()
            for first in range(0, len(names), 12)
        ]
        return [*views, *variables, *(text[:-1] if text[-1:] == ["return;"] else text)]

    def _survey(self, statements: list[Statement], scope: Scope) -> None:
        for statement in statements:
            if isinstance(statement, Block):
                self._scopes[statement] = scope
            elif isinstance(statement, If):
                for arm in (statement.then, statement.otherwise):
                    self._survey(arm, (*scope, id(arm)))
            elif isinstance(statement, Forever):
                self._survey(statement.body, (*scope, id(statement)))
            elif statement.way == "goto":
                self._labels.setdefault(statement.target, f"label{len(self._labels) + 1}")

    # Control flow.

    def _write(self, statements: list[Statement]) -> Iterator[str]:
        for statement in statements:
            if isinstance(statement, Block):
                yield from self._label(statement)
                for instr in statement.instrs[len(statement.phis) : -1]:
                    if text := self._instruction(instr, statement):
                        yield from self._quote(instr.location)
                        yield text
            elif isinstance(statement, If):
                yield from self._if(statement)
            elif isinstance(statement, Forever):
                yield from self._label(statement.header)
                yield from [f"#pragma unroll {statement.rounds}"] * (statement.rounds is not None)
                yield from ["for (;;) {", *_indented(self._write(statement.body)), "}"]
            else:
                yield from self._edge(statement)

    def _label(self, block: Block) -> Iterator[str]:
        """That of a loop's header stands before the loop."""
        if block in self._labels and block not in self._labelled:
            self._labelled.add(block)
            yield f"{self._labels[block]}:;"

    def _if(self, statement: If) -> Iterator[str]:
        branch = statement.source.terminator
        yield from self._quote(branch.location)
        condition, negated = self._operand(branch.args[0]), statement.negated
        then, otherwise = list(self._write(statement.then)), list(self._write(statement.otherwise))
        if not then:
            then, otherwise, negated = otherwise, [], not negated
        heading = f"if ({(expressions.negation(condition) if negated else condition).text})"
        if len(then) == 1 and not otherwise and then[0].startswith(_JUMPS):
            yield f"{heading} {then[0]}"
        elif then:
            yield from [f"{heading} {{", *_indented(then)]
            yield from ["} else {", *_indented(otherwise), "}"] if otherwise else ["}"]

    def _edge(self, edge: Edge) -> Iterator[str]:
        """The phis all change at once, so each waits for those that still need its old value."""
        pending = {} if edge.way == "return" else {phi: phi.incoming(edge.source) for phi in edge.target.phis}
        texts = {phi: with_sign(self._operand(value), True).text for phi, value in pending.items()}
        needs = {
            phi: self._reads.get(value, {value}) - {phi} for phi, value in pending.items() if value is not phi
        }
        while needs:
            needed = set().union(*needs.values())
            if not (free := [phi for phi in needs if phi not in needed]):
                phi = next(phi for phi in needs if needs[phi])
                spare = self._outer_variable(c_type(phi.type)).text
                yield f"{spare} = {texts[phi]};"
                texts[phi], needs[phi] = spare, set()
            for phi in free:
                del needs[phi]
                if isinstance(value := pending[phi], Instr) and value in self._reads:
                    yield from self._quote(value.location)
                yield f"{self._known[phi].text} = {texts[phi]};"
        if edge.way:
            yield f"goto {self._labels[edge.target]};" if edge.way == "goto" else f"{edge.way};"

    def _quote(self, location: Location) -> Iterator[str]:
        if (place := _users_line(location)) and place != self._quoted:
            self._quoted = place
            text = f"{os.path.basename(place[0])}:{place[1]}: {linecache.getline(*place).strip()}"
            plain = "".join(letter if " " <= letter <= "~" else "?" for letter in text)
            yield "// " + plain.rstrip(" :\\/")  # a last `\` or `??/` would join the next line to it

    # Values.

    def _name(self) -> str:
        self._count += 1
        return f"v{self._count}"

    def _outer_variable(self, type: str) -> Expr:
        self._variables[type].append(name := self._name())
        return Expr(name, type)

    def _operand(self, value: Value) -> Expr:
        return expressions.literal(value) if isinstance(value, Const) else self._known[value]

    def _instruction(self, instr: Instr, block: Block) -> str | None:
        users = self._users[instr]
        if instr.op in PURE and not users:
            return None
        if instr.op == ELEMENT and all(user.op in ("load", "store") for user, _ in users):
            return None
        if instr.op == SINCOS:
            return self._sincos(instr)
        value = self._expression(instr)
        if instr.op == "result" or self._is_inlined(instr, value, block):
            self._known[instr] = value
            self._reads[instr] = set().union(*(self._reads.get(arg, {arg}) for arg in instr.args))
            return None
        if not users:
            return f"{value.text};"
        scope = self._scopes[block]
        if all(self._scopes[place][: len(scope)] == scope for place in self._places(instr)):
            variable = self._known[instr] = Expr(self._name(), value.type)
            return f"{declaration(value.type, variable.text)} = {value.text};"
        self._known[instr] = self._outer_variable(value.type)
        return f"{self._known[instr].text} = {value.text};"

    def _places(self, instr: Instr) -> Iterator[Block]:
        """Where its text may stand. That of an element's address is written anew at each access."""
        for user, place in self._users[instr]:
            yield place
            if user.op == ELEMENT:
                yield from (place for _, place in self._users[user])

    def _is_inlined(self, instr: Instr, value: Expr, block: Block) -> bool:
        """Into its only use, in the same block and line."""
        if instr.op not in PURE or len(self._users[instr]) != 1 or len(value.text) > _LONGEST_INLINED:
            return False
        user, places = self._users[instr][0][0], list(self._places(instr))
        return (
            places == [block] * (1 + (user.op == ELEMENT))
            and (user.op == "phi" or _users_line(instr.location) in (None, _users_line(user.location)))
            and not expressions.repeats_or_skips_operands(user)
        )

    def _expression(self, instr: Instr) -> Expr:
        if instr.op == "load":
            return self._element(instr)
        if instr.op == "store":
            value = with_sign(self._operand(instr.args[1]), True)
            return Expr(f"{self._element(instr).text} = {value.text}", "void")
        if instr.op == "result":
            return Expr(self._known[instr.args[0]].text.split()[instr.number], instr.type)
        args = [self._operand(arg) for arg in instr.args]
        if instr.op == "ptradd":
            return expressions.binary(args[0], "+", with_sign(args[1], True), args[0].type)
        if instr.op == ELEMENT:
            start = self._view(instr.args[0], self._builtins.alias(instr.variant))
            place = expressions.binary(start, "+", with_sign(args[1], True), start.type)
            return expressions.cast(place, args[0].type)
        return expressions.arithmetic(instr, args) or self._builtins.expression(instr, args)

    def _element(self, access: Instr) -> Expr:
        pointer, index, type = access.args[0], "0", accessed_type(access)
        if (element := defined_by(pointer, ELEMENT)) and element not in self._known:
            pointer, index = element.args[0], with_sign(self._operand(element.args[1]), True).text
        volatile, alias = "volatile " * (access in self._volatile), self._builtins.alias
        start = self._view(pointer, volatile + alias(type))
        text = f"{start.text}[{index}]" if start.level == ATOM else f"({start.text})[{index}]"
        if access.alignment <= byte_size(type):
            return Expr(text, c_type(type))
        aligned = f"{volatile}{SPACES[space_of(pointer)]} {alias(type, access.alignment)}"
        return Expr(f"*({aligned} *)&{text}", c_type(type), UNARY)

    def _view(self, pointer: Value, element: str) -> Expr:
        """The pointer as one to such elements. That of a whole array gets a name."""
        start, type = self._operand(pointer), f"{SPACES[space_of(pointer)]} {element} *"
        if isinstance(pointer, Instr):
            return expressions.cast(start, type)
        name = f"{start.text.removesuffix('_bytes')}_{element.replace('any_', '').replace(' ', '_')}s"
        return Expr(self._views.setdefault((start.text, type), name), type)

    def _sincos(self, instr: Instr) -> str:
        sine, cosine = (self._outer_variable(type).text for type in result_types(instr.type))
        self._known[instr] = Expr(f"{sine} {cosine}", "void")
        return f"{sine} = sincos({self._operand(instr.args[0]).text}, &{cosine});"


def _users_line(location: Location) -> tuple[str, int] | None:
    """The innermost one outside the library."""
    return next((frame[:2] for frame in location[::-1] if not frame.filename.startswith(_PACKAGE)), None)


def _indented(lines: Iterator[str] | list[str]) -> list[str]:
    return [f"    {line}" for line in lines]
