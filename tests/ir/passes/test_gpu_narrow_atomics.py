import pytest

from numba_ka.ir.ops import ATOMICS, accessed_type
from numba_ka.targets.gpu.narrow_atomics import widen_atomics
from tests.ir.passes.support import check_unchanged, find, transformed


@pytest.mark.parametrize(
    ("line", "ops"),
    [
        ("%a: i8 = atomic[add] %p, 1:i8", ["atomic_load", "atomic_cas"]),
        ("%a: i16 = atomic_cas %p, 0:i16, 1:i16", ["atomic_load", "atomic_cas"]),
        ("%a: i8 = atomic[and] %p, 1:i8", ["atomic"]),
        ("%a: i16 = atomic_load %p", ["atomic_load"]),
    ],
)
def test_only_words_are_accessed(line, ops):
    found = find(transformed(widen_atomics, line + "\nret %a", ATOMICS), *ATOMICS)
    assert [(instr.op, accessed_type(instr)) for instr in found] == [(op, "i32") for op in ops]


def test_words_and_what_the_device_has_stay():
    check_unchanged(
        widen_atomics, "%a: i32 = atomic[add] %p, 1:i32\natomic_store %q, 1:i8\nret %a", ["atomic"]
    )


def test_a_shared_array_grows_to_whole_words():
    body = "%odd: ptr = buffer shared size=5 align=1\n%a: i8 = atomic[or] %odd, 1:i8\nret %a"
    (buffer,) = transformed(widen_atomics, body, ATOMICS).buffers("shared")
    assert (buffer.size, buffer.alignment) == (8, 4)
