"""Whole programs under `run`, pytest and the environment: the summary, waivers, CuPy and torch."""

import importlib.util
import multiprocessing
import textwrap

import pytest

import numba_ka as ka
from tests.cuda_compat.test_switch import installed, python

pytestmark = pytest.mark.slow

KERNELS = """\
import numpy as np
from numba import cuda

@cuda.jit
def mark(flag, last):
    flag[0] = 1
    last[0] = cuda.grid(1)

def launch():
    flag = cuda.to_device(np.zeros(1))
    mark[2, 4](flag, np.zeros(1))
    return flag[0]
"""
SAME = "Race at kernels.py:6, on `flag`: {} accesses in {}, all storing the same value"
OTHER = "Race at kernels.py:7, on `last`: {} accesses in {}."


@pytest.fixture
def program(tmp_path):
    def write(text, name="main"):
        (tmp_path / f"{name}.py").write_text(textwrap.dedent(text))

    def start(*arguments, **variables):
        return python(*arguments, cwd=tmp_path, **variables)

    write(KERNELS, "kernels")
    start.write, start.run = write, lambda *arguments: start("-m", "numba_ka", "run", *arguments)
    return start


def test_run_goes_on_in_threads_and_children_and_then_fails(program):
    program.write("""
        import multiprocessing, sys, threading
        from kernels import launch
        for kind in threading.Thread, multiprocessing.get_context("fork").Process:
            worker = kind(target=launch)
            worker.start()
            worker.join()
        print(launch())
        sys.exit(int(sys.argv[1]))
    """)
    done = program.run("--keep-going", "main.py", "0")
    assert (done.returncode, done.stdout) == (1, "1.0\n")
    assert SAME.format(21, "3 launches") in done.stderr
    assert OTHER.format(21, "3 launches") in done.stderr
    done = program.run("--keep-going", "--waive", "same-value", "--waive=kernels.py:7", "-m", "main", "0")
    assert done.returncode == 0
    assert done.stderr.endswith("checked 3 launches: 0 findings, and 42 racing accesses waived.\n")
    assert program.run("--keep-going", "main.py", "5").returncode == 5


def test_run_serves_what_outlasts_the_script(program, tmp_path):
    (tmp_path / "folder").mkdir()
    text = """
        import atexit, pickle, sys, threading
        from kernels import launch
        def work():
            threading.main_thread().join() if threading.current_thread().name == "late" else None
            print(launch(), pickle.loads(pickle.dumps(work)) is work, sys.argv[1:])
        threading.Thread(target=work, name="late").start()
        atexit.register(work)
    """
    program.write(text, "folder/__main__")
    program.write(text)
    for name in "main.py", "folder":
        done = program.run("--keep-going", name, "-x")
        assert (done.returncode, done.stdout) == (1, "1.0 True ['-x']\n" * 2), done.stderr
        assert OTHER.format(14, "2 launches") in done.stderr


@pytest.mark.parametrize("method", sorted({*multiprocessing.get_all_start_methods()} - {"fork"}))
def test_a_child_that_is_not_forked_is_served_too(program, method):
    program.write(f"""
        import multiprocessing, cupy
        from kernels import launch
        if __name__ == "__main__":
            with multiprocessing.get_context({method!r}).Pool(1) as pool:
                print(pool.apply_async(launch).get(100))
    """)
    done = program.run("--keep-going", "--serve=cupy", "main.py")
    assert (done.returncode, done.stdout) == (1, "1.0\n"), done.stderr
    assert OTHER.format(7, "1 launch") in done.stderr


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--keep-going --backend cpu kernels.py", "need the back end 'debug'"),
        ("--waive a+b kernels.py", "cannot waive 'a+b'"),
        ("--serve jax kernels.py", "cannot serve 'jax'"),
        ("--serve cupy --real-gpu kernels.py", "keeps its arrays on the host"),
        ("-m absent", "there is no module 'absent'"),
    ],
)
def test_run_refuses_bad_options(program, arguments, message):
    done = program.run(*arguments.split())
    assert done.returncode
    assert message in done.stderr
    assert "Traceback" not in done.stderr


@installed
def test_pytest_passes_its_tests_and_fails_the_run(program):
    program.write(
        "from kernels import launch\ndef test_one(): assert launch() == 1\ntest_two = lambda: test_one()",
        "test_it",
    )
    options = "-m", "pytest", "--ka-cuda=debug", "--ka-keep-going"
    workers = ["-n1"] if importlib.util.find_spec("xdist") else []
    done = program(*options, "--ka-waive=last", *workers)
    assert (done.returncode, "2 passed" in done.stdout) == (1, True)
    assert SAME.format(14, "2 launches") in done.stdout
    assert "in the launch of test_it.py::test_one" in done.stdout
    assert "`last`" not in done.stdout
    assert program(*options, "--ka-waive=last,flag").returncode == 0


def test_a_plain_program_fails_after_its_own_exit_handlers(program):
    program.write("""
        import atexit, numpy as np, numba_ka as ka
        from kernels import mark
        atexit.register(print, "last words")
        ka.from_cuda(mark)[2, 4](np.zeros(1), np.zeros(1))
    """)
    done = program("main.py", KA_BACKEND="debug", KA_KEEP_GOING="1")
    assert (done.returncode, done.stdout) == (1, "last words\n")
    assert OTHER.format(7, "1 launch") in done.stderr
    assert program("main.py", KA_BACKEND="debug", KA_KEEP_GOING="1", KA_WAIVE="flag,last").returncode == 0


REVERSE = """
import sys
from numba import cuda, float32

@cuda.jit
def reverse(x, waits):
    tile, t = cuda.shared.array(64, float32), cuda.threadIdx.x
    tile[t] = x[t]
    if waits:
        cuda.syncthreads()
    x[t] = tile[63 - t]
"""
# Each works on a strided view, on a stream of its own, and uses the result on the device.
PROGRAMS = {
    "cupy": """
import cupy
with cupy.cuda.Stream(non_blocking=True) as stream:
    x = cupy.arange(128, dtype="f4") + 1
    reverse[1, 64, cuda.external_stream(stream.ptr)](x[::2], True)
    print((x[:2] * 2).get().tolist(), flush=True)
    reverse[1, 64](cuda.as_cuda_array(x), False)
""",
    "torch": """
import torch
with torch.cuda.stream(stream := torch.cuda.Stream()):
    x = torch.arange(128.0, device="cuda") + 1
    reverse[1, 64, cuda.external_stream(stream.cuda_stream)](x[::2], True)
    print((x[:2] * 2).cpu().tolist(), flush=True)
    reverse[1, 64](cuda.as_cuda_array(x), False)
""",
}


def check_finds_the_race(program, framework, *options):
    program.write(REVERSE + PROGRAMS[framework])
    done = program.run("--backend", "debug", *options, "main.py")
    assert (done.returncode, done.stdout) == (1, "[254.0, 4.0]\n"), done.stderr
    assert "RaceError: kernel 'reverse': data race on `tile[" in done.stderr
    assert 'main.py", line 8' in done.stderr
    assert 'main.py", line 11' in done.stderr


@pytest.mark.parametrize("framework", PROGRAMS)
def test_one_command_finds_a_race_with_no_gpu(program, framework):
    if framework == "torch":
        pytest.importorskip("torch")
    check_finds_the_race(program, framework, "--serve", framework)


@pytest.mark.parametrize("options", [(), ("--real-gpu",)])
@pytest.mark.parametrize("framework", PROGRAMS)
def test_one_command_finds_a_race_on_a_real_gpu(program, framework, options):
    if "cuda" not in ka.backends() or not importlib.util.find_spec(framework):
        pytest.skip(f"it needs an NVIDIA GPU and {framework}")
    check_finds_the_race(program, framework, *options)


def test_pdb_stops_in_a_thread_by_its_cuda_position(program):
    program.write("""
        import io, pdb, kernels
        commands = "b kernels.py:7, cuda.grid(1) == 6", "c", "p cuda.threadIdx, cuda.gridDim.x, __ka__", "c"
        out = io.StringIO()
        pdb.Pdb(stdin=io.StringIO("\\n".join(commands)), stdout=out).runcall(kernels.launch)
        print(out.getvalue())
    """)
    done = program.run("--backend", "python", "main.py")
    assert "(Dim3(x=2, y=0, z=0), 2, <thread 2 of block 1 (cuda.grid(1) = 6)>)" in done.stdout, done.stderr


SHARING = """
import cupy, numpy as np
from kernels import cuda, mark
flag = cuda.to_device(np.zeros(1))
view = cupy.asarray(flag)
mark[1, 1](flag, np.zeros(1))
print(view.get())
"""


def test_cupy_shares_numbas_arrays_only_on_the_real_gpu(program):
    if "cuda" not in ka.backends() or not importlib.util.find_spec("cupy"):
        pytest.skip("it needs an NVIDIA GPU and cupy")
    program.write(SHARING)
    done = program.run("--backend", "debug", "--real-gpu", "main.py")
    assert done.stdout == "[1.]\n", done.stderr
    assert "pass --real-gpu" in program.run("--backend", "debug", "main.py").stderr
