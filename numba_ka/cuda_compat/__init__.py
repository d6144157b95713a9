"""Runs kernels that were written for `numba.cuda`. Their vocabulary is in `vocabulary`."""
