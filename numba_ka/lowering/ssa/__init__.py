"""A small SSA model of an LLVM function: scalars only, with every call inlined."""
