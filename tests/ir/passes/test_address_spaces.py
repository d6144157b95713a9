import pytest

from numba_ka.errors import CompileError
from numba_ka.ir.passes.address_spaces import separate_address_spaces, space_of
from tests.ir.passes.interpreter import row, run_group
from tests.ir.passes.support import check, check_unchanged, find, parse, transformed


def test_a_pointer_that_moves_becomes_an_offset():
    before = """
        br round
    round:
        %at: ptr = phi start %p, round %next
        store[4] %at, %f
        %next: ptr = ptradd %at, 4:i64
        br %c, round, end
    end:
        ret"""
    after = """
        br round
    round:
        %offset: i64 = phi start 0:i64, round %next
        %at: ptr = ptradd %p, %offset
        store[4] %at, %f
        %next: i64 = add %offset, 4:i64
        br %c, round, end
    end:
        ret"""
    check(separate_address_spaces, before, after)


def either(other):
    return f"%root: ptr = select %c, %p, {other}\n%at: ptr = ptradd %root, %k\n"


def test_an_access_in_either_of_two_spaces_is_written_for_each():
    before = "store[8] %shared, 7:i64\n" + either("%shared") + "%a: i64 = load[8] %at\nstore[8] %q, %a\nret"
    function = transformed(separate_address_spaces, before)
    assert sorted(space_of(load.args[0]) for load in find(function, "load")) == ["global", "shared"]
    for choice, offset, expected in [(1, -8, 5), (0, 0, 7)]:
        assert run_group(function, row(1), {(4,): choice, (3,): offset}, {(0,): {-8: 5}})[2,] == {0: expected}


def test_two_arrays_of_one_space_share_an_access():
    function = transformed(separate_address_spaces, either("%q") + "store[8] %at, 1:i64\nret")
    assert len(function.blocks) == 1
    assert run_group(function, row(1), {(4,): 0, (3,): -8}) == {(2,): {-8: 1}}


def test_any_op_may_read_a_constant():
    check_unchanged(separate_address_spaces, "%a: i32 = own_fetch %table\nret %a")


def test_each_pointer_of_any_op_is_made_from_its_root():
    move = "\nown_move 4:i64, %shared, %at\nret"
    before = "%near: ptr = ptradd %p, %k\n%at: ptr = ptradd %near, %n"
    check(separate_address_spaces, before + move, "%sum: i64 = add %k, %n\n%at: ptr = ptradd %p, %sum" + move)


@pytest.mark.parametrize(
    ("lines", "complaint"),
    [
        ("%at: ptr = inttoptr %k", "from a number"),
        ("%at: ptr = own_align %p", "`own_align`"),
        (either("%shared") + "own_move 4:i64, %q, %at", "`own_move`"),
    ],
)
def test_a_pointer_that_cannot_be_followed_is_refused(lines, complaint):
    with pytest.raises(CompileError, match=complaint):
        separate_address_spaces(parse(f"{lines}\nstore[4] %at, %f\nret"))
