"""From typed Numba IR to a target-neutral program, with the analyses and transforms that targets share."""
