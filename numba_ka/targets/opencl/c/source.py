"""A whole source: definitions, tables, and the kernel's heading around its body."""

from __future__ import annotations

import re
import textwrap
from collections.abc import Sequence

import numpy as np

from numba_ka.ir.model import Buffer, Function, Param, Value
from numba_ka.ir.passes.host_values import HOST_VALUES
from numba_ka.ir.reports.buffer_layout import BUFFER, TAG
from numba_ka.specialization import Parameter
from numba_ka.targets.gpu.grid import FIRST_BLOCK
from numba_ka.targets.opencl.c.body import Body
from numba_ka.targets.opencl.c.builtins import SPACES, Builtins
from numba_ka.targets.opencl.c.expressions import Expr, c_type
from numba_ka.targets.opencl.c.inline_ptx import LANES, NvidiaBuiltins
from numba_ka.targets.opencl.heading import Heading
from numba_ka.targets.opencl.profile import SUBGROUP_SIZE, Profile
from numba_ka.targets.opencl.tables import TABLES

_PLAIN_NAME = "(?!(ka|any|ptx)$)[A-Za-z][A-Za-z0-9]*"  # no suffix makes it the same as another name
_MADE = {HOST_VALUES: "host", TABLES: "table"}


def write_source(
    function: Function, heading: Heading, profile: Profile, names: Sequence[str]
) -> tuple[str, tuple[str, ...]]:
    """The text, and the options that its build needs. `names` are those of the kernel's parameters."""
    builtins = (NvidiaBuiltins if profile.runtime == "nvidia" else Builtins)(profile)
    known: dict[Value, Expr] = {}
    parameters, prologue, tables = [], [], list[str]()
    for param, name in _names(function.params, names).items():
        if param.type != "ptr":
            known[param] = Expr(name, c_type(param.type))
            parameters.append(f"{c_type(param.type)} {name}")
            continue
        known[param] = Expr(f"{name}_bytes", "__global char *")
        const, restrict = "const " * (param in heading.read_only), "restrict " * (param in heading.unaliased)
        parameters.append(f"{const}__global char *{restrict}{name}_buffer, long {name}_offset")
        prologue.append(f"__global char *{name}_bytes = (__global char *){name}_buffer + {name}_offset;")
    for number, buffer in enumerate(function.buffers()):
        name, type = f"ka_{buffer.space}{number}", f"{SPACES[buffer.space]} char *"
        known[buffer] = Expr(f"{name}_bytes", type)
        (tables if buffer.space == "constant" else prologue).append(_storage(buffer, name))
        prologue.append(f"{type}{name}_bytes = ({type}){name};")
    body = Body(function, known, builtins, heading.volatile).lines()
    if profile.has_warps and any(LANES in line for line in body):
        prologue.append(f"uint {LANES} = 0xffffffffu;")

    attributes = []
    if heading.local is not None:
        attributes.append("reqd_work_group_size({}, {}, {})".format(*heading.local, 1, 1))
    if heading.native_subgroups:
        attributes.append(f"intel_reqd_sub_group_size({SUBGROUP_SIZE})")
    if heading.scalar:
        attributes.append("vec_type_hint(float4)")
    values = (value for instr in function.instructions() for value in (instr, *instr.args))
    extensions = [*builtins.extensions, *["cl_khr_fp64"] * any(value.type == "double" for value in values)]
    lines = [
        "#pragma OPENCL FP_CONTRACT OFF",  # what may fuse is a call already
        *(f"#pragma OPENCL EXTENSION {name} : enable" for name in extensions),
        *builtins.definitions.values(),
        *tables,
        "",
        *(f"__attribute__(({attribute}))" for attribute in attributes),
        f"__kernel void {heading.symbol}(" + ",".join(f"\n    {text}" for text in parameters) + ")",
        "{",
        *(f"    {line}" for line in (*prologue, *body)),
        "}",
    ]
    return "\n".join(lines) + "\n", tuple(builtins.options)


def _storage(buffer: Buffer, name: str) -> str:
    """Of words as wide as the alignment, for a driver that ignores the attribute."""
    width = min(buffer.alignment, 8)
    count, word = max(-(-buffer.size // width), 1), c_type(f"i{8 * width}", signed=False)
    text = f"{SPACES[buffer.space]} {word} {name}[{count}] __attribute__((aligned({buffer.alignment})))"
    if buffer.space != "constant":
        return f"{text};"
    words = np.frombuffer(buffer.data.ljust(count * width, b"\0"), f"<u{width}").tolist()
    rows = textwrap.wrap(", ".join(map(hex, words)), 100, initial_indent="    ", subsequent_indent="    ")
    return "\n".join([f"{text} = {{", *rows, "};"])


def _names(params: list[Param], names: Sequence[str]) -> dict[Param, str]:
    """Each gets a suffix, an array's later, which keeps it apart from C's own words."""
    result: dict[Param, str] = {}
    for param in params:
        name = _describe(param.parameter, names)
        while name in result.values():
            name += "_x"
        result[param] = name
    return result


def _describe(parameter: Parameter, names: Sequence[str]) -> str:
    if parameter in (BUFFER, TAG):
        return "ka_reports" if parameter == BUFFER else "ka_tag"
    if parameter in FIRST_BLOCK:
        return f"ka_first_group{parameter.axis}"
    role, path = parameter.role, parameter.path
    owner = "_".join(["ka", *(_MADE.get(step, str(step)) for step in path)])
    if path and 0 <= path[0] < len(names):
        name = re.sub("_+(.)", lambda word: word[1].upper(), names[path[0]])
        owner = "_".join([name, *map(str, path[1:])]) if re.fullmatch(_PLAIN_NAME, name) else owner
    if role == "data":
        return owner
    return f"{owner}_{role}{parameter.axis if role in ('shape', 'stride') or not path else ''}"
