"""Running LLVM's passes without leaking memory."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from contextlib import contextmanager

import llvmlite.binding as llvm


@contextmanager
def parsed(text: str) -> Iterator[llvm.ModuleRef]:
    """LLVM never frees a context's types and constants, so each module gets a context of its own."""
    with llvm.create_context() as context, llvm.parse_assembly(text, context) as module:
        yield module


def _run_once(passes: llvm.ModulePassManager, module: llvm.ModuleRef, builder: llvm.PassBuilder) -> None:
    try:
        passes.run(module, builder)
    finally:
        # llvmlite's own `close` finds a base class's empty `_dispose`, and leaks 70 KB.
        llvm.NewPassManager._dispose(passes)
        passes.detach()


def run_standard(
    module: llvm.ModuleRef,
    machine: llvm.TargetMachine,
    level: int,
    interleave_loops: bool = True,
    vectorise: bool = False,
) -> None:
    """Run LLVM's usual pipeline. Targets make their own vectors, so `vectorise` is for leftovers."""
    tuning = llvm.create_pipeline_tuning_options(speed_level=level)
    tuning.loop_vectorization = tuning.slp_vectorization = vectorise
    tuning.loop_interleaving = interleave_loops
    builder = llvm.create_pass_builder(machine, tuning)
    _run_once(builder.getModulePassManager(), module, builder)


def run_named(module: llvm.ModuleRef, names: Iterable[str]) -> None:
    """Run passes that do not depend on the target, by llvmlite's names for them."""
    llvm.initialize_native_target()
    machine = llvm.Target.from_default_triple().create_target_machine(opt=0)
    passes = llvm.create_new_module_pass_manager()
    for name in names:
        getattr(passes, f"add_{name}_pass")()
    _run_once(
        passes, module, llvm.create_pass_builder(machine, llvm.create_pipeline_tuning_options(speed_level=0))
    )
