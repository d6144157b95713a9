import pickle
import threading

import numpy as np
import pytest

import numba_ka as ka
from tests.runtime.support import Recorder, run_script


def test_the_keyword_beats_use_which_beats_the_variable(monkeypatch):
    kernel = ka.kernel(lambda: None)
    outer, inner, named = Recorder(), Recorder(), Recorder()
    kernel(ndrange=1)
    monkeypatch.setenv("KA_BACKEND", "nonesuch")
    for _ in range(2):
        with ka.use(outer):
            with ka.use(inner):
                kernel(ndrange=1)
                kernel(ndrange=2, backend=named)
            kernel(ndrange=3)
        with pytest.raises(ka.BackendUnavailable, match=r"no back end 'nonesuch'.*cpu, debug"):
            kernel(ndrange=1)
    assert [len(backend.log) for backend in (outer, inner, named)] == [2, 2, 2]


def test_use_is_local_to_a_thread():
    entered, done = threading.Event(), threading.Event()

    def hold():
        with ka.use(Recorder()):
            entered.set()
            done.wait()

    thread = threading.Thread(target=hold)
    thread.start()
    entered.wait()
    chosen = ka.backend()
    done.set()
    thread.join()
    assert chosen is ka.backend("cpu")


def test_the_cpu_back_end():
    cpu = ka.backend("cpu")
    assert cpu is ka.backend("cpu:0") is ka.backend(cpu) is ka.get_backend(np.zeros(1))
    assert pickle.loads(pickle.dumps(cpu)) is cpu
    assert cpu.device in repr(cpu) and cpu.limits.group_items == 1024
    assert cpu.ones((1, 2), np.int8).tolist() == [[1, 1]] and cpu.asarray([1, 2]).tolist() == [1, 2]


@pytest.mark.parametrize("name", ["cpu:1", "cpu:x", "cpu:-1", "gpu", ""])
def test_unknown_names(name):
    with pytest.raises(ka.BackendUnavailable):
        ka.backend(name)


def test_moving_data_on_the_host():
    x = np.zeros((2, 3), np.float32)
    assert ka.to_numpy(x) is x
    ka.copyto(x[:, ::2], np.array([1, 2]))
    assert x.tolist() == [[1, 0, 2]] * 2
    with pytest.raises(ka.LaunchError, match="broadcast"):
        ka.copyto(x, np.zeros(4))
    with pytest.raises(ka.LaunchError, match="list is not an array"):
        ka.copyto([0], x)


def test_importing_is_lazy_and_a_package_can_add_a_back_end(tmp_path):
    metadata = tmp_path / "plugin-1.0.dist-info"
    metadata.mkdir()
    (metadata / "METADATA").write_text("Name: plugin\nVersion: 1.0\n")
    (metadata / "entry_points.txt").write_text(
        "[numba_ka.backends]\nextra = plugin:Extra\nbroken = absent:X\n"
    )
    (tmp_path / "plugin.py").write_text(
        "from numba_ka.targets.cpu import BACKEND\nclass Extra(BACKEND): name = 'extra'"
    )
    source = """
        import sys
        import numba_ka as ka
        from numba_ka import _init_extension

        _init_extension()
        print(sorted(name for name in sys.modules if name.startswith(("numba", "numpy", "llvmlite"))))
        print(ka.backend("extra").name)
        try:
            ka.backend("broken")
        except ka.BackendUnavailable as error:
            print("absent" in str(error))
    """
    lines = run_script(tmp_path / "main.py", source).splitlines()
    assert lines == ["['numba_ka', 'numba_ka._version']", "extra", "True"]


def test_every_public_name_exists():
    assert all(hasattr(ka, name) for name in ka.__all__)
    assert {"kernel", "index", "print", "LaunchError"} <= set(dir(ka))
    assert not hasattr(ka, "nonesuch")


def test_inspect_shows_each_stage_and_runs_nothing():
    @ka.kernel
    def double(x):
        x[ka.index()] *= 2

    x = np.ones(8, np.float32)
    stages = double.inspect(x, ndrange=8)
    assert "float32" in stages.typed and "define" in stages.llvm and "ka_run" in stages.asm and stages.report
    assert (x == 1).all()
