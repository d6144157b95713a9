"""Applications ship their packages as zips, and without source."""

import py_compile
import zipfile

import pytest

from tests.conftest import backend_names
from tests.product.support import ROOT, python

PACKAGE = ROOT / "numba_ka"
LAUNCH = """
import sys
import numpy as np
import numba_ka as ka

assert ka.__file__.startswith(sys.argv[1])

@ka.kernel
def count(x):
    x[ka.index()] += ka.index()

for backend in sys.argv[2:]:
    x = np.zeros(3000, np.int64)
    for _ in range(2):
        count(x, ndrange=x.size, backend=backend)
    assert (x == 2 * np.arange(x.size)).all()
print("launched")
"""
KEY = "from numba_ka.runtime import disk_cache; print(disk_cache._entry('a key').name)"


@pytest.fixture(scope="module")
def bytecode(tmp_path_factory):
    """A folder with the package as .pyc files alone."""
    folder = tmp_path_factory.mktemp("bytecode")
    for file in PACKAGE.rglob("*.py"):
        name = file.relative_to(ROOT)
        py_compile.compile(file, folder / name.with_suffix(".pyc"), str(name), doraise=True)
    return folder


def zipped(folder, archive):
    with zipfile.ZipFile(archive, "w") as bundle:
        for file in folder.rglob("*.pyc"):
            bundle.write(file, file.relative_to(folder))
    return archive


def run_from(install, *arguments, cwd):
    return python("-c", *arguments, cwd=cwd, PYTHONPATH=str(install), KA_CACHE_DIR=str(cwd))


def test_kernels_run_from_a_zip_without_source(bytecode, tmp_path):
    archive = zipped(bytecode, tmp_path / "app.zip")
    backends = [name for name in backend_names() if name in ("cpu", "debug", "opencl")]
    assert "launched" in run_from(archive, LAUNCH, archive, *backends, cwd=tmp_path)


def test_the_cache_key_follows_every_module(bytecode, tmp_path):
    keys = []
    for version in range(2):
        (bytecode / "numba_ka" / "targets" / "added.pyc").write_bytes(bytes([version]))
        for install in (bytecode, zipped(bytecode, tmp_path / f"{version}.zip")):
            keys.append(run_from(install, KEY, cwd=tmp_path))
    assert keys[0] == keys[1] != keys[2] == keys[3]
