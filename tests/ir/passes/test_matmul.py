"""The passes that replace `group_matmul`. tests/conformance and tests/cuda/matmul check the sums."""

from numba_ka.ir.passes.lower_matmul import lower_matmul
from numba_ka.ir.passes.simplify import simplify
from numba_ka.ir.text_reader import read_text
from numba_ka.ir.verify import verify
from numba_ka.targets.cuda.matmul.passes import expand_products, plan_products
from tests.ir.passes.support import LAUNCH, assert_body, find, launch, parse

WARP_GROUP = launch(groupsize=(128,))

# Stands for the portable definition: it stores the rows of `b` and its stride across, to `out`.
DEFINITION = """
    %rows: i64 = param shape path=1 axis=0
    %across: i64 = param stride path=1 axis=1
    %out: ptr = param data path=2
start:
    store[8] %out, %rows
    store[8] %out, %across
    ret 0:i32"""


def product(types, out_strides="512:i64, 4:i64", m="64:i64", n="128:i64", k="%k"):
    views = f"%p, 256:i64, 2:i64, %p, 256:i64, 2:i64, %q, {out_strides}"
    return f"group_matmul[{types}] {views}, {m}, {n}, {k}, %c\n"


def test_the_definition_gets_the_views_and_is_made_once_for_each_type():
    function, asked = parse(product("int8_int8_int32") + product("int8_int8_int32", k="%n") + "ret"), []

    def definition(types):
        asked.append(str(types))
        return read_text(DEFINITION)

    remarks = lower_matmul(function, LAUNCH, definition)
    simplify(function)
    assert_body(function, "store[8] %q, %k\nstore[8] %q, 2:i64\nstore[8] %q, %n\nstore[8] %q, 2:i64\nret")
    assert asked == ["int8_int8_int32"] and "int8 by int8 into int32: the portable definition" in remarks[0]


def test_an_out_with_contiguous_columns_is_planned_as_its_transpose():
    function = parse(product("float16_bfloat16_float32", "4:i64, 256:i64") + "ret")
    (plan,), (remark,) = plan_products(function, WARP_GROUP, 90, 2**17)
    views = "%p, 2:i64, 256:i64, %p, 2:i64, 256:i64, %q, 256:i64, 4:i64"
    assert_body(function, f"planned_matmul[0] {views}, 128:i64, 64:i64, %k, %c\nret")
    assert str(plan.types) == "bfloat16_float16_float32" and "float16 by bfloat16" in remark


def test_products_take_turns_with_the_largest_staging_buffer():
    types = "float16_float16_float32"
    function = parse(product(types, m="16:i64", n="16:i64") + product(types) + "ret")
    (small, large), _ = plan_products(function, WARP_GROUP, 90, 2**17)
    expand_products(function, WARP_GROUP, [small, large])
    verify(function)
    assert (small.method, large.method) == ("mma", "wgmma") and small.shared_bytes < large.shared_bytes
    assert [buffer.size for buffer in function.buffers("shared")] == [large.shared_bytes]
    assert len(find(function, "barrier")) == 4 and not find(function, "planned_matmul")
