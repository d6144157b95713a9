import pytest

from numba_ka.ir.passes.simplify import simplify
from numba_ka.targets.cpu.codegen.passes.private_layout import lay_out_private
from tests.ir.passes.support import check, check_unchanged

START = "%all: ptr = buffer private size=128 align=64\n%item: i64 = local_id[0]\n"


def for_eight_items(function):
    lay_out_private(function, 8, lambda builder: builder.emit("local_id", "i64", attr=0))
    simplify(function)


def test_the_items_elements_are_interleaved():
    after = """
        %row: ptr = ptradd %all, 96:i64
        %own: i64 = mul %item, 4:i64
        %at: ptr = ptradd %row, %own
        store[4] %at, %f
        ret"""
    check(for_eight_items, "%at: ptr = ptradd %private, 12:i64\nstore[4] %at, %f\nret", START + after)


@pytest.mark.parametrize(
    "use", ["store[1] {}, 0:i8", "store[1] {}, %f", "store[8] %p, {}", "own_move 16:i64, %p, {}"]
)
def test_a_buffer_with_any_other_use_stays_in_one_piece(use):
    uses = f"store[4] {{0}}, %f\n{use.format('{0}')}\nret"
    piece = "%offset: i64 = mul %item, 16:i64\n%own: ptr = ptradd %all, %offset\n"
    check(for_eight_items, uses.format("%private"), START + piece + uses.format("%own"))


def test_shared_memory_stays():
    check_unchanged(for_eight_items, "store[4] %shared, %f\nret")
