"""Runs the tests that ship inside the installed numba-cuda package through --ka-cuda, and sorts the failures.

    python tools/numba_cuda_suite.py [--backend cpu] [--results FILE] [MODULE ...]

They need `pip install filecheck cffi`. Each failure must fall under a row of docs/from-cuda.md, as
numba_cuda_exclusions.py says; the exit status is 1 if one does not. With --results, the outcomes are kept
in a file, in which a later run replaces those of its own modules. With --report, nothing runs.
"""

from __future__ import annotations

import argparse
import importlib.util
import json
import os
import shutil
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path

import pytest
from numba_cuda_exclusions import exclusion_of

KERNEL_FOLDERS = ("cudapy", "doc_examples", "nrt")
# The other modules of cudadrv test NVIDIA's driver, compiler and linker themselves.
HOST_MODULES = [
    f"cudadrv/test_{name}"
    for name in (
        *("array_attr", "cuda_array_slicing", "cuda_devicerecord", "cuda_ndarray", "detect", "events"),
        *("host_alloc", "managed_alloc", "pinned", "profiler", "select_device", "streams"),
    )
]
PACKAGE = "numba_cuda_tests"
LOG_VARIABLE, BACKEND_VARIABLE = "NUMBA_CUDA_SUITE_LOG", "NUMBA_CUDA_SUITE_BACKEND"
# Some tests start a Python of their own.
SITECUSTOMIZE = f"""
import os
if "{BACKEND_VARIABLE}" in os.environ:
    from numba_ka.cuda_compat.switch import serving
    switch = serving(os.environ["{BACKEND_VARIABLE}"])
    switch.__enter__()
"""

Outcomes = dict[str, list[str]]  # for each test, its outcome and then the reason for each failure


# This file is also a plugin of the pytest processes that it starts.
@pytest.fixture(scope="class")
def initialize_from_pytest_config(request: pytest.FixtureRequest) -> None:
    """The wheel leaves out the conftest.py that defines this."""
    request.cls._dump_failed_filechecks = False


def pytest_sessionstart(session: pytest.Session) -> None:
    os.environ[BACKEND_VARIABLE] = session.config.getoption("ka_cuda")


def _log(report: pytest.TestReport | pytest.CollectReport) -> None:
    crash = getattr(report.longrepr, "reprcrash", None)
    reason = " ".join((crash.message if crash else str(report.longrepr or "")).split())
    with open(os.environ[LOG_VARIABLE], "a") as log:
        print(json.dumps([report.nodeid, report.outcome, reason]), file=log)


def pytest_runtest_logreport(report: pytest.TestReport) -> None:
    if report.when == "call" or not report.passed:
        _log(report)


def pytest_collectreport(report: pytest.CollectReport) -> None:
    if report.failed:
        _log(report)


def installed_tests() -> Path:
    spec = importlib.util.find_spec("numba_cuda")
    if spec is None or spec.origin is None:
        sys.exit('numba-cuda is not installed: pip install "numba-ka[cuda]"')
    return Path(spec.origin).parent / "numba" / "cuda" / "tests"


def all_modules() -> list[str]:
    paths = (path for name in KERNEL_FOLDERS for path in sorted((installed_tests() / name).glob("test_*.py")))
    return [*(f"{path.parent.name}/{path.stem}" for path in paths), *HOST_MODULES]


def copy_tests(folder: Path) -> Path:
    """Under another name, since numba-ka takes all in the package `numba` for Numba's own code."""
    root = shutil.copytree(installed_tests(), folder / PACKAGE, ignore=shutil.ignore_patterns("__pycache__"))
    for path in root.rglob("*.py"):
        path.write_text(path.read_text().replace("numba.cuda.tests", PACKAGE))
    (folder / "sitecustomize.py").write_text(SITECUSTOMIZE)
    return root


def run(modules: list[str], backend: str) -> Outcomes:
    with tempfile.TemporaryDirectory() as folder:
        root, log = copy_tests(Path(folder)), Path(folder, "log")
        log.touch()
        environment = {
            **os.environ,
            LOG_VARIABLE: str(log),
            "KA_CACHE_DIR": str(Path(folder, "cache")),
            "NUMBA_ENABLE_CUDASIM": "0",
            "PYTHONPATH": os.pathsep.join([folder, *(os.path.abspath(entry) for entry in sys.path)]),
        }
        command = [
            *(sys.executable, "-m", "pytest", "-q", "--tb=line", "--continue-on-collection-errors"),
            *(
                "-p",
                Path(__file__).stem,
                "-p",
                "no:cacheprovider",
                f"--rootdir={root}",
                f"--ka-cuda={backend}",
            ),
            *(str(root / f"{module}.py") for module in modules),
        ]
        finished = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)
        if finished.returncode not in (0, 1, 5):
            sys.exit(f"pytest stopped with status {finished.returncode}:\n{finished.stdout}{finished.stderr}")
        outcomes: Outcomes = {}
        for test, outcome, reason in map(json.loads, log.read_text().splitlines()):
            entry = outcomes.setdefault(test, [outcome])
            if outcome == "failed":  # one failed subtest fails its test
                entry[:] = [outcome, *dict.fromkeys([*entry[1:], reason])]
            elif entry[0] == "skipped":
                entry[0] = outcome
        return outcomes


def module_of(test: str) -> str:
    return test.partition(".py")[0]


def report(outcomes: Outcomes) -> int:
    """Prints the counts, and says how many failures no exclusion covers."""
    excluded: Counter[str] = Counter()
    unexplained = 0
    for test, (outcome, *reasons) in outcomes.items():
        rows = [exclusion_of(test, reason) for reason in reasons]
        if None in rows:
            unexplained += 1
            print(f"UNEXPLAINED {test}: {reasons[rows.index(None)][:300]}")
        elif outcome == "failed":
            excluded[str(rows[0])] += 1
    for row, count in excluded.most_common():
        print(f"{count:6} {row}")
    counts = Counter(outcome for outcome, *_ in outcomes.values())
    modules = set(map(module_of, outcomes))
    print(
        f"{len(modules)} modules: {counts['passed']} passed, {counts['skipped']} skipped, "
        f"{excluded.total()} excluded, {unexplained} unexplained"
    )
    return unexplained


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("modules", nargs="*", metavar="MODULE", help="such as cudapy/test_warp_ops")
    parser.add_argument("--backend", default="cpu")
    parser.add_argument("--results", type=Path, metavar="FILE")
    parser.add_argument("--report", action="store_true", help="only sort the outcomes in --results")
    options = parser.parse_args()
    outcomes: Outcomes = {}
    if options.results and options.results.exists():
        outcomes = json.loads(options.results.read_text())
    if not options.report:
        modules = options.modules or all_modules()
        outcomes = {test: entry for test, entry in outcomes.items() if module_of(test) not in modules}
        outcomes |= run(modules, options.backend)
    if options.results:
        options.results.write_text(json.dumps(outcomes, indent=0))
    return int(report(outcomes) > 0)


if __name__ == "__main__":
    sys.exit(main())
