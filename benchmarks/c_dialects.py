"""One C text for each kernel serves as OpenCL C and as CUDA C: the two differ only in spelling.

Two choices change a C kernel's speed by up to ten times, in directions that depend on the compiler:
the width of `index_t` on CPUs, and unrolling on GPUs. So each dialect has variants, and the fastest counts.
"""

from __future__ import annotations

import math
import re
from collections.abc import Mapping

from benchmarks.application import Application
from benchmarks.case import Case

OPENCL_PRELUDE = """
#define KERNEL __kernel GROUP_ATTRIBUTE void
#define HELPER static inline
#define IN(type) __global const type *restrict
#define OUT(type) __global type *restrict
#define SYNCHRONIZE() barrier(CLK_LOCAL_MEM_FENCE)
"""

CUDA_PRELUDE = """
#define KERNEL extern "C" __global__ void GROUP_ATTRIBUTE
#define HELPER static __device__ inline
#define IN(type) const type *__restrict__
#define OUT(type) type *__restrict__
#define SYNCHRONIZE() __syncthreads()
#define __local __shared__
#define AXIS(vector, axis) ((axis) == 0 ? vector.x : (axis) == 1 ? vector.y : vector.z)
#define get_local_id(axis) AXIS(threadIdx, axis)
#define get_group_id(axis) AXIS(blockIdx, axis)
#define get_global_id(axis) (AXIS(blockIdx, axis) * AXIS(blockDim, axis) + AXIS(threadIdx, axis))
#define atomic_add atomicAdd
#ifndef INFINITY
#define INFINITY __int_as_float(0x7f800000)
#endif
typedef unsigned char uchar;
"""

APPLICATION_CPP_PRELUDE = """
#include <math.h>
#include <stdint.h>
#include <string.h>
#define DEVICE static inline __attribute__((always_inline))
#define TABLE static const
template <class T> DEVICE T min(T a, T b) { return b < a ? b : a; }
template <class T> DEVICE T max(T a, T b) { return b > a ? b : a; }
"""

APPLICATION_CUDA_PRELUDE = """
typedef unsigned char uint8_t;
typedef unsigned short uint16_t;
typedef unsigned int uint32_t;
typedef unsigned long long uint64_t;
typedef signed char int8_t;
typedef short int16_t;
typedef int int32_t;
typedef long long int64_t;
#define INFINITY __int_as_float(0x7f800000)
#define DEVICE __device__ __forceinline__
#define TABLE __device__ const
"""


def opencl_c(case: Case) -> dict[str, str]:
    """The kernel's sources, by a label for the variant."""
    attribute = ""
    if case.groupsize:
        x, y, z = xyz(case.groupsize)
        attribute = f"__attribute__((reqd_work_group_size({x}, {y}, {z})))"
    if "index_t" not in case.c_source:
        return {"": _assemble(case, OPENCL_PRELUDE, attribute, "long")}
    return {index: _assemble(case, OPENCL_PRELUDE, attribute, index) for index in ("long", "int")}


def cuda_c(case: Case | Application) -> dict[str, str]:
    """The kernel's sources, by a label for the variant."""
    if isinstance(case, Application):
        source = _defines(case.constants) + APPLICATION_CUDA_PRELUDE + case.common + case.cuda
    else:
        attribute = f"__launch_bounds__({math.prod(case.groupsize)})" if case.groupsize else ""
        source = _assemble(case, CUDA_PRELUDE, attribute, "int")
    if "#pragma unroll" not in source:
        return {"": source}
    return {"": re.sub("#pragma unroll.*", "", source), "unrolled": source}


def application_cpp(application: Application) -> str:
    return _defines(application.constants) + APPLICATION_CPP_PRELUDE + application.common + application.cpp


def application_ispc(application: Application) -> str:
    return _defines(application.constants) + application.ispc


def xyz(shape: tuple[int, ...]) -> tuple[int, ...]:
    """A shape in NumPy's order as C's three axes, where the first varies fastest."""
    return (*reversed(shape), 1, 1)[:3]


def _assemble(case: Case, prelude: str, group_attribute: str, index: str) -> str:
    macros = {**case.constants, "GROUP_ATTRIBUTE": group_attribute, "index_t": index}
    return _defines(macros) + prelude + case.c_source


def _defines(macros: Mapping[str, int | str]) -> str:
    return "".join(f"#define {name} {value}\n" for name, value in macros.items())
