"""Runs each test that takes the `backend` fixture once a back end.

$KA_TEST_BACKENDS (comma separated) chooses the back ends; without it, all that this machine has are used.
Those in $KA_TEST_TURNS share the long suites: each test of these runs on one of them.
$KA_TEST_CASES keeps only so many cases of each test function.
"""

import functools
import gc
import os
import shutil
import sys
import tempfile
import zlib
from collections import Counter

import pytest

import numba_ka as ka
from tests.opencl import other_devices
from tests.opencl.validation import validate_all_modules

LONG_SUITES = (
    "tests/conformance",
    "tests/algorithms",
    "tests/random_kernels",
    "tests/test_benchmark_kernels",
)


def pytest_configure(config):
    validate_all_modules()
    config.pluginmanager.register(other_devices)
    os.environ.setdefault("KA_VERIFY_IR", "1")
    config.addinivalue_line(
        "markers", "only_on(*kinds): the back ends that a test applies to, such as 'cuda'"
    )
    config.addinivalue_line("markers", "not_on(*kinds): the back ends that a test does not apply to")
    config.addinivalue_line("markers", "slow: left out of the README's quick run")
    gc.set_threshold(50_000, 20, 100)  # compilers make many objects, and few cycles
    if "KA_CACHE_DIR" not in os.environ:
        folder = os.environ["KA_CACHE_DIR"] = tempfile.mkdtemp(prefix="numba-ka-tests-")
        config.add_cleanup(functools.partial(shutil.rmtree, folder, ignore_errors=True))


@functools.cache
def backend_names():
    named = [name.strip() for name in os.environ.get("KA_TEST_BACKENDS", "").split(",")]
    return [name for name in named if name] or list(ka.backends())


@functools.cache
def kinds_of(name):
    kind = name.partition(":")[0]
    return {kind, *(other_devices.kinds_of(name) if kind == "opencl" else ())}


def applies(test, name):
    kinds = kinds_of(name)
    wanted = all(kinds.intersection(marker.args) for marker in test.iter_markers("only_on"))
    return wanted and not any(kinds.intersection(marker.args) for marker in test.iter_markers("not_on"))


def pytest_generate_tests(metafunc):
    own_parameters = [marker.args[0] for marker in metafunc.definition.iter_markers("parametrize")]
    if "backend" in metafunc.fixturenames and "backend" not in own_parameters:
        names = [name for name in backend_names() if applies(metafunc.definition, name)]
        metafunc.parametrize("backend", names, indirect=True)


def backend_of(item):
    return item.callspec.params.get("backend", "cpu") if hasattr(item, "callspec") else "cpu"


def has_its_turn(item):
    turns, backend = os.environ.get("KA_TEST_TURNS", "").split(","), backend_of(item)
    if backend not in turns or not item.nodeid.startswith(LONG_SUITES):
        return True
    return turns[zlib.crc32(item.name.replace(backend, "").encode()) % len(turns)] == backend


def first_cases(items, most):
    seen = Counter()
    for item in items:
        seen[key := (item.nodeid.partition("[")[0], backend_of(item))] += 1
        if seen[key] <= most:
            yield item


@pytest.hookimpl(tryfirst=True)  # before -m chooses
def pytest_collection_modifyitems(items):
    items[:] = first_cases(filter(has_its_turn, items), int(os.environ.get("KA_TEST_CASES", len(items))))
    for item in items:
        if backend_of(item) != "cpu" or "opencl" in item.nodeid:
            item.add_marker(pytest.mark.slow)


@pytest.fixture
def backend(request):
    """A back end's name. Launches with NumPy arrays go to it for the length of the test."""
    ka.backend(request.param)  # one that was asked for and is missing fails here, and is never skipped
    with ka.use(request.param):
        yield request.param


@pytest.fixture(autouse=True)
def numba_settings():
    """Numba keeps what it last read of the environment, and refuses a change once its own threads run."""
    yield
    if config := sys.modules.get("numba.core.config"):
        config.reload_config()
