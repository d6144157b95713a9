"""Seeded random kernels, an evaluator for them that shares nothing with numba_ka, and a shrinker.

`python -m tests.random_kernels run --help` describes the command that puts these together.
"""
