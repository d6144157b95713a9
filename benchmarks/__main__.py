"""Measures numba-ka beside its peers and prints a Markdown table. Fails on a wrong result, never on speed."""

from __future__ import annotations

import argparse
import importlib.util
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path

from benchmarks import chart, markdown
from benchmarks.machine import OtherWork
from benchmarks.results import Outcome, Results, read_outcomes
from benchmarks.tables import TABLES, Table

PACKAGE = Path(__file__).parent


def comma_separated(text: str) -> list[str]:
    return text.split(",")


def make_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="python -m benchmarks",
        description=__doc__,
        epilog="\n".join(f"{name:20}{make.__doc__}" for name, make in TABLES.items()),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    add = parser.add_argument
    add("table", choices=TABLES)
    add("-k", type=comma_separated, action="extend", default=[], metavar="NAME,...", help="rows to run")
    add("--only", type=comma_separated, metavar="CONTESTANT,...", help="such as ka, or pocl,intel")
    add("--seconds", type=float, help="time to spend on each kernel's measurement")
    add("--chart", type=Path, metavar="PATH", help="draw the cpu table as SVG or PNG")
    add("--save", type=Path, metavar="PATH", help="write the outcomes, with winning variants, as JSON lines")
    add("--reuse", type=Path, metavar="PATH", help="take contestants that --only leaves out from a saved run")
    return parser


def find_mistake(options: argparse.Namespace, table: Table, rows: Sequence[str]) -> str | None:
    """Looked for before measuring, which takes minutes."""
    if unknown := set(options.only or ()) - set(table.contestants):
        return f"no contestant {', '.join(sorted(unknown))}; choose from {', '.join(table.contestants)}"
    if unknown := {pattern for pattern in options.k if not any(pattern in row for row in rows)}:
        return f"no row matches {', '.join(sorted(unknown))}; choose from {', '.join(rows)}"
    if options.chart and (options.table != "cpu" or options.chart.suffix not in (".svg", ".png")):
        return "--chart draws the cpu table, to a path that ends in .svg or .png"
    if options.reuse and not options.reuse.is_file():
        return f"{options.reuse} does not exist; write it with --save"
    for module in ["pytest_benchmark", *(["matplotlib"] if options.chart else [])]:
        if importlib.util.find_spec(module) is None:
            return f"{module} is not installed: pip install 'numba-ka[bench]'"
    return None


def run_session(suite: str, rows: Sequence[str], contestants: Sequence[str], seconds: float) -> list[Outcome]:
    """Runs pytest in a process of its own. Its progress goes to stderr, to keep stdout for the table."""
    print(f"Measuring {', '.join(contestants)}", file=sys.stderr, flush=True)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "outcomes.jsonl")
        path.touch()
        command = [sys.executable, "-m", "pytest", str(PACKAGE / "suites" / f"bench_{suite}.py")]
        command += ["-q", "--tb=short", "--disable-warnings", "--benchmark-quiet", "-pno:cacheprovider"]
        command += [f"--outcomes={path}", f"--seconds={seconds}"]
        command += [f"--row={row}" for row in rows] + [f"--contestant={name}" for name in contestants]
        status = subprocess.run(command, cwd=PACKAGE.parent, stdout=sys.stderr).returncode
        outcomes = read_outcomes(path)
    passed, some_failed, none_chosen = 0, 1, 5
    explained = status == some_failed and any(outcome.status == "FAILED" for outcome in outcomes)
    if status not in (passed, none_chosen) and not explained:
        note = f"pytest ended with status {status}"
        outcomes.append(Outcome("the remaining rows", ", ".join(contestants), "FAILED", note=note))
    return outcomes


def main(argv: Sequence[str] | None = None) -> int:
    parser = make_parser()
    options = parser.parse_args(argv)
    table = TABLES[options.table]()
    rows = [row for grid in table.grids for row in grid.rows]
    if mistake := find_mistake(options, table, rows):
        parser.error(mistake)
    rows = [row for row in rows if not options.k or any(pattern in row for pattern in options.k)]
    chosen = options.only or table.contestants
    saved = read_outcomes(options.reuse) if options.reuse else []
    reused = [outcome for outcome in saved if outcome.row in rows and outcome.contestant not in chosen]

    measured = []
    others = OtherWork()
    for process in table.processes:
        if contestants := [name for name in process if name in chosen]:
            measured += run_session(table.suite, rows, contestants, options.seconds or table.seconds)

    results = Results(reused + measured)
    sections = [grid.render(results) for grid in table.grids]
    sections += [
        table.remark(results),
        markdown.verdicts(table.targets, results),
        markdown.footnotes(results),
    ]
    sections.append(others.warning())
    if reused:
        sections.append(f"**Not side by side:** some times come from an earlier run, {options.reuse}.")
    print("\n\n".join(filter(None, sections)))
    if options.save:
        options.save.write_text("")
        for outcome in measured:
            outcome.append_to(options.save)
    if options.chart:
        chart.draw(results, options.chart)
    return int(any(outcome.status == "FAILED" for outcome in measured))


if __name__ == "__main__":
    sys.exit(main())
