"""Keeps debuggers in the user's frames, and with the items as they take turns."""

from __future__ import annotations

import ctypes
import sys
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
    """Python 3.11's `call_tracing` leaves the interpreter's own flag unset. One line, so nothing stops here."""
    return pause(), resume(), function(*args), pause()


def _is_users(frame: FrameType) -> bool:
    return "__ka__" in frame.f_code.co_varnames


def _active_pdb() -> Any:
    """The debugger that traces this thread, if it is built on `bdb`."""
    debugger = getattr(sys.gettrace(), "__self__", None)
    if sys.version_info >= (3, 14) and sys.monitoring.get_tool(sys.monitoring.DEBUGGER_ID) == "bdbtracer":
        debugger = getattr(getattr(sys.modules.get("pdb"), "Pdb", None), "_last_pdb_instance", None)
    return debugger if hasattr(debugger, "trace_dispatch") and hasattr(debugger, "set_next") else None


def attach(frame: FrameType | None) -> None:
    """pdb hooks only the frames that it has seen, which leaves out items that were waiting at the time."""
    debugger = _active_pdb()
    while debugger and frame:
        if _is_users(frame):
            frame.f_trace = debugger.trace_dispatch
        frame = frame.f_back


def return_to_host() -> None:
    """Make a step past the last item stop in the code that launched the kernel."""
    debugger = _active_pdb()
    frame: FrameType | None = sys._getframe()
    while debugger and frame and str(frame.f_globals.get("__name__")).startswith("numba_ka."):
        frame = frame.f_back
    if debugger and frame:
        frame.f_trace = debugger.trace_dispatch
        if debugger.stopframe is None:
            debugger.set_next(frame)


def users_only(traceback: TracebackType | None) -> TracebackType | None:
    """The entries for the user's kernel and helpers, so that a post-mortem starts at the faulty line."""
    if traceback is None:
        return None
    rest = users_only(traceback.tb_next)
    if not _is_users(traceback.tb_frame):
        return rest
    return TracebackType(rest, traceback.tb_frame, traceback.tb_lasti, traceback.tb_lineno)
