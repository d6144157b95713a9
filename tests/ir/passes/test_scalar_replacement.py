import pytest

from numba_ka.ir.passes.scalar_replacement import replace_private_arrays
from numba_ka.specialization import Registers
from tests.ir.passes.interpreter import row, run_group
from tests.ir.passes.support import LAUNCH, check, check_unchanged, transformed

REGISTERS = Registers(bytes=64, instructions=100, access=4, scattered=16)
SECOND = "%second: ptr = ptradd %private, 4:i64\n"


def replaces(before, after):
    assert check(replace_private_arrays, before, after, LAUNCH, REGISTERS)


def test_elements_become_values_and_meet_in_phis():
    before = f"""
        {SECOND}
        store[4] %private, 1:i32
        store[4] %second, 2:i32
        br %c, other, end
    other:
        store[4] %second, 3:i32
        br end
    end:
        %x: i32 = load[4] %private
        %y: i32 = load[4] %second
        store[4] %p, %x
        store[4] %q, %y
        ret"""
    after = """
        br %c, other, end
    other:
        br end
    end:
        %y: i32 = phi start 2:i32, other 3:i32
        store[4] %p, 1:i32
        store[4] %q, %y
        ret"""
    replaces(before, after)


def test_an_element_may_be_read_as_another_type_of_its_size():
    before = "store[4] %private, %f\n%x: i32 = load[4] %private\nstore[4] %p, %x\nret"
    replaces(before, "%x: i32 = bitcast %f\nstore[4] %p, %x\nret")


def test_an_unwritten_element_is_zero():
    replaces("%x: i32 = load[4] %private\nstore[4] %p, %x\nret", "store[4] %p, 0:i32\nret")


def chosen_by(index):
    fill = "".join(
        f"%e{n}: ptr = ptradd %private, {4 * n}:i64\nstore[4] %e{n}, {10 + n}:i32\n" for n in range(4)
    )
    return f"""{fill}
        %bytes: i64 = mul {index}, 4:i64
        %cell: ptr = ptradd %private, %bytes
        %old: i32 = load[4] %cell
        %new: i32 = mul %old, 2:i32
        store[4] %cell, %new
        %last: i32 = load[4] %e3
        store[4] %p, %old
        store[4] %q, %last
        ret"""


def test_a_run_time_index_chooses_among_the_elements():
    function = transformed(replace_private_arrays, chosen_by("%k"), LAUNCH, REGISTERS)
    assert not function.buffers()
    for k in range(4):
        memory = run_group(function, row(1), {(3,): k})
        assert (memory[0,][0], memory[2,][0]) == (10 + k, 26 if k == 3 else 13)


def test_only_elements_in_the_index_s_range_are_chosen_among():
    before = "%bit: i64 = and %k, 1:i64\n" + chosen_by("%bit")
    function = transformed(replace_private_arrays, before, LAUNCH, REGISTERS)
    assert sum(instr.op == "select" for instr in function.instructions()) == 1


@pytest.mark.parametrize("limit", [{"access": 1}, {"bytes": 8}, {"instructions": 4}])
def test_an_array_stays_if_choosing_costs_too_much(limit):
    function = transformed(replace_private_arrays, chosen_by("%k"), LAUNCH, REGISTERS._replace(**limit))
    assert function.buffers()


@pytest.mark.parametrize(
    "use",
    [
        "store[8] %q, %private",
        "%old: i32 = atomic[add] %private, 1:i32",
        "store[4] %private, 1:i64",
        f"{SECOND}store[4] %second, 1:i32\n%inside: ptr = ptradd %private, 2:i64\nstore[2] %inside, 1:i32",
        "%either: ptr = select %c, %private, %q\nstore[4] %either, 1:i32",
    ],
)
def test_an_array_stays_if_it_escapes_or_its_accesses_overlap(use):
    body = f"{use}\n%x: i32 = load[4] %private\nstore[4] %p, %x\nret"
    assert not check_unchanged(replace_private_arrays, body, LAUNCH, REGISTERS)
