import pytest

import numba_ka as ka
from tests.runtime.support import Recorder


@pytest.fixture(autouse=True)
def default_backend_is_cpu(monkeypatch):
    monkeypatch.delenv("KA_BACKEND", raising=False)


@pytest.fixture
def recorder():
    with ka.use(Recorder()) as backend:
        yield backend
