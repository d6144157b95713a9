import pytest

from numba_ka.targets.gpu.nvidia.legalize import legalize
from tests.ir.passes.support import LAUNCH, check, check_unchanged, transformed

TREE = "%low: i32 = trunc %k\n%a: i32 = tree_reduce[add] %low, -1:i64"


@pytest.mark.parametrize(
    ("lines", "architecture", "gone", "made"),
    [
        ("%a: float = atomic[fmin] %p, %f", 90, "atomic", "atomic_cas"),
        ("%a: i64 = atomic[add] %shared, %k", 90, "atomic", "atomic_cas"),
        (TREE, 75, "tree_reduce", "shuffle_xor"),
    ],
)
def test_what_ptx_lacks_is_expanded(lines, architecture, gone, made):
    function = transformed(legalize, lines + "\nret %a", LAUNCH, architecture)
    assert function.uses(made) and not function.uses(gone)


@pytest.mark.parametrize(
    "lines", ["%a: float = atomic[fadd] %p, %f", "%a: i32 = atomic[add] %shared, 1:i32", TREE]
)
def test_what_it_has_stays(lines):
    check_unchanged(legalize, lines + "\nret %a", LAUNCH, 80)


def test_beside_a_fence_an_atomic_whose_result_is_used_acquires():
    body = "fence\n%unused: i64 = atomic[add] %q, %k\n%a: i64 = atomic_load %p\n{}\nret %a"
    check(legalize, body.format(""), body.format("acquire"), LAUNCH, 90)
