"""One C text for each kernel serves as OpenCL C and as CUDA C: the two differ only in spelling.

Two choices change a C kernel's speed by up to ten times, in directions that depend on the compiler:
the width of `index_t` on CPUs, and unrolling on GPUs. So each dialect has variants, and the fastest counts.
"""

from __future__ import annotations

import math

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


def opencl_c(case: Case) -> dict[str, str]:
    """The kernel's sources, by a label for the variant."""
    attribute = ""
    if case.groupsize:
        x, y, z = xyz(case.groupsize)
        attribute = f"__attribute__((reqd_work_group_size({x}, {y}, {z})))"
    if "index_t" not in case.c_source:
        return {"": _assemble(case, OPENCL_PRELUDE, attribute, "long")}
    return {index: _assemble(case, OPENCL_PRELUDE, attribute, index) for index in ("long", "int")}


def cuda_c(case: Case) -> dict[str, str]:
    """The kernel's sources, by a label for the variant."""
    attribute = f"__launch_bounds__({math.prod(case.groupsize)})" if case.groupsize else ""
    source = _assemble(case, CUDA_PRELUDE, attribute, "int")
    if "#pragma unroll" not in source:
        return {"": source}
    return {"": source.replace("#pragma unroll", ""), "unrolled": source}


def xyz(shape: tuple[int, ...]) -> tuple[int, ...]:
    """A shape in NumPy's order as C's three axes, where the first varies fastest."""
    return (*reversed(shape), 1, 1)[:3]


def _assemble(case: Case, prelude: str, group_attribute: str, index: str) -> str:
    macros = {**case.constants, "GROUP_ATTRIBUTE": group_attribute, "index_t": index}
    defines = "".join(f"#define {name} {value}\n" for name, value in macros.items())
    return defines + prelude + case.c_source
