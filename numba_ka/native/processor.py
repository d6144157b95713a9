"""The processor that kernels are compiled for: this one, or what Numba's environment variables ask for."""

from __future__ import annotations

import os
import re
from functools import cache
from typing import NamedTuple

import llvmlite.binding as llvm

from numba_ka.ir.llvm.passes import parsed

# The x86 features that the code generator asks about, each with an instruction that `_SAMPLE` gets from it.
_TELLTALES = {
    "avx2": r"vpaddd.*[yz]mm",
    "avx512f": r"vpaddd.*zmm",
    "avx512bw": r"vpaddb.*zmm",
    "fma": r"vfmadd\d",
    "f16c": r"vcvtph2ps",
}
_SAMPLE = """
define <16 x i32> @words(<16 x i32> %a, <16 x i32> %b) {
  %r = add <16 x i32> %a, %b
  ret <16 x i32> %r
}
define <64 x i8> @bytes(<64 x i8> %a, <64 x i8> %b) {
  %r = add <64 x i8> %a, %b
  ret <64 x i8> %r
}
define float @floats(half %a, float %b, float %c) {
  %wide = fpext half %a to float
  %r = call float @llvm.fma.f32(float %wide, float %b, float %c)
  ret float %r
}
"""


class Processor(NamedTuple):
    triple: str
    cpu: str
    features: str  # a later one overrides an earlier one


@cache
def host() -> Processor:
    try:
        features = llvm.get_host_cpu_features().flatten()
    except RuntimeError:  # LLVM cannot list them on every system
        features = ""
    return _as_asked(Processor(llvm.get_process_triple(), llvm.get_host_cpu_name(), features))


def _as_asked(actual: Processor) -> Processor:
    """What the actual processor lacks stays off, since such code would crash."""
    name, features = os.environ.get("NUMBA_CPU_NAME", "").strip(), os.environ.get("NUMBA_CPU_FEATURES")
    is_x86 = actual.triple.startswith("x86_64")
    no_avx = is_x86 and os.environ.get("NUMBA_ENABLE_AVX", "").strip() == "0"
    if not name and features is None and not no_avx:
        return actual
    if features is None:
        features = "" if name else actual.features
    listed = [feature.strip() for feature in features.split(",") if feature.strip()]
    listed += [feature for feature in actual.features.split(",") if feature.startswith("-")]
    if is_x86:  # an unknown name implies none of these, so LLVM would abort, or call a library for atomics
        listed += ["-avx"] * no_avx + ["+64bit", "+sse2", "+cx8"]
    asked = Processor(actual.triple, name or actual.cpu, ",".join(listed))
    return _with_implied_features(asked) if is_x86 else asked


def _with_implied_features(processor: Processor) -> Processor:
    """llvmlite cannot list what a name or a feature implies, so this looks at the code that it gets."""
    with parsed(_SAMPLE) as module:
        module.triple = processor.triple
        assembly = target_machine(processor).emit_assembly(module)
    found = [("+" if re.search(sign, assembly) else "-") + name for name, sign in _TELLTALES.items()]
    return processor._replace(features=",".join([processor.features, *found]))


def target_machine(processor: Processor, level: int = 3) -> llvm.TargetMachine:
    if processor.triple == llvm.get_process_triple():
        llvm.initialize_native_target()
        llvm.initialize_native_asmprinter()
    else:
        llvm.initialize_all_targets()
        llvm.initialize_all_asmprinters()
    if processor.triple.startswith("aarch64"):
        # At 0, LLVM's other selector reaches constants only within 4 GB, and the linker puts them anywhere.
        level = max(level, 1)
    target = llvm.Target.from_triple(processor.triple)
    return target.create_target_machine(processor.cpu, processor.features, opt=level, jit=True)
