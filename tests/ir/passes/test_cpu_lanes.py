"""The passes that shape scalar code for vectors."""

import itertools

import pytest

from numba_ka.ir.model import i64
from numba_ka.ir.passes.if_conversion import convert_ifs
from numba_ka.ir.passes.loop_form import normalize
from numba_ka.targets.cpu.codegen.passes.interchange import keep_one_round
from numba_ka.targets.cpu.codegen.passes.small_integers import narrow_steps
from numba_ka.targets.cpu.codegen.passes.split_fields import split_shared_fields
from tests.ir.passes.interpreter import row, run_group
from tests.ir.passes.support import LAUNCH, check, check_unchanged, counted_loop, find, parse, transformed

ITEM = "%i: i64 = global_id[0]\n%own: ptr = ptradd %q, %i\n%a: i64 = load[1] %own\n"


def nest(work="%b: i64 = load[1] %p"):
    """`q[i] = a if a < 3 else b if a == 5 else 9`"""
    return f"""{ITEM}
        %small: i1 = icmp[slt] %a, 3:i64
        br %small, join, other
    other:
        %five: i1 = icmp[eq] %a, 5:i64
        br %five, last, join
    last:
        {work}
        br join
    join:
        %result: i64 = phi start %a, other 9:i64, last %b
        store[1] %own, %result
        ret"""


def test_of_a_short_nest_only_the_branch_around_its_load_is_left():
    function = transformed(convert_ifs, nest())
    assert sum(bool(branch.args) for branch in find(function, "br")) == 1
    memory = run_group(function, row(7), arrays={(0,): {0: 77}, (2,): dict(enumerate(range(7)))})
    assert list(memory[2,].values()) == [0, 1, 2, 9, 9, 77, 9]


def test_a_nest_before_a_loop_is_flattened_too():
    body = nest().replace("ret", counted_loop("0:i64", "%n").replace("%i", "%j").replace("start", "join"))
    assert sum(bool(branch.args) for branch in find(transformed(convert_ifs, body), "br")) == 2


@pytest.mark.parametrize("work", ["%b: i64 = udiv %k, %a", "%b: i64 = atomic[add] %p, %a"])
def test_what_may_trap_or_acts_keeps_its_branches(work):
    assert len(find(transformed(convert_ifs, nest(work)), "br")) == len(find(parse(nest(work)), "br"))


BYTES = "".join(f"%x{n}: i8 = load[1] %{name}\n%w{n}: i64 = zext %x{n}\n" for n, name in enumerate("pq"))


def on_bytes(function):
    for a, b in itertools.product([0, 1, 2, 127, 128, 255], repeat=2):
        yield a, b, run_group(function, row(1), arrays={(0,): {0: a}, (2,): {0: b}})[0,][0]


def test_a_count_that_only_meets_small_constants_saturates():
    body = BYTES + "%sum: i64 = add %w0, %w1\n%test: i1 = icmp[sgt] %sum, {}:i64\nstore[1] %p, %test\nret"
    function = transformed(narrow_steps, body.format(254), LAUNCH)
    assert [call.variant for call in find(function, "math")] == ["smin"]
    assert all(result == (a + b > 254) for a, b, result in on_bytes(function))
    check_unchanged(narrow_steps, body.format(255), LAUNCH)


def test_a_sum_that_spans_sixteen_bits_is_shifted_as_an_unsigned_one():
    body = """%d: i64 = sub %w0, %w1
        %scaled: i64 = mul %d, 128:i64
        %rounded: i64 = add %scaled, 128:i64
        %result: i64 = ashr %rounded, 8:i64
        store[1] %p, %result
        ret"""
    function = transformed(narrow_steps, BYTES + body, LAUNCH)
    assert find(function, "lshr") and not find(function, "ashr")
    assert all(result == (128 * (a - b) + 128) >> 8 for a, b, result in on_bytes(function))


def pairs(extra=""):
    return f"""%i: i64 = local_id[0]
        %bytes: i64 = mul %i, 8:i64
        %row: ptr = ptradd %shared, %bytes
        %next: ptr = ptradd %row, 12:i64
        store[8] %row, %f
        store[4] %next, %f
        {extra}
        ret"""


def test_the_fields_of_shared_rows_get_planes_of_their_own():
    planes = """%i: i64 = local_id[0]
        %bytes: i64 = mul %i, 4:i64
        %row: ptr = ptradd %shared, %bytes
        store[4] %row, %f
        %further: i64 = add %bytes, 132:i64
        %next: ptr = ptradd %shared, %further
        store[4] %next, %f
        ret"""
    check(split_shared_fields, pairs(), planes)


@pytest.mark.parametrize(
    "use", ["store[8] %row, %k", "own_move %n, %row, %p", "%any: ptr = ptradd %shared, %n\nstore[4] %any, %f"]
)
def test_a_shared_array_that_is_also_used_otherwise_stays(use):
    check_unchanged(split_shared_fields, pairs(use))


def test_one_round_of_a_loop_is_kept():
    function = parse(counted_loop("0:i64", "%n"))
    (loop,) = normalize(function).loops.values()
    keep_one_round(function, loop, i64(5))
    assert [store.args[1] for store in find(function, "store")] == [i64(5)]
    assert not find(function, "phi", "icmp")
