from collections import Counter

import pytest

from numba_ka.targets.gpu.nvidia.spread_rows import spread_rows
from tests.ir.passes.support import check_unchanged, launch, transformed
from tests.ir.passes.warps import run_warp

APART = launch(disjoint=True)


def deposit(width, after=""):
    """`for k in range(width): atomic.add(p, q[i] + k, 100 * i + k)`"""
    adds = "".join(
        f"""
        %at{k}: ptr = ptradd %row, {8 * k}:i64
        %value{k}: i64 = add %base, {k}:i64
        %old{k}: i64 = atomic[add] %at{k}, %value{k}"""
        for k in range(width)
    )
    return f"""
        %i: i64 = global_id[0]
        %own: ptr = ptradd %q, %i
        %key: i64 = load[1] %own
        %row: ptr = ptradd %p, %key
        %base: i64 = mul %i, 3000000100:i64{adds}
        {after}
        ret"""


class Updates(dict):
    def __init__(self, offsets):
        super().__init__(dict.fromkeys(offsets, 0))
        self.order = []

    def __setitem__(self, offset, value):
        self.order.append(offset)
        super().__setitem__(offset, value)


@pytest.mark.parametrize("width", [2, 3, 8, 11])
@pytest.mark.parametrize(("lanes", "step", "spreads"), [(32, 1000, True), (32, 8, False), (20, 1000, False)])
def test_each_update_is_made_once_and_a_lane_serves_several_rows(width, lanes, step, spreads):
    keys, expected = [step * (lane * 5 % 32) if step > 8 else step * lane for lane in range(lanes)], Counter()
    for lane, key in enumerate(keys):
        expected.update({key + 8 * k: 3000000100 * lane + k for k in range(width)})
    function, totals = transformed(spread_rows, deposit(width), APART, 32, (), True), Updates(expected)
    run_warp(function, lanes, arrays={(0,): totals, (2,): dict(enumerate(keys))})
    assert totals == expected and len(totals.order) == lanes * width
    assert (totals.order[1] != totals.order[0] + 8) == spreads


@pytest.mark.parametrize(
    ("body", "specialization", "threads"),
    [
        (deposit(1), APART, 32),
        (deposit(3), launch(disjoint=False), 32),
        (deposit(3), launch(disjoint=True, small=False), 32),
        (deposit(3), APART, 16),
        (deposit(3, "store[1] %own, %old2"), APART, 32),
        (deposit(3, "fence"), APART, 32),
    ],
)
def test_updates_that_could_be_seen_or_gain_nothing_stay(body, specialization, threads):
    check_unchanged(spread_rows, body, specialization, threads, (), True)
