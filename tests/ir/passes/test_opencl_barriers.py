import pytest

from numba_ka.targets.opencl.barriers import lower_barriers, lower_subgroups
from numba_ka.targets.opencl.profile import Profile
from tests.ir.passes.support import LAUNCH, check, check_unchanged, counted_loop, find, parse

NATIVE, POCL = Profile(native_subgroups=True), Profile(runtime="pocl", gpu=False)
FORK = "%mine: i1 = load[1] %private\nbr %mine, left, right\nleft:\n{}\nret\nright:\n{}\nret"


def test_a_device_with_subgroups_shuffles_bits():
    after = """
        %bits: i32 = bitcast %f
        %lane: i64 = and %k, 31:i64
        %low: i32 = trunc %lane
        %got: i32 = native_shuffle %bits, %low
        %a: float = bitcast %got
        ret %a"""
    assert check(lower_subgroups, "%a: float = shuffle %f, %k\nret %a", after, LAUNCH, NATIVE)


def test_a_ballot_that_lanes_may_miss_is_emulated_even_there():
    function = parse(FORK.format("%a: i64 = ballot %c", ""))
    assert not lower_subgroups(function, LAUNCH, NATIVE)
    assert function.buffers("shared") and not find(function, "ballot")


def test_a_function_without_subgroups_needs_none():
    assert not check_unchanged(lower_subgroups, "barrier\nret", LAUNCH, NATIVE)


def test_barriers_that_all_items_reach_stay_as_written():
    form = check(lower_barriers, "barrier\nsubgroup_barrier\nret", "barrier\nbarrier\nret", LAUNCH, Profile())
    assert form == "as written"


@pytest.mark.parametrize(
    ("body", "profile", "form"),
    [
        (FORK.format("barrier", ""), Profile(), "predicated"),
        (FORK.format("barrier", "barrier"), Profile(), "dispatched"),
        (counted_loop("0:i64", "%n", "barrier"), POCL, "as written"),
        ("br %c, left, right\nleft:\nbarrier\nret\nright:\nbarrier\nret", Profile(), "as written"),
        ("br %c, left, right\nleft:\nbarrier\nret\nright:\nbarrier\nret", POCL, "dispatched"),
    ],
    ids=["early exit", "items apart", "loop", "fork", "fork on PoCL"],
)
def test_the_form_suits_the_kernel_and_the_runtime(body, profile, form):
    assert lower_barriers(parse(body), LAUNCH, profile) == form
