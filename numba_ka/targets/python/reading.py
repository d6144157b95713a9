"""Reads the front end's module into the SSA model, with each function apart and its calls kept."""

from __future__ import annotations

import itertools
import re
from typing import Any

from numba_ka.lowering.llvm_passes import parsed, run_named
from numba_ka.lowering.ssa import syntax
from numba_ka.lowering.ssa.model import Function
from numba_ka.lowering.ssa.reader import DEFINITION, Operand, Reader, build_operand, scalars_of
from numba_ka.lowering.ssa.syntax import Tokens
from numba_ka.specialization import Parameter
from numba_ka.targets.python.watching import MARK_PREFIX

_FUNCTION = re.compile(r'^(define [^@\n]*@"?([\w.]+)"?\(.*)\n((?:.*\n)*?)\}$', re.MULTILINE)


def read_functions(text: str) -> dict[str, Function]:
    """Beyond the model's usual instructions these have `call`, `result`, `mark` and `unreachable`."""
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
            functions[name] = _CallReader(definitions, set(found)).read(header, body.split("\n"), parameters)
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
            return self.builder.emit("mark", str(type_), *args[1:], attr=args[0].value)
        call = self.builder.emit("call", "void", *args, attr=callee)
        if type_ == "void":
            return None
        numbers = itertools.count()
        return build_operand(
            type_, lambda scalar, _: self.builder.emit("result", scalar, call, attr=next(numbers))
        )

    def _read_ret(self, tokens: Tokens) -> None:
        parts = () if tokens.accept("void") else scalars_of(self._typed(tokens))
        self.builder.emit("ret", "void", *parts)

    def _read_unreachable(self, tokens: Tokens) -> None:
        self.builder.emit("unreachable", "void")
