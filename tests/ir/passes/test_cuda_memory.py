"""The passes that make a warp's accesses fewer. tests/conformance checks their results on a GPU."""

from dataclasses import replace

import pytest

from numba_ka.ir.model import Buffer, operands_first
from numba_ka.ir.verify import verify
from numba_ka.targets.gpu.nvidia.coalesce import coalesce_rows
from numba_ka.targets.gpu.nvidia.late_stores import delay_stores, sink_stores
from numba_ka.targets.gpu.nvidia.neighbour_sums import sum_with_neighbours
from numba_ka.targets.gpu.nvidia.tallies import find_tallies, tally_in_blocks
from numba_ka.targets.gpu.nvidia.vector_atomics import join_float_adds
from numba_ka.targets.gpu.nvidia.warp_sums import sum_in_warps
from numba_ka.targets.gpu.ops import REGISTER
from numba_ka.targets.gpu.shared_tables import share_tables
from numba_ka.targets.gpu.words import load_words, store_words
from tests.ir.passes.interpreter import row, run_group
from tests.ir.passes.support import (
    LAUNCH,
    check,
    check_unchanged,
    counted_loop,
    find,
    launch,
    parse,
    transformed,
)

ALIGNED = launch(arguments=(replace(LAUNCH.arguments[0], alignment=16), *LAUNCH.arguments[1:]))


def fields(stride, offsets, access):
    """`access` at each offset of the item's row of `p`."""
    lines = ["%i: i64 = global_id[0]", f"%bytes: i64 = mul %i, {stride}:i64", "%row: ptr = ptradd %p, %bytes"]
    for n, offset in enumerate(offsets):
        lines += [f"%at{n}: ptr = ptradd %row, {offset}:i64", access.format(n=n)]
    return "\n".join([*lines, "ret"])


ADD, STORE = "%old{n}: float = atomic[fadd] %at{n}, %f", "store[4] %at{n}, %f"
LOAD = "%byte{n}: i8 = load[1] %at{n}\nstore[1] %q, %byte{n}"


@pytest.mark.parametrize(
    ("stride", "offsets", "joined", "single"),
    [
        (16, [12, 0, 4, 8], [4], 0),
        (16, [0, 4, 8], [2], 1),
        (8, [0, 4, 8, 12], [2, 2], 0),
        (16, [0, 4, 4], [2], 1),
    ],
)
def test_aligned_runs_of_float_adds_are_joined(stride, offsets, joined, single):
    function = transformed(join_float_adds, fields(stride, offsets, ADD), ALIGNED)
    assert [len(add.args) - 1 for add in find(function, "add_floats")] == joined
    assert len(find(function, "atomic")) == single


@pytest.mark.parametrize(
    ("stride", "offsets", "between"),
    [(12, [0, 4], ""), (16, [4, 8], ""), (16, [0, 4], "fence"), (16, [0, 4], "store[4] %q, %old{n}")],
)
def test_other_float_adds_stay(stride, offsets, between):
    check_unchanged(join_float_adds, fields(stride, offsets, f"{ADD}\n{between}"), ALIGNED)


def test_only_the_whole_aligned_words_of_a_row_are_loaded_as_such():
    function = transformed(load_words, fields(12, [9, 0, 1, 3, 4, 6], LOAD), ALIGNED)
    assert [load.type for load in find(function, "load")] == ["i8", "i32", "i32"]
    check_unchanged(load_words, fields(10, range(8), LOAD), ALIGNED)
    check_unchanged(load_words, fields(12, range(1, 9), LOAD), ALIGNED)


def test_a_whole_row_of_unknown_alignment_is_loaded_as_words_after_a_test():
    anywhere = launch(arguments=(replace(LAUNCH.arguments[0], alignment=1), *LAUNCH.arguments[1:]))
    function = transformed(load_words, fields(8, range(8), LOAD), anywhere)
    assert [load.type for load in find(function, "load")] == ["i32"] * 2 + ["i8"] * 8


def test_a_whole_row_goes_through_a_warps_part_of_shared_memory():
    function = transformed(coalesce_rows, fields(24, range(0, 24, 4), STORE), LAUNCH, 128)
    assert [buffer.size for buffer in function.buffers("shared")] == [128 * 7 * 4]
    assert len(find(function, "store")) == 3 * 6 and len(find(function, "subgroup_barrier")) == 2


@pytest.mark.parametrize(
    ("stride", "offsets"), [(16, range(0, 16, 4)), (28, range(0, 24, 4)), (24, [0, 8, 20])]
)
def test_short_rows_and_parts_of_rows_are_stored_directly(stride, offsets):
    check_unchanged(coalesce_rows, fields(stride, offsets, STORE), LAUNCH, 128)


@pytest.mark.parametrize(("index", "copied"), [("%item", True), ("%i", False)])
def test_a_table_is_copied_to_shared_memory_where_lanes_look_up_different_entries(index, copied):
    work = f"%item: i64 = global_id[0]\n%at: ptr = ptradd %table, {index}\n%entry: i8 = load[1] %at"
    function = parse(counted_loop("0:i64", "%n", work + "\nstore[1] %p, %entry"))
    function.replace({function.buffers("constant")[0]: Buffer("constant", 512, 4, data=bytes(512))})
    share_tables(function, 128)
    verify(function)
    assert len(function.buffers("shared")) == len(find(function, "barrier")) == copied


@pytest.mark.parametrize(("stride", "stores"), [(8, ["i32"] * 2), (9, ["i32"] * 2 + ["i8"] * 8)])
def test_a_row_of_bytes_is_stored_as_words_where_it_is_aligned(stride, stores):
    body = "%byte: i8 = trunc %k\n" + fields(stride, range(8), "store[1] %at{n}, %byte")
    function = transformed(store_words, body, ALIGNED)
    assert [store.args[1].type for store in find(function, "store")] == stores


@pytest.mark.parametrize(("count", "shuffles"), [(1, 5), (3, 6), (4, 6), (9, 9 + 5)])
def test_adds_of_a_whole_warp_to_one_row_take_a_few_shuffles(count, shuffles):
    body = fields(4, range(0, 4 * count, 4), ADD).replace("global_id[0]", "add %n, 1:i64")
    assert len(find(transformed(sum_in_warps, body, LAUNCH, 256), "shuffle_xor")) == shuffles


def test_adds_of_each_lane_to_its_own_row_stay():
    assert not find(transformed(sum_in_warps, fields(16, [0, 4], ADD), LAUNCH, 256), "shuffle_xor")


@pytest.mark.parametrize(
    ("stride", "offsets", "shuffles", "adds"),
    [(4, [0, 4, 8], 1 + 2, 2 * 3), (4, [4, 4], 0, 1), (4, [0, 64], 0, 2), (8, [0, 4], 0, 2)],
)
def test_adds_to_a_neighbours_element_go_to_its_lane(stride, offsets, shuffles, adds):
    function = transformed(sum_with_neighbours, fields(stride, offsets, ADD), LAUNCH, 256)
    assert (len(find(function, "shuffle")), len(find(function, "atomic"))) == (shuffles, adds)


def test_a_kernel_that_mostly_loads_stores_its_rows_directly():
    loads = "".join(f"%unused{n}: float = load[4] %q\n" for n in range(25))
    check_unchanged(coalesce_rows, loads + fields(24, range(0, 24, 4), STORE), LAUNCH, 128)


@pytest.mark.parametrize(
    ("place", "disjoint", "between", "sinks"),
    [
        ("%p, 4:i64", False, "", True),
        ("%q, %n", True, "", True),
        ("%p, 2:i64", True, "", False),
        ("%p, %n", True, "", False),
        ("%q, %n", False, "", False),
        ("%p, 4:i64", True, "fence\n", False),
    ],
)
def test_a_store_sinks_below_loads_of_other_elements(place, disjoint, between, sinks):
    store, load = "store[4] %p, %f\n", f"{between}%at: ptr = ptradd {place}\n%x: float = load[2] %at\n"
    end = "store[2] %at, %x\nret"
    after = load + store if sinks else store + load
    check(sink_stores, store + load + end, after + end, launch(disjoint=disjoint))


def test_an_atomic_sinks_too_unless_its_result_is_used():
    add, load = "%old: float = atomic[fadd] %p, %f\n", "%x: float = load[4] %q\n"
    end = "store[4] %q, {}\nret"
    check(sink_stores, add + load + end.format("%x"), load + add + end.format("%x"), launch(disjoint=True))
    check_unchanged(sink_stores, add + load + end.format("%old"), launch(disjoint=True))
    check_unchanged(sink_stores, add + load + end.format("%x"), launch(disjoint=False))


def test_a_store_of_a_constant_waits_for_the_load_of_its_element():
    body = "%x: i32 = load[4] %p\n%y: i32 = add %x, 1:i32\nstore[4] {}\nret"
    function = transformed(delay_stores, body.format("%p, 7:i32"))
    assert find(function, "load")[0] in operands_first(find(function, "store")[0], ())
    assert run_group(function, row(1), {"ndrange": [2**62]})[0,] == {0: 7}
    check_unchanged(delay_stores, body.format("%p, %y"))
    check_unchanged(delay_stores, body.format("%q, 7:i32"))


HISTOGRAM = """
    %item: i64 = global_id[0]
    %inside: i1 = icmp[slt] %item, %n
    br %inside, count, leave
leave:
    ret
count:
    %bin: i64 = urem %item, 3:i64
    %bytes: i64 = mul %bin, 4:i64
    %at: ptr = ptradd %p, %bytes
    %old: i32 = atomic[add] %at, 2:i32
    {}
    ret"""
SHORT = [((0,), 32)]


def test_a_block_adds_what_its_copy_has_counted_and_touches_nothing_else():
    function = parse(HISTOGRAM.format(""))
    tally_in_blocks(function, find_tallies(function, LAUNCH, SHORT), 8)
    verify(function)
    registers = {"tid.y": 0, "tid.z": 0, "ntid.x": 6, "ntid.y": 1, "ntid.z": 1}
    threads = [{"global_id": [n], REGISTER: registers | {"tid.x": n}} for n in range(6)]
    memory = run_group(function, threads, {(1,): 4}, {(0,): {0: 10, 4: 20, 8: 30}})
    assert memory[0,] == {0: 14, 4: 22, 8: 32} and function.buffers("shared")


@pytest.mark.parametrize(
    ("more", "specialization", "short"),
    [
        *((more, LAUNCH, SHORT) for more in ("store[4] %q, %old", "%x: i32 = load[4] %p", "fence")),
        ("%bits: i32 = atomic[or] %p, 1:i32", LAUNCH, SHORT),
        ("", launch(disjoint=False), SHORT),
        ("", LAUNCH, [((2,), 32)]),
    ],
)
def test_an_array_that_is_long_or_may_be_read_gets_no_copy(more, specialization, short):
    assert not find_tallies(parse(HISTOGRAM.format(more)), specialization, short)
