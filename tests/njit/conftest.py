import pytest


@pytest.fixture(autouse=True)
def default_backend_is_cpu(monkeypatch):
    monkeypatch.delenv("KA_BACKEND", raising=False)
