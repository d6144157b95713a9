"""The verifier names each broken rule, and the pass that broke it."""

import pytest

from numba_ka.ir.checkpoints import ir_pass
from numba_ka.ir.ops import define
from numba_ka.ir.text_reader import read_text
from numba_ka.ir.verify import InvalidIR

define("verify_pair", "() -> (i64, i1)", "Two results.", owner="tests")

HEADING = "%p: ptr = param data path=0\n%n: i64 = param value path=1\n%c: i1 = param value path=2\nstart:\n"


@pytest.mark.parametrize(
    ("lines", "rule"),
    [
        ("%a: i64 = add %n, %n", "neither `br` nor `ret`"),
        ("ret; ret", "middle of a block"),
        ("br %c, next; next:; ret", "a condition and two"),
        ("br %c, next, next; next:; ret", "same target twice"),
        ("br start", "entry block"),
        ("br next; next:", "empty"),
        ("br %c, a, b; a:; br b; b:; %x: i64 = phi a %n; ret", "one operand for each block"),
        ("br a; a:; barrier; %x: i64 = phi start %n; ret", "no phi"),
        ("frobnicate; ret", "no op of the table"),
        ("%a: i64 = add %n, 1:i32; ret", r"signature \(I, I\) -> I"),
        ("%a: i64 = fadd %n, %n; ret", "signature"),
        ("store[8] %n, %p; ret", "signature"),
        ("%a: i8 = atomic[add] %p, 1:i16; ret", "signature"),
        ("%a: i64 = load %p; ret", "lacks its attribute"),
        ("%a: i1 = icmp[olt] %n, %n; ret", "attribute that its op does not take"),
        ("barrier[1]; ret", "attribute that its op does not take"),
        ("%a: i64 = add contract %n, %n; ret", "flag"),
        ("%a: i32 = sext %n; ret", "do not suit"),
        ("%a: float = bitcast %n; ret", "do not suit"),
        ("%a: i64 = math[sin] %n; ret", "do not suit"),
        ("%a: float = math[pow] 1.0:float; ret", "do not suit"),
        ("%a: i64 = add %b, %n; %b: i64 = add %n, %n; ret", "every path"),
        ("br %c, a, b; a:; %x: i64 = add %n, %n; br b; b:; store[8] %p, %x; ret", "every path"),
        ("%r: {i64,i1} = verify_pair; report[0] %r; ret", "signature"),
        ("%r: {i64,i1} = verify_pair; ret %r", "no single result"),
        ("%r: {i64,i1} = verify_pair; %a: i64 = result[1] %r; ret", "not among"),
        ("%r: {i64,i1} = verify_pair; barrier; %a: i64 = result[0] %r; ret", "moved away"),
    ],
)
def test_a_broken_rule_is_named(lines, rule):
    with pytest.raises(InvalidIR, match=rule):
        read_text(HEADING + lines.replace(";", "\n"))


@ir_pass
def drop_first_instruction(function):
    del function.blocks[0].instrs[0]


@ir_pass
def drop_parameters(function):
    function.params.clear()


@pytest.mark.parametrize(
    ("run", "rule"), [(drop_first_instruction, "an instruction"), (drop_parameters, "a parameter")]
)
def test_the_pass_that_broke_a_rule_is_named(run, rule, monkeypatch):
    monkeypatch.setenv("KA_VERIFY_IR", "1")
    function = read_text(HEADING + "%a: i64 = add %n, %n\nstore[8] %p, %a\nret")
    with pytest.raises(InvalidIR, match=f"after {run.__name__}: .* uses {rule} that the function lacks"):
        run(function)
