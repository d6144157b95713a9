"""The benchmark kernels give NumPy's results on every back end, at sizes that leave groups ragged."""

import pytest

from benchmarks import applications, kernels


def check(case, backend):
    problem = case.problem("tiny")
    args = problem.host_args()
    case.kernel(*args, ndrange=problem.ndrange, backend=backend)
    problem.check(args)


@pytest.mark.parametrize("name", kernels.ALL)
def test_kernel_matches_numpy(backend, name):
    check(kernels.load(name), backend)


@pytest.mark.slow
@pytest.mark.parametrize("name", applications.ALL)
def test_application_matches_numpy(backend, name):
    check(applications.load(name), backend)
