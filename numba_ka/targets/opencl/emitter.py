"""Emits SPIR-V in another process, where a fault in LLVM cannot harm the user's. See `emit_server`."""

from __future__ import annotations

import atexit
import marshal
import os
import signal
import subprocess
import sys
import threading
from contextlib import suppress
from importlib.machinery import PathFinder
from typing import Any

from numba_ka.errors import BackendUnavailable, CompileError
from numba_ka.targets import opencl
from numba_ka.targets.opencl import emit_server

_CAN_FORK = hasattr(os, "fork")
# The program has no file of its own in a zipped install.
_RUN_FROM_INPUT = "import marshal, sys; exec(marshal.load(sys.stdin.buffer))"

_lock = threading.RLock()
_server: Any = None


def start() -> None:
    """Have the process ready. It loads LLVM while the caller goes on."""
    global _server
    with _lock:
        if _server is not None and _server.poll() is None:
            return
        stop()
        try:
            _server = subprocess.Popen(
                [sys.executable, "-I", "-S", "-c", _RUN_FROM_INPUT],
                bufsize=0,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.DEVNULL,
                start_new_session=True,  # out of reach of the terminal's Ctrl-C
            )
        except (OSError, TypeError) as error:
            raise _unavailable(error) from error
        with suppress(OSError):  # it shows at the first request
            _server.stdin.write(_program())
            emit_server.send(_server.stdin, [os.fspath(entry) for entry in sys.path])


def _program() -> bytes:
    spec: Any = PathFinder.find_spec(emit_server.__name__, opencl.__path__)  # pytest's loader gives no code
    return marshal.dumps(spec.loader.get_code(spec.name))


def stop() -> None:
    global _server
    server, _server = _server, None
    if server is None:
        return
    if server.poll() is None:
        with suppress(OSError):
            os.killpg(server.pid, signal.SIGKILL) if _CAN_FORK else server.kill()
    with server:  # closes the pipes and waits
        pass


def binary(llvm: str) -> bytes:
    return bytes(_request(llvm, as_text=False))


def assembly(llvm: str) -> str:
    return str(_request(llvm, as_text=True))


def _request(llvm: str, as_text: bool) -> Any:
    with _lock:
        for last_try in (False, True):  # something else may have ended the process
            start()
            try:
                emit_server.send(_server.stdin, (llvm, as_text))
                succeeded, result = emit_server.receive(_server.stdout)
                break
            except (EOFError, OSError) as error:
                stop()
                if last_try:
                    raise _unavailable(error) if _CAN_FORK else _refused("LLVM crashed") from error
            except BaseException:  # such as Ctrl-C: the answer must not reach the next request
                stop()
                raise
        if not _CAN_FORK:
            stop()
            start()
    if not succeeded:
        raise _refused(result)
    return result


def _refused(log: str) -> CompileError:
    return CompileError(
        "LLVM could not turn this kernel into SPIR-V. That is a fault in numba-ka: please report it, "
        "with this error's `log`. Until then, use another back end.",
        log=log,
    )


def _unavailable(cause: BaseException) -> BackendUnavailable:
    return BackendUnavailable(
        f"the OpenCL back end compiles in a second process, but {sys.executable!r} did not run it "
        f"({cause!r}); sys.executable must be a Python interpreter that can import llvmlite"
    )


def _disown_in_child() -> None:
    """The parent's server ends only when every copy of its input is closed."""
    global _lock, _server
    _lock = threading.RLock()
    server, _server = _server, None
    if server is not None:
        server.stdin.close()
        server.stdout.close()
        server.returncode = 0  # not this process's to wait for


atexit.register(stop)
if _CAN_FORK:
    os.register_at_fork(after_in_child=_disown_in_child)
