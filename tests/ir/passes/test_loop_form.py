from numba_ka.ir.passes.loop_form import normalize
from tests.ir.passes.support import check, check_unchanged, counted_loop


def test_a_loop_gets_a_preheader_a_latch_and_an_exit_of_its_own():
    before = "br %c, round, end\nround:\nfence\nbr %c, round, end\nend:\nret"
    after = """
        br %c, preheader, end
    preheader:
        br round
    round:
        fence
        br %c, latch, leave
    latch:
        br round
    leave:
        br end
    end:
        ret"""
    check(normalize, before, after)


def test_a_value_leaves_its_loop_through_a_phi():
    loop = counted_loop("0:i64", "%n").removesuffix("ret")
    check(normalize, loop + "ret %i", loop + "%last: i64 = phi test %i\nret %last")


def test_a_loop_in_form_stays():
    flow = check_unchanged(normalize, counted_loop("0:i64", "%n"))
    assert len(flow.loops) == 1
