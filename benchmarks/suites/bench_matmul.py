"""Matrix products and attention beside the vendors' libraries. Every call allocates its result."""

import functools
import math

import numpy as np
import pytest

import numba_ka as ka
from benchmarks.contestants import cuda, opencl
from benchmarks.contestants.entry import Entry, Missing, wall_time
from examples.attention import attention
from numba_ka.targets.cpu.codegen import Machine

HEADS, LENGTH, FEATURES = 32, 2048, 64
TOLERANCES = {"float64": 1e-13, "float32": 2e-5, "float16": 2e-3, "bfloat16": 2e-2}  # of the largest result
SAMPLE = slice(None, None, 37)  # the rows that are checked


def load_torch():
    try:
        import torch
    except ImportError:
        raise Missing("pip install torch") from None
    return torch


def widest_openblas_kernel():
    """OpenBLAS falls back to an old kernel on a processor that it does not know."""
    machine = Machine.host()
    return "SkylakeX" if machine.avx512 else "Haswell" if machine.has("avx2") else ""


def inputs(row, side):
    shapes = [(HEADS, LENGTH, FEATURES)] * 3 if row == "attention" else [(side, side)] * 2
    rng, dtype = np.random.default_rng(0), np.float64 if row == "float64" else np.float32
    return [rng.standard_normal(shape, dtype) for shape in shapes]


def checker(run, arrays, to_double, dtype):
    def check():
        first, second, *third = map(to_double, arrays)
        if third:
            weights = np.exp(first[:, SAMPLE] @ second.swapaxes(1, 2) / math.sqrt(FEATURES))
            expected = weights / weights.sum(axis=2, keepdims=True) @ third[0]
        else:
            expected = first[SAMPLE] @ second
        error = abs(to_double(run())[..., SAMPLE, :] - expected).max()
        assert error <= TOLERANCES[dtype] * abs(expected).max()

    return check


def in_torch(*tensors):
    """Its fused attention wants an axis of batches."""
    torch = load_torch()
    if len(tensors) == 2:
        return functools.partial(torch.matmul, *tensors)
    batched = [tensor[None] for tensor in tensors]
    return lambda: torch.nn.functional.scaled_dot_product_attention(*batched)[0]


def enter_on_cpu(row, contestant):
    arrays = inputs(row, 2048)
    if contestant == "torch":
        torch = load_torch()
        run = in_torch(*map(torch.from_numpy, arrays))
        device = f"torch {torch.__version__}; {torch.get_num_threads()} threads"
    elif contestant == "ka":
        run = functools.partial(
            attention if row == "attention" else ka.algorithms.matmul, *arrays, backend="cpu"
        )
        device = f"numba-ka; {ka.backend('cpu').threads} threads"
    else:
        run = functools.partial(np.matmul, *arrays)
        device = (
            f"NumPy {np.__version__}; its widest kernel is {widest_openblas_kernel() or 'its own choice'}"
        )
    check = checker(run, arrays, lambda x: np.asarray(x).astype(np.float64), arrays[0].dtype.name)
    return Entry({"": run}, lambda: None, check, device)


@pytest.mark.parametrize(
    ("row", "contestant"),
    [
        *((row, name) for row in ("float32", "float64") for name in ("ka", "numpy", "numpy-widest", "torch")),
        *(("attention", name) for name in ("ka", "torch")),
    ],
)
def test_on_cpu(side_by_side, heats, row, contestant):
    threads = dict.fromkeys(("OPENBLAS_NUM_THREADS", "OMP_NUM_THREADS"), str(ka.backend("cpu").threads))
    widest = {"OPENBLAS_CORETYPE": name} if (name := widest_openblas_kernel()) else {}
    heats.environments = {"numpy": threads, "numpy-widest": threads | widest, "torch": threads}
    heats.pause = 0.15  # OpenBLAS's threads spin for long
    side_by_side(enter_on_cpu)


@pytest.mark.parametrize("contestant", ["ka-cuda", "torch-cuda", "ka-4000", "ka-at", "ka-bt"])
@pytest.mark.parametrize("row", ["float16", "bfloat16", "float32"])
def test_on_gpu(stopwatch, row, contestant):
    device, torch = cuda.describe_device(), load_torch()
    cuda.require_our_target()
    torch.backends.cuda.matmul.allow_tf32 = False
    dtype = "float16" if row == "attention" else row
    arrays = inputs(row, 4000 if contestant == "ka-4000" else 4096)
    tensors = [torch.from_numpy(x).to("cuda", getattr(torch, dtype)) for x in arrays]
    if contestant in ("ka-at", "ka-bt"):
        tensors[contestant == "ka-bt"] = tensors[contestant == "ka-bt"].T
    if contestant == "torch-cuda":
        run = in_torch(*tensors)
    elif row == "attention":

        def run():
            return attention(*tensors, torch.empty_like(tensors[0]), backend="cuda")
    else:
        run = functools.partial(ka.algorithms.matmul, *tensors)
    check = checker(run, tensors, lambda x: x.double().cpu().numpy(), dtype)
    stopwatch.race(
        Entry({"": run}, lambda: None, check, f"{device}, torch {torch.__version__}", cuda.event_time)
    )


@pytest.mark.parametrize(("row", "contestant"), [("attention", "ka-cuda"), ("attention", "torch-cuda")])
def test_attention_on_gpu(stopwatch, row, contestant):
    test_on_gpu(stopwatch, row, contestant)


@pytest.mark.parametrize(("row", "contestant"), [("float32", "ka-opencl")])
def test_portable_definition_on_gpu(stopwatch, row, contestant):
    queue = opencl.timing_queue()
    import pyopencl.array

    arrays = [pyopencl.array.to_device(queue, x) for x in inputs(row, 4096)]

    def run():
        result = ka.algorithms.matmul(*arrays)
        queue.finish()
        return result

    check = checker(run, arrays, lambda x: x.get().astype(np.float64), row)
    stopwatch.race(Entry({"": run}, lambda: None, check, "", wall_time))
