"""Keeps debuggers in the user's frames, and with the items as they take turns."""

from __future__ import annotations

import ctypes
import sys
import traceback
from collections.abc import Callable
from functools import partial
from types import FrameType, TracebackType
from typing import Any

_thread_state = ctypes.PYFUNCTYPE(ctypes.c_void_p)(("PyThreadState_Get", ctypes.pythonapi))
_enter_tracing, _leave_tracing = (
    ctypes.PYFUNCTYPE(None, ctypes.c_void_p)((name, ctypes.pythonapi))
    for name in ("PyThreadState_EnterTracing", "PyThreadState_LeaveTracing")
)


def switches() -> tuple[Callable[[], None], Callable[[], None]]:
    """Functions that pause and resume all tracing of this thread. They nest, and have no frames."""
    state = _thread_state()
    return partial(_enter_tracing, state), partial(_leave_tracing, state)


def traced(function: Callable[..., Any], args: tuple[Any, ...]) -> None:
    """Call a function of the user's while tracing is paused. However it ends, tracing is paused again."""
    if sys.version_info >= (3, 12):
        sys.call_tracing(function, args)
    else:
        sys.call_tracing(_call_with_tracing_awake, (function, args, *switches()))


def _call_with_tracing_awake(function: Any, args: Any, pause: Any, resume: Any) -> object:
    """Python 3.11's `call_tracing` leaves tracing asleep. This is one line, so that no step ends here."""
    return pause(), resume(), function(*args), pause()


def is_ours(namespace: dict[str, Any]) -> bool:
    """Whether these are the globals of one of this package's modules."""
    return str(namespace.get("__name__")).startswith("numba_ka.")


def _is_users(frame: FrameType) -> bool:
    return "__ka__" in frame.f_code.co_varnames


def _active_pdb() -> Any:
    """The debugger that traces this thread, if it is built on `bdb`."""
    debugger = getattr(sys.gettrace(), "__self__", None)
    if sys.version_info >= (3, 14) and sys.monitoring.get_tool(sys.monitoring.DEBUGGER_ID) == "bdbtracer":
        debugger = getattr(getattr(sys.modules.get("pdb"), "Pdb", None), "_last_pdb_instance", None)
    return debugger if hasattr(debugger, "trace_dispatch") and hasattr(debugger, "set_next") else None


def _stack() -> list[FrameType]:
    return [frame for frame, _ in traceback.walk_stack(sys._getframe(1))]


def _hook(debugger: Any, frames: list[FrameType]) -> None:
    for frame in frames:
        frame.f_trace = debugger.trace_dispatch
    if tracer := getattr(debugger, "monitoring_tracer", None):
        tracer.update_local_events()
    if sys.version_info >= (3, 12):
        # Instruments this greenlet's code, and brings back lines that pdb turned off as other items ran them.
        sys.monitoring.restart_events()


def rejoin() -> None:
    """pdb knows only the greenlets that have run since it started, so an item that has waited tells it."""
    if debugger := _active_pdb():
        frames = list(filter(_is_users, _stack()))
        if any(frame.f_trace != debugger.trace_dispatch or frame is debugger.stopframe for frame in frames):
            _hook(debugger, frames)


def return_to_host() -> None:
    """Make a step past the last item stop in the code that launched the kernel."""
    if debugger := _active_pdb():
        frames = [frame for frame in _stack() if not is_ours(frame.f_globals)]
        if frames and debugger.stopframe is None:
            debugger.set_next(frames[0])
        _hook(debugger, frames)


def users_only(entry: TracebackType | None) -> TracebackType | None:
    """The entries for the user's kernel and helpers, so that a post-mortem starts at the faulty line."""
    if entry is None:
        return None
    rest = users_only(entry.tb_next)
    if not _is_users(entry.tb_frame):
        return rest
    return TracebackType(rest, entry.tb_frame, entry.tb_lasti, entry.tb_lineno)
