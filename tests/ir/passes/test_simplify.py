import pytest

from numba_ka.ir.passes.simplify import remove_dead_code, simplify, simplify_with_ranges
from tests.ir.passes.support import LAUNCH, check, check_unchanged


def test_a_value_is_computed_once():
    check(
        simplify,
        "%a: i64 = mul %k, %n\n%b: i64 = mul %k, %n\nret %a, %b",
        "%a: i64 = mul %k, %n\nret %a, %a",
    )


@pytest.mark.parametrize(
    "body",
    [
        "%a: i64 = load[8] %p\nstore[8] %q, %k\n%b: i64 = load[8] %p\nret %a, %b",
        "%a: float = fmul contract %f, %f\n%b: float = fmul %f, %f\nret %a, %b",
        "br %c, left, right\nleft:\n%a: i64 = mul %k, %n\nret %a\nright:\n%b: i64 = mul %k, %n\nret %b",
    ],
    ids=["loads", "other flags", "other paths"],
)
def test_values_that_only_look_alike_stay_apart(body):
    check_unchanged(simplify, body)


def test_a_decided_branch_leaves_one_block():
    before = """
        %never: i1 = icmp[slt] %k, %k
        br %never, skipped, end
    skipped:
        store[8] %p, %k
        br end
    end:
        %a: i64 = phi start %n, skipped %k
        ret %a"""
    check(simplify, before, "ret %n")


def test_dead_code_goes_and_effects_stay():
    effects = "%old: i64 = atomic[add] %p, %k\n%votes: i64 = ballot %c\nfence\nret"
    check(remove_dead_code, "%a: i64 = load[8] %p\n%b: i64 = add %a, %k\n" + effects, effects)


def test_a_counter_that_only_feeds_itself_is_dead():
    loop = "br round\nround:\n{}\nbr %c, round, end\nend:\nret"
    counter = "%i: i64 = phi start %k, round %next\n%next: i64 = add %i, 1:i64"
    check(remove_dead_code, loop.format(counter), loop.format(""))


WRAPAROUND = """
    %negative: i1 = icmp[slt] {0}, 0:i64
    %wrapped: i64 = add {0}, 100:i64
    %a: i64 = select %negative, %wrapped, {0}"""


@pytest.mark.parametrize(
    "lines",
    [
        WRAPAROUND,
        "%a: i64 = math[smax] {0}, 0:i64",
        "%a: i64 = and {0}, 0xffffffff:i64",
        "%low: i32 = trunc {0}\n%a: i64 = sext %low",
    ],
    ids=["wraparound", "clamp", "mask", "resizes"],
)
def test_ranges_drop_only_what_they_prove_idle(lines):
    check(simplify_with_ranges, lines.format("%n") + "\nret %a", "ret %n", LAUNCH)
    check_unchanged(simplify_with_ranges, lines.format("%k") + "\nret %a", LAUNCH)


def test_a_division_of_what_cannot_be_negative_is_a_shift():
    check(
        simplify_with_ranges, "%a: i64 = sdiv %n, 8:i64\nret %a", "%a: i64 = lshr %n, 3:i64\nret %a", LAUNCH
    )
