"""Kernels in other processes, and in great numbers."""

import gc
import os
import pickle
import sys
import weakref

import numpy as np
import pytest

import numba_ka as ka
from tests.runtime.support import run_script


@ka.kernel
def increment(x):
    x[ka.index()] += 1


def test_an_importable_kernel_pickles_by_name():
    assert pickle.loads(pickle.dumps(increment)) is increment


def test_closures_and_main_kernels_run_in_single_threaded_workers(tmp_path):
    source = """
        import multiprocessing, pickle
        import numpy as np
        import numba_ka as ka

        def work(kernel):
            x = np.zeros(4, int)
            kernel(np.arange(4), x, ndrange=3)
            return x.tolist(), ka.backend("cpu").threads

        if __name__ == "__main__":
            SHIFT = 10

            @ka.function
            def shifted(x):
                return x + SHIFT

            def make(factor):
                @ka.kernel(groupsize=2, full_groups=True)
                def affine(x: ka.Const, out):
                    out[ka.index()] = shifted(factor * x[ka.index()])
                return affine

            assert pickle.loads(pickle.dumps(shifted))(1) == 11
            with multiprocessing.get_context("spawn").Pool(1) as pool:
                print(pool.map(work, [make(2), make(3)]))
    """
    assert run_script(tmp_path / "main.py", source) == "[([10, 12, 14, 16], 1), ([10, 13, 16, 19], 1)]\n"


def test_a_dropped_kernel_frees_its_code():
    kernel = ka.kernel(increment.py_func)
    kernel(np.zeros(1), ndrange=1)
    executable = weakref.ref(next(iter(kernel._state.versions.values())).executable)
    del kernel
    gc.collect()
    assert executable() is None


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_many_launches_and_kernels_leak_nothing():
    def usage():
        gc.collect()
        with open("/proc/self/statm") as statm:
            resident = int(statm.read().split()[1]) * os.sysconf("SC_PAGE_SIZE")
        return len(os.listdir("/proc/self/task")), len(os.listdir("/proc/self/fd")), resident

    def exercise(launches, kernels):
        for n in range(launches):
            increment(x, ndrange=x.size if n % 100 == 0 else 16)
        for _ in range(kernels):
            ka.kernel(increment.py_func)(x, ndrange=16)

    x = np.zeros(2**17)
    exercise(1000, 100)
    threads, handles, resident = usage()
    exercise(100_000, 1000)
    assert x[0] == 102_100
    assert usage()[:2] == (threads, handles) and usage()[2] - resident < 4 * 2**20
