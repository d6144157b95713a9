from numba_ka.ir.passes.simplify import simplify
from numba_ka.targets.cpu.codegen.passes.relinearise import relinearise_addresses
from tests.ir.passes.support import check, check_unchanged

# `p[number // n, number % n]`, where a row has so many elements
ACCESS = """
    %number: i64 = global_id[0]
    %j: i64 = urem %number, %n
    %i: i64 = udiv %number, %n
    %row: i64 = mul %i, {}
    %index: i64 = add %row, %j
    %bytes: i64 = mul %index, 4:i64
    %at: ptr = ptradd %p, %bytes
    store[4] %at, %f
    ret"""


def relinearise_and_tidy(function):
    relinearise_addresses(function)
    simplify(function)


def test_a_quotient_and_its_remainder_cancel():
    after = """
        %number: i64 = global_id[0]
        %bytes: i64 = mul %number, 4:i64
        %at: ptr = ptradd %p, %bytes
        store[4] %at, %f
        ret"""
    check(relinearise_and_tidy, ACCESS.format("%n"), after)


def test_rows_of_another_length_stay():
    check_unchanged(relinearise_addresses, ACCESS.format("%k"))
