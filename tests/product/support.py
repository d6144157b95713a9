"""Optional packages, and commands in a fresh process."""

import importlib.util
import os
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]


def absent(what):
    """CI installs everything, so there a test cannot skip."""
    if os.environ.get("CI"):
        pytest.fail(f"{what} is missing, and CI needs it")
    pytest.skip(f"{what} is missing", allow_module_level=True)


def require(*packages):
    for package in packages:
        if importlib.util.find_spec(package) is None:
            absent(package)


def run(*command, status=0, cwd=ROOT, **variables):
    """The command's output and errors. It inherits no choice of back end or thread count."""
    unwanted = ("KA_BACKEND", "NUMBA_NUM_THREADS", "PYTEST_")
    inherited = {name: value for name, value in os.environ.items() if not name.startswith(unwanted)}
    result = subprocess.run(
        list(map(str, command)),
        cwd=cwd,
        env=inherited | variables,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        timeout=600,
    )
    assert result.returncode == status, result.stdout
    return result.stdout


def python(*arguments, **options):
    return run(sys.executable, *arguments, **options)
