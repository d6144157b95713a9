"""The benchmarks reject wrong results, and their verdicts follow from the times."""

import os
from concurrent.futures import BrokenExecutor
from contextlib import closing

import numpy as np
import pytest

from benchmarks import kernels
from benchmarks.c_dialects import cuda_c
from benchmarks.contestants.cuda import compile_cubin
from benchmarks.contestants.entry import Entry
from benchmarks.markdown import Grid, Ratio, Target, footnotes
from benchmarks.results import Outcome, Results
from benchmarks.suites.heats import TURNS, Heats
from numba_ka.targets.cpu.pool import thread_count

FASTER_PEER = Ratio("peer / ours", ("one", "two"), "ka", ["a", "b"])


def results(**times_by_row):
    return Results(
        Outcome(row, contestant, "ok", seconds)
        if seconds
        else Outcome(row, contestant, "missing", note="get it")
        for row, times in times_by_row.items()
        for contestant, seconds in zip(("ka", "one", "two"), times, strict=True)
    )


@pytest.mark.parametrize("name", kernels.ALL)
def test_check_takes_the_expected_result_and_no_other(name):
    problem = kernels.load(name).problem("tiny")
    for output, array in problem.outputs(problem.host_args()):
        with pytest.raises(AssertionError):
            output.check(array)
        array[output.where] = output.expected
        output.check(array)
        array[output.where] = output.expected * 1.001 if array.dtype.kind == "f" else output.expected + 1
        with pytest.raises(AssertionError, match="values are wrong"):
            output.check(array)


def test_check_notices_a_write_outside_the_ndrange():
    problem = kernels.load("stencil_2d").problem("tiny")
    output, _ = next(problem.outputs(problem.args))
    array = np.zeros(output.shape, output.dtype)
    array[output.where] = output.expected
    with pytest.raises(AssertionError, match="unwritten"):
        output.check(array)


@pytest.mark.parametrize(
    ("bound", "verdict"),
    [
        ({"at_least": 1.9, "mean": True}, ["2.00", "met"]),
        ({"at_least": 2.1, "mean": True}, ["2.00", "**missed**"]),
        ({"at_least": 0.5}, ["0.50 (b)", "met"]),
        ({"at_least": 0.9}, ["0.50 (b)", "**missed**: b"]),
        ({"at_most": 1.05}, ["8.00 (a)", "**missed**: a"]),
    ],
)
def test_verdict_uses_the_faster_peer(bound, verdict):
    assert Target(FASTER_PEER, **bound).cells(results(a=(1, 8, 9), b=(4, 3, 2)))[2:] == verdict


def test_a_missing_peer_shows_and_meets_no_target():
    partial = results(a=(1, 8, 9), b=(1, 8, None))
    assert Target(FASTER_PEER, at_least=1.0).cells(partial)[-1] == "only 1 of 2 measured"
    assert "missing" in Grid(["a", "b"], {"ka": "ours", "two": "two"}, []).render(partial)
    assert "`two` missing: get it" in footnotes(partial)


def enter_made_up(row, contestant):
    """Each launch says how long it took."""

    def check():
        if (row, contestant) == ("a", "crashes"):
            os._exit(1)
        assert contestant != "wrong"

    variants = {"slow": lambda: 9.0, "fast": lambda: 2.0, "fair": lambda: 3.0}
    return Entry(variants, lambda: None, check, f"{thread_count()} threads", timer=lambda launch: launch())


def test_heats_give_each_contestant_all_threads_and_outlive_a_failure():
    with closing(Heats(seconds=0)) as heats:
        first, second = (heats.run(enter_made_up, row, ["crashes", "wrong", "right"]) for row in "ab")
    assert isinstance(first["crashes"].error, BrokenExecutor) and isinstance(
        first["wrong"].error, AssertionError
    )
    for laps in (first["right"], second["crashes"]):
        assert laps.seconds == {"fast": [2.0] * 2 * TURNS, "fair": [3.0] * 2 * TURNS}
        assert laps.device == f"{thread_count()} threads"


@pytest.mark.parametrize("name", kernels.CORE)
def test_cuda_c_peer_compiles(name):
    pytest.importorskip("numba_cuda")
    for source in cuda_c(kernels.load(name)).values():
        assert name.encode() in compile_cubin(source, "sm_90")
