"""Seeded random kernels, and an evaluator for them that shares nothing with numba_ka.

`cases.make_case(seed, profile)` gives a kernel, its arguments and the right result.
`python -m tests.random_kernels SEED [PROFILE]` prints a kernel's source.
"""
