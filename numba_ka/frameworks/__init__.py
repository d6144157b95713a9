"""`ka.op`: a kernel as a pure function of NumPy, torch or JAX arrays."""
