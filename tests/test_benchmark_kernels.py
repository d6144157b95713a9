"""The benchmark kernels give NumPy's results on every back end, at sizes that leave groups ragged."""

import pytest

import numba_ka as ka
from benchmarks import applications, kernels

# For their arrays, or for Python floats that vary by item.
NEED_FLOAT64 = {
    *("stencil_3d", "fem_assembly", "cholesky", "point_in_polygon", "kepler_orbits", "cross_sections"),
    *("lennard_jones", "staggered_fermions", "bilateral_filter", "volume_rendering"),
    *("hodgkin_huxley", "radar_backprojection", "kalman_filter", "jaccard_similarity", "flame_temperature"),
    "flocking",
}


def check(case, backend):
    problem = case.problem("tiny")
    args = problem.host_args()
    if case.name in NEED_FLOAT64 and not ka.backend(backend).capabilities.float64:
        with pytest.raises(ka.CompileError, match="computes in float64"):
            case.kernel(*args, ndrange=problem.ndrange, backend=backend)
        return
    try:
        case.kernel(*args, ndrange=problem.ndrange, backend=backend)
    except ka.CompileError as error:  # which on a small device would skip the test
        pytest.fail(str(error))
    problem.check(args)


@pytest.mark.parametrize("name", kernels.ALL)
def test_kernel_matches_numpy(backend, name):
    check(kernels.load(name), backend)


@pytest.mark.slow
@pytest.mark.parametrize("name", applications.ALL)
def test_application_matches_numpy(backend, name):
    check(applications.load(name), backend)
