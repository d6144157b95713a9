"""What compiled code took from Python's objects, and whether that still holds. It never imports Numba."""
