"""`ka.group.matmul` on NVIDIA's GPUs: tiles pass through shared memory to tensor cores or to registers."""
