"""Runs the tests that ship inside the installed numba-cuda package, in place, and counts the outcomes.

    python tools/numba_cuda_suite.py [--backend cpu] [--compare] [MODULE ...]

They need `pip install filecheck cffi`. With --compare, they also run on numba-cuda's own simulator, and the
table says how many of those that pass there pass here. The exit status is 1 if that share is below 90%, or if
one of the documentation examples fails.
"""

from __future__ import annotations

import argparse
import importlib.util
import json
import os
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path

import pytest

KERNEL_MODULES = [
    f"cudapy/test_{name}"
    for name in ("sync", "sm", "localmem", "atomics", "array", "slicing", "device_func", "math", "matmul")
]
EXAMPLES = [f"doc_examples/test_{name}" for name in ("vecadd", "matmul", "reduction", "montecarlo")]
REQUIRED_SHARE = 0.9
LOG_VARIABLE = "NUMBA_CUDA_SUITE_LOG"

Outcomes = dict[str, tuple[str, str]]  # for each test, its outcome and the reason


# This file is also a plugin of the pytest processes that it starts.
@pytest.fixture(scope="class")
def initialize_from_pytest_config(request: pytest.FixtureRequest) -> None:
    """The wheel leaves out the conftest.py that defines this."""
    request.cls._dump_failed_filechecks = False


def _log(report: pytest.TestReport | pytest.CollectReport) -> None:
    crash = getattr(report.longrepr, "reprcrash", None)
    reason = (crash.message if crash else str(report.longrepr or "")).strip()
    with open(os.environ[LOG_VARIABLE], "a") as log:
        print(json.dumps([report.nodeid, report.outcome, reason]), file=log)


def pytest_runtest_logreport(report: pytest.TestReport) -> None:
    if report.when == "call" or not report.passed:
        _log(report)


def pytest_collectreport(report: pytest.CollectReport) -> None:
    if report.failed:
        _log(report)


def run(modules: list[str], backend: str | None) -> Outcomes:
    """Without a back end, on the simulator."""
    spec = importlib.util.find_spec("numba_cuda")
    if spec is None or spec.origin is None:
        sys.exit('numba-cuda is not installed: pip install "numba-ka[cuda]"')
    root = Path(spec.origin).parent / "numba" / "cuda" / "tests"
    with tempfile.TemporaryDirectory() as folder:
        log = Path(folder, "log")
        log.touch()
        environment = {
            **os.environ,
            LOG_VARIABLE: str(log),
            "NUMBA_ENABLE_CUDASIM": "0" if backend else "1",
            "PYTHONPATH": os.pathsep.join([str(Path(__file__).parent.resolve()), *sys.path[1:]]),
        }
        command = [
            *(sys.executable, "-m", "pytest", "-q", "--tb=line", "--continue-on-collection-errors"),
            *("-p", Path(__file__).stem, "-p", "no:cacheprovider", f"--rootdir={root}"),
            *("-o", "consider_namespace_packages=true", "--import-mode=importlib"),
            *([f"--ka-cuda={backend}"] if backend else []),
            *(str(root / f"{module}.py") for module in modules),
        ]
        finished = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)
        if finished.returncode not in (0, 1):
            sys.exit(f"pytest stopped with status {finished.returncode}:\n{finished.stdout}{finished.stderr}")
        outcomes: Outcomes = {}
        for test, outcome, reason in map(json.loads, log.read_text().splitlines()):
            if outcomes.get(test, ("", ""))[0] != "failed":  # one failed subtest fails its test
                outcomes[test] = outcome, reason
        return outcomes


def passes(outcomes: Outcomes, module: str) -> set[str]:
    return {test for test, (outcome, _) in outcomes.items() if outcome == "passed" and f"{module}.py" in test}


def print_table(modules: list[str], ours: Outcomes, simulated: Outcomes) -> None:
    columns = ["passed", "failed", "skipped", *(["simulator", "both"] if simulated else [])]
    print(f"{'':32}" + "".join(f"{column:>10}" for column in columns))
    total: Counter[str] = Counter()
    for module in modules:
        counts = Counter(outcome for test, (outcome, _) in ours.items() if f"{module}.py" in test)
        counts["simulator"] = len(passes(simulated, module))
        counts["both"] = len(passes(simulated, module) & passes(ours, module))
        total.update(counts)
        print(f"{module:32}" + "".join(f"{counts[column]:10}" for column in columns))
    print(f"{'total':32}" + "".join(f"{total[column]:10}" for column in columns))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("modules", nargs="*", metavar="MODULE", help="such as cudapy/test_warp_ops")
    parser.add_argument("--backend", default="cpu")
    parser.add_argument("--compare", action="store_true", help="also run on numba-cuda's simulator")
    options = parser.parse_args()
    modules = options.modules or [*KERNEL_MODULES, *EXAMPLES]
    ours = run(modules, options.backend)
    simulated = run(modules, None) if options.compare else {}
    failures = {test: reason for test, (outcome, reason) in ours.items() if outcome == "failed"}
    for test, reason in failures.items():
        print(f"FAILED {test}: {' '.join(reason.split())[:240]}")
    print_table(modules, ours, simulated)
    wanted = set().union(*(passes(simulated, module) for module in modules))
    met = {test for test in wanted if ours.get(test, ("", ""))[0] == "passed"}
    has_failed_example = any(f"{example}.py" in test for example in EXAMPLES for test in failures)
    return int(has_failed_example or len(met) < REQUIRED_SHARE * len(wanted))


if __name__ == "__main__":
    sys.exit(main())
