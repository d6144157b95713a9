import pytest

from numba_ka.ir.passes.partial_groups import exclude_outside_items
from numba_ka.targets.gpu import grid, jam
from numba_ka.targets.gpu.arrange import arrange
from numba_ka.targets.gpu.nvidia.hardware import HARDWARE
from numba_ka.targets.gpu.versioning import version_and_coarsen
from tests.ir.passes.interpreter import row, run_group
from tests.ir.passes.support import find, launch, parse, transformed

LAUNCH = launch(whole_groups=False)
ALL_PAIRS = """
    %i: i64 = global_id[0]
    %is_left_out: i1 = icmp[eq] %i, 33:i64
    br %is_left_out, leave, first
first:
    br test
test:
    %j: i64 = phi first 0:i64, round %next
    %sum: i64 = phi first %i, round %more
    %goes_on: i1 = icmp[slt] %j, %n
    br %goes_on, round, end
round:
    %at: ptr = ptradd %q, {index}
    %other: i64 = load[1] %at
    %more: i64 = xor %sum, %other
    %next: i64 = add %j, 1:i64
    br test
end:
    %own: ptr = ptradd %p, %i
    %old: i64 = load[1] %own
    %new: i64 = add %old, %sum
    store[1] %own, %new
    br leave
leave:
    ret"""


def arranged(body):
    function = parse(body)
    exclude_outside_items(function, LAUNCH, False)
    return function, version_and_coarsen(function, LAUNCH, HARDWARE)


@pytest.mark.parametrize(("items", "threads"), [(127, 127), (128, 32), (255, 159), (259, 67)])
@pytest.mark.parametrize("rounds", [0, 2])
def test_each_item_runs_once(monkeypatch, items, threads, rounds):
    for module in grid, jam:
        monkeypatch.setattr(module, "FEWEST_JAMMED", 32)
    function, arrangement = arranged(ALL_PAIRS.format(index="%j"))
    assert (arrangement.items, items - 3 * arrangement.jam_spacing((items,))) == (4, threads)
    arrays = {(0,): dict.fromkeys(range(items), 1000), (2,): {0: 5, 1: 3}}
    found = run_group(function, row(threads + 2), {(1,): rounds, "ndrange": items}, arrays)[0,]
    assert found == {i: 1000 + (i ^ 6 if rounds else i) * (i != 33) for i in range(items)}


def test_a_guard_comes_before_the_division_that_it_protects(monkeypatch):
    monkeypatch.setattr(jam, "FEWEST_JAMMED", 32)
    division = "first:\n%divisor: i64 = add %i, -33:i64\n%start: i64 = srem 999:i64, %divisor\n"
    body = ALL_PAIRS.format(index="%j").replace("first:\n", division).replace("first %i", "first %start")
    function, arrangement = arranged(body)
    found = run_group(function, row(32), {(1,): 0, "ndrange": 128}, {(0,): dict.fromkeys(range(128), -1)})
    assert arrangement.jammed
    assert found[0,] == {i: -1 if i == 33 else 999 % abs(i - 33) - 1 for i in range(128)}


def test_a_threads_items_share_the_loops_load_and_test_their_guards_first():
    def jam_alone(function):
        jam.jam_loops(function, function, LAUNCH, arrange(function, 1, HARDWARE, None))

    function = transformed(jam_alone, ALL_PAIRS.format(index="%j"))
    together = ["expect"] * 4 + ["load"] * (1 + 4) + ["store"] * 4
    assert [i.op for i in find(function, "expect", "load", "store")] == [*together, "load", "load", "store"]


@pytest.mark.parametrize(
    "body",
    [
        ALL_PAIRS.format(index="%sum"),
        ALL_PAIRS.format(index="%j").replace("%j, %n", "%j, %i"),
        ALL_PAIRS.format(index="%j").replace("load[1] %own", "atomic[add] %own, 1:i64"),
        "br spin\nspin:\nbr %c, spin, end\nend:\nret",
    ],
    ids=["own loads", "own length", "atomic", "endless"],
)
def test_other_loops_keep_a_thread_for_each_item(body):
    assert arranged(body)[1].items == 1
