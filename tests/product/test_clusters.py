"""Kernels in Dask workers and MPI ranks, against one process. All traffic stays on the loopback interface."""

import os
import re
import shutil
import sys

import numpy as np
import pytest

import numba_ka as ka
from tests.product.support import absent, python, require, run

pytestmark = pytest.mark.slow

# For MPICH and then Open MPI: shared memory between ranks, loopback for the launcher, and any core count.
LOCAL_MPI = {
    "HYDRA_IFACE": "lo",
    "HYDRA_LAUNCHER": "fork",
    "FI_PROVIDER": "tcp",
    "FI_TCP_IFACE": "lo",
    "UCX_TLS": "self,sm",
    "OMPI_MCA_btl": "^tcp",
    "OMPI_MCA_oob_tcp_if_include": "lo",
    "OMPI_MCA_rmaps_base_oversubscribe": "1",
    "PRTE_MCA_rmaps_default_mapping_policy": ":oversubscribe",
    "OMPI_ALLOW_RUN_AS_ROOT": "1",
    "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
}


@pytest.fixture(scope="module")
def client():
    require("dask", "distributed")
    from distributed import Client, LocalCluster

    unset = {"env": {"KA_BACKEND": "cpu", "NUMBA_NUM_THREADS": ""}}
    addresses = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with (
        LocalCluster(n_workers=2, threads_per_worker=2, **addresses, **unset) as cluster,
        Client(cluster) as client,
    ):
        yield client


def test_dask_example_with_a_kernel_from_main(client):
    output = python("examples/dask_stencil.py", "--side=100", "--scheduler", client.scheduler.address)
    assert "16 blocks match the result of one process" in output


def test_a_closure_over_a_helper_runs_on_each_worker_with_one_thread(client):
    factor = 3

    @ka.function
    def scaled(value):
        return factor * ka.group.sum(value)

    @ka.kernel(groupsize=4)
    def kernel(x):
        x[ka.index()] = scaled(x[ka.index()])

    def task(x):
        x = x.copy()
        kernel(x, ndrange=x.size)
        return x, ka.backend().threads, os.getpid()

    x = np.arange(8.0)
    futures = [client.submit(task, x, workers=[worker], pure=False) for worker in client.nthreads()]
    results, threads, processes = zip(*client.gather(futures), strict=True)
    np.testing.assert_array_equal(results, [[18] * 4 + [66] * 4] * 2)
    assert threads == (1, 1) and len({os.getpid(), *processes}) == 3


def test_an_error_reaches_the_client_with_its_type_and_line(client):
    @ka.kernel(boundscheck=True)
    def overrun(x):
        x[ka.index() + 1] = 0

    with pytest.raises(ka.BoundsError, match=r"x\[ka.index\(\) \+ 1\] = 0"):
        client.submit(lambda: overrun(np.zeros(4), ndrange=4)).result()


@pytest.fixture
def mpiexec():
    require("mpi4py")
    beside_python = os.pathsep.join([os.path.dirname(sys.executable), os.environ["PATH"]])
    program = shutil.which("mpiexec", path=beside_python) or absent("mpiexec")
    return lambda *arguments: run(program, "-n", 2, sys.executable, "-m", "mpi4py", *arguments, **LOCAL_MPI)


def test_mpi_example(mpiexec):
    assert "2 ranks match the result of one process" in mpiexec(
        "examples/mpi_halo.py", "--side=37", "--steps=30"
    )


def test_mpi_ranks_share_the_cores(mpiexec):
    output = mpiexec("-c", "import numba_ka as ka; print(f'threads {ka.backend().threads};')")
    counts = [int(count) for count in re.findall(r"threads (\d+)", output)]
    assert len(counts) == 2 and sum(counts) <= max(os.cpu_count(), 2)
