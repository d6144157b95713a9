import pytest

import numba_ka as ka


@pytest.fixture
def gpu():
    try:
        backend = ka.backend("cuda")
    except ka.BackendUnavailable as reason:
        pytest.skip(str(reason))
    yield backend
    backend.synchronize()


@pytest.fixture
def cuda(gpu):
    """numba.cuda"""
    return pytest.importorskip("numba.cuda")


@pytest.fixture
def cupy(gpu):
    return pytest.importorskip("cupy")


@pytest.fixture
def torch(gpu):
    return pytest.importorskip("torch")
