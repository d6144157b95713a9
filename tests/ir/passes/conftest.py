import importlib.util

if importlib.util.find_spec("pyopencl") is None:  # importing any part of the target needs it
    collect_ignore_glob = ["test_opencl_*.py"]
