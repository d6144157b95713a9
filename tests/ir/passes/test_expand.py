import pytest

from numba_ka.errors import CompileError
from numba_ka.ir.ops import define
from numba_ka.ir.passes.expand import expand_primitives, expand_where, mark_whole_groups
from numba_ka.specialization import Traits
from tests.ir.passes.support import LAUNCH, check, check_unchanged, launch, parse

define(
    "own_divmod",
    "(I, I) -> (I, I)",
    "A quotient and a remainder.",
    owner="tests",
    expand=lambda instr, code, _: [code.binary(op, *instr.args) for op in ("udiv", "urem")],
)

DIVMOD = "%pair: {i64,i64} = own_divmod %k, %n\n%rest: i64 = result[1] %pair\nret %rest"


def test_an_expansion_stands_for_each_result():
    after = "%whole: i64 = udiv %k, %n\n%rest: i64 = urem %k, %n\nret %rest"
    check(expand_where, DIVMOD, after, LAUNCH, lambda instr: instr.op == "own_divmod")


def test_what_the_target_has_stays():
    check_unchanged(expand_primitives, "fence\n" + DIVMOD, LAUNCH)


def test_a_missing_primitive_without_an_expansion_is_refused_by_name():
    with pytest.raises(CompileError, match="`fence`"):
        expand_primitives(parse("fence\nret"), launch(traits=Traits(primitives=())))


def test_whole_groups_are_marked_on_what_a_group_meets_at():
    body = "{}\nsubgroup_barrier\n%a: float = {}[fadd] %f\nret %a"
    check(
        mark_whole_groups,
        body.format("barrier", "group_reduce"),
        body.format("barrier[aligned]", "whole_group_reduce"),
    )
