"""Chooses rows and contestants, and writes each outcome down as soon as it is known."""

from __future__ import annotations

from collections.abc import Callable, Generator, Iterator
from contextlib import closing
from pathlib import Path
from typing import Any

import pytest

from benchmarks.contestants.entry import Missing
from benchmarks.results import Outcome
from benchmarks.suites.heats import Enter, Heats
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


@pytest.fixture(scope="session")
def heats(pytestconfig: pytest.Config) -> Iterator[Heats]:
    with closing(Heats(pytestconfig.getoption("seconds"))) as heats:
        yield heats


@pytest.fixture
def side_by_side(request: Any, heats: Heats, stopwatch: Stopwatch) -> Callable[[Enter], None]:
    """Records this test's contestant, timed in turns with the others that its function has for the row."""
    row, contestant = (request.node.callspec.params[name] for name in ("row", "contestant"))
    chosen = [item.callspec.params for item in request.session.items if item.function is request.function]

    def record(enter: Enter) -> None:
        laps = heats.run(enter, row, [other["contestant"] for other in chosen if other["row"] == row])[
            contestant
        ]
        if laps.error is not None:
            raise laps.error
        label, times = min(laps.seconds.items(), key=lambda variant: min(variant[1]))
        stopwatch.repeat(iter(times).__next__, len(times), note=label, device=laps.device)

    return record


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
