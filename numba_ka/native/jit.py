"""LLVM text to machine code, and machine code into this process."""

from __future__ import annotations

import itertools
import weakref
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager
from functools import lru_cache
from typing import NamedTuple

import llvmlite.binding as llvm

from numba_ka.errors import CompileError
from numba_ka.ir.llvm.passes import parsed, run_named, run_standard
from numba_ka.native import symbols
from numba_ka.native.processor import Processor as Processor
from numba_ka.native.processor import host as host
from numba_ka.native.processor import target_machine as target_machine

_LIBRARIES_AN_ENGINE = 64
_library_numbers = itertools.count()


@contextmanager
def _parsed_for(text: str, machine: llvm.TargetMachine) -> Iterator[llvm.ModuleRef]:
    with parsed(text) as module:
        module.triple = machine.triple
        module.data_layout = str(machine.target_data)
        module.verify()
        yield module


class Tuning(NamedTuple):
    vectorise: bool = False  # with LLVM's own vectorisers
    finish: Callable[[str], str] | None = None  # rewrites the optimised text, as the optimiser would undo


PLAIN = Tuning()


@contextmanager
def optimized(
    text: str, machine: llvm.TargetMachine, level: int = 3, tuning: Tuning = PLAIN
) -> Iterator[llvm.ModuleRef]:
    with _parsed_for(text, machine) as module:
        run_standard(module, machine, level, vectorise=tuning.vectorise)
        if tuning.finish is None:
            yield module
            return
        text = tuning.finish(str(module))
    with _parsed_for(text, machine) as module:
        yield module


def compile_object(text: str, processor: Processor, level: int = 3, tuning: Tuning = PLAIN) -> bytes:
    machine = target_machine(processor, level)
    with optimized(text, machine, level, tuning) as module:
        return machine.emit_object(module)


def compile_quickly(text: str, processor: Processor) -> bytes:
    """For code that is written as it should run, and needs only its variables and calls tidied away."""
    machine = target_machine(processor, 1)
    with _parsed_for(text, machine) as module:
        run_named(module, ("sroa", "always_inliner", "instruction_combine", "simplify_cfg"))
        return machine.emit_object(module)


@lru_cache(maxsize=1)
def _engine(generation: int) -> llvm.LLJIT:
    """An engine keeps a few KB for each library that it ever had, so a new one takes over now and then."""
    return llvm.create_lljit_compiler(target_machine(host()), suppress_errors=True)


class Loaded:
    """An object file, linked into this process until this is dropped.

    What it calls comes from `imports`, or else from Python and the system.
    """

    def __init__(
        self, image: bytes, exports: Collection[str], imports: Mapping[str, int] | None = None
    ) -> None:
        builder = llvm.JITLibraryBuilder().add_object_img(image)
        for name, address in _resolve(symbols.undefined(image), imports or {}).items():
            builder.import_symbol(name, address)
        for name in exports:
            builder.export_symbol(name)
        number = next(_library_numbers)
        engine = _engine(number // _LIBRARIES_AN_ENGINE)
        try:
            tracker = builder.link(engine, f"numba_ka.{number}")
        except RuntimeError as error:
            raise _unlinkable(str(error)) from None
        self.addresses: dict[str, int] = {name: tracker[name] for name in exports}
        # Not at exit, when a thread may still be in the code.
        weakref.finalize(self, _unload, tracker, engine).atexit = False


def _resolve(names: list[str], imports: Mapping[str, int]) -> dict[str, int | None]:
    addresses = {name: imports.get(name) or symbols.system_address(name) for name in names}
    if missing := [repr(name) for name, address in addresses.items() if not address]:
        raise _unlinkable(f"it calls {', '.join(missing)}, which neither Python nor the C library has")
    return addresses


def _unlinkable(cause: str) -> CompileError:
    return CompileError(
        f"its machine code cannot be linked on this system: {cause}. That is a fault in numba-ka: please "
        "report it, with the output of `python -m numba_ka info`."
    )


def _unload(tracker: llvm.ResourceTracker, _engine_to_outlive_it: llvm.LLJIT) -> None:
    tracker.close()
