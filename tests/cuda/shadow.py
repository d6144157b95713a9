"""A pytest plug-in that stands in for a GPU: each launch compiles to PTX, which is assembled and read."""

import re

from numba_ka.ir.variants import INTEGER_MATH
from numba_ka.targets.cuda import BACKEND, toolkit
from numba_ka.targets.cuda.codegen import generate
from tests import shadow

pytest_plugins = ["tests.shadow"]


def check(program, variant):
    function = program.function
    types = {value.type for instr in function.instructions() for value in (instr, *instr.args)}
    calls_library, meets = function.uses("math"), function.uses("barrier", "group_reduce", "group_matmul")
    if any("float64" in str(instr.attr) for instr in function.instructions() if instr.op == "group_matmul"):
        types.add("double")
    calls = {instr.variant for instr in function.instructions() if instr.op == "math"}
    ptx = generate(program, 90, variant, BACKEND(None).limits.shared_bytes).ptx
    assert toolkit.assemble(ptx, 90).startswith(b"\x7fELF")
    assert re.search(r"\.(reqntid|maxntid)", ptx), "no launch bounds"
    assert ".extern .func" not in ptx, "an unresolved function"
    assert not re.search(r"neg\.s\d", ptx), "a negation that the assembler can lose"
    assert not re.search(r"mov\.b64\s+\{_,", ptx), "a high half that the assembler can take for the low one"
    barriers = len(re.findall(r"bar(?:rier)?\.sync", ptx))
    shares_table = bool(function.buffers("constant")) and "st.shared" in ptx  # one barrier follows the copy
    tallies = bool(variant.short_arrays) and function.uses("atomic")  # two more surround the kernel
    assert barriers > 0 if meets else barriers <= shares_table + 2 * tallies, "barriers came or went"
    if not calls_library:  # libdevice has its own ways
        assert "double" in types or ".f64" not in ptx, "float64 from nowhere"
        exact = not re.search(r"\.(approx|ftz|full)", ptx)
        assert exact or program.specialization.options.fastmath, "inexact arithmetic"
    if not program.specialization.options.fma and not calls - {"sqrt", *INTEGER_MATH}:
        # The assembler may fuse whatever names no rounding mode.
        assert not re.search(r"\s(add|sub|mul)\.f(32|64)|fma\.|\.approx|\.full", ptx), "may fuse"


class Assembling(shadow.Shadow, BACKEND):
    check = staticmethod(check)


def pytest_configure():
    shadow.install("cuda", Assembling(None))
