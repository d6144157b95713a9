import pytest

from numba_ka.targets.opencl.legalize import legalize_arithmetic, legalize_memory
from numba_ka.targets.opencl.profile import Profile
from tests.ir.passes.interpreter import row, run_group
from tests.ir.passes.support import check, check_unchanged, transformed


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("%a: i1 = load[1] %p", "%byte: i8 = load[1] %p\n%a: i1 = trunc %byte"),
        ("%a: i16 = load[8] %p", "%a: i16 = load[2] %p"),
    ],
)
def test_an_access_is_of_a_number_aligned_to_its_size(before, after):
    check(legalize_memory, before + "\nret %a", after + "\nret %a")


def test_a_misaligned_access_goes_in_pieces():
    function = transformed(legalize_memory, "%a: i32 = load[2] %p\nstore[1] %q, %a\nret")
    arrays = run_group(function, row(1), arrays={(0,): {0: -2, 2: 0x0403}})
    assert arrays[2,] == {0: -2, 1: -1, 2: 3, 3: 4}


def test_aligned_accesses_stay():
    check_unchanged(legalize_memory, "%a: i32 = load[4] %p\n%b: i32 = atomic[add] %q, %a\nret")


SPIRV = Profile(gpu=False)
PRODUCT = "%m: float = fmul contract %f, 2.0:float\n"


@pytest.mark.parametrize(
    ("before", "after"),
    [
        (PRODUCT + "%a: float = fadd contract %f, %m", "%a: float = math[fma] %f, 2.0:float, %f"),
        (
            PRODUCT + "%a: float = fsub contract 1.0:float, %m",
            "%minus: float = fneg %f\n%a: float = math[fma] %minus, 2.0:float, 1.0:float",
        ),
        (
            PRODUCT + "%a: float = fsub contract %m, %f",
            "%minus: float = fneg %f\n%a: float = math[fma] %f, 2.0:float, %minus",
        ),
        ("%a: i32 = sext %c", "%a: i32 = select %c, -1:i32, 0:i32"),
        ("%a: float = uitofp %c", "%a: float = select %c, 1.0:float, 0.0:float"),
        ("%a: i1 = trunc %k", "%bit: i64 = and %k, 1:i64\n%a: i1 = icmp[ne] %bit, 0:i64"),
        ("%a: i64 = shl %k, %n", "%by: i64 = and %n, 63:i64\n%a: i64 = shl %k, %by"),
        ("%a: i64 = math[abs] %k", "%minus: i64 = sub 0:i64, %k\n%a: i64 = math[smax] %k, %minus"),
        (
            "%low: i8 = trunc %k\n%a: i32 = zext %low",
            "%low: i8 = trunc %k\n%same: i8 = or %low, 0:i8\n%a: i32 = zext %same",
        ),
    ],
)
def test_arithmetic_takes_a_form_that_spirv_has(before, after):
    check(legalize_arithmetic, before + "\nret %a", after + "\nret %a", "fma", SPIRV)


@pytest.mark.parametrize(
    ("name", "given", "result"),
    [("bswap", 0x0102030405060708, 0x0807060504030201), ("bitreverse", 0b1011 << 56, 0b1101 << 4)],
)
def test_reversals_are_made_of_shifts(name, given, result):
    function = transformed(
        legalize_arithmetic, f"%a: i64 = math[{name}] %k\nstore[8] %p, %a\nret", None, SPIRV
    )
    assert run_group(function, row(1), {(3,): given})[0,] == {0: result}


@pytest.mark.parametrize(
    "rest", ["%a: float = fadd %m, %f\nret %a", "%a: float = fadd contract %m, %f\nret %a, %m"]
)
def test_a_product_that_must_be_rounded_is_not_fused(rest):
    check_unchanged(legalize_arithmetic, PRODUCT + rest, "fma", SPIRV)


def test_floats_are_exchanged_as_bits():
    after = "%new: i32 = bitcast %f\n%old: i32 = atomic[xchg] %p, %new\n%a: float = bitcast %old\nret %a"
    check(legalize_memory, "%a: float = atomic[xchg] %p, %f\nret %a", after)


def test_a_gpu_fuses_a_product_that_has_other_uses():
    after = PRODUCT + "%a: float = mad %f, 2.0:float, %f\nret %a, %m"
    check(
        legalize_arithmetic, PRODUCT + "%a: float = fadd contract %m, %f\nret %a, %m", after, "mad", Profile()
    )


def test_c_gets_a_conversion_that_is_defined_for_every_float():
    before = "%whole: i32 = fptosi %f\n%a: i32 = freeze %whole\nret %a"
    after = "%whole: i32 = fptosi %f\n%a: i32 = saturated %f\nret %a"
    check(legalize_arithmetic, before, after, None, Profile(format="c"))
