from numba_ka.targets.gpu.nvidia.distances import add_distances
from numba_ka.targets.gpu.nvidia.invariant_operands import use_invariant_operands
from numba_ka.targets.gpu.nvidia.sine_pairs import pair_sines
from tests.ir.passes.support import check, check_unchanged, counted_loop, find, transformed

OPERANDS = "%a: i32 = trunc %n\n%b: i32 = trunc %k\n"
STORE = "\nstore[4] %p, %sum\nret"


def test_a_distance_that_cannot_wrap_joins_its_sum():
    before = (
        OPERANDS + "%d: i32 = sub {} %a, %b\n%size: i32 = math[abs] %d\n%sum: i32 = add %size, %a" + STORE
    )
    check(add_distances, before.format("nsw"), OPERANDS + "%sum: i32 = add_distance %a, %b, %a" + STORE)
    check_unchanged(add_distances, before.format(""))


def loop(work):
    return counted_loop("0:i64", "%n", f"%x: float = load[4] %q\n{work}\nstore[4] %p, %y")


def test_a_float64_product_runs_in_float32_where_its_invariant_is_such_a_value():
    work = "%u: double = sitofp %k\n%v: double = fpext %x\n%w: double = fmul %u, %v\n%y: float = fptrunc %w"
    function = transformed(use_invariant_operands, loop(work))
    assert "float" in [product.type for product in find(function, "fmul")] and find(function, "pinned")


def test_only_the_sine_and_cosine_of_one_angle_share_a_call():
    body = (
        "%g: float = fneg %f\n%a: float = math[cos] %f\n%b: float = math[sin] {}\n%sum: float = fsub %a, %b"
    )
    function = transformed(pair_sines, body.format("%f") + STORE)
    assert [result.number for result in find(function, "fsub")[0].args] == [1, 0]
    check_unchanged(pair_sines, body.format("%g") + STORE)
