"""Global arrays and objects with fields: on the fast path, and in the disk cache."""

import dataclasses
import gc
import weakref

import numpy as np
import pytest

import numba_ka as ka
from tests.conformance.support import kernel_from
from tests.runtime.support import run_script


@dataclasses.dataclass(frozen=True)
class Line:
    slope: float
    offsets: np.ndarray

    def __post_init__(self):
        object.__setattr__(self, "_twice", 2 * self.slope)


@pytest.fixture
def general_launches(monkeypatch):
    calls, launch = [], ka.Kernel._launch
    monkeypatch.setattr(ka.Kernel, "_launch", lambda *args: calls.append(None) or launch(*args))
    return calls


def test_warm_launches_take_the_fast_path(backend, general_launches):
    table, device = np.zeros(6)[::2], ka.backend(backend)
    apply = kernel_from("pair, out", ["out[i] = pair[1]._twice * W[i] + pair[1].offsets[i]"], {"W": table})
    out = device.zeros(3)
    for step in range(5):
        table += 1
        apply((step, Line(step / 2, device.asarray(np.arange(3.0) * step))), out, ndrange=3)
        assert ka.to_numpy(out).tolist() == (step * table + np.arange(3) * step).tolist()
    assert len(general_launches) == (5 if backend in ("debug", "python") else 1)


def test_the_fast_path_tells_records_and_classes_apart(general_launches):
    read, out = kernel_from("p, out", ["out[0] = p.slope"]), np.zeros(1)
    other = dataclasses.make_dataclass("Line", ["offsets", "slope"], frozen=True)
    records = [
        np.array([(1, 2), (3, 4)], [(a, "f8"), (b, "f8")]) for a, b in [("slope", "x"), ("x", "slope")]
    ]
    cases = [
        (records[0][0], 1),
        (records[0][1], 3),
        (records[1][0], 2),
        (Line(5.0, out), 5),
        (other(out, 6.0), 6),
    ]
    for value, expected in cases * 2:
        read(value, out, ndrange=1)
        assert out[0] == expected
    assert len(general_launches) == 4


def test_a_kernel_keeps_neither_an_argument_nor_a_former_global():
    read = kernel_from("p, out", ["out[0] = p.offsets[0] + W[0]"], {"W": np.ones(1)})
    names, line = read.py_func.__globals__, Line(1.0, np.ones(1))
    references = [weakref.ref(x) for x in (names["W"], line, line.offsets)]
    read(line, np.zeros(1), ndrange=1)
    names["W"], line = np.ones(1), Line(1.0, np.ones(1))
    read(line, np.zeros(1), ndrange=1)
    gc.collect()
    assert [reference() for reference in references] == [None] * 3


def test_numba_cudas_globals_stay_frozen():
    table, out = np.ones(2), np.zeros(1)

    def read(out):
        out[0] = table[1]

    for expected in (1, 1):
        ka.from_cuda(read)[1, 1](out)
        assert out[0] == expected
        table[1] += 1


SCRIPT = """
    import dataclasses, os, sys
    import numpy as np
    import numba_ka as ka

    n = int(os.environ["N"])
    FIRST, SECOND, UNUSED = np.arange(100 * n) * n, np.full(2, 10 * n), np.array(["text"])

    @dataclasses.dataclass(frozen=True)
    class Scale:
        by: int

        def of(self, value):
            return Scale(self.by * value)

    class Model:
        def __init__(self):
            self.scale = Scale(n)

        @ka.kernel
        def run(self, out):
            out[0] = self.scale.of(FIRST[1]).by + SECOND[1] if out.ndim == 1 else UNUSED[0]

    def frozen(out):
        out[0] = SECOND[0]

    out = np.zeros(1, np.int64)
    Model().run(out, ndrange=1)
    print(out[0], "numba" in sys.modules)
    ka.from_cuda(frozen)[1, 1](out)
    print(out[0])
"""


@pytest.mark.slow
def test_code_from_disk_reads_the_arrays_of_its_process(tmp_path):
    script, cache = tmp_path / "script.py", str(tmp_path / "cache")
    assert run_script(script, SCRIPT, N="1", KA_CACHE_DIR=cache).split() == ["11", "True", "10"]
    assert run_script(script, N="3", KA_CACHE_DIR=cache).split() == ["39", "False", "30"]
