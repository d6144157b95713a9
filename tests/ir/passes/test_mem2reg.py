from numba_ka.ir.passes.mem2reg import promote_variables
from tests.ir.passes.support import check

SLOT = "$v: i64 = slot varying\n"


def test_a_restore_sees_the_last_save_or_zero():
    before = "%a: i64 = restore[$v]\nsave[$v] %n\nsave[$v] %k\n%b: i64 = restore[$v]\nret %a, %b"
    check(promote_variables, SLOT + before, "ret 0:i64, %k")


def test_a_variable_that_a_loop_changes_becomes_a_phi():
    before = """
        save[$v] %k
        br round
    round:
        %old: i64 = restore[$v]
        %new: i64 = mul %old, 3:i64
        save[$v] %new
        br %c, round, end
    end:
        %last: i64 = restore[$v]
        ret %last"""
    after = """
        br round
    round:
        %old: i64 = phi start %k, round %new
        %new: i64 = mul %old, 3:i64
        br %c, round, end
    end:
        ret %new"""
    check(promote_variables, SLOT + before, after)
