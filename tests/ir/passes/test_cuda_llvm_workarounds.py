from numba_ka.targets.gpu.nvidia.llvm_workarounds import (
    hide_deep_clamps,
    hide_division_chains,
    hide_search_results,
)
from tests.ir.passes.support import check, check_unchanged

EIGHT = "%c0: i64 = add %k, 1:i64\n" + "".join(f"%c{n + 1}: i64 = math[smin] %c{n}, %k\n" for n in range(8))


def test_the_ninth_clamp_of_a_chain_is_hidden():
    ninth = EIGHT + "%a: i64 = add %c8, %k\n%b: i64 = math[umax] %a, %k\n"
    check(hide_deep_clamps, ninth + "ret %b", ninth + "%hidden: i64 = opaque %b\nret %hidden")


def test_clamps_side_by_side_stay():
    check_unchanged(hide_deep_clamps, EIGHT + "%b: i64 = math[umax] %c7, %k\nret %b, %c8")


def test_a_remainder_that_a_loop_carries_is_hidden():
    loop = """
        br round
    round:
        %slot: i64 = phi start %k, round %next
        %other: i64 = urem %slot, 5:i64
        store[8] %p, %other
        {}
        br %c, round, end
    end:
        ret"""
    hidden = "%wrapped: i64 = urem %slot, 3:i64\n%next: i64 = opaque %wrapped"
    check(hide_division_chains, loop.format("%next: i64 = urem %slot, 3:i64"), loop.format(hidden))


def test_the_index_that_a_search_ends_with_is_opaque():
    search = """
        br %c, search, end
    search:
        %slot: i32 = phi start 0:i32, search %next
        %next: i32 = add %slot, 1:i32
        %more: i1 = icmp[slt] %next, 9:i32
        br %more, search, end
    end:
        %found: i32 = phi start 0:i32, search %next
        {}
        store[8] %p, %index
        ret"""
    hidden = "%hidden: i32 = opaque %found\n%index: i64 = sext %hidden"
    check(hide_search_results, search.format("%index: i64 = sext %found"), search.format(hidden))
