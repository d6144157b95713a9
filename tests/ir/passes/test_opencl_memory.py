from dataclasses import replace

import pytest

from numba_ka.targets.gpu.acquire import acquire_after_atomics
from numba_ka.targets.opencl.alignments import state_alignments
from numba_ka.targets.opencl.legalize import legalize_unshared_atomics
from numba_ka.targets.opencl.profile import Profile
from numba_ka.targets.opencl.tables import move_tables_to_buffers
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


@pytest.mark.parametrize(
    ("offset", "alignment"),
    [
        ("mul %k, 48:i64", 16),
        ("mul %k, 24:i64", 8),
        ("shl %k, 3:i64", 8),
        ("shl %k, %n", 4),
        ("and %k, -16:i64", 16),
        ("or %k, 16:i64", 4),
        ("select %c, 32:i64, 8:i64", 8),
    ],
)
def test_an_access_is_as_aligned_as_its_offset(offset, alignment):
    body = f"%at: i64 = {offset}\n%cell: ptr = ptradd %p, %at\nstore[4] %cell, %f\nret"
    assert find(transformed(state_alignments, body, ALIGNED), "store")[0].alignment == alignment


@pytest.mark.parametrize(("first", "step", "alignment"), [(0, 32, 16), (0, 8, 8), (4, 16, 4)])
def test_a_counter_keeps_its_alignment(first, step, alignment):
    body = counted_loop(f"{first}:i64", "%n", "%cell: ptr = ptradd %shared, %i\nstore[4] %cell, %f", step)
    assert find(transformed(state_alignments, body, ALIGNED), "store")[0].alignment == alignment


def test_atomics_on_private_memory_become_plain():
    after = "%a: i64 = load[8] %private\n%sum: i64 = add %a, %k\nstore[8] %private, %sum\nret %a"
    check(legalize_unshared_atomics, "%a: i64 = atomic[add] %private, %k\nret %a", after)
    check_unchanged(legalize_unshared_atomics, "%a: i64 = atomic[add] %shared, %k\nret %a")


@pytest.mark.parametrize(
    ("index", "profile", "moves"),
    [
        ("%i", Profile(), True),
        ("%n", Profile(), False),
        ("%i", Profile(gpu=False), False),
        ("%n", Profile(constant_bytes=2), True),
    ],
)
def test_a_table_leaves_constant_memory(index, profile, moves):
    function = parse(
        f"%i: i64 = global_id[0]\n%at: ptr = ptradd %table, {index}\n%a: i8 = load[1] %at\nret %a"
    )
    contents = move_tables_to_buffers(function, profile)
    assert [data[:4] for data in contents.values()] == [b"\1\2\3\4"] * moves
    assert bool(function.buffers("constant")) != moves


def test_an_atomic_that_may_announce_data_is_followed_by_a_fence():
    used, unused = "%a: i64 = atomic_load %p\n", "%b: i64 = atomic[add] %p, %k\n"
    check(
        acquire_after_atomics, f"fence\n{used}{unused}ret %a", f"fence\n{used}fence\n{unused}ret %a", "fence"
    )
    check_unchanged(acquire_after_atomics, f"{used}ret %a", "fence")
