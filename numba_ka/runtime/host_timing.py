"""Makes a new executable known to profiles, and times the launches of one that does not time its own."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from types import FunctionType
from typing import Any

from numba_ka.interface.base import Backend, Executable, Relaunch, Shortcut
from numba_ka.interface.launch import Launch
from numba_ka.interface.metering import Meter, clock, listeners
from numba_ka.interface.signature import definition


def metered(executable: Executable, function: FunctionType, backend: Backend) -> Executable:
    executable.meter.backend, executable.meter.definition = backend.name, definition(function)
    return executable if executable.times_itself else _HostTimed(executable)


class _HostTimed(Executable):
    def __init__(self, executable: Executable) -> None:
        super().__init__(executable.name, executable.facts)
        self._executable, self.meter = executable, executable.meter

    def __getattr__(self, name: str) -> Any:
        return getattr(self._executable, name)

    def launch(self, launch: Launch) -> None:
        _timed(self.meter, self._executable.launch, launch)

    def bind(self, launch: Launch) -> Callable[[], None]:
        run = self._executable.bind(launch)
        return (Relaunch if isinstance(run, Relaunch) else partial)(_timed, self.meter, run)

    def shortcut(self, launch: Launch) -> Shortcut | None:
        shortcut = self._executable.shortcut(launch)
        return shortcut and partial(_timed, self.meter, shortcut)


def _timed(meter: Meter, run: Callable[..., Any], *arguments: Any) -> Any:
    """A shortcut that gives False has launched nothing. A kernel that raises has run."""
    if not listeners:
        return run(*arguments)
    start, outcome = clock(), None
    try:
        outcome = run(*arguments)
        return outcome
    finally:
        if outcome is not False:
            meter.record("launch", start)
