#!/usr/bin/env bash
# Runs tests through OpenCL C on Oclgrind, a simulator that checks each access for bounds and races.
# Needs Debian's oclgrind, and no KA_OPENCL_FORMAT. All arguments go to pytest; by default, the conformance suite.
set -euo pipefail
cd "$(dirname "$0")/.."
OCL_ICD_VENDORS=$(mktemp -d)
trap 'rm -r "$OCL_ICD_VENDORS"' EXIT
echo /usr/lib/oclgrind/liboclgrind-rt-icd.so > "$OCL_ICD_VENDORS/oclgrind.icd"
export OCL_ICD_VENDORS
KA_TEST_BACKENDS=$(python -c 'import numba_ka as ka
print(next(name for name in ka.backends() if ka.backend(name).platform == "Oclgrind"))')
export KA_TEST_BACKENDS

export OCLGRIND_DATA_RACES=1 OCLGRIND_MAX_ERRORS=1000000 OCLGRIND_LOCAL_MEM_SIZE=65536 OCLGRIND_NUM_THREADS=1
export OCLGRIND_BUILD_OPTIONS=-cl-opt-disable  # it runs some of its own optimiser's output wrongly
export KA_PRINT_BUFFER_MB=1  # the race check keeps a record for each byte
[ $# -gt 0 ] || set -- tests/conformance
python -m pytest -k opencl "$@"
