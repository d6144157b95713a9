"""The first launch of the tiled matmul in a new process, beside a `parallel=True` njit matmul."""

import os
import subprocess
import sys
import tempfile

import pytest

ROUNDS = 3


def first_call(contestant, cache):
    command = [sys.executable, "-m", "benchmarks.suites.first_call", contestant]
    environment = {**os.environ, "KA_CACHE_DIR": str(cache)}
    return float(subprocess.run(command, env=environment, stdout=subprocess.PIPE, check=True).stdout)


@pytest.mark.parametrize("contestant", ["njit", "ka-cold", "ka-warm"])
@pytest.mark.parametrize("row", ["matmul"])
def test_first_call(stopwatch, tmp_path, row, contestant):
    if contestant == "ka-warm":
        first_call("ka", tmp_path)
        stopwatch.repeat(lambda: first_call("ka", tmp_path), ROUNDS)
    else:
        name = contestant.removesuffix("-cold")
        stopwatch.repeat(lambda: first_call(name, tempfile.mkdtemp(dir=tmp_path)), ROUNDS)
