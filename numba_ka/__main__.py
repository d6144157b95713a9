"""The command line: `python -m numba_ka demo`, `info` and `run`."""

from __future__ import annotations

import argparse
import sys
from collections.abc import Sequence

import numba_ka as ka
from numba_ka.commands import run


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="python -m numba_ka", description=ka.__doc__)
    parser.add_argument("--version", action="version", version=f"numba-ka {ka.__version__}")
    commands = parser.add_subparsers(dest="command", required=True)

    demo = commands.add_parser("demo", help="check and time a tiled matmul and a reduction on each back end")
    demo.add_argument(
        "--backend", action="append", metavar="NAME", help="only this back end; may be given several times"
    )

    commands.add_parser("info", help="show versions, devices and limits, and how to get a missing back end")

    run.add_arguments(commands.add_parser("run", help="run a numba.cuda script, unchanged, on any back end"))
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    parser = _parser()
    options = parser.parse_args(argv)
    if options.command == "info":
        from numba_ka.commands.info import show_info

        show_info()
        return 0

    if options.command == "run":
        return run.run(parser, options)

    from numba_ka.commands.demo import run_demo

    names = options.backend or ka.backends()
    try:
        backends = [ka.backend(name) for name in names]
    except ka.BackendUnavailable as error:
        parser.exit(1, f"{parser.prog}: {error}\n")
    return 0 if run_demo(backends) else 1


if __name__ == "__main__":
    sys.exit(main())
