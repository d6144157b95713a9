"""What the CPU's code generator may do with an array depends on every op that touches it."""

import pytest

from numba_ka.ir.analysis.interleave_groups import find_interleave_groups
from numba_ka.ir.analysis.points_to import PointsTo
from numba_ka.ir.analysis.privatisation import privatisable_arrays
from numba_ka.ir.program import Facts, Program
from numba_ka.targets.cpu.codegen import Machine, generate
from numba_ka.targets.cpu.codegen.emit.context import Context
from numba_ka.targets.cpu.codegen.memory.streaming import streamable_arrays
from tests.ir.passes.support import LAUNCH, launch, parse

AVX2 = Machine("x86_64-unknown-linux-gnu", "haswell", "+avx,+avx2")
# Each with whether it leaves `%p` alone.
OTHER_USES = [
    ("own_move 4:i64, %q, %shared", True),
    ("own_move 4:i64, %p, %q", False),
    ("own_move 4:i64, %q, %p", False),
    ("%b: i64 = load[8] %p", False),
    ("fence", False),
]


@pytest.mark.parametrize(("other", "free"), OTHER_USES)
def test_atomics_are_privatised_if_nothing_else_could_tell(other, free):
    function = parse(f"%a: i64 = atomic[add] %p, %k\n{other}\nret")
    assert list(privatisable_arrays(function)) == function.params[:free]


@pytest.mark.parametrize(("other", "free"), OTHER_USES)
def test_stores_are_streamed_if_nothing_else_could_tell(other, free):
    function = parse(f"store[8] %p, %k\n{other}\nret")
    assert (
        list(streamable_arrays(Context(AVX2, launch(groupsize=(8, 8))), function)) == function.params[:free]
    )


@pytest.mark.parametrize(
    ("between", "groups"), [("store[4] %q, %f", 1), ("own_move 4:i64, %p, %q", 0), ("subgroup_barrier", 0)]
)
def test_neighbouring_stores_go_together_unless_something_between_could_tell(between, groups):
    function = parse(f"store[4] %p, %f\n{between}\n%at: ptr = ptradd %p, 4:i64\nstore[4] %at, %f\nret")
    found = find_interleave_groups(function.blocks[0], PointsTo(function), True, lambda instr: True)
    assert len(list(found)) == groups


@pytest.mark.parametrize(
    ("between", "disjoint", "groups"),
    [
        ("%old: i64 = atomic[add] %q, %k", True, 1),
        ("%old: i64 = atomic[add] %q, %k", False, 0),
        ("%old: i64 = atomic[add] %p, %k", True, 0),
        ("expect %c", False, 1),
        ("fence", True, 0),
    ],
)
def test_neighbouring_loads_pass_what_cannot_change_them(between, disjoint, groups):
    function = parse(
        f"%a: i32 = load[4] %p\n{between}\n%at: ptr = ptradd %p, 4:i64\n%b: i32 = load[4] %at\nret"
    )
    found = find_interleave_groups(function.blocks[0], PointsTo(function), disjoint, lambda instr: True)
    assert len(list(found)) == groups


def test_an_access_of_an_unknown_kind_is_not_taken_for_another():
    function = parse("%extent: i64 = param ndrange\n%a: i64 = own_fetch %p\nstore[8] %q, %a\nret")
    with pytest.raises(AssertionError, match="`own_fetch`"):
        generate(Program("f", LAUNCH, function, Facts((), {}, (), False, 0, 0), ""), AVX2)
