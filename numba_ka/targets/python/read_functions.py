"""Reads the front end's module into the SSA model, with each function apart and its calls kept."""

from __future__ import annotations

import itertools
import re
from typing import Any

from numba_ka.element_types import CONVERSION_OPS
from numba_ka.ir.llvm import syntax
from numba_ka.ir.llvm.passes import parsed, run_named
from numba_ka.ir.llvm.reader import DEFINITION, Operand, Reader, build_operand, scalars_of
from numba_ka.ir.llvm.syntax import Tokens
from numba_ka.ir.model import Const, Function
from numba_ka.ir.passes.expand import expand_primitives, expand_where
from numba_ka.specialization import Parameter, Specialization
from numba_ka.targets.python.debugger_marks import MARK_PREFIX
from numba_ka.targets.python.ops import INVOKE, MARK, UNREACHABLE

_FUNCTION = re.compile(r'^(define [^@\n]*@"?([\w.]+)"?\(.*)\n((?:.*\n)*?)\}$', re.MULTILINE)


def read_functions(text: str, specialization: Specialization) -> dict[str, Function]:
    text = _tidied(text)
    matches = map(DEFINITION.match, text.split("\n"))
    definitions = {match[1]: match[2].removeprefix("type ") for match in matches if match}
    found = {name: (header, body) for header, name, body in _FUNCTION.findall(text)}
    functions = {}
    for name, (header, body) in found.items():
        if not name.startswith(MARK_PREFIX):
            items = Tokens(header, {}).items
            types = [type_ for type_, token in itertools.pairwise(items) if token.startswith("%")]
            parameters = [Parameter("value", type_) for type_ in types]
            function = _CallReader(definitions, set(found)).read(header, body.split("\n"), parameters)
            function.name, functions[name] = name, function
            expand_primitives(function, specialization)
            expand_where(function, specialization, lambda instr: instr.op in CONVERSION_OPS)
    return functions


def _tidied(text: str) -> str:
    """Locals in registers and dead code gone, by passes that move no code from one line to another."""
    with parsed(text) as module:
        run_named(module, ("sroa", "sccp", "aggressive_dce", "lower_switch"))
        return str(module)


class _CallReader(Reader):
    def __init__(self, definitions: dict[str, str], defined: set[str]) -> None:
        super().__init__(definitions)
        self.defined = defined

    def _read_call(self, tokens: Tokens) -> Operand:
        position = next((n for n, token in enumerate(tokens.items) if token.startswith("@")), 0)
        callee = tokens.items[position][1:].strip('"')
        if callee not in self.defined:
            return super()._read_call(tokens)
        tokens.take_words(syntax.ATTRIBUTES)
        type_ = tokens.type()
        tokens.position = position + 2
        args: list[Any] = []
        while not tokens.accept(")"):
            args += scalars_of(self._typed(tokens))
        if callee.startswith(MARK_PREFIX):
            return self.builder.emit(MARK, str(type_), *args[1:], attr=args[0].value)
        if type_ == "void":
            return self.builder.emit(INVOKE, "void", *args, attr=callee)
        types = [
            scalar.type for scalar in scalars_of(build_operand(type_, lambda scalar, _: Const(scalar, 0)))
        ]
        results = iter(self.builder.emit_several(INVOKE, types, *args, attr=callee))
        return build_operand(type_, lambda *_: next(results))

    def _read_ret(self, tokens: Tokens) -> None:
        parts = () if tokens.accept("void") else scalars_of(self._typed(tokens))
        self.builder.emit("ret", "void", *parts)

    def _read_unreachable(self, tokens: Tokens) -> None:
        self.builder.emit(UNREACHABLE, "void")
        self.builder.emit("ret", "void")
