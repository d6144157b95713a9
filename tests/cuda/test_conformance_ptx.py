"""The kernels of the conformance suite compile to PTX that assembles. This needs no GPU.

It takes the first case of each test, unless $KA_TEST_CASES asks for more.
"""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]


@pytest.mark.slow
def test_conformance_kernels_assemble():
    pytest.importorskip("numba_cuda")
    command = [sys.executable, "-m", "pytest", "-q", "--tb=short", "-p", "no:cacheprovider"]
    # Most of the suite's own asserts fail here, and under $CI pytest would take minutes to explain each.
    command += ["--assert=plain", "-p", "tests.cuda.shadow", "tests/conformance"]
    command += [
        "-k",
        "not (test_linalg or test_functions or test_random_programs)",
    ]  # long, and all arithmetic
    variables = {"KA_TEST_CASES": "1"} | os.environ | {"KA_TEST_BACKENDS": "cuda"}
    run = subprocess.run(command, cwd=ROOT, env=variables, capture_output=True, text=True, timeout=900)
    assert run.returncode == 0, run.stdout + run.stderr
    assert int(re.search(r"(\d+) kernels were compiled", run.stdout)[1]) > 100
