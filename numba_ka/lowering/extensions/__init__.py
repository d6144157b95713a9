"""What is registered with Numba, on its way into a kernel."""
