import pytest

from numba_ka.ir.passes.simplify import simplify
from tests.ir.passes.support import check, check_unchanged


@pytest.mark.parametrize(
    ("line", "result"),
    [
        ("i8 = add 127:i8, 1:i8", "-128:i8"),
        ("i64 = sdiv -7:i64, 2:i64", "-3:i64"),
        ("i64 = srem -7:i64, 2:i64", "-1:i64"),
        ("i8 = udiv -2:i8, 2:i8", "127:i8"),
        ("i8 = lshr -1:i8, 4:i8", "15:i8"),
        ("i8 = ashr -32:i8, 4:i8", "-2:i8"),
        ("i8 = math[umin] -1:i8, 3:i8", "3:i8"),
        ("i1 = icmp[ult] -1:i32, 0:i32", "0:i1"),
        ("i1 = icmp[slt] 1:i1, 0:i1", "1:i1"),
        ("i32 = sext 1:i1", "-1:i32"),
        ("i32 = zext -1:i8", "255:i32"),
        ("i32 = fptosi -2.75:double", "-2:i32"),
        ("float = sitofp 16777217:i64", "16777216.0:float"),
        ("float = fadd 16777216.0:float, 1.0:float", "16777216.0:float"),
        ("double = fdiv -1.0:double, 0.0:double", "-inf:double"),
        ("double = fneg 0.0:double", "-0.0:double"),
        ("double = math[sqrt] 2.25:double", "1.5:double"),
        ("i1 = fcmp[one] nan:float, 1.0:float", "0:i1"),
        ("i1 = fcmp[une] nan:float, 1.0:float", "1:i1"),
        ("i64 = mul 1:i64, %k", "%k"),
        ("i64 = and %k, -1:i64", "%k"),
        ("i64 = or %k, -1:i64", "-1:i64"),
        ("i64 = xor %k, %k", "0:i64"),
        ("i1 = icmp[sge] %k, %k", "1:i1"),
        ("ptr = ptradd %p, 0:i64", "%p"),
        ("i64 = select 0:i1, %n, %k", "%k"),
        ("i1 = select %c, 1:i1, 0:i1", "%c"),
    ],
)
def test_an_instruction_gives_way_to_its_value(line, result):
    check(simplify, f"%a: {line}\nret %a", f"ret {result}")


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("%b: i64 = sub %k, 3:i64", "%b: i64 = add %k, -3:i64"),
        ("%b: i64 = udiv %k, 8:i64", "%b: i64 = lshr %k, 3:i64"),
        ("%b: i64 = urem %k, 8:i64", "%b: i64 = and %k, 7:i64"),
        ("%b: i1 = icmp[slt] 3:i64, %k", "%b: i1 = icmp[sgt] %k, 3:i64"),
        ("%a: i64 = mul nsw %k, 3:i64\n%b: i64 = mul nsw %a, 5:i64", "%b: i64 = mul %k, 15:i64"),
        ("%a: i1 = icmp[ult] %k, %n\n%b: i1 = xor %a, 1:i1", "%b: i1 = icmp[uge] %k, %n"),
        ("%a: i8 = zext %c\n%b: i1 = icmp[eq] %a, 0:i8", "%b: i1 = xor %c, 1:i1"),
        ("%a: i8 = zext %c\n%b: i64 = sext %a", "%b: i64 = zext %c"),
        (
            "%a: i64 = xor %k, 4:i64\n%b: i1 = icmp[sgt] %a, %k",
            "%a: i64 = and %k, 4:i64\n%b: i1 = icmp[eq] %a, 0:i64",
        ),
    ],
)
def test_an_instruction_takes_its_plainest_form(before, after):
    check(simplify, f"{before}\nret %b", f"{after}\nret %b")


def test_a_step_and_its_inverse_cancel():
    check(simplify, "%a: i64 = add %n, %k\n%b: i64 = sub %a, %n\nret %b", "ret %k")
    check(simplify, "%a: double = fpext %f\n%b: float = fptrunc %a\nret %b", "ret %f")


@pytest.mark.parametrize(
    "lines",
    [
        "%b: i64 = sdiv 1:i64, 0:i64",
        "%b: i8 = shl 1:i8, 8:i8",
        "%b: i32 = fptosi inf:double",
        "%b: double = math[exp] 1.0:double",  # the target's own result may differ from the host's
        "%b: i64 = sdiv %k, 8:i64",  # a shift would round down
        "%b: float = fadd %f, 0.0:float",  # changes -0.0
        "%b: i1 = fcmp[oeq] %f, %f",
        "%a: i8 = sext %c\n%b: i64 = zext %a",
        "%a: i32 = trunc %k\n%b: i64 = sext %a",
        "%b: i64 = own_inverse 3:i64, 7:i64",
    ],
)
def test_what_has_no_exact_shortcut_stays(lines):
    check_unchanged(simplify, f"{lines}\nret %b")


def test_a_mask_drops_the_terms_that_lie_above_it():
    def masked(factor):
        return f"%a: i64 = mul %n, {factor}:i64\n%b: i64 = add %a, %k\n%d: i64 = and %b, 31:i64\nret %d"

    check(simplify, masked(96), "%d: i64 = and %k, 31:i64\nret %d")
    check_unchanged(simplify, masked(48))
