"""Turns the primitives that no target sees into parameters, buffers and returns."""

from __future__ import annotations

import math
from collections.abc import Mapping

from numba_ka.errors import CompileError
from numba_ka.ir.checkpoints import ir_pass
from numba_ka.ir.edit import Builder, rewrite
from numba_ka.ir.model import Buffer, Function, Instr, Param, Value, constant_of, i64
from numba_ka.ir.ops import CHECKS
from numba_ka.ir.reports.sites import Site
from numba_ka.source import Location
from numba_ka.specialization import Parameter, Specialization, argument_parameters


def geometry(function: Function, role: str, axis: int) -> Param:
    return function.param(Parameter(role, "i64", (), axis))  # type: ignore[arg-type]


@ir_pass
def resolve_geometry(function: Function, specialization: Specialization) -> None:
    def expand(instr: Instr, builder: Builder) -> Value | None:
        if instr.op == "exit" or (instr.op == "range_start" and specialization.range_signs[instr.axis] == 0):
            return i64(0)
        if instr.op in ("ndrange", "range_start", "num_groups"):
            return geometry(function, instr.op, instr.axis)
        if instr.op == "launch_word":
            return function.param(argument_parameters(specialization.arguments)[instr.number])
        return None

    rewrite(function, expand)


@ir_pass
def expand_global_ids(function: Function, groupsize: tuple[int, ...]) -> None:
    def expand(instr: Instr, builder: Builder) -> Value | None:
        if instr.op != "global_id":
            return None
        first = builder.binary("mul", builder.emit("group_id", "i64", attr=instr.axis), groupsize[instr.axis])
        return builder.binary("add", first, builder.emit("local_id", "i64", attr=instr.axis))

    rewrite(function, expand)


@ir_pass
def resolve_buffers(function: Function) -> None:
    """One buffer for each call site and chain of calls, or for each name that the front end gives."""
    buffers: dict[tuple[object, ...], Buffer] = {}

    def expand(instr: Instr, builder: Builder) -> Value | None:
        if instr.op not in ("shared", "private"):
            return None
        alignment, itemsize, *shape = operands = [constant_of(arg) for arg in instr.args]
        if None in operands:
            raise CompileError(
                f"The shape of ka.{instr.op} is not known at compile time. Build it from literals, globals "
                "and ka.groupsize(), outside loops, and annotate any argument that it uses with `ka.Static`.",
                location=instr.location,
            )
        if min(shape, default=0) < 0:
            message = (
                f"The shape {tuple(shape)} of ka.{instr.op} has a negative extent. Use extents from 0 up."
            )
            raise CompileError(message, location=instr.location)
        size = itemsize * math.prod(shape)
        buffer = Buffer(instr.op, size, alignment, instr.location, tuple(shape))  # type: ignore[arg-type]
        return buffers.setdefault((instr.op, instr.attr or instr.location or instr, *operands), buffer)

    rewrite(function, expand)


@ir_pass
def fix_sizes(function: Function, specialization: Specialization) -> None:
    """Short extents and strides become constants."""
    sizes = dict(specialization.sizes)
    function.replace({p: i64(sizes[p.parameter]) for p in function.params if p.parameter in sizes})


@ir_pass
def narrow_on_host(function: Function) -> None:
    """A Python float that meets float32 is rounded before the launch, so the kernel needs no float64."""

    def expand(instr: Instr, builder: Builder) -> Value | None:
        source = instr.args[0] if instr.op == "fptrunc" else None
        if isinstance(source, Param) and source.parameter.role == "value":
            return function.param(source.parameter._replace(role="narrowed", type="float"))
        return None

    rewrite(function, expand)


@ir_pass
def number_reports(function: Function, sites: Mapping[int, Site]) -> tuple[tuple[Site, Location], ...]:
    """Move each report's site from its operands to its `attr`, as an index into the result."""
    numbers: dict[tuple[int, Location], int] = {}
    for instr in function.instructions():
        if instr.op == "report" or instr.op in CHECKS:
            instr.attr = numbers.setdefault((constant_of(instr.args.pop(0)), instr.location), len(numbers))
    return tuple((sites[site], location) for site, location in numbers)
