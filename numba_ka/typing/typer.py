"""Finds the operation for each call in one kernel. It lives for one compilation, so nothing goes stale."""

from __future__ import annotations

import inspect
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from types import CellType, FunctionType
from typing import Any, Protocol

from numba_ka import limits
from numba_ka.dependencies import observed
from numba_ka.language.markers import markers
from numba_ka.numba_bridge.library import IMPLEMENTATIONS
from numba_ka.specialization import Parameter, Specialization
from numba_ka.typing.bytecode import is_generator_expression
from numba_ka.typing.constants import type_of
from numba_ka.typing.explanations import name_of, unsupported
from numba_ka.typing.extents import Demands
from numba_ka.typing.global_arrays import GlobalArrays
from numba_ka.typing.inference import Inference, MustNest, MustUnroll, TypedFunction, cell_name
from numba_ka.typing.numbers import NumberRules
from numba_ka.typing.operations import RULES, MethodName, Operation, Rule
from numba_ka.typing.rewrites import nested, read_body, unrolled
from numba_ka.typing.steps import Body, Definition, Syntax
from numba_ka.typing.types import (
    Closure,
    Composite,
    Generator,
    Known,
    Method,
    Optional,
    Partial,
    Reference,
    Refusal,
    TooLarge,
    Tuple,
    Type,
    check_limit,
    describe,
    expect,
    is_constant,
    is_number,
    widened,
)

_SURELY_RECURSIVE = 8  # calls of one function inside each other


@dataclass
class Size:
    """Of the kernel so far."""

    operations: int = 0  # as if each helper were inlined
    versions: int = 0  # of helpers, but for those that the first version of a function calls
    typings: Counter[FunctionType] = field(default_factory=Counter)
    copies: int = 1  # of the current step, by unrolled loops here and in the callers
    is_final: bool = False  # writing the code resolves the same operations again

    def add(self, operations: int) -> None:
        self.operations += operations
        if not self.is_final:
            check_limit(limits.OPERATIONS, self.operations)


class Fallback(Protocol):
    def __call__(
        self, typer: Typer, function: Any, arguments: Sequence[Type], keywords: tuple[str, ...], /
    ) -> Operation | None: ...


_LIBRARIES = (
    *(f"numba.{part}" for part in IMPLEMENTATIONS),
    *("numba_ka.lowering", "numba_ka.cuda_compat.vocabulary"),
)


def is_library(function: FunctionType) -> bool:
    """Whether `function` is part of Numba or of this compiler, whose globals never change."""
    return function.__globals__.get("__name__", "").startswith(_LIBRARIES)


def _bind(signature: inspect.Signature, count: int, keywords: tuple[str, ...], *leading: Any) -> Any:
    """Match the positions of `count` arguments, the last of which have `keywords`, to parameters."""
    split = count - len(keywords)
    return signature.bind(*leading, *range(split), **dict(zip(keywords, range(split, count), strict=True)))


class Typer:
    def __init__(self, specialization: Specialization, rules: NumberRules, fallback: Fallback) -> None:
        self.specialization = specialization
        self.rules = rules
        self._fallback = fallback
        self._bodies: dict[FunctionType, Body] = {}
        self._nested: dict[tuple[int, Definition], FunctionType] = {}
        self.size = Size()
        self.demands = Demands()
        self.global_arrays = GlobalArrays(specialization)
        self.fixed_axes: frozenset[Parameter] = frozenset()  # of the arguments, once the kernel is typed
        self._operations: dict[Any, tuple[Operation | Refusal, int]] = {}  # each with its size
        self._functions: dict[Any, tuple[TypedFunction, int]] = {}
        self._active: list[tuple[FunctionType, tuple[Type, ...]]] = []

    def constant(self, value: Any, name: str, reader: FunctionType | None = None) -> Operation:
        """The operation that gives a Python value, which the function `reader` found under `name`."""
        reader = reader or (self._active[-1][0] if self._active else None)
        # The library may also be handed something of the user's, such as a partial that holds an array.
        is_own = reader is not None and is_library(reader) and not observed.is_known(value)
        freeze = self.specialization.options.freeze_globals or is_own
        value = value if freeze else self.global_arrays.passed(value, name)
        type_ = type_of(value, name, freeze=freeze)
        return Operation(type_, lambda code, *_: code.constant(value, type_))

    def fix_global_extents(self, axes: frozenset[Parameter]) -> None:
        """Any function may read a global array, so all are typed again when the type of one changes."""
        if self.global_arrays.fix(axes):
            self._operations.clear()
            self._functions.clear()

    def result(self, function: Any, *arguments: Type) -> Type:
        return self.resolve(function, arguments).result

    def resolve(self, function: Any, arguments: Sequence[Type], keywords: tuple[str, ...] = ()) -> Operation:
        """What calling `function` does. The last of the `arguments` are those with `keywords`."""
        if function is getattr and self._active and not is_library(self._active[-1][0]):
            observed.library_attribute(*(getattr(argument, "value", None) for argument in arguments[:2]))
        key = Known(function) if callable(function) else function, tuple(arguments), keywords
        known = self._operations.get(key)
        if known is None:
            before = self.size.operations
            try:
                found: Operation | Refusal = self._resolve(function, tuple(arguments), keywords)
            except Refusal as refusal:
                found = refusal
            # It is as large as all that was resolved on the way.
            known = self._operations[key] = found, max(self.size.operations - before, 1)
            self.size.operations = before
        found, size = known
        if isinstance(found, Refusal):
            raise found
        self.size.add(size)
        return found

    def _resolve(self, function: Any, arguments: tuple[Type, ...], keywords: tuple[str, ...]) -> Operation:
        if function is Syntax.CALL:
            return self._call(arguments[0], arguments[1:], keywords)
        try:
            rules = RULES.get(function, [])
        except TypeError:  # an unhashable callable
            rules = []
        may_be_none = any(isinstance(argument, Optional) for argument in arguments)
        mismatches = []
        fits = False
        for rule in rules:
            if may_be_none and not rule.takes_none:
                continue
            try:
                positions = _bind(rule.signature, len(arguments), keywords, self)
            except TypeError as mismatch:
                mismatches.append(mismatch)
                continue
            fits = fits or not rule.is_first
            if operation := self._apply(rule, positions, arguments):
                return operation
        if rules and may_be_none:
            present = [a.members[1] if isinstance(a, Optional) else a for a in arguments]
            operation = self.resolve(function, present, keywords)
            return operation.taking(lambda code, *values: list(map(code.convert, values, present)))
        if operation := self._fallback(self, function, arguments, keywords):
            return operation
        if mismatches and not fits:
            raise Refusal(f"wrong arguments for {name_of(function)}: {mismatches[0]}.")
        raise unsupported(function, arguments)

    def _apply(self, rule: Rule, positions: Any, arguments: tuple[Type, ...]) -> Operation | None:
        order = [*positions.args[1:], *positions.kwargs.values()]
        ordered = [arguments[position] for position in order]
        if not rule.accepts(ordered):
            return None
        named = {name: arguments[position] for name, position in positions.kwargs.items()}
        observed.extension(rule.function)
        found = rule.function(self, *ordered[: len(order) - len(named)], **named)
        if found is None:
            return None
        if isinstance(found, FunctionType):
            found = self.helper(found, ordered, tuple(named))
        operation = found.folded(ordered)
        if order == sorted(order):
            return operation
        return operation.taking(lambda code, *values: [values[position] for position in order])

    def _call(self, callee: Type, arguments: tuple[Type, ...], keywords: tuple[str, ...]) -> Operation:
        if isinstance(callee, Method):
            operation = self.resolve(MethodName(callee.tag), (*callee.members, *arguments), keywords)
            return operation.taking(lambda code, method, *values: [*method.members, *values])
        if isinstance(callee, Partial):
            return self._call_partial(callee, arguments, keywords)
        if isinstance(callee, Closure) and is_generator_expression(callee.tag.code):
            return Operation(Generator((callee, *arguments)), lambda code, *values: values)
        if isinstance(callee, Closure):
            return self.helper(self._nested_function(callee.tag), arguments, keywords, callee)
        if isinstance(callee, Known) and callable(callee.value):
            return self.resolve(callee.value, arguments, keywords).taking(lambda code, _, *values: values)
        if extension := self._fallback(self, Syntax.CALL, (callee, *arguments), keywords):
            return extension
        remedy = (
            "Index it with [...]." if isinstance(callee, Reference | Tuple) else "Remove the parentheses."
        )
        raise Refusal(f"{describe(callee)} cannot be called. {remedy}")

    def _call_partial(
        self, partial: Partial, arguments: tuple[Type, ...], keywords: tuple[str, ...]
    ) -> Operation:
        names = tuple(dict.fromkeys(partial.tag + keywords))

        def joined(held: Sequence[Any], given: Sequence[Any]) -> list[Any]:
            early, late = len(held) - len(partial.tag), len(given) - len(keywords)
            named = dict(zip(partial.tag + keywords, [*held[early:], *given[late:]], strict=True))
            return [*held[:early], *given[:late], *named.values()]

        operation = self.resolve(Syntax.CALL, joined(partial.members, arguments), names)
        return operation.taking(lambda code, held, *given: joined(held.members, given))

    def fold(self, generator: Generator, state: Type, fold: Type) -> Operation:
        """Run a generator expression, with `state, stops = fold(state, value)` for each of its values."""

        def arranged(members: Sequence[Any], *others: Any) -> list[Any]:
            closure, iterator = members
            return [iterator, *others, *closure.members[0].members]

        function = self._nested_function(expect(generator.members[0], Closure).tag)
        typed = self.infer(function, arranged(generator.members, state, fold))
        return Operation(
            typed.result, lambda code, value, *others: code.call(typed, arranged(value.members, *others))
        )

    def _nested_function(self, definition: Definition) -> FunctionType:
        code = definition.code
        key = id(code), definition
        if key not in self._nested:
            cells = tuple(CellType() for _ in code.co_freevars)
            self._nested[key] = FunctionType(code, definition.parent.value.__globals__, closure=cells)
            self._nested[key].__annotations__ = {name: known.value for name, known in definition.annotations}
            observed.derive(self._nested[key], definition.parent.value)
        return self._nested[key]

    def helper(
        self,
        function: FunctionType,
        arguments: Sequence[Type],
        keywords: tuple[str, ...] = (),
        closure: Closure | None = None,
    ) -> Operation:
        """A call of a Python function. The value of a `closure` is passed before the arguments."""
        captured, defaults = (expect(m, Tuple).members for m in closure.members) if closure else ((), ())
        signature = own_signature(function, len(defaults))
        try:
            positions = _bind(signature, len(arguments), keywords).arguments
        except TypeError as mismatch:
            raise Refusal(f"wrong arguments for {function.__name__}(): {mismatch}.") from None
        skip = 1 if closure else 0
        sources = []
        for name, parameter in signature.parameters.items():
            if parameter.kind is parameter.VAR_POSITIONAL:
                sources.append(_packing(arguments, positions.get(name, ()), skip))
            elif name in positions:
                sources.append(_picking(arguments[positions[name]], skip + positions[name]))
            elif closure:
                sources.append(_picking(defaults[parameter.default], 0, 1, parameter.default))
            else:
                observed.defaults(function)
                sources.append(self.constant(parameter.default, f"the default of `{name}`", function))
        observed.parameter_markers(function)
        marked = {} if is_library(function) else markers(function)
        sources = [
            _marked(s, name, marked.get(name)) for name, s in zip(signature.parameters, sources, strict=True)
        ]
        sources += [_picking(type_, 0, 0, index) for index, type_ in enumerate(captured)]
        typed = self.infer(function, [source.result for source in sources])
        return Operation(
            typed.result, lambda code, *values: code.call(typed, [code.run(s, values) for s in sources])
        )

    def infer(self, function: FunctionType, arguments: Sequence[Type]) -> TypedFunction:
        """Type `function`, given a type for each of its parameters and then each captured variable."""
        key = function, tuple(arguments)
        if key in self._functions:
            typed, size = self._functions[key]
            self.size.operations += size
            return typed
        call = function, tuple(map(widened, arguments))
        recursive = f"{function.__name__}() is recursive, which a kernel cannot be. Write a loop."
        if call in self._active:
            raise Refusal(recursive)
        callers = [caller for caller, _ in self._active if not is_library(caller)]
        before = self.size.operations
        self._active.append(call)
        try:
            if not is_library(function):
                # Versions multiply only where their caller has several too. The rest grow with the source.
                self.size.versions += bool(callers) and self.size.typings[callers[-1]] > 1
                self.size.typings[function] += 1
                check_limit(limits.CALL_DEPTH, len(callers))
                check_limit(limits.VERSIONS, self.size.versions)
            typed = self._infer(function, arguments)
        except TooLarge:
            if callers.count(function) >= _SURELY_RECURSIVE:  # with other types each time
                raise TooLarge(recursive) from None
            raise
        finally:
            self._active.pop()
        self._functions[key] = typed, self.size.operations - before
        return typed

    def _infer(self, function: FunctionType, arguments: Sequence[Type]) -> TypedFunction:
        if function not in self._bodies:
            self._bodies[function] = read_body(function)
        body, before, calls = self._bodies[function], self.size.operations, self.size.copies
        names = [*body.parameters, *map(cell_name, range(len(arguments) - len(body.parameters)))]
        while True:
            try:
                return Inference(self, body, dict(zip(names, arguments, strict=True))).run()
            except MustUnroll as loop:
                body, self.size.operations = unrolled(body, loop.test, loop.count, calls), before
            except MustNest as loop:
                body, self.size.operations = nested(body, loop.test, loop.depth), before
            finally:
                self.size.copies = calls


def own_signature(function: FunctionType, run_time_defaults: int = 0) -> inspect.Signature:
    """The signature of the code itself. A default that exists only at run time appears as its position."""
    defaults = tuple(range(run_time_defaults)) or function.__defaults__
    bare = FunctionType(function.__code__, {}, None, defaults, function.__closure__)
    bare.__kwdefaults__ = function.__kwdefaults__
    return inspect.signature(bare)


def _marked(source: Operation, name: str, marker: str | None) -> Operation:
    """An argument of a helper, as the annotation of its parameter makes it."""
    if marker == "Static" and is_number(source.result) and not is_constant(source.result):
        raise Refusal(f"`{name}` is declared ka.Static, but its argument is not known at compile time.")
    if marker == "Const":
        return replace(source, result=read_only(source.result, f"`{name}` is declared ka.Const"))
    return source


def read_only(type_: Type, reason: str) -> Type:
    if isinstance(type_, Composite):
        return type_.with_members(read_only(member, reason) for member in type_.members)
    return replace(type_, read_only=type_.read_only or reason) if isinstance(type_, Reference) else type_


def _picking(type_: Type, position: int, *path: int) -> Operation:
    def pick(code: Any, *values: Any) -> Any:
        value = values[position]
        for index in path:
            value = value.members[index]
        return value

    return Operation(type_, pick)


def _packing(arguments: Sequence[Type], positions: Sequence[int], skip: int) -> Operation:
    packed = Tuple(tuple(arguments[position] for position in positions))
    return Operation(packed, lambda code, *values: [values[skip + position] for position in positions])
