"""The passes that make conditions cheaper in vectors."""

import itertools
import operator

import pytest

from numba_ka.ir.analysis.cfg import ControlFlow
from numba_ka.ir.analysis.ranges import Ranges
from numba_ka.ir.model import defined_by, wrap
from numba_ka.ir.passes.if_conversion import convert_ifs
from numba_ka.targets.cpu.codegen.passes.bit_sets import pack_bits
from numba_ka.targets.cpu.codegen.passes.hoist_results import hoist_invariant_results
from numba_ka.targets.cpu.codegen.passes.short_circuits import join_short_circuits
from numba_ka.targets.cpu.codegen.passes.small_integers import sum_small_terms_first
from numba_ka.targets.cpu.codegen.passes.thresholds import clamp_thresholds
from tests.ir.passes.interpreter import row, run_group
from tests.ir.passes.support import LAUNCH, check_unchanged, find, transformed

STEPS = {
    "shifted in": (
        "%s{n}: i64 = shl %w{n}, 1:i64\n%b{n}: i64 = zext %t{n}\n%w{m}: i64 = or %s{n}, %b{n}",
        lambda word, n, bit: word << 1 | bit,
    ),
    "doubled": (
        "%s{n}: i64 = mul %w{n}, 2:i64\n%b{n}: i64 = zext %t{n}\n%w{m}: i64 = add %b{n}, %s{n}",
        lambda word, n, bit: word * 2 + bit,
    ),
    **{
        op: (
            f"%s{{n}}: i64 = {op} %w{{n}}, {{bit}}:i64\n%w{{m}}: i64 = select %t{{n}}, %s{{n}}, %w{{n}}",
            lambda word, n, bit, join=join: join(word, bit << 63 - 5 * n),
        )
        for op, join in (("or", int.__or__), ("add", int.__add__), ("xor", int.__xor__))
    },
}


def word_of(steps, start):
    lines = [f"%w0: i64 = freeze {start}"]
    for n, step in enumerate(steps):
        lines += [f"%u{n}: i64 = and %n, {1 << n}:i64", f"%t{n}: i1 = icmp[ne] %u{n}, 0:i64"]
        lines.append(STEPS[step][0].format(n=n, m=n + 1, bit=wrap(1 << 63 - 5 * n, "i64")))
    return "\n".join([*lines, f"store[8] %p, %w{len(steps)}", "ret"])


@pytest.mark.parametrize("steps", list(itertools.product(STEPS, repeat=2)))
def test_a_packed_word_keeps_its_value(steps):
    steps = [steps[0]] * 7 + [steps[1]] * 6
    function = transformed(pack_bits, word_of(steps, "%k"))
    for start, truths in itertools.product([0, -1, 0x5555_5555_5555_5555], [0, 2**13 - 1, 0x1A35, 0x0E4A]):
        expected = start
        for n, step in enumerate(steps):
            expected = STEPS[step][1](expected, n, truths >> n & 1)
        assert run_group(function, row(1), {(1,): truths, (3,): start})[0,][0] == wrap(expected, "i64")


@pytest.mark.parametrize("step", STEPS)
def test_each_bit_is_set_within_a_byte(step):
    selects = find(transformed(pack_bits, word_of([step] * 13, "%k")), "select")
    assert len(selects) == 13
    assert all(0 < select.args[1].value < 256 and select.args[2].value == 0 for select in selects)


def test_a_word_that_is_used_at_each_stage_stays():
    body = word_of(["or"] * 13, "%k").replace("ret", "".join(f"store[8] %q, %w{n}\n" for n in range(13)))
    check_unchanged(pack_bits, body + "ret")


OWN = "%i: i64 = global_id[0]\n%own: ptr = ptradd %q, %i\n%a: i64 = load[1] %own\n"


def between(second="%b: i64 = add %a, 1:i64", bypassed="7:i64", first="%a"):
    """`if 2 <= a and b < 5`, with one way through a block that only merges."""
    return f"""{OWN}
        %low: i1 = icmp[slt] {first}, 2:i64
        br %low, end, second
    second:
        {second}
        %high: i1 = icmp[slt] %b, 5:i64
        br %high, body, merge
    body:
        store[1] %p, %b
        br merge
    merge:
        %inner: i64 = phi body %b, second 7:i64
        br end
    end:
        %result: i64 = phi start {bypassed}, merge %inner
        store[1] %own, %result
        ret"""


def test_two_tests_share_a_branch():
    function = transformed(join_short_circuits, between())
    assert sum(bool(branch.args) for branch in find(function, "br")) == 1
    memory = run_group(function, row(6), arrays={(2,): dict(enumerate(range(6)))})
    assert list(memory[2,].values()) == [7, 7, 3, 4, 7, 7]


@pytest.mark.parametrize(
    "changes",
    [
        {"second": "%b: i64 = load[1] %p"},
        {"second": "%b: i64 = udiv %k, %a"},
        {"bypassed": "8:i64"},
        {"first": "%i"},
    ],
)
def test_what_the_first_test_protects_or_decides_keeps_its_branch(changes):
    check_unchanged(join_short_circuits, between(**changes))


def test_a_branch_that_only_sets_a_bit_becomes_a_select():
    steps = "".join(
        f"""%t{n}: i1 = icmp[sgt] %a, {n}:i64
        br %t{n}, set{n}, join{n}
    set{n}:
        %s{n}: i64 = or %w{n}, {1 << n}:i64
        br join{n}
    join{n}:
        %w{n + 1}: i64 = phi {f"join{n - 1}" if n else "start"} %w{n}, set{n} %s{n}
    """
        for n in range(2)
    )
    function = transformed(convert_ifs, f"{OWN}%w0: i64 = add %a, 16:i64\n{steps}store[1] %own, %w2\nret")
    assert not find(function, "br")
    assert list(run_group(function, row(3), arrays={(2,): {0: 0, 1: 1, 2: 2}})[2,].values()) == [16, 17, 19]


def test_the_loads_of_an_arm_share_a_branch_unless_one_needs_another():
    body = f"""{OWN}
        %positive: i1 = icmp[sgt] %a, 0:i64
        br %positive, second, end
    second:
        %small: i1 = icmp[slt] %a, 2:i64
        br %small, arm, end
    arm:
        %one: i64 = load[1] %own
        %led: ptr = ptradd %own, %one
        %next: i64 = load[1] %led
        %before: ptr = ptradd %own, -1:i64
        %zero: i64 = load[1] %before
        %sum: i64 = add %next, %zero
        br end
    end:
        %result: i64 = phi start %a, second %a, arm %sum
        store[1] %p, %result
        ret"""
    function = transformed(convert_ifs, body)
    loads = [sum(instr.op == "load" for instr in block.instrs) for block in function.blocks]
    assert [count for count in loads if count] == [1, 2, 1]


BYTES = "%i: i64 = global_id[0]\n%own: ptr = ptradd %q, %i\n%x: i8 = load[1] %own\n%a: i64 = {} %x\n"
LIMITS = [0, 1, 127, 128, 254, 255, 256, 257, 511, 2**31 - 2**11]
BINARY = {f"i1 = icmp[s{name}]": getattr(operator, name) for name in ("lt", "le", "gt", "ge")}
BINARY |= {"i1 = icmp[eq]": operator.eq, "i1 = icmp[ne]": operator.ne}
BINARY |= {"i64 = math[smin]": min, "i64 = math[smax]": max}
SIDES = {
    "%a, %k": lambda a, limit: (a, limit),
    "%k, %a": lambda a, limit: (limit, a),
    "%plus, %half": lambda a, limit: (a + limit, a >> 1),
    "%half, %plus": lambda a, limit: (a >> 1, a + limit),
    "%minus, 3:i64": lambda a, limit: (a - limit, 3),
    "%half, %minus": lambda a, limit: (a >> 1, a - limit),
}


@pytest.mark.parametrize("extension", ["zext", "sext"])
@pytest.mark.parametrize("operands", SIDES)
def test_a_clamped_threshold_decides_alike(operands, extension):
    sums = "%half: i64 = ashr %a, 1:i64\n%plus: i64 = add %a, %n\n%minus: i64 = sub %a, %n\n"
    bytes = [-128, -127, -1, 0, 1, 126, 127]
    limits = LIMITS + [-1, -128, -129, -(2**63), 2**63 - 1] * ("%k" in operands)
    for op, function in BINARY.items():
        body = f"{BYTES.format(extension)}{sums}%r: {op} {operands}\nstore[1] %own, %r\nret"
        clamped = transformed(clamp_thresholds, body, LAUNCH)
        for limit in limits:
            memory = run_group(clamped, row(7), {(1,): limit, (3,): limit}, {(2,): dict(enumerate(bytes))})
            numbers = [byte % 256 if extension == "zext" else byte for byte in bytes]
            assert list(memory[2,].values()) == [function(*SIDES[operands](a, limit)) for a in numbers]


def test_a_threshold_is_compared_as_a_byte():
    body = BYTES.format("zext") + "%r: i1 = icmp[slt] %a, %k\nstore[1] %own, %r\nret"
    function = transformed(clamp_thresholds, body, LAUNCH)
    ranges = Ranges(function, LAUNCH, ControlFlow(function))
    [test] = [test for test in find(function, "icmp") if defined_by(test.args[0], "zext")]
    assert ranges.of(test.args[1]) == (0, 255)


def test_small_terms_are_summed_before_they_meet_a_wide_total():
    steps = "".join(
        f"%t{n}: i1 = icmp[sgt] %a, {n}:i64\n%s{n}: i64 = add %w{n}, %a\n"
        f"%w{n + 1}: i64 = select %t{n}, %s{n}, %w{n}\n"
        for n in range(4)
    )
    body = f"{BYTES.format('zext')}%w0: i64 = freeze %k\n{steps}store[1] %own, %w4\nret"
    function = transformed(sum_small_terms_first, body, LAUNCH)
    ranges = Ranges(function, LAUNCH, ControlFlow(function))
    assert [ranges.fits(total, "i16") for total in find(function, "add")] == [True, True, True, False]
    memory = run_group(function, row(6), {(3,): 2**40}, {(2,): dict(enumerate(range(6)))})
    assert list(memory[2,].values()) == [2**40 + a * min(a, 4) for a in range(6)]


@pytest.mark.parametrize(("operand", "moves"), [("%x", True), ("%i", False)])
def test_an_offset_that_is_the_same_in_each_round_is_no_result_of_the_loop(operand, moves):
    text = f"""%x: i64 = global_id[0]
        br test
    test:
        %i: i64 = phi start 0:i64, test %next
        %offset: i64 = mul {operand}, 4:i64
        %next: i64 = add %i, 1:i64
        %more: i1 = icmp[slt] %next, %x
        br %more, test, end
    end:
        %cell: ptr = ptradd %p, %offset
        store[1] %cell, %next
        ret"""
    function = transformed(hoist_invariant_results, text)
    assert (find(function, "mul")[0] in function.blocks[0].instrs) == moves
    assert run_group(function, [{"global_id": [3]}])[0,] == {12 if moves else 8: 3}
