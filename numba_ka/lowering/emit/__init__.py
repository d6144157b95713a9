"""Writes the LLVM of typed functions: their values, conversions, accesses and reports."""
