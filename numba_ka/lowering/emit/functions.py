"""Typed functions as LLVM functions in SSA form, with a source position on every instruction."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

from llvmlite import ir

from numba_ka.ir.reports.sites import Site
from numba_ka.lowering.emit.emitter import Emitter
from numba_ka.lowering.emit.joins import mark_joins
from numba_ka.lowering.emit.rule_warnings import check_merge, check_variable_merge, checked_result
from numba_ka.lowering.emit.values import I32, VOID, TypedValue, make, part_types, zero
from numba_ka.typing.inference import TypedFunction, spread
from numba_ka.typing.steps import Block, Step
from numba_ka.typing.typer import Typer
from numba_ka.typing.types import Refusal

Values = dict[str, TypedValue]


class Unit:
    """The LLVM module of one kernel."""

    def __init__(self, typer: Typer) -> None:
        self.typer = typer
        self.module = ir.Module("kernel")
        self.module.triple = ""
        self.sites: dict[int, Site] = {}
        self.functions: dict[TypedFunction, Any] = {}
        self._compile_unit = self.module.add_debug_info(
            "DICompileUnit",
            {
                "language": ir.DIToken("DW_LANG_C"),
                "file": self._file("kernel"),
                "emissionKind": ir.DIToken("LineTablesOnly"),
            },
            is_distinct=True,
        )
        self.module.add_named_metadata("llvm.dbg.cu", self._compile_unit)
        self.module.add_named_metadata("llvm.module.flags", [I32(2), "Debug Info Version", I32(3)])

    def _file(self, filename: str) -> Any:
        return self.module.add_debug_info("DIFile", {"filename": filename, "directory": ""})

    def site_id(self, site: Site) -> int:
        identifier = site.id
        # Two exception classes can have one name, and so one hash.
        while self.sites.setdefault(identifier, site) != site:
            identifier = (identifier + 1) % 2**63
        return identifier

    def define(self, typed: TypedFunction, name: str, signature: Any) -> Any:
        """An empty LLVM function whose instructions will be attributed to the source of `typed`."""
        code = typed.body.function.__code__
        function = ir.Function(self.module, signature, name)
        file = self._file(code.co_filename)
        subprogram = {
            "name": code.co_name,
            "scope": file,
            "file": file,
            "line": code.co_firstlineno,
            "type": self.module.add_debug_info("DISubroutineType", {"types": self.module.add_metadata([])}),
            "spFlags": ir.DIToken("DISPFlagDefinition"),
            "unit": self._compile_unit,
        }
        function.set_metadata("dbg", self.module.add_debug_info("DISubprogram", subprogram, is_distinct=True))
        return function

    def function(self, typed: TypedFunction) -> Any:
        """The LLVM function of a helper. It takes and returns the parts of its values."""
        if typed in self.functions:
            return self.functions[typed]
        results = part_types(typed.result)
        result = ir.LiteralStructType(results) if len(results) > 1 else (*results, VOID)[0]
        parameters = [part for type_ in typed.arguments.values() for part in part_types(type_)]
        name = f"helper{len(self.functions)}"
        function = self.functions[typed] = self.define(typed, name, ir.FunctionType(result, parameters))
        function.linkage = "internal"
        function.attributes.add("alwaysinline")
        function.attributes.add("convergent")
        parts = iter(function.args)
        values = [make(t, [next(parts) for _ in part_types(t)]) for t in typed.arguments.values()]
        self.writer(typed, function).write(values)
        return function

    def writer(self, typed: TypedFunction, function: Any) -> FunctionWriter:
        """The `python` back end overrides this, and the writer's `_write_step` and `_jump`."""
        return FunctionWriter(self, typed, function)


@dataclass
class _Landing:
    """An LLVM block, and the values that arrive at it."""

    block: Any
    edges: list[tuple[Any, Values]] = field(default_factory=list)
    phis: list[tuple[str, int, Any]] = field(default_factory=list)


class FunctionWriter:
    def __init__(self, unit: Unit, typed: TypedFunction, function: Any) -> None:
        self.typed = typed
        self.function = function
        self.builder = ir.IRBuilder(function.append_basic_block("entry"))
        self.code = Emitter(unit, typed, self.builder)
        self.landings = {label: _Landing(function.append_basic_block(f"b{label}")) for label in typed.entries}
        self._locations: dict[tuple[int, int], Any] = {}
        self._locate(typed.body.function.__code__.co_firstlineno, 0)

    def write(self, arguments: list[TypedValue]) -> None:
        self.code.arguments = dict(zip(self.typed.arguments, arguments, strict=True))
        self._jump(next(iter(self.landings)), self.code.arguments)
        for label, landing in self.landings.items():
            block = self.typed.body.blocks[label]
            self.builder.position_at_end(landing.block)
            self._locate((block.steps[0].loc if block.steps else block.loc).line, 0)
            values = self._arrive(block, landing)
            for step in block.steps:
                try:
                    self._write_step(step, values)
                except Refusal as refusal:
                    raise refusal.within(self.typed.body.frame(step.loc)) from refusal.__cause__
            self._locate(block.loc.line, block.loc.col or 0)
            self._leave(block, self.typed.successors[label], values)
        for landing in self.landings.values():
            for name, index, phi in landing.phis:
                for source, values in landing.edges:
                    phi.add_incoming(values[name].parts[index], source)

    def _locate(self, line: int, column: int) -> None:
        if (line, column) not in self._locations:
            fields = {"line": line, "column": column, "scope": self.function.metadata["dbg"]}
            self._locations[line, column] = self.function.module.add_debug_info("DILocation", fields)
        self.builder.debug_metadata = self._locations[line, column]

    def _arrive(self, block: Block, landing: _Landing) -> Values:
        """The values on entry. So far only the forward edges are known."""
        values = {}
        for name, first in landing.edges[0][1].items():
            parts = list(first.parts)
            changes = name in (block.loop_variables or ())
            for index, part in enumerate(parts):
                if changes or any(other[name].parts[index] is not part for _, other in landing.edges):
                    parts[index] = self.builder.phi(part.type)
                    landing.phis.append((name, index, parts[index]))
            values[name] = make(first.type, parts)
        phis = [phi for _, _, phi in landing.phis]
        return {name: mark_joins(self.code, value, phis) for name, value in values.items()}

    def _write_step(self, step: Step, values: Values) -> None:
        code = self.code
        code.step = step
        self._locate(step.loc.line, step.loc.col or 0)
        operands = [values[x] if isinstance(x, str) else code.constant(x.value) for x in step.operands]
        operands = spread(step, operands, lambda value: value.members)
        result = checked_result(code, operands, code.run(self.typed.operations[step], operands))
        if step.target:
            values[step.target] = result

    def _leave(self, block: Block, successors: tuple[int, ...], values: Values) -> None:
        if len(successors) == 1:
            self._jump(successors[0], values)
        elif block.value is None:
            self.builder.unreachable()
        elif successors:
            edges = [self.builder.append_basic_block("edge") for _ in successors]
            self.builder.cbranch(values[block.value].ll, *edges)
            for edge, successor in zip(edges, successors, strict=True):
                self.builder.position_at_end(edge)
                self._jump(successor, values)
        else:
            check_merge(self.code, values[block.value], self.typed.result)
            self._return(self.code.convert(values[block.value], self.typed.result).parts)

    def _jump(self, label: int, values: Values) -> None:
        for name, type_ in self.typed.entries[label].items():
            if name in values:
                check_variable_merge(self.code, name, values[name], type_)
        # A variable that this path has not assigned is zero.
        arriving = {
            name: self.code.convert(values[name], type_) if name in values else zero(type_)
            for name, type_ in self.typed.entries[label].items()
        }
        self.landings[label].edges.append((self.builder.block, arriving))
        self.builder.branch(self.landings[label].block)

    def _return(self, parts: tuple[Any, ...]) -> None:
        if not parts:
            self.builder.ret_void()
        elif len(parts) == 1:
            self.builder.ret(parts[0])
        else:
            result = ir.Constant(self.function.function_type.return_type, ir.Undefined)
            for index, part in enumerate(parts):
                result = self.builder.insert_value(result, part, index)
            self.builder.ret(result)
