from numba_ka.targets.cuda.llvm_workarounds import hide_deep_clamps
from tests.ir.passes.support import check, check_unchanged

EIGHT = "%c0: i64 = add %k, 1:i64\n" + "".join(f"%c{n + 1}: i64 = math[smin] %c{n}, %k\n" for n in range(8))


def test_the_ninth_clamp_of_a_chain_is_hidden():
    ninth = EIGHT + "%a: i64 = add %c8, %k\n%b: i64 = math[umax] %a, %k\n"
    check(hide_deep_clamps, ninth + "ret %b", ninth + "%hidden: i64 = opaque %b\nret %hidden")


def test_clamps_side_by_side_stay():
    check_unchanged(hide_deep_clamps, EIGHT + "%b: i64 = math[umax] %c7, %k\nret %b, %c8")
