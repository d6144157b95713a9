"""The command line: `python -m numba_ka demo`, `info` and `run`."""

from __future__ import annotations

import argparse
import os
import sys
from collections.abc import Sequence

import numba_ka as ka


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="python -m numba_ka", description=ka.__doc__)
    parser.add_argument("--version", action="version", version=f"numba-ka {ka.__version__}")
    commands = parser.add_subparsers(dest="command", required=True)

    demo = commands.add_parser("demo", help="check and time a tiled matmul and a reduction on each back end")
    demo.add_argument(
        "--backend", action="append", metavar="NAME", help="only this back end; may be given several times"
    )

    commands.add_parser("info", help="show versions, devices and limits, and how to get a missing back end")

    run = commands.add_parser("run", help="run a numba.cuda script, unchanged, on any back end")
    run.add_argument("--backend", metavar="NAME", help="by default $KA_BACKEND, or else cpu")
    run.add_argument("script")
    run.add_argument("arguments", nargs=argparse.REMAINDER, help="passed to the script")
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    parser = _parser()
    options = parser.parse_args(argv)
    if options.command == "info":
        from numba_ka.commands.info import show_info

        show_info()
        return 0

    names = [options.backend] if options.command == "run" else options.backend or ka.backends()
    try:
        backends = [ka.backend(name) for name in names]
    except ka.BackendUnavailable as error:
        parser.exit(1, f"{parser.prog}: {error}\n")

    if options.command == "demo":
        from numba_ka.commands.demo import run_demo

        return 0 if run_demo(backends) else 1

    if not os.path.exists(options.script):
        parser.error(f"there is no file {options.script!r}")
    from numba_ka.cuda_compat.runner import run_script

    run_script(options.script, options.arguments, backends[0].name)
    return 0


if __name__ == "__main__":
    sys.exit(main())
