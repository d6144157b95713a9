"""The policy under which `debug` now checks, and who gets its findings: a block, a command or the process."""

from __future__ import annotations

import atexit
import ctypes
import os
import sys
import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from functools import cache, lru_cache
from pathlib import Path

from numba_ka.errors import LaunchError, RaceError, UninitializedError
from numba_ka.interface import registry
from numba_ka.targets.debug.policy import Policy, parse_waivers
from numba_ka.targets.debug.summary import Summary

KEEP_GOING, WAIVE = "KA_KEEP_GOING", "KA_WAIVE"
_FOLDER = "_KA_FINDINGS"  # where the processes of a command leave theirs


class Session:
    def __init__(self, policy: Policy) -> None:
        self.policy = policy
        self.summary = Summary()
        self._lock = threading.Lock()

    def add(self, found: Summary) -> None:
        """What one launch has found."""
        with self._lock:
            self.summary.update(found)


class _Journal(Session):
    """Writes at once, since a worker process may end without notice."""

    def __init__(self, policy: Policy, folder: str) -> None:
        super().__init__(policy)
        self._folder = folder

    def add(self, found: Summary) -> None:
        try:
            with open(Path(self._folder, f"{os.getpid()}-{threading.get_ident()}"), "a") as file:
                file.write(found.to_json() + "\n")
        except FileNotFoundError:  # the command has ended
            _process_session(os.getpid()).add(found)


class _Process(Session):
    """For a program that only the environment has asked."""

    def __init__(self) -> None:
        super().__init__(Policy())
        self._process = os.getpid()
        atexit.register(self._conclude)

    def add(self, found: Summary) -> None:
        known = {finding.lines for finding in self.summary.findings}
        super().add(found)
        workers = sys.modules.get("multiprocessing")
        if workers and workers.parent_process() is not None:  # it may never reach its exit handlers
            for finding in found.findings:
                if finding.lines not in known:
                    print(finding.example, file=sys.stderr, flush=True)

    def _conclude(self) -> None:
        if self._process == os.getpid():
            print(self.summary, file=sys.stderr)
            if self.summary.findings:
                fail_at_exit()


class _Plain(Session):
    def add(self, found: Summary) -> None:
        if self.policy.keep_going:
            _process_session(os.getpid()).add(found)


def fail_at_exit() -> None:
    """Python's exit handlers cannot set the status. C's can, after Python has closed its files."""
    try:
        c = ctypes.CDLL(None)
        register = c["__cxa_atexit"]
    except (AttributeError, OSError, TypeError):
        with suppress(AttributeError, OSError, ValueError):
            sys.stdout.flush()
        os._exit(1)
    register(c._exit, ctypes.c_void_p(1), None)
    register(c.fflush, None, None)  # the later runs first


@cache
def _process_session(process: int) -> Session:
    return _Process()


_block: ContextVar[Session | None] = ContextVar("numba_ka.checking", default=None)


def current() -> Session:
    return _block.get() or _of_environment(
        *(os.environ.get(name, "") for name in (KEEP_GOING, WAIVE, _FOLDER))
    )


@lru_cache(maxsize=8)
def _of_environment(keep_going: str, waivers: str, folder: str) -> Session:
    if keep_going not in ("", "0", "1"):
        raise LaunchError(f"${KEEP_GOING} must be 1 or 0, but is {keep_going!r}")
    try:
        policy = Policy(keep_going == "1", parse_waivers(waivers))
    except LaunchError as error:
        raise LaunchError(f"${WAIVE}: {error.message}") from None
    return _Journal(policy, folder) if folder and policy.keep_going else _Plain(policy)


def requested(keep_going: bool | None, waive: str | Iterable[str]) -> Policy:
    """These options, on top of those that already hold."""
    outer = current().policy
    goes_on = outer.keep_going if keep_going is None else bool(keep_going)
    return Policy(goes_on, (*outer.waivers, *parse_waivers(waive)))


@contextmanager
def whole_program(policy: Policy) -> Iterator[Summary]:
    """The policy holds in all threads and child processes. The summary is filled when the block ends."""
    import shutil
    import tempfile
    from unittest import mock

    summary, owner, folder = Summary(), os.getpid(), tempfile.mkdtemp(prefix="numba-ka-")
    variables = {KEEP_GOING: str(int(policy.keep_going)), WAIVE: ",".join(policy.waivers), _FOLDER: folder}
    try:
        with mock.patch.dict(os.environ, variables):
            yield summary
    finally:
        if os.getpid() == owner:  # a forked child may leave the block too
            for file in sorted(Path(folder).iterdir()):
                for line in file.read_text().split("\n")[:-1]:  # a process may have died within a line
                    summary.update(Summary.from_json(line))
            shutil.rmtree(folder, ignore_errors=True)


@contextmanager
def checking(*, keep_going: bool | None = None, waive: str | Iterable[str] = ()) -> Iterator[Summary]:
    """Run all launches of this thread or task on `debug` within the `with` block, also on device arrays.

    keep_going: go on after races and uninitialised reads, and raise one error for all when the block ends.
    waive: races to pass over: "same-value", an array's name in the kernel, or "file.py:line".
    """
    session = Session(requested(keep_going, waive))
    summary, token = session.summary, _block.set(session)
    try:
        with registry.use("debug", device_arrays=True):
            yield summary
    except Exception as error:
        if summary.findings:  # they may well be its cause
            error.add_note(str(summary))
        raise
    finally:
        _block.reset(token)
    if findings := summary.findings:
        has_races = any(finding.fault == "race" for finding in findings)
        raise (RaceError if has_races else UninitializedError)(str(summary), findings=findings)
