from dataclasses import replace

from numba_ka.ir.passes.emulate_subgroups import emulate_subgroups
from numba_ka.specialization import Traits
from tests.ir.passes.interpreter import row, run_group
from tests.ir.passes.support import LAUNCH, check_unchanged, store_at, transformed


def results(lines, launch=LAUNCH):
    body = f"%local: i64 = local_id[0]\n{lines}\n{store_at('%local', '%a')}\nret"
    return run_group(transformed(emulate_subgroups, body, launch), row(64))[0,]


def test_a_shuffle_stays_within_its_subgroup():
    found = results("%lane: i64 = add %local, 1:i64\n%a: i64 = shuffle %local, %lane")
    assert found == {item: item // 32 * 32 + (item + 1) % 32 for item in range(64)}


def test_each_subgroup_has_its_own_ballot():
    found = results("%low: i1 = icmp[slt] %local, 35:i64\n%a: i64 = ballot %low")
    assert found == {item: 2**32 - 1 if item < 32 else 0b111 for item in range(64)}


def test_a_ballot_of_64_lanes():
    wide = replace(LAUNCH, traits=Traits(subgroup_size=64))
    found = results("%low: i1 = icmp[slt] %local, 35:i64\n%a: i64 = ballot %low", wide)
    assert found == dict.fromkeys(range(64), 2**35 - 1)


def test_a_barrier_stays():
    check_unchanged(emulate_subgroups, "subgroup_barrier\nret", LAUNCH)
