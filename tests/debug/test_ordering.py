"""Random schedules of accesses, judged by an oracle that forgets nothing.

One kernel plays any script, so thousands of them cost two compiles.
"""

import itertools
import random
from collections import defaultdict

import numpy as np
import pytest

import numba_ka as ka

GROUPS, PHASES, STEPS, GROUP = 3, 2, 4, 96
ACTORS = (0, 1, 2, 40, 41, 95)
READ, WRITE, LOAD, ADD, FENCE, TAKE_TICKET, RAISE_FLAG, TEST_FLAG = range(1, 9)
CONFLICTS = {(READ, WRITE), (WRITE, WRITE), (READ, ADD), (WRITE, LOAD), (WRITE, ADD)}


@ka.kernel(groupsize=GROUP)
def play(script: ka.Const, meets: ka.Const, data, flags, sink, publishes: ka.Static):
    group, local = ka.index(ka.Group), ka.index(ka.Local)
    total = 0
    for phase in range(PHASES):
        for step in range(STEPS):
            action, place = script[group, phase, step, local]
            if action == READ:
                total += data[place]
            elif action == WRITE:
                data[place] = 1
            elif action == LOAD:
                ka.atomic.load(data, place)
            elif action == ADD:
                ka.atomic.add(data, place, 1)
            elif publishes and action == FENCE:
                ka.fence()
            elif publishes and action == TAKE_TICKET:
                total += ka.atomic.add(flags, place, 1)
            elif publishes and action == RAISE_FLAG:
                ka.atomic.store(flags, place, 1)
            elif publishes and action == TEST_FLAG:
                total += ka.atomic.load(flags, place)
            if meets[group, phase, step]:
                ka.subgroup.synchronize()
        ka.synchronize()
    sink[ka.index()] = total


def racing_pairs(script, meets, order):
    """Each item carries the set of all accesses that happen before it."""
    pairs, accesses, published = set(), [], defaultdict(set)
    for group in order:
        known, released = ({local: set() for local in ACTORS} for _ in range(2))

        def meet(locals_, known=known, released=released):
            for sets in (known, released):
                union = set().union(*(sets[local] for local in locals_))
                sets.update({local: set(union) for local in locals_})

        for phase, step in itertools.product(range(PHASES), range(STEPS)):
            for local in ACTORS:
                action, place = script[group, phase, step, local]
                if READ <= action <= ADD:
                    for number, (other, kind, where) in enumerate(accesses):
                        conflicts = (kind, action) in CONFLICTS or (action, kind) in CONFLICTS
                        if where == place and conflicts and number not in known[local]:
                            pairs.add((place, frozenset([other, group * GROUP + local])))
                    known[local].add(len(accesses))
                    accesses.append((group * GROUP + local, action, place))
                if action == FENCE:
                    released[local] = set(known[local])
                if action in (TAKE_TICKET, TEST_FLAG):
                    known[local] |= published[place]
                if action == RAISE_FLAG:
                    published[place] = set()
                if action in (TAKE_TICKET, RAISE_FLAG):
                    published[place] |= released[local]
            if meets[group, phase, step]:
                for _, lanes in itertools.groupby(ACTORS, lambda local: local // 32):
                    meet(list(lanes))
            if step == STEPS - 1:
                meet(ACTORS)
    return pairs


def grow_scripts(rng, publishes):
    """Adds one action at a time, and takes back each that races, so that long clean histories build up."""
    script = np.zeros((GROUPS, PHASES, STEPS, GROUP, 2), np.int64)
    meets = np.array([rng.random() < 0.4 for _ in range(GROUPS * PHASES * STEPS)]).reshape(script.shape[:3])
    orders = [range(GROUPS)]
    if publishes:
        orders.append(range(GROUPS)[::-1])
        # One atomic on the flags in each phase, so that their order within a group is fixed.
        for group, phase in itertools.product(range(GROUPS), range(PHASES)):
            local, step = rng.choice(ACTORS), rng.randrange(1, STEPS)
            action = rng.choice([TAKE_TICKET] * 4 + [RAISE_FLAG, TEST_FLAG])
            script[group, phase, step, local] = action, rng.random() < 0.2
            for fencer in (local, rng.choice(ACTORS)):
                script[group, phase, rng.randrange(step), fencer] = FENCE, 0
    favourite = rng.choice([READ, LOAD, ADD])
    groups = rng.choice([GROUPS, GROUPS, 1])
    for _ in range(25):
        at = rng.randrange(groups), rng.randrange(PHASES), rng.randrange(STEPS), rng.choice(ACTORS)
        if not script[at][0]:
            script[at] = rng.choice([favourite] * 3 + [READ, WRITE, WRITE, LOAD, ADD]), rng.random() < 0.2
            forward = racing_pairs(script, meets, orders[0])
            pairs = forward or racing_pairs(script, meets, orders[-1])
            yield script, meets, pairs
            if pairs:
                script[at] = 0


@pytest.mark.parametrize("publishes", [False, True])
def test_a_race_is_reported_exactly_if_there_is_one(publishes):
    verdicts = []
    for seed in range(50):
        for script, meets, pairs in grow_scripts(random.Random(seed), publishes):
            arrays = np.zeros(2, np.int64), np.zeros(2, np.int64), np.zeros(GROUPS * GROUP, np.int64)
            try:
                play(script, meets, *arrays, publishes, ndrange=GROUPS * GROUP, backend="debug")
            except ka.RaceError as error:
                items = frozenset(access.item[0] for access in error.accesses)
                assert (error.index[0], items) in pairs, f"seed {seed}"
            else:
                assert not pairs, f"seed {seed}"
            verdicts.append(bool(pairs))
    assert 0.2 < np.mean(verdicts) < 0.8


@ka.kernel(groupsize=4)
def relay(stages, ready, early):
    """Each group takes a turn, and adds to what the previous one published, and to what the first did."""
    if ka.index(ka.Local) == 0:
        turn = ka.atomic.add(early, 0, 1)
        stages[turn] = 1
        if turn > 0 and ka.atomic.load(ready, turn - 1):
            stages[turn] = stages[turn - 1] + stages[0]
        ka.fence()
        ka.atomic.store(ready, turn, 1)


def test_publishing_is_transitive_and_the_second_pass_leaves_no_trace():
    stages, ready, turns = np.zeros(3000, np.int64), np.zeros(3000, np.int32), np.zeros(1, np.int32)
    relay(stages, ready, turns, ndrange=4 * 3000, backend="debug")
    assert stages.tolist() == list(range(1, 3001))
    assert turns[0] == 3000


def test_the_results_and_prints_are_those_of_the_first_pass(capsys):
    @ka.kernel(groupsize=1)
    def tickets(counter, out):
        ka.fence()
        out[ka.index()] = ka.atomic.add(counter, 0, 1)
        print(ka.index())

    out = np.zeros(3, np.int32)
    tickets(np.zeros(1, np.int32), out, ndrange=3, backend="debug")
    assert out.tolist() == [0, 1, 2]
    assert capsys.readouterr().out == "0\n1\n2\n"


@pytest.mark.parametrize("waiter", [0, 1])
def test_a_group_that_waits_for_another_is_reported(monkeypatch, waiter):
    monkeypatch.setattr("numba_ka.targets.debug.shadow.POLL_LIMIT", 1000)
    with pytest.raises(ka.KernelError, match=r"seems to wait .* `flag\[0\]`") as caught:
        wait(np.zeros(1, np.int32), waiter, ndrange=2, backend="debug")
    assert caught.value.group == (waiter,)


@ka.kernel(groupsize=1)
def wait(flag, waiter):
    if ka.index() == waiter:
        while ka.atomic.load(flag, 0) == 0:
            pass
    else:
        ka.fence()
        ka.atomic.store(flag, 0, 1)
