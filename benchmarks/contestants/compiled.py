"""An application's twins in C++ and ISPC, built for this processor and called through ctypes."""

from __future__ import annotations

import ctypes
import shutil
import subprocess
import tempfile
from functools import partial
from pathlib import Path
from typing import Any

import llvmlite.binding
import numpy as np

from benchmarks.application import Application
from benchmarks.c_dialects import application_cpp, application_ispc
from benchmarks.contestants.entry import Entry, Launch, Missing, c_arguments, poison_in_place
from benchmarks.problem import Problem

# Neither of the last two changes a result, and both let more loops vectorise.
CPP_FLAGS = ["-O3", "-march=native", "-fno-math-errno", "-fno-trapping-math"]
ISPC_TARGETS = {
    "avx2": ["avx2-i32x4", "avx2-i32x8", "avx2-i32x16", "avx2-i64x4", "avx2-i16x16", "avx2-i8x32"],
    "avx512bw": [f"avx512skx-{width}" for width in ("i32x4", "i32x8", "i32x16", "i16x32", "i8x64")],
}
REMEDIES = {"g++": "install g++", "ispc": "micromamba install -c conda-forge ispc"}


def enter(contestant: str, application: Application, problem: Problem) -> Entry:
    """`contestant` is "g++" or "ispc"."""
    args = problem.host_args()
    arguments = [as_ctypes(arg) for arg in c_arguments(problem, args)]
    variants: dict[str, Launch] = {}
    with tempfile.TemporaryDirectory() as folder:
        for label in variant_labels(contestant):
            library = ctypes.CDLL(str(build(contestant, application, label, Path(folder))))
            variants[label] = partial(getattr(library, application.name), *arguments)
    version = run(contestant, "--version").partition("\n")[0]
    return Entry(variants, partial(poison_in_place, problem, args), partial(problem.check, args), version)


def variant_labels(contestant: str) -> list[str]:
    features = llvmlite.binding.get_host_cpu_features()
    if contestant == "g++":
        return ["256", "512"] if features.get("avx512bw") else ["256"]
    targets = [target for name, targets in ISPC_TARGETS.items() if features.get(name) for target in targets]
    if not targets:
        raise Missing("the ISPC twins need a processor with AVX2")
    return targets


def build(contestant: str, application: Application, label: str, folder: Path) -> Path:
    library = folder / f"{application.name}-{contestant}-{label}.so"
    if contestant == "g++":
        source = library.with_suffix(".cpp")
        source.write_text(application_cpp(application))
        run("g++", *CPP_FLAGS, f"-mprefer-vector-width={label}", "-shared", "-fPIC", source, "-o", library)
    else:
        source, code = library.with_suffix(".ispc"), library.with_suffix(".o")
        source.write_text(application_ispc(application))
        run("ispc", "-O3", "--pic", "--woff", f"--target={label}", source, "-o", code)
        run("g++", "-shared", code, "-o", library)
    return library


def run(program: str, *arguments: str | Path) -> str:
    if shutil.which(program) is None:
        raise Missing(REMEDIES[program])
    return subprocess.run([program, *arguments], stdout=subprocess.PIPE, text=True, check=True).stdout


def as_ctypes(arg: Any) -> Any:
    if isinstance(arg, np.ndarray):
        return arg.ctypes.data_as(ctypes.c_void_p)
    return np.ctypeslib.as_ctypes_type(np.asarray(arg).dtype)(arg)
