"""Each missing piece gives BackendUnavailable with its remedy."""

import importlib.util
import os
import subprocess
import sys

import pytest

import numba_ka as ka
from numba_ka.targets.cuda import BACKEND

SCRIPT = """
import numpy as np, numba_ka as ka
kernel = ka.kernel(lambda x: None)
try:
    kernel(np.zeros(1), ndrange=1, backend="cuda")
except ka.BackendUnavailable as error:
    print(error)
"""


def refusal(**variables):
    pytest.importorskip("numba_cuda")
    command = [sys.executable, "-c", SCRIPT]
    return subprocess.run(
        command, env=os.environ | variables, capture_output=True, text=True, check=True
    ).stdout


def test_no_package(monkeypatch):
    monkeypatch.setattr(importlib.util, "find_spec", lambda name: None)
    with pytest.raises(ka.BackendUnavailable, match=r"pip install .numba-ka\[cuda\]"):
        BACKEND.open(0)


def test_no_gpu_or_driver():
    assert "driver" in refusal(CUDA_VISIBLE_DEVICES="")
