"""From a call of a kernel to a back end: the kernel object, its arguments and its compiled versions."""

from numba_ka import disk_cache as disk_cache
