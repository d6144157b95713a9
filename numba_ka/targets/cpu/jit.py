"""LLVM text to machine code, and machine code into this process."""

from __future__ import annotations

import ctypes
import itertools
import sys
from collections.abc import Iterable
from functools import cache
from typing import Any, NamedTuple

import llvmlite.binding as llvm

from numba_ka.errors import CompileError

_library_numbers = itertools.count()


class Processor(NamedTuple):
    triple: str
    cpu: str
    features: str


@cache
def host() -> Processor:
    try:
        features = llvm.get_host_cpu_features().flatten()
    except RuntimeError:  # LLVM cannot list them on every system
        features = ""
    return Processor(llvm.get_process_triple(), llvm.get_host_cpu_name(), features)


def target_machine(processor: Processor, level: int = 3) -> llvm.TargetMachine:
    if processor.triple == host().triple:
        llvm.initialize_native_target()
        llvm.initialize_native_asmprinter()
        llvm.initialize_native_asmparser()
    else:
        llvm.initialize_all_targets()
        llvm.initialize_all_asmprinters()
    target = llvm.Target.from_triple(processor.triple)
    return target.create_target_machine(processor.cpu, processor.features, opt=level, jit=True)


def optimize(text: str, machine: llvm.TargetMachine, level: int = 3) -> llvm.ModuleRef:
    """The code generator has made its own vectors, so LLVM's vectorisers stay off."""
    # LLVM never frees a context's types and constants, so each module gets a context that dies with it.
    module = llvm.parse_assembly(text, llvm.create_context())
    module.triple = machine.triple
    module.data_layout = str(machine.target_data)
    module.verify()
    options = llvm.create_pipeline_tuning_options(speed_level=level)
    options.loop_vectorization = options.slp_vectorization = False
    builder = llvm.create_pass_builder(machine, options)
    builder.getModulePassManager().run(module, builder)
    return module


@cache
def _engine() -> llvm.LLJIT:
    """Never freed, since a worker thread may still be in its code when the interpreter exits."""
    engine = llvm.create_lljit_compiler(target_machine(host()), suppress_errors=True)
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(engine))
    return engine


@cache
def _system_libraries() -> list[Any]:
    if sys.platform == "win32":
        return [ctypes.pythonapi, *map(ctypes.CDLL, ("ucrtbase", "kernel32", "ntdll"))]
    return [ctypes.pythonapi]  # all that the process has loaded globally


def system_symbols(names: Iterable[str]) -> dict[str, int]:
    """The address of each of these functions of Python or the system that exists."""
    found = {}
    for name, library in itertools.product(names, _system_libraries()):
        if name not in found and hasattr(library, name):
            found[name] = ctypes.cast(getattr(library, name), ctypes.c_void_p).value or 0
    return found


def load(image: bytes, exports: Iterable[str], imports: dict[str, int] | None = None) -> llvm.ResourceTracker:
    """Maps each export to its address, and frees the code when dropped. Linking fails on any unknown symbol."""
    builder = llvm.JITLibraryBuilder().add_object_img(image).add_current_process()
    for name, address in (imports or {}).items():
        builder.import_symbol(name, address)
    for name in exports:
        builder.export_symbol(name)
    try:
        return builder.link(_engine(), f"numba_ka.{next(_library_numbers)}")
    except RuntimeError as error:
        raise CompileError(f"its machine code cannot be linked on this system: {error}") from None
