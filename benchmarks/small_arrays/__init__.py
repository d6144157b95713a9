"""The kernels of examples/mpm.py and examples/ray_tracer.py, beside the same in scalars and under `@njit`."""
