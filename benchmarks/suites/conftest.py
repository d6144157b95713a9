"""Chooses rows and contestants, and writes each outcome down as soon as it is known."""

from __future__ import annotations

from collections.abc import Generator
from pathlib import Path
from typing import Any

import pytest

from benchmarks.contestants.entry import Missing
from benchmarks.results import Outcome
from benchmarks.suites.stopwatch import CLOCK, Stopwatch


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addoption("--row", action="append", default=[], help="run this row")
    parser.addoption("--contestant", action="append", default=[], help="run this contestant")
    parser.addoption("--seconds", type=float, default=0.5, help="time to spend on each measurement")
    parser.addoption("--outcomes", type=Path, help="append a line of JSON for each measurement")


def pytest_collection_modifyitems(config: pytest.Config, items: list[Any]) -> None:
    def wanted(row: str, contestant: str) -> bool:
        rows, contestants = config.getoption("row"), config.getoption("contestant")
        return row in (rows or [row]) and contestant in (contestants or [contestant])

    items[:] = [item for item in items if wanted(**item.callspec.params)]
    for item in items:
        item.add_marker(pytest.mark.benchmark(timer=CLOCK.now, group=item.callspec.params["row"]))


@pytest.fixture
def stopwatch(benchmark: Any, pytestconfig: pytest.Config) -> Stopwatch:
    return Stopwatch(benchmark, pytestconfig.getoption("seconds"))


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call() -> Generator[None, None, None]:
    try:
        yield
    except Missing as remedy:
        pytest.skip(str(remedy))


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item: Any, call: pytest.CallInfo[None]) -> Generator[None, Any, Any]:
    report = yield
    path = item.config.getoption("outcomes")
    if path and call.when == "call":
        if call.excinfo is None:
            benchmark = item.funcargs["benchmark"]
            fields = {"status": "ok", "seconds": benchmark.stats.stats.min, **benchmark.extra_info}
        else:
            reason = str(call.excinfo.value).strip().partition("\n")[0] or call.excinfo.typename
            fields = {"status": "missing" if report.skipped else "FAILED", "note": reason}
        Outcome(**item.callspec.params, **fields).append_to(path)
    return report
