"""A process that checks programs, and is replaced when it crashes or hangs."""

import gc
import multiprocessing
import signal
import traceback
from typing import NamedTuple

from . import cases
from .evaluator import IllegalProgram

COMPILE_SECONDS = 180


class Outcome(NamedTuple):
    kind: str  # "agrees", "illegal", "wrong", "crash", "hang", or the name of an exception
    detail: str = ""


def serve(connection, check):
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    gc.freeze()
    gc.set_threshold(100_000)  # compilers make many objects, and few cycles
    while True:
        try:
            request = connection.recv()
        except EOFError:
            return
        try:
            if isinstance(request, int):
                reply = cases.generate(request)
            else:
                check(*request, compiled=lambda: connection.send(None))
                reply = Outcome("agrees")
        except IllegalProgram as error:
            reply = Outcome("illegal", str(error))
        except cases.WrongResult as error:
            reply = Outcome("wrong", str(error))
        except Exception as error:
            reply = Outcome(type(error).__name__, traceback.format_exc(limit=-3)[-2000:])
        connection.send(reply)


class Worker:
    def __init__(self, check=cases.check):
        self.check_function = check
        self.process = None

    def __enter__(self):
        return self

    def __exit__(self, *error):
        self.stop()

    def start(self):
        context = multiprocessing.get_context("forkserver")
        context.set_forkserver_preload(["numba", self.check_function.__module__])
        self.connection, theirs = context.Pipe()
        self.process = context.Process(target=serve, args=(theirs, self.check_function), daemon=True)
        self.process.start()
        theirs.close()

    def stop(self):
        if self.process is not None:
            self.process.kill()
            self.process.join()
            self.connection.close()
            self.process = None

    def ask(self, request, launch_seconds):
        if self.process is None:
            self.start()
        self.connection.send(request)
        for stage, seconds in (("compilation", COMPILE_SECONDS), ("launch", launch_seconds)):
            if not self.connection.poll(seconds):
                self.stop()
                return Outcome("hang", f"the {stage} had not ended after {seconds} s")
            try:
                reply = self.connection.recv()
            except (EOFError, ConnectionError):
                self.process.join()
                outcome = Outcome(
                    "crash", f"the {stage} ended its process with status {self.process.exitcode}"
                )
                self.stop()
                return outcome
            if reply is not None:
                # A launch that raised may have left its device unusable.
                if stage == "launch" and reply.kind not in ("agrees", "wrong"):
                    self.stop()
                return reply

    def generate(self, seed):
        """The program, or the `Outcome` that says why there is none."""
        return self.ask(seed, None)

    def check(self, program, backend, launch_seconds):
        return self.ask((program, backend), launch_seconds)
