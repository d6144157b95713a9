"""A program that turns LLVM text into SPIR-V. It runs on its own, and imports nothing but llvmlite.

LLVM's SPIR-V back end keeps state between modules, so each module gets a process that has emitted none:
a fork of this one or, where there is no fork, this one itself, which then ends.
A message is its length in eight bytes, then a pickle. The end of the input ends the program.
"""

from __future__ import annotations

import os
import pickle
import sys
import tempfile
from typing import IO, Any

TRIPLE = "spirv64v1.2-unknown-unknown"


def send(stream: IO[bytes], message: Any) -> None:
    payload = pickle.dumps(message)
    data = memoryview(len(payload).to_bytes(8, "little") + payload)
    while data:
        data = data[stream.write(data) :]
    stream.flush()


def receive(stream: IO[bytes]) -> Any:
    """The next message, or EOFError."""
    return pickle.loads(_read(stream, int.from_bytes(_read(stream, 8), "little")))


def _read(stream: IO[bytes], size: int) -> bytes:
    data = b""
    while len(data) < size:
        if not (more := stream.read(size - len(data))):
            raise EOFError
        data += more
    return data


def _emit(llvm: Any, text: str, as_text: bool) -> tuple[bool, Any]:
    try:
        module = llvm.parse_assembly(text)
        module.verify()
        # With its own default, llvmlite on Windows would append "-elf" to the triple.
        machine = llvm.Target.from_triple(TRIPLE).create_target_machine(opt=0, codemodel="default")
        return True, machine.emit_assembly(module) if as_text else machine.emit_object(module)
    except RuntimeError as error:
        return False, str(error)


def _emit_in_fork(llvm: Any, text: str, as_text: bool) -> tuple[bool, Any]:
    import resource

    reading, writing = os.pipe()
    with tempfile.TemporaryFile() as log:
        child = os.fork()
        if child == 0:
            try:
                os.dup2(log.fileno(), 2)
                resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
                send(os.fdopen(writing, "wb"), _emit(llvm, text, as_text))
            finally:
                os._exit(0)
        os.close(writing)
        with os.fdopen(reading, "rb") as answer:
            try:
                return receive(answer)
            except EOFError:
                log.seek(0)
                return False, log.read().decode(errors="replace") or "LLVM crashed"
            finally:
                os.waitpid(child, 0)


def main() -> None:
    requests, answers = sys.stdin.buffer, os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)
    sys.path[:] = receive(requests)
    import llvmlite.binding as llvm

    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    llvm.set_option("numba-ka", "--spirv-ext=+SPV_INTEL_subgroups")
    while hasattr(os, "fork"):
        send(answers, _emit_in_fork(llvm, *receive(requests)))
    send(answers, _emit(llvm, *receive(requests)))


if __name__ == "__main__":
    try:
        main()
    except (EOFError, BrokenPipeError):
        os._exit(0)
