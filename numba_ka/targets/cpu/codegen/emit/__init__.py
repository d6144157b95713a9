"""The LLVM text being written, and what all of a kernel's code shares meanwhile."""
