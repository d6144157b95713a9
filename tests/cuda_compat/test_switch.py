"""`--ka-cuda`, `run_script` and the host calls that they serve."""

import importlib.metadata
import os
import subprocess
import sys

import numpy as np
import pytest
from numba import cuda

import numba_ka as ka
from numba_ka.cuda_compat.runner import run_script
from numba_ka.cuda_compat.switch import serving

KERNELS = """
import numpy as np
from numba import cuda

@cuda.jit("void(int64[:], boolean)")
def reverse(x, waits):
    t = cuda.threadIdx.x
    value = x[7 - t]
    if waits:
        cuda.syncthreads()
    x[t] = value

def reversed_range(waits):
    stream = cuda.stream()
    x = cuda.to_device(np.arange(8), stream=stream)
    reverse[1, 8, stream](x, waits)
    stream.synchronize()
    return x.copy_to_host().tolist()
"""
TESTS = """
from kernels import reversed_range

def test_right():
    assert reversed_range(True) == [7, 6, 5, 4, 3, 2, 1, 0]

def test_racy():
    reversed_range(False)
"""
# Takes numba-cuda's finder away, which leaves Numba's own `numba.cuda`.
WITH_BUILT_IN = """
import sys
sys.meta_path[:] = [finder for finder in sys.meta_path if type(finder).__name__ != "NumbaCudaFinder"]
import numba_ka as ka
from numba import cuda
from tests.cuda_compat.samples import SAMPLES
assert cuda.implementation == "Built-in"
for sample in SAMPLES["warps"], SAMPLES["memories"]:
    args = sample.arguments()
    ka.from_cuda(sample.kernel)[sample.configuration](*args, backend="cpu")
    sample.check(*args)
"""


installed = pytest.mark.skipif(
    not importlib.metadata.entry_points(group="pytest11", name="numba_ka_cuda"),
    reason="pytest finds the plugin only in an installed package",
)


def python(*arguments, cwd=None, **variables):
    environment = {**os.environ, **variables}
    return subprocess.run(
        [sys.executable, *arguments], cwd=cwd, env=environment, capture_output=True, text=True
    )


@installed
def test_pytest_option_finds_a_race_in_an_unchanged_project(tmp_path):
    for name, text in {"kernels": KERNELS, "conftest": "import kernels", "test_kernels": TESTS}.items():
        (tmp_path / f"{name}.py").write_text(text)
    output = python("-m", "pytest", "--ka-cuda=debug", cwd=tmp_path, NUMBA_ENABLE_CUDASIM="1").stdout
    assert "1 failed, 1 passed" in output
    assert "RaceError" in output
    assert 'kernels.py", line 11' in output


@installed
def test_plugin_loads_nothing_until_asked(tmp_path):
    test = (
        "import sys\ndef test():\n    assert not {'numba', 'numba_ka.cuda_compat.switch'} & set(sys.modules)"
    )
    (tmp_path / "test_nothing.py").write_text(test)
    assert python("-m", "pytest", cwd=tmp_path).returncode == 0
    assert "there is no back end 'gpu'" in python("-m", "pytest", "--ka-cuda=gpu", cwd=tmp_path).stderr


def test_numbas_built_in_cuda(pytestconfig):
    finished = python("-c", WITH_BUILT_IN, cwd=pytestconfig.rootpath)
    assert finished.returncode == 0, finished.stderr


def test_script_runs_as_main_and_all_is_restored(tmp_path, capsys):
    script = tmp_path / "script.py"
    script.write_text(
        KERNELS + "import sys\nprint(__name__, sys.argv[1:], reversed_range(True)[0])\nsys.exit(3)"
    )
    before = cuda.jit, cuda.to_device, sys.argv, sys.path[:], dict(os.environ)
    with pytest.raises(SystemExit, match="3"):
        run_script(script, ["-v"], "cpu")
    assert capsys.readouterr().out == "__main__ ['-v'] 7\n"
    assert (cuda.jit, cuda.to_device, sys.argv, sys.path, dict(os.environ)) == before


@pytest.fixture
def served():
    with serving("cpu"):
        yield


def test_device_arrays_have_memory_of_their_own(served):
    host = np.arange(12.0).reshape(3, 4)
    device = cuda.to_device(host)
    device[1, 1:] = -1
    device.copy_to_host()[0] = -2
    assert (host[1, 1], device[0, 1], device[1][2]) == (5, 1, -1)
    assert device.copy_to_host(host) is host
    assert host[1, 1] == -1
    assert cuda.is_cuda_array(device[1:])
    assert np.isnan(cuda.device_array_like(device).copy_to_host()).all()
    assert cuda.device_array_like(host.T).strides == (8, 32)
    with pytest.raises(TypeError):
        device + 1
    with pytest.raises(TypeError, match="incompatible dtype"):
        device.copy_to_device(host.astype(np.float32))
    with pytest.raises(ValueError, match="incompatible shape"):
        device.copy_to_device(host[0])


def test_ka_kernels_take_served_arrays(served):
    @ka.kernel
    def number(out):
        out[ka.index()] = ka.index()

    out = cuda.device_array(3, np.int32)
    number(out, ndrange=3)
    assert out.copy_to_host().tolist() == [0, 1, 2]


def test_events_and_device_queries(served):
    start, end = cuda.event(), cuda.event()
    start.record()
    end.record()
    end.synchronize()
    assert 0 <= start.elapsed_time(end) == cuda.event_elapsed_time(start, end)
    assert cuda.is_available()
    assert cuda.get_current_device().WARP_SIZE == 32
    with cuda.gpus[0]:
        assert cuda.current_context().device.name == "numba-ka cpu"
