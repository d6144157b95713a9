"""The generator's drafts are mostly legal, and between them they run every kind of construct."""

import collections
import contextlib
import re

import numpy as np
import pytest

from .arrays import guarded, sample
from .evaluator import IllegalProgram, Launch
from .generator import draft
from .generator.expressions import DTYPES

SEEDS = range(80)


@pytest.fixture(scope="module")
def launches():
    legal = {}
    for program in map(draft, SEEDS):
        with contextlib.suppress(IllegalProgram):
            legal[program] = Launch(program)
    return legal


def test_a_seed_gives_one_program():
    assert all(draft(seed) == draft(seed) for seed in range(10))


def test_most_drafts_are_legal(launches):
    assert len(launches) > 0.85 * len(SEEDS)


def test_kernels_cover_the_language(launches):
    text = "\n".join(program.script("cpu") for program in launches)
    assert set(re.findall(r"sample\('(\w+)'", text)) == set(DTYPES)
    assert {len(program.geometry.ndrange) for program in launches} == {1, 2, 3}
    words = "ka.private ka.shared ka.atomic alias0 view0 helper0 while break continue [::-1] .T"
    assert [word for word in words.split() if word not in text] == []
    buffers = [buffer for program in launches for buffer in program.instantiate()[0].values()]
    assert any(np.isnan(buffer).any() for buffer in buffers)
    executed = sum((launch.executed for launch in launches.values()), collections.Counter())
    assert {"group.synchronize", "group.max", "subgroup.ballot"} <= set(executed)


def test_nests_of_barriers_do_real_work():
    launches = [Launch(draft(seed)) for seed in range(4, 80, 10)]
    assert sum(launch.executed["group.synchronize"] / launch.geometry.items for launch in launches) > 80


@pytest.mark.parametrize("side", ["start", "end"])
def test_a_guarded_array_keeps_its_values(side):
    values = sample("int16", 3001, seed=1, wild=0.5)
    assert guarded(values, side).tolist() == values.tolist()


def test_every_collective_and_atomic_is_drawn():
    called = {name for seed in range(600) for name in re.findall(r"ka\.(\w+\.\w+)\(", draft(seed).source)}
    shared = "sum min max any all reduce scan"
    names = {
        "group": f"{shared} broadcast",
        "subgroup": f"{shared} ballot shuffle shuffle_up shuffle_down shuffle_xor synchronize",
        "atomic": "add sub min max and_ or_ xor exch cas load store",
    }
    assert {f"{module}.{name}" for module, text in names.items() for name in text.split()} <= called
