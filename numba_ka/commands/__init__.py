"""What `python -m numba_ka` runs."""
