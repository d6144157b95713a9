#!/usr/bin/env bash
# Compiles and links the OpenCL C of each conformance and benchmark kernel for an AMD GPU. Nothing runs.
# Needs clang-19, lld-19 and micromamba. $KA_AMD_GPU names the chip. Any arguments go to pytest.
set -euo pipefail
cd "$(dirname "$0")/.."
rocm=${KA_SYSTEMS_DIR:-$PWD/build/systems}/rocm
[ -d "$rocm" ] || micromamba create -q -y -p "$rocm" -c conda-forge --no-deps rocm-device-libs=6.4
libraries=$(dirname "$(find "$rocm" -name ocml.bc)")

export KA_AMD_COMPILER="clang-19 -target amdgcn-amd-amdhsa -mcpu=${KA_AMD_GPU:-gfx90a} -O2
    '--rocm-device-lib-path=$libraries' -Wl,--no-undefined -o /dev/null"
[ $# -gt 0 ] || set -- tests/conformance tests/test_benchmark_kernels.py
KA_TEST_BACKENDS=opencl python -m pytest -q --tb=short --assert=plain -p tests.opencl.amd -k opencl "$@"
