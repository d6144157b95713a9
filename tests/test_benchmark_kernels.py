"""The benchmark kernels give NumPy's results on every back end, at sizes that leave groups ragged."""

import pytest

from benchmarks import kernels


@pytest.mark.parametrize("name", kernels.ALL)
def test_kernel_matches_numpy(backend, name):
    case = kernels.load(name)
    problem = case.problem("tiny")
    args = problem.host_args()
    case.kernel(*args, ndrange=problem.ndrange, backend=backend)
    problem.check(args)
