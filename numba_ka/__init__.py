"""Portable workgroup kernels for Numba."""


def _init_extension() -> None:
    """Numba calls this in every program; the `ka` target registers itself at the first compile instead."""
