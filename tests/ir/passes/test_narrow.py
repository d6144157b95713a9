from numba_ka.ir.passes.narrow import narrow_integers
from tests.ir.passes.support import LAUNCH, check, check_unchanged, launch


def test_a_small_quotient_is_taken_in_32_bits():
    after = "%low: i32 = trunc %n\n%half: i32 = udiv %low, 3:i32\n%a: i64 = sext %half\nret %a"
    check(narrow_integers, "%a: i64 = udiv %n, 3:i64\nret %a", after, LAUNCH)


def test_what_needs_all_its_bits_stays():
    check_unchanged(narrow_integers, "%a: i64 = udiv %k, 3:i64\n%b: i64 = mul %n, %n\nret %a, %b", LAUNCH)


def test_a_low_half_needs_only_low_halves():
    before = "%square: i64 = mul %k, %k\n%a: i32 = trunc %square\nret %a"
    check(narrow_integers, before, "%low: i32 = trunc %k\n%a: i32 = mul %low, %low\nret %a", LAUNCH)


ELEMENT = "%i: i64 = add %k, 2:i64\n%bytes: i64 = mul %i, 4:i64\n%at: ptr = ptradd %p, %bytes\n"


def test_an_address_in_a_small_array_is_an_index_a_scale_and_a_constant():
    after = """
        %low: i32 = trunc %k
        %index: i64 = sext %low
        %bytes: i64 = mul %index, 4:i64
        %moved: ptr = ptradd %p, %bytes
        %at: ptr = ptradd %moved, 8:i64
        store[4] %at, %f
        ret"""
    check(narrow_integers, ELEMENT + "store[4] %at, %f\nret", after, LAUNCH)


def test_other_addresses_stay():
    check_unchanged(narrow_integers, ELEMENT + "store[4] %at, %f\nret", launch(small=False))
    check_unchanged(narrow_integers, ELEMENT + "own_move %k, %q, %at\nret", LAUNCH)
