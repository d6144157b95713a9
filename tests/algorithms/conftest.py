from dataclasses import replace

import pytest

import numba_ka as ka


@pytest.fixture
def as_gpu(backend, monkeypatch):
    """Makes a back end take the kernels that are written for GPUs."""
    target = ka.backend(backend)
    monkeypatch.setattr(target, "capabilities", replace(target.capabilities, gpu=True))
