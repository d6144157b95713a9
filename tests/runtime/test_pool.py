"""The CPU's threads. Kernels here prove that they ran in parallel by meeting, not by being timed."""

import os
import signal
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import numba_ka as ka
from numba_ka.native import jit
from numba_ka.targets.cpu.native.library import source
from tests.runtime.support import run_script

linux = pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")


@ka.kernel
def count_items(x):
    ka.atomic.add(x, ka.index(), 1)


@ka.kernel(groupsize=1)
def churn(out, rounds):
    value = np.uint32(ka.index(ka.Group))
    for _ in range(rounds):
        value = (value ^ (value >> 7)) * 0x9E3779B1 + 1
    out[ka.index() % out.size] = value


@ka.kernel(groupsize=1)
def meet(arrived, seen, patience):
    """Waiting for another group is illegal in general, hence the bounded patience."""
    ka.atomic.add(arrived, 0, 1)
    for turn in range(patience):
        if ka.atomic.load(arrived, 0) == seen.size and turn > 10**6:  # too slow to stay on one thread
            seen[ka.index(ka.Group)] = True
            break


def all_meet(groups, patience):
    seen = np.zeros(groups, bool)
    meet(np.zeros(1, np.int64), seen, patience, ndrange=groups)
    return seen.all()


@pytest.mark.parametrize("threads", ["1", "2", "7"])
def test_every_item_runs_once(monkeypatch, threads):
    monkeypatch.setenv("NUMBA_NUM_THREADS", threads)
    for items in (1, 63, 65, 10_007, 65_536, 300_001, 2_000_003):
        x = np.zeros(items + 64, np.int32)
        count_items(x, ndrange=items)
        assert (x[:items] == 1).all() and not x[items:].any()


def test_a_few_heavy_groups_run_in_parallel_even_after_quick_ones(monkeypatch):
    monkeypatch.setenv("NUMBA_NUM_THREADS", "3")
    for _ in range(20):
        all_meet(3, patience=1)
    assert all_meet(3, patience=10**9)
    monkeypatch.setenv("NUMBA_NUM_THREADS", "2")
    assert not all_meet(3, patience=10**7)


def test_several_python_threads_launch_at_once(monkeypatch):
    monkeypatch.setenv("NUMBA_NUM_THREADS", "3")

    def launch_many(items):
        x = np.zeros(items, np.int32)
        for _ in range(40):
            count_items(x, ndrange=items)
        return (x == 40).all()

    with ThreadPoolExecutor(4) as executor:
        assert all(executor.map(launch_many, [100, 50_000, 120_001, 70_000, 300_000]))


@pytest.mark.skipif(os.name != "posix", reason="sends SIGINT")
@pytest.mark.parametrize("threads", ["1", "2"])
@pytest.mark.parametrize(("items", "rounds"), [(2**50, 0), (10**6, 10**7)])
def test_ctrl_c_ends_a_launch_that_would_take_hours(monkeypatch, threads, items, rounds):
    """The timer is a Python thread, so it also shows that the launch released the GIL."""
    monkeypatch.setenv("NUMBA_NUM_THREADS", threads)
    launch = churn.bind(np.zeros(1, np.uint32), rounds, ndrange=items)
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            threading.Timer(0.05, os.kill, (os.getpid(), signal.SIGINT)).start()
            launch()
    finally:
        signal.signal(signal.SIGINT, previous)
    x = np.zeros(10**6, np.int32)
    count_items(x, ndrange=x.size)
    assert (x == 1).all()


def test_prints_and_errors_come_from_every_thread(monkeypatch, capsys):
    @ka.kernel(groupsize=4)
    def chatter(bad):
        if ka.index() == bad:
            raise KeyError("bad item")
        if ka.index(ka.Local) == 0 and bad < 2**20:
            ka.print("group", ka.index(ka.Group))

    monkeypatch.setenv("NUMBA_NUM_THREADS", "4")
    chatter(10**6, ndrange=20_000)
    assert sorted(capsys.readouterr().out.splitlines()) == sorted(f"group {n}" for n in range(5000))
    for _ in range(2):
        with pytest.raises(KeyError, match="bad item"):
            chatter(2**20, ndrange=2**30)


def test_divergent_barriers_name_both_lines():
    @ka.kernel(groupsize=8)
    def split(x):
        if ka.index() < 3:
            ka.synchronize()  # first
            x[0] = 1
        else:
            x[1] = 1
            ka.synchronize()  # second

    with pytest.raises(ka.BarrierError) as caught:
        split(np.zeros(2), ndrange=8)
    assert all(text in str(caught.value) for text in ("kernel 'split'", "# first", "# second"))


@linux
def test_thread_counts_affinity_and_fork(tmp_path):
    source = """
        import os, warnings
        import numba
        import numpy as np
        import numba_ka as ka
        from numba_ka.targets.cpu.quota import quota_in_cores
        from tests.runtime.test_pool import all_meet, count_items

        warnings.simplefilter("ignore", DeprecationWarning)
        cpu, cores = ka.backend("cpu"), os.sched_getaffinity(0)
        threads = lambda: set(map(int, os.listdir("/proc/self/task")))

        before = threads()
        count_items(np.zeros(256, np.int32), ndrange=256)
        assert threads() == before, "a small launch started a thread"
        assert cpu.threads == min(len(cores), quota_in_cores() or len(cores))
        os.sched_setaffinity(0, {min(cores)})
        assert cpu.threads == 1
        os.sched_setaffinity(0, cores)

        os.environ["NUMBA_NUM_THREADS"] = "2"
        assert all_meet(2, 10**9)
        (worker,) = threads() - before
        os.sched_setaffinity(0, {min(cores)})
        assert all_meet(2, 10**9) and os.sched_getaffinity(worker) == {min(cores)}
        os.sched_setaffinity(0, cores)
        if os.fork() == 0:
            os._exit(0 if all_meet(2, 10**9) else 1)
        assert os.wait()[1] == 0 and all_meet(2, 10**9)

        del os.environ["NUMBA_NUM_THREADS"]
        numba.set_num_threads(1)
        assert cpu.threads == 1 and not all_meet(2, 10**7)
        print("done")
    """
    root = os.path.dirname(os.path.dirname(os.path.dirname(__file__)))
    assert run_script(tmp_path / "main.py", source, PYTHONPATH=root) == "done\n"


def test_mpi_ranks_share_the_cores(tmp_path):
    source = "import numba_ka as ka; print(ka.backend('cpu').threads)"
    assert run_script(tmp_path / "main.py", source, MPI_LOCALNRANKS=str(os.cpu_count())) == "1\n"


def test_an_unknown_symbol_is_an_error_and_not_a_crash():
    text = "declare void @nonesuch()\ndefine void @f() {\n call void @nonesuch()\n ret void\n}"
    with pytest.raises(ka.CompileError, match="cannot be linked"):
        jit.Loaded(jit.compile_object(text, jit.host()), ["f"])


@pytest.mark.skipif(sys.platform == "win32", reason="llvmlite makes only ELF there")
def test_the_native_code_compiles_for_arm():
    assert (
        source().compile(jit.Processor("arm64-apple-darwin", "apple-m1", "")).startswith(b"\xcf\xfa\xed\xfe")
    )
