"""Races that do not end the run: the summary and the waivers."""

import random
from collections import namedtuple
from functools import partial
from pathlib import Path

import numpy as np
import pytest

import numba_ka as ka
from tests.debug import test_ordering as ordering


def findings_of(launch, **options):
    try:
        with ka.checking(keep_going=True, **options) as summary:
            launch()
    except (ka.RaceError, ka.UninitializedError) as error:
        assert error.findings == summary.findings != []
    else:
        assert not summary.findings
    return summary.findings


def line_of(mark):
    lines = Path(__file__).read_text().splitlines()
    return next(number for number, line in enumerate(lines, 1) if line.endswith(f"# {mark}"))


def lines_of(finding):
    return {line for _, line, _ in finding.lines}


@ka.function
def raise_flag(flags):
    flags[1] = 1  # in helper


@ka.kernel(groupsize=32)
def racy(flags, last, count, out):
    i = ka.index()
    flags[0] = 1  # same value
    last[0] = i  # other values
    out[i] = count[0] * 0 + i  # plain read
    ka.atomic.add(count, 0, 1)  # atomic
    raise_flag(flags)  # call


SAME, OTHER, READ, ATOMIC, HELPER, CALL = (
    line_of(mark) for mark in ("same value", "other values", "plain read", "atomic", "in helper", "call")
)


def launch_racy():
    arrays = np.zeros(2), np.zeros(1), np.zeros(1, np.int32), np.zeros(100)
    racy(*arrays, ndrange=100)
    return arrays


def test_one_entry_for_each_pair_of_lines():
    results = []
    findings = findings_of(lambda: results.extend([launch_racy(), launch_racy()]))
    by_lines = {frozenset(lines_of(finding)): finding for finding in findings}
    assert len(findings) == 4
    for lines, array, same_value in (SAME, "flags", True), (OTHER, "last", False), (HELPER, "flags", True):
        finding = by_lines[frozenset([lines])]
        assert finding[2:6] == ((array,), 2 * 99, 2, same_value)  # all but the first store race
    assert "atomically updates `count[0]`" in by_lines[frozenset([READ, ATOMIC])].example
    flags, _, count, out = results[1]
    assert (flags.tolist(), count[0], out.tolist()) == ([1, 1], 100, list(range(100)))


@pytest.mark.parametrize(
    ("waive", "left"),
    [
        ("same-value", {OTHER, READ, ATOMIC}),
        ("flags, count", {OTHER}),
        (["last", f"test_keep_going.py:{READ}"], {SAME, HELPER}),
        (f"debug/test_keep_going.py:{SAME}-{ATOMIC}", {HELPER}),
        ([f"{__file__}:{CALL}", "last", "count"], {SAME}),
        ([f"keep_going.py:{SAME}-{CALL}", "flag"], {SAME, OTHER, READ, ATOMIC, HELPER}),
    ],
)
def test_a_waiver_passes_over_its_own_races_only(waive, left):
    assert set().union(*map(lines_of, findings_of(launch_racy, waive=waive))) == left
    with pytest.raises(ka.RaceError) as caught, ka.checking(waive=waive):
        launch_racy()
    assert {access.location[-1].line for access in caught.value.accesses} <= left


def test_waivers_add_up_and_the_default_stays_strict(monkeypatch):
    with ka.checking(waive="same-value"), ka.checking(waive="last,count") as summary:
        launch_racy()
    assert summary.launches == 1
    assert summary.waived >= 3 * 99
    with ka.use("debug"):
        with pytest.raises(ka.RaceError, match=r"data race on `flags\[0\]`"):
            launch_racy()
        monkeypatch.setenv("KA_WAIVE", "flags,last,count")
        assert launch_racy()[2] == 100


@pytest.mark.parametrize("waive", ["same value", "kernels.py", "a.py:0", "a.py:9-3", "1x", 3, [None]])
def test_a_bad_waiver_is_refused(waive):
    with pytest.raises(ka.LaunchError, match="same-value"), ka.checking(waive=waive):
        pass


@pytest.mark.parametrize(("name", "value"), [("KA_WAIVE", "a b"), ("KA_KEEP_GOING", "yes")])
def test_a_bad_variable_is_refused(monkeypatch, name, value):
    monkeypatch.setenv(name, value)
    with pytest.raises(ka.LaunchError, match=name), ka.use("debug"):
        launch_racy()


Pair = namedtuple("Pair", "values target")


@ka.kernel
def store_all(pair):
    for value in pair.values[ka.index()]:
        pair.target[0] = value


@pytest.mark.parametrize(
    ("dtype", "first", "second"),
    [
        (bool, True, False),
        (np.float16, 1, 2),
        (np.float64, 0.0, -0.0),
        (np.complex128, 1 + 2j, -1 - 2j),
        (np.complex64, 1 + 2j, 2 + 1j),
        (np.dtype("i1,f8"), (1, 2), (1, 3)),
    ],
)
def test_same_value_means_the_same_bits(dtype, first, second):
    def launch(*rows, waive="same-value"):
        with ka.checking(waive=waive):
            store_all(Pair(np.array(list(rows), dtype), np.zeros(1, dtype)), ndrange=len(rows))

    launch(*[[first, first]] * 40)
    for rows in ([first, first], [first, second]), ([second, first], [first, first]):
        with pytest.raises(ka.RaceError):
            launch(*rows)
        launch(*rows, waive="pair")
        launch(*rows, waive="pair.target")


@ka.kernel(groupsize=8)
def reverse(x, out, stored):
    i = ka.index(ka.Local)
    tile, mine = ka.shared(8, x.dtype), ka.private(2, x.dtype)
    out[ka.index(), 0] = tile[7 - i]  # early read
    if i < stored:
        tile[i] = x[i]  # late write
    out[ka.index(), 1] = mine[i % 2]  # private read


def test_uninitialised_reads_are_listed_unless_a_race_explains_them():
    def launch(stored):
        return lambda: reverse(np.ones(8), np.zeros((16, 2)), stored, ndrange=16)

    early, late, private = (line_of(mark) for mark in ("early read", "late write", "private read"))
    race, unwritten = findings_of(launch(8))
    assert (race.fault, lines_of(race), race.count) == ("race", {early, late}, 16)
    assert (unwritten.fault, lines_of(unwritten), unwritten.count) == ("uninitialized", {private}, 16)
    assert [lines_of(finding) for finding in findings_of(launch(0))] == [{early}, {private}]
    assert [lines_of(finding) for finding in findings_of(launch(8), waive="tile")] == [{early}, {private}]
    with pytest.raises(ka.UninitializedError, match="tile"), ka.checking(waive="tile"):
        launch(8)()


def test_another_error_still_ends_the_run_and_carries_the_summary():
    with pytest.raises(ka.BoundsError) as caught, ka.checking(keep_going=True):
        racy(np.zeros(2), np.zeros(1), np.zeros(1, np.int32), np.zeros(40), ndrange=100)
    assert f"Race at test_keep_going.py:{SAME}, on `flags`" in caught.value.__notes__[0]


@pytest.mark.slow
@pytest.mark.parametrize("publishes", [False, True])
def test_going_on_finds_a_race_exactly_if_there_is_one(publishes):
    for seed in range(20):
        for script, meets, pairs in ordering.grow_scripts(random.Random(seed), publishes):
            arrays = script, meets, np.zeros(2, np.int64), np.zeros(2, np.int64), np.zeros(288, np.int64)
            findings = findings_of(partial(ordering.play, *arrays, publishes, ndrange=288))
            assert bool(findings) == bool(pairs), f"seed {seed}"


@ka.kernel(groupsize=40)
def perform(script: ka.Const, data, sink):
    for phase in range(3):
        for step in range(2):
            action, value = script[phase, step, ka.index()]
            if action == 1:
                sink[ka.index()] = data[0]  # first action
            if action == 2:
                sink[ka.index()] = data[0] + 1
            if action == 3:
                data[0] = value
            if action == 4:
                data[0] = -value
        ka.synchronize()


def test_every_pair_of_lines_is_found():
    """No access hides that of another line, or a store of another value."""
    first, rng = line_of("first action"), np.random.default_rng(0)
    for _ in range(150):
        script = np.zeros((3, 2, 80, 2), np.int64)
        for _ in range(rng.integers(2, 9)):
            place = (
                rng.integers(3),
                rng.integers(2),
                rng.choice([0, 1, 2, 35, 41], p=[0.4, 0.2, 0.2, 0.1, 0.1]),
            )
            script[place] = rng.integers(1, 5), rng.random() < 0.2
        accesses = [(place, *script[place]) for place in zip(*script[..., 0].nonzero(), strict=True)]
        races = {
            (frozenset([a, b]), min(a, b) > 2 and (v if a == 3 else -v) == (w if b == 3 else -w))
            for (p, _, i), a, v in accesses
            for (q, _, j), b, w in accesses
            if i != j and max(a, b) > 2 and (p == q or i // 40 != j // 40)
        }
        for waive in (), "same-value":
            launch = partial(perform, script, np.zeros(1, np.int64), np.zeros(80), ndrange=80)
            findings = findings_of(launch, waive=waive)
            found = {frozenset((line - first) // 2 + 1 for line in lines_of(f)) for f in findings}
            wanted = {pair for pair, is_same in races if not (waive and is_same)}
            # Once an element has races between different values, its other stores may count as different too.
            assert wanted <= found <= {pair for pair, _ in races if wanted}, accesses
