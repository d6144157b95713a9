"""The passes that make a loop's accesses and tests fewer. Their results run in the interpreter."""

from dataclasses import replace

import pytest

from numba_ka.ir.analysis.cfg import ControlFlow
from numba_ka.ir.model import Const
from numba_ka.ir.passes.carry_loads import carry_loads
from numba_ka.ir.passes.rising_tests import merge_rising_tests
from numba_ka.ir.text_writer import write_text
from numba_ka.targets.gpu.chosen_rows import hoist_row_indices
from numba_ka.targets.gpu.nvidia.hardware import HARDWARE
from numba_ka.targets.gpu.versioning import version_and_coarsen
from numba_ka.targets.gpu.wide_walks import widen_walks
from tests.ir.passes.interpreter import row, run_group
from tests.ir.passes.support import LAUNCH, counted_loop, find, launch, parse, transformed

P, N, Q, K = (0,), (1,), (2,), (3,)
WIDE = replace(LAUNCH.arguments[0], alignment=16)
ALIGNED = launch(arguments=(WIDE, LAUNCH.arguments[1], WIDE, *LAUNCH.arguments[3:]))


class Watched(dict):
    """An array whose every element is its offset, and which notes what is read."""

    def __init__(self):
        self.read = set()

    def get(self, offset, default=None):
        self.read.add(offset)
        return super().get(offset, offset)


def behaviour(function, n, k=0):
    """What two items write to `p`, and which offsets they read of `q`."""
    memory = run_group(function, row(2), {N: n, K: k}, {Q: Watched()})
    return memory[P], memory[Q].read


def element(name, index, array="%q", size=4):
    return f"%{name}_bytes: i64 = mul {index}, {size}:i64\n%{name}_at: ptr = ptradd {array}, %{name}_bytes\n"


def load(name, index, type="i32", size=4):
    return element(name, index, size=size) + f"%{name}: {type} = load[{size}] %{name}_at\n"


def store(value, index="%i"):
    return element("out", index, "%p") + f"store[4] %out_at, {value}\n"


def loads_in_loops(function):
    return [i for block in ControlFlow(function).loop_of for i in block.instrs if i.op == "load"]


def window(distances):
    work, total = "", "0:i32"
    for n, distance in enumerate(distances):
        work += f"%j{n}: i64 = add %i, {distance}:i64\n" + load(f"x{n}", f"%j{n}")
        work += f"%shifted{n}: i32 = mul {total}, 1000:i32\n%sum{n}: i32 = add %shifted{n}, %x{n}\n"
        total = f"%sum{n}"
    return work + store(total)


@pytest.mark.parametrize(
    ("distances", "step", "left"), [((0, 1), 1, 1), ((1, -1, 0), 1, 1), ((0, 2, 1), 2, 2)]
)
def test_a_round_takes_what_the_last_one_loaded(distances, step, left):
    body = counted_loop("%k", "%n", window(distances), step)
    function = transformed(carry_loads, body, LAUNCH)
    assert len(loads_in_loops(function)) == left
    for first, limit in (3, 3), (5, 2), (3, 4), (1, 9):
        assert behaviour(function, limit, first) == behaviour(parse(body), limit, first)


@pytest.mark.parametrize(
    ("work", "disjoint"),
    [(window((0, 2)), True), (window((0, 1)), False), (window((0, 1)) + "store[4] %q, 0:i32", True)],
)
def test_loads_of_other_elements_or_of_written_arrays_stay(work, disjoint):
    function = transformed(carry_loads, counted_loop("%k", "%n", work), launch(disjoint=disjoint))
    assert len(loads_in_loops(function)) == 2


def walk(pitch="%k", first="0:i64", type="i32", size=4):
    place = f"%item: i64 = global_id[0]\n%row: i64 = mul %item, {pitch}\n%j: i64 = add %row, %i\n"
    return counted_loop(first, "%n", place + load("x", "%j", type, size) + store("%x", "%j"))


@pytest.mark.parametrize("first", [0, 4])
def test_a_long_row_moves_in_aligned_pieces_and_no_further_than_its_end(first):
    body = walk(first=f"{first}:i64")
    function = transformed(widen_walks, body, ALIGNED)
    for op in "load", "store":
        assert sorted(access.alignment for access in find(function, op)) == [4, 4, 4, 8, 16]
    for count in -(2**63), 0, 3, 4, 8, 11:
        assert behaviour(function, count, 12) == behaviour(parse(body), count, 12)


def test_a_widened_loop_is_the_same_in_each_compile():
    body = walk(pitch="%pitch").replace("%row: i64", "%pitch: i64 = add %k, %n\n%row: i64")
    functions = [transformed(widen_walks, body, ALIGNED) for _ in range(20)]
    assert len(set(map(write_text, functions))) == 1 and len(ControlFlow(functions[0]).loops) == 2


@pytest.mark.parametrize(("disjoint", "left"), [(True, 1), (False, 2)])
def test_the_index_of_a_row_is_loaded_once_and_only_if_a_round_runs(disjoint, left):
    choice = "%item: i64 = global_id[0]\n" + load("id", "%item", "i64", 8) + "%j: i64 = add %id, %i\n"
    body = counted_loop("0:i64", "%n", choice + load("x", "%j") + store("%x"))
    function = transformed(hoist_row_indices, body, launch(disjoint=disjoint))
    assert len(loads_in_loops(function)) == left
    assert all(behaviour(function, n) == behaviour(parse(body), n) for n in (0, 3))


def test_rows_of_an_odd_length_take_the_narrow_loop():
    function = transformed(widen_walks, walk(), ALIGNED)
    for wide in (access for access in find(function, "store") if access.alignment == 16):
        wide.args[1] = Const("i32", -1)
    assert behaviour(function, 9, 13) == behaviour(parse(walk()), 9, 13)


def test_bytes_are_loaded_as_words():
    function = transformed(widen_walks, walk(type="i8", size=1), ALIGNED)
    assert sorted(access.type for access in find(function, "load")) == ["i32"] * 4 + ["i8"]


@pytest.mark.parametrize(
    ("body", "specialization"),
    [
        (walk(), LAUNCH),
        *(
            (body, ALIGNED)
            for body in (walk("4:i64"), walk("101:i64"), walk(first="1:i64"), walk(first="%k"))
        ),
    ],
)
def test_short_or_misaligned_rows_stay(body, specialization):
    assert len(find(transformed(widen_walks, body, specialization), "load")) == 1


def written_out(limit):
    """Eleven rounds of `total = 3 * total + 1`, each behind its test."""
    body, ends = "%item: i64 = global_id[0]\n%t0: i64 = add %item, 5:i64\n", []
    for n in range(11):
        body += f"%more{n}: i1 = icmp[sgt] {limit}, {n}:i64\nbr %more{n}, round{n}, end\nround{n}:\n"
        body += f"%m{n}: i64 = mul %t{n}, 3:i64\n%t{n + 1}: i64 = add %m{n}, 1:i64\n"
        ends.append(f"round{n} %t{n + 1}")
    return (
        body + f"br end\nend:\n%total: i64 = phi start %t0, {', '.join(ends)}\n{store('%total', '%item')}ret"
    )


def test_one_test_serves_several_rounds():
    function = transformed(merge_rising_tests, written_out("%k"))
    assert function.blocks[0].terminator.args[0].args[1].value == 7
    for limit in range(-1, 13):
        assert behaviour(function, 0, limit) == behaviour(parse(written_out("%k")), 0, limit)


def test_tests_that_differ_by_item_stay():
    function = transformed(merge_rising_tests, written_out("%item"))
    assert function.blocks[0].terminator.args[0].args[1].value == 0


@pytest.mark.parametrize(("step", "loops"), [("fmul %scale, 2.0:double", 0), ("fmul %scale, %wide", 1)])
def test_a_long_loop_is_written_out_if_its_float_counter_then_folds(step, loops):
    work = "%x0: float = load[4] %q\n%wide: double = fpext %x0\n%factor: float = fptrunc %scale\n"
    work += "".join(f"%x{n + 1}: float = fmul %x{n}, %factor\n" for n in range(200))
    body = counted_loop("0:i64", "4:i64", work + f"store[4] %p, %x200\n%higher: double = {step}")
    body = body.replace("test:", "test:\n%scale: double = phi start 1.0:double, round %higher")
    function = transformed(version_and_coarsen, body, LAUNCH, HARDWARE)
    assert len(ControlFlow(function).loops) == loops


@pytest.mark.parametrize(("test_first", "widest"), [(False, 16), (True, 4)])
def test_a_row_that_may_be_left_early_is_widened_if_each_round_loads_before_that(test_first, widest):
    place = "%item: i64 = global_id[0]\n%row: i64 = mul %item, 400:i64\n%j: i64 = add %row, %i\n"
    leave = "%found: i1 = icmp[eq] %i, %k\nbr %found, early, onward\nearly:\nret\nonward:\n"
    steps = [load("x", "%j"), leave]
    body = counted_loop("0:i64", "%n", place + "".join(steps[:: -1 if test_first else 1]) + store("%x", "%j"))
    body = body.replace("round %next", "onward %next")
    function = transformed(widen_walks, body, ALIGNED)
    assert max(access.alignment for access in find(function, "load")) == widest
    for count, end in (11, 0), (11, 5), (11, 9), (11, 50), (3, 2):
        assert behaviour(function, count, end)[0] == behaviour(parse(body), count, end)[0]
