"""numba-ka beside its peers. `python -m benchmarks --help` lists the tables."""
