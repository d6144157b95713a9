"""The benchmarks reject wrong results, and their verdicts follow from the times."""

import numpy as np
import pytest

from benchmarks import kernels
from benchmarks.c_dialects import cuda_c
from benchmarks.contestants.cuda import compile_cubin
from benchmarks.markdown import Grid, Ratio, Target, footnotes
from benchmarks.results import Outcome, Results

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


@pytest.mark.parametrize("name", kernels.CORE)
def test_cuda_c_peer_compiles(name):
    pytest.importorskip("numba_cuda")
    for source in cuda_c(kernels.load(name)).values():
        assert name.encode() in compile_cubin(source, "sm_90")
