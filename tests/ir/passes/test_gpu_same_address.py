from collections import Counter

import numpy as np
import pytest

from numba_ka.targets.gpu.nvidia.same_address import join_same_addresses
from tests.ir.passes.support import LAUNCH, check_unchanged, launch, transformed
from tests.ir.passes.warps import run_warp

# Lanes whose key is negative leave.
SCATTER = """
    %i: i64 = global_id[0]
    %own: ptr = ptradd %q, %i
    %key: i64 = load[1] %own
    %leaves: i1 = icmp[slt] %key, 0:i64
    br %leaves, end, update
update:
    %at: ptr = ptradd %p, %key
    %large: i64 = mul %i, 3000000001:i64
    {}
    br end
end:
    ret"""
ADD = "%old: i64 = atomic[add] %at, %large"
RANDOM = np.random.default_rng(1)
KEYS = {
    "one": [8] * 32,
    "runs": np.sort(RANDOM.integers(0, 6, 32)).tolist(),
    "gaps": np.where(RANDOM.random(32) < 0.3, -1, np.arange(32) // 9).tolist(),
    "scattered": [0, 0, *(1000 * (n % 3) for n in range(30))],
    "part of a warp": [3, 3, 3, 4, 4],
    "apart": list(range(32)),
}


class Updates(dict):
    count = 0

    def __setitem__(self, offset, value):
        self.count += 1
        super().__setitem__(offset, value)


@pytest.mark.parametrize("keys", KEYS.values(), ids=KEYS)
@pytest.mark.parametrize("is_constant", [False, True])
def test_each_element_gets_one_update_with_its_lanes_total(keys, is_constant):
    body = SCATTER.format(ADD.replace("%large", "-5:i64") if is_constant else ADD)
    function, expected = transformed(join_same_addresses, body, LAUNCH, 32), Counter()
    for lane, key in enumerate(keys):
        if key >= 0:
            expected[key] += -5 if is_constant else lane * 3000000001
    totals = Updates(dict.fromkeys(expected, 0))
    run_warp(function, len(keys), arrays={(0,): totals, (2,): dict(enumerate(keys))})
    assert totals == expected and totals.count == len(expected)


@pytest.mark.parametrize(("array", "disjoint"), [("p", True), ("q", False)])
def test_a_lane_reads_what_another_has_added_for_it(array, disjoint):
    read = f"%same: ptr = ptradd %{array}, %key\n%seen: i64 = load[1] %same\nstore[1] %own, %seen"
    body = SCATTER.format(ADD.replace("%large", "1:i64") + "\n" + read)
    function = transformed(join_same_addresses, body, launch(disjoint=disjoint), 32)
    cells = {**dict.fromkeys(range(4), 99), 99: 0}
    run_warp(function, 4, arrays={(0,): {99: 0} if disjoint else cells, (2,): cells})
    assert [cells[lane] for lane in range(4)] == [4] * 4


@pytest.mark.parametrize(
    ("work", "specialization"),
    [
        (ADD + "\nstore[1] %own, %old", LAUNCH),
        (ADD.replace("[add]", "[xchg]"), LAUNCH),
        (ADD.replace("%at", "%own"), LAUNCH),
        (ADD, launch(small=False)),
    ],
    ids=["used", "exchange", "own element", "long arrays"],
)
def test_other_atomics_stay(work, specialization):
    check_unchanged(join_same_addresses, SCATTER.format(work), specialization, 32)
