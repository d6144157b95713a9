"""Functions that are written in the kernel language itself, and compiled into the kernels that use them."""
