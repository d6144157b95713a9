"""The exclusions of tools/numba_cuda_suite.py are documented, and do not cover a wrong value."""

import runpy

import pytest


@pytest.fixture
def tool(pytestconfig):
    return runpy.run_path(str(pytestconfig.rootpath / "tools" / "numba_cuda_exclusions.py"))


def test_each_has_a_row_in_the_manual(tool, pytestconfig):
    manual = (pytestconfig.rootpath / "docs" / "from-cuda.md").read_text()
    assert [row for row in tool["EXCLUSIONS"] if f"\n| {row} |" not in manual] == []


@pytest.mark.parametrize("reason", ["AssertionError: 0 != 1", "AssertionError: Arrays are not equal"])
def test_a_wrong_value_is_not_excluded(tool, reason):
    assert tool["exclusion_of"]("cudapy/test_math.py::TestCudaMath::test_math_sqrt", reason) is None
