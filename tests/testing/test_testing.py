"""`ka.testing.compare` and the pytest plugin."""

import os
import subprocess
import sys
import textwrap

import numpy as np
import pytest

import numba_ka as ka
from numba_ka.targets.cpu.backend import CpuBackend
from numba_ka.targets.cpu.executable import CpuExecutable
from numba_ka.testing.copies import copy_together

BOTH = ["cpu", "debug"]
POINT = np.dtype([("id", "i4"), ("place", "f4", 2)])


class Spoiling(CpuBackend):
    """Gets a launch wrong afterwards, as a faulty driver might."""

    name = "spoiling"

    def __init__(self, spoil):
        super().__init__()
        self.spoil = spoil

    def cache_key(self):
        return None

    def load(self, code, name, facts):
        executable = CpuExecutable(code, name, facts)
        run = executable.launch
        executable.launch = lambda launch: (run(launch), self.spoil(launch.args[0][1]))
        executable.shortcut = lambda launch: None
        return executable


@ka.kernel
def place(arrays, scale=1.0):
    x, points = arrays
    i = ka.index()
    points[i]["id"] = i
    points[i]["place"][1] = x[i] * scale


def arguments():
    return np.array([np.nan, 1, 2, np.inf], np.float32), np.zeros(4, POINT)


def test_agreement_passes_and_leaves_the_arguments_alone():
    arrays = arguments()
    ka.testing.compare(place, arrays, scale=2.0, ndrange=4, backends=BOTH)
    assert not arrays[1].view(np.uint8).any()


def test_the_first_difference_is_named_and_rounding_is_not_one():
    factors = []

    def spoil(points):
        points["place"][1:3] *= factors[-1]

    def compare(factor, **tolerances):
        factors.append(factor)
        ka.testing.compare(place, arguments(), ndrange=4, backends=["cpu", spoiling], **tolerances)

    spoiling = Spoiling(spoil)
    compare(1 + 2**-22)
    compare(1.5, rtol=0.6)
    with pytest.raises(AssertionError, match="2 of 8 elements differ"):
        compare(1 + 2**-22, rtol=0)
    message = r"`arrays\[1\]\['place'\]\[1, 1\]` is 1.0 on 'cpu', but 1.5 on 'spoiling'"
    with pytest.raises(AssertionError, match=message):
        compare(1.5)


def test_copies_overlap_as_the_arguments_do():
    @ka.kernel
    def shift(source, target):
        target[ka.index()] = source[ka.index()]

    memory = np.arange(9.0)
    with pytest.raises(ka.RaceError) as caught:
        ka.testing.compare(shift, memory[1:], target=memory[:-1], ndrange=8, backends=BOTH)
    assert caught.value.__notes__ == ["on back end 'debug'"]
    assert memory.tolist() == list(range(9))


def test_copies_keep_strides_and_stay_read_only():
    matrix = np.arange(12.0).reshape(3, 4)
    arrays = {"reversed": matrix[::-1, ::2], "row": np.broadcast_to(matrix[0], (2, 4)), "one": np.array(3)}
    copies = copy_together(arrays)
    for name, array in arrays.items():
        copy = copies[name]
        assert (copy.strides, copy.flags.writeable) == (array.strides, array.flags.writeable)
        assert np.array_equal(copy, array)
        assert not np.shares_memory(copy, array)
    assert np.shares_memory(copies["reversed"], copies["row"])


def test_one_back_end_is_refused():
    with pytest.raises(ValueError, match="two back ends"):
        ka.testing.compare(place, arguments(), ndrange=4, backends="cpu")


def run_pytest(folder, source, *options, **environment):
    (folder / "test_user.py").write_text(textwrap.dedent(source))
    inherited = {name: value for name, value in os.environ.items() if name != "KA_BACKEND"}
    command = [sys.executable, "-m", "pytest", "-rA", "-pno:cacheprovider", *options]
    return subprocess.run(
        command, cwd=folder, env=inherited | environment, capture_output=True, text=True
    ).stdout


def test_the_fixture_runs_each_back_end_and_costs_nothing_before(tmp_path):
    source = """
        import sys
        import pytest
        LOADED = {"numba", "llvmlite", "numba_ka.runtime"} & set(sys.modules)
        import numba_ka as ka

        def test_each(ka_backend):
            assert ka.backend().name == ka_backend and not LOADED

        @pytest.mark.parametrize("ka_backend", ["debug"], indirect=True)
        def test_one(ka_backend):
            assert ka.backend().name == "debug"
        """
    output = run_pytest(tmp_path, source, "--ka-backends=cpu,debug")
    assert "3 passed" in output
    assert "test_each[cpu]" in output
    assert "test_each[debug]" in output


def test_the_variable_checks_a_suite_with_no_edit(tmp_path):
    source = """
        import numpy as np
        import numba_ka as ka

        @ka.kernel
        def count(total):
            total[0] += 1

        def test_count():
            count(np.zeros(1), ndrange=2)

        def test_fixture(ka_backend):
            assert ka_backend == "debug"
        """
    output = run_pytest(tmp_path, source, KA_BACKEND="debug")
    assert "1 failed, 1 passed" in output
    assert "RaceError" in output
