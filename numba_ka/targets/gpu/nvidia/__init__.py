"""What the `cuda` and `opencl` back ends both do for NVIDIA's GPUs."""
