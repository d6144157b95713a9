"""`python -m numba_ka run`: a numba.cuda program, unchanged, on any back end."""

from __future__ import annotations

import argparse
import atexit
import importlib.util
import os
import sys
from contextlib import ExitStack
from typing import TYPE_CHECKING

import numba_ka as ka

if TYPE_CHECKING:
    from numba_ka.targets.debug.summary import Summary


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "--backend", metavar="NAME", help="by default $KA_BACKEND, or else cpu; to keep going or waive, debug"
    )
    add("--keep-going", action="store_true", help="go on after races and uninitialised reads, and list them")
    waivers = "same-value, new-arrays, an array's name, or FILE:LINE"
    add("--waive", action="append", default=[], metavar="WHAT", help=f"pass over {waivers}; may be repeated")
    add(
        "--serve",
        action="append",
        default=[],
        metavar="NAME",
        help="stand in for cupy, torch or cudf with no GPU",
    )
    add("--real-gpu", action="store_true", help="leave numba.cuda's arrays and streams on the GPU")
    add("-m", dest="is_module", action="store_true", help="the script is the name of a module")
    add("script")
    add("arguments", nargs=argparse.REMAINDER, help="passed to the script")


def _check_program(parser: argparse.ArgumentParser, name: str, is_module: bool) -> None:
    if not is_module and not os.path.exists(name):
        parser.error(f"there is no file {name!r}")
    # Only the top package, since finding the rest would import it before numba.cuda is served.
    if is_module and not ((package := name.partition(".")[0]) and importlib.util.find_spec(package)):
        parser.error(f"there is no module {name!r}")


def _backend(parser: argparse.ArgumentParser, options: argparse.Namespace) -> str:
    needs_checker = options.keep_going or options.waive
    name = ka.backend(options.backend or ("debug" if needs_checker else None)).name
    if needs_checker and name != "debug":
        parser.error(f"--keep-going and --waive need the back end 'debug', not {name!r}")
    return name


class _Ending:
    """The last exit handler, so that the program's threads, children and own handlers are served too."""

    def __init__(self) -> None:
        self.stack = ExitStack()
        self.summary: Summary | None = None
        self.has_failed = True
        self._process = os.getpid()
        atexit.register(self._conclude)

    def _conclude(self) -> None:
        from numba_ka.targets.debug.session import fail_at_exit

        self.stack.close()
        if self.summary is not None and self._process == os.getpid():
            sys.stdout.flush()
            print(self.summary, file=sys.stderr)
            if self.summary.findings and not self.has_failed:
                fail_at_exit()


def run(parser: argparse.ArgumentParser, options: argparse.Namespace) -> int:
    ending = _Ending()  # before multiprocessing registers the handler that waits for its children

    from numba_ka.cuda_compat.runner import become_program, serving_program
    from numba_ka.targets.debug import session

    try:
        backend = _backend(parser, options)
        _check_program(parser, options.script, options.is_module)
        policy = session.requested(options.keep_going or None, options.waive)
        ending.stack.enter_context(serving_program(backend, options.serve, options.real_gpu))
    except ka.KernelError as error:
        parser.exit(1, f"{parser.prog}: {error}\n")
    if policy.keep_going or policy.waivers:
        found = ending.stack.enter_context(session.whole_program(policy))
        ending.summary = found if policy.keep_going else None
    try:
        become_program(options.script, options.arguments, is_module=options.is_module)
    except SystemExit as stop:
        if stop.code not in (0, None):
            raise
    ending.has_failed = False
    return 0
