"""The evaluator refuses illegal programs, and the generator makes legal ones that do real work."""

import collections

import numpy as np
import pytest

from .evaluate import IllegalProgram, Launch
from .generate import PROFILES, generate
from .render import render
from .tree import (
    Allocate,
    Assign,
    Atomic,
    Barrier,
    Collective,
    Function,
    Geometry,
    If,
    Jump,
    Load,
    Program,
    Store,
    While,
    op,
)

TILE = Allocate("s", "shared", 4, "int64")
ILLEGAL = [
    ("race", [TILE, Store("s", 0, "l")]),
    ("race", [TILE, Store("s", "l", 1), Barrier(), Store("s", "l", Load("s", op("^", "l", 1)))]),
    ("race", [If(op("==", "l", 0), [Store("out", 0, 1)])]),
    ("race", [Atomic("add", "out", 0, 1), Atomic("max", "out", 0, 1)]),
    ("uninitialised", [TILE, Store("s", "l", 1), Barrier(), Store("out", "i", Load("s", 3))]),
    ("different barriers", [If(op("<", "l", 2), [Barrier()], [Barrier()])]),
    ("out of bounds", [Store("out", op("+", "i", 1), 0)]),
    ("inexact", [Assign("a", op("*", "i", 2**30))]),
    ("endless", [While(1, [])]),
    ("broadcast", [Assign("a", Collective("broadcast", "i", 3))]),
]


def run_six_items(body):
    geometry = Geometry((range(6),), (4,), full_groups=False)
    program = Program(geometry, [], Function("kernel", ("out",), body), {"out": np.zeros(6, int)}, ())
    return Launch(program).results["out"].tolist()


@pytest.mark.parametrize(("fault", "body"), ILLEGAL)
def test_evaluator_refuses_an_illegal_program(fault, body):
    with pytest.raises(IllegalProgram, match=fault):
        run_six_items(body)


def test_evaluator_leaves_out_returned_and_absent_items():
    leave = If(op("==", "l", 0), [Jump("return")])
    scan = [Assign("a", Collective("scan plus", "i")), Store("out", "i", "a")]
    assert run_six_items([leave, *scan]) == [0, 1, 3, 6, 0, 5]


@pytest.mark.parametrize("profile", PROFILES)
def test_generated_kernels_are_legal_and_do_real_work(profile):
    kinds = collections.Counter()
    for seed in range(8):
        program = generate(seed, profile)
        assert render(program) == render(generate(seed, profile))
        launch, items = Launch(program), program.geometry.items
        assert launch.executed["Barrier"] >= 2 * items
        assert len(np.unique(launch.results["out"])) > items / 2
        kinds += launch.executed
    assert {"For", "While", "If", "Atomic", "Collective", "break", "continue", "return"} <= set(kinds)
