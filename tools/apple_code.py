"""A pytest plugin that makes Linux on Arm run the code that macOS would get: Mach-O, with Apple's ABI.

Run it as: tools/test_under_aarch64.sh -p tools.apple_code
"""

from numba_ka.native import jit, processor

_APPLE = processor.host()._replace(triple="arm64-apple-darwin")
jit.host = processor.host = lambda: _APPLE
