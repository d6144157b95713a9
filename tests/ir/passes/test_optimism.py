import pytest

from numba_ka.ir.analysis.cfg import ControlFlow
from numba_ka.ir.model import TRUE
from numba_ka.ir.passes.optimism import assume_ordinary, merge_expectations
from numba_ka.targets.gpu.nvidia.hardware import HARDWARE
from numba_ka.targets.gpu.versioning import version_and_coarsen
from tests.ir.passes.interpreter import row, run_group
from tests.ir.passes.support import LAUNCH, check, counted_loop, find, parse, transformed

LENGTH, INDICES = 10, 100  # `q` holds values, and further on indices


def look_up(before="", neighbours=1):
    """`p[i] = sum(q[index[i] + d] for d in range(neighbours))`, where `q` has `n` elements."""
    terms = "".join(
        f"""
        %j{d}: i64 = add %index, {d}:i64
        %negative{d}: i1 = icmp[slt] %j{d}, 0:i64
        %from_end{d}: i64 = add %j{d}, %n
        %place{d}: i64 = select %negative{d}, %from_end{d}, %j{d}
        %at{d}: ptr = ptradd %q, %place{d}
        %value{d}: i64 = load[1] %at{d}
        %sum{d + 1}: i64 = add %sum{d}, %value{d}"""
        for d in range(neighbours)
    )
    return f"""
        %i: i64 = global_id[0]
        %offset: i64 = add %i, {INDICES}:i64
        %listed: ptr = ptradd %q, %offset
        %index: i64 = load[1] %listed
        %sum0: i64 = add %i, 0:i64
        {before}{terms}
        %cell: ptr = ptradd %p, %i
        store[1] %cell, %sum{neighbours}
        ret"""


def test_one_test_replaces_the_wraparound_of_neighbouring_indices():
    function = transformed(assume_ordinary, look_up(neighbours=3), LAUNCH)
    assert len(find(function, "expect")) == 1 and not find(function, "select")


@pytest.mark.parametrize("effect", ["%old: i64 = atomic[add] %p, 1:i64", "store[8] %q, %k"])
def test_nothing_is_assumed_after_what_cannot_be_done_twice(effect):
    function = transformed(assume_ordinary, look_up(effect), LAUNCH)
    assert find(function, "select") and not find(function, "expect")


def test_expectations_merge_up_to_the_next_access():
    second = "%d: i1 = icmp[slt] %k, %n"
    before = f"expect %c\n{second}\nexpect %d\nstore[8] %p, %k\nexpect %c\nret"
    after = f"{second}\n%both: i1 = and %c, %d\nexpect %both\nstore[8] %p, %k\nexpect %c\nret"
    check(merge_expectations, before, after)


@pytest.mark.parametrize("indices", [[0, 1, 4, 2], [0, 1, -3, 3], [-9] * 4])
def test_a_gpu_thread_starts_again_where_an_index_is_negative(indices):
    function, values = parse(look_up(neighbours=6)), [3**n for n in range(LENGTH)]
    arrangement = version_and_coarsen(function, LAUNCH, HARDWARE)
    assert arrangement.items == 2
    indices = [*indices[:2], *[0] * (arrangement.spacing - 2), *indices[2:]]
    assert len(find(function, "select")) == 6  # all in the general version
    memory = run_group(
        function, row(2), {(1,): LENGTH}, {(2,): dict(enumerate(values)) | dict(enumerate(indices, INDICES))}
    )
    assert memory[0,] == {
        i: i + sum(values[k + d] for d in range(6))
        for i, k in enumerate(indices)
        if i % arrangement.spacing < 2
    }


def test_one_test_before_a_loop_serves_its_counter():
    work = look_up().partition("%sum0: i64 = add %i, 0:i64")[2].partition("%cell")[0]
    work = work.replace("%j0: i64 = add %index, 0:i64", "").replace("%j0", "%i")
    work = "%sum0: i64 = load[1] %q" + work + "store[1] %p, %sum1"
    function = transformed(
        assume_ordinary, "%first: i64 = load[1] %q" + counted_loop("%first", "%n", work), LAUNCH
    )
    (expect,) = find(function, "expect")
    assert expect in function.blocks[0].instrs and not find(function, "select")


@pytest.mark.parametrize(("divisor", "loops"), [("%count", 0), ("%loaded", 1)])
def test_a_gpu_writes_out_a_long_loop_whose_divisions_depend_only_on_the_launch(divisor, loops):
    work = (
        f"""%count: float = sitofp %i
        %loaded: float = load[4] %q
        %ratio: float = fdiv %f, {divisor}
    """
        + "store[4] %p, %ratio\n" * 10
    )
    function = parse(counted_loop("0:i64", "60:i64", work))
    version_and_coarsen(function, LAUNCH, HARDWARE)
    assert len(ControlFlow(function).loops) == loops


@pytest.mark.parametrize(("size", "tests"), [("math[fabs] %f", 1), ("fneg %f", 2)])
def test_a_float_that_is_not_negative_gives_such_an_index(size, tests):
    body = look_up().replace(
        "%index: i64 = load[1] %listed", f"%size: float = {size}\n%index: i64 = fptosi %size"
    )
    assert (
        sum(test.args != [TRUE] for test in find(transformed(assume_ordinary, body, LAUNCH), "expect"))
        == tests
    )
