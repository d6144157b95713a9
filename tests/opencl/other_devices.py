"""A pytest plugin for OpenCL devices that have less than the usual ones, or that check the kernels.

$KA_TEST_DEVICE names an entry of DISGUISES, as which every OpenCL device then poses.
A test is skipped if its device lacks a feature and says so. A complaint of Oclgrind's fails its test.
"""

import dataclasses
import os
import re

import pytest

import numba_ka as ka

DISGUISES = {
    "apple": {
        **{"format": "c", "gpu": True, "group_items": 256, "group_extents": (256, 256, 256)},
        **{"shared_bytes": 32 * 1024, "float64": False, "atomics64": False, "device_fences": False},
        **{"native_subgroups": False, "architecture": 0},
    },
    "portable": {"architecture": 0},  # an NVIDIA GPU, with the passes that other makers' get
}
COMPLAINT = re.compile(r"^\S.*\n\tKernel: .*(\n\t.*)*", re.MULTILINE)


def kinds_of(name):
    """What `only_on` and `not_on` may call the device, besides "opencl"."""
    try:
        device = ka.backend(name)
    except ka.BackendUnavailable:  # each of its tests then fails
        return []
    return ["oclgrind"] if device.platform == "Oclgrind" else ["opencl-gpu"] * device.capabilities.gpu


def pytest_configure(config):
    config.addinivalue_line(
        "markers",
        "shares_words: it stores beside a narrow atomic, which Oclgrind takes for a race on their word",
    )
    if name := os.environ.get("KA_TEST_DEVICE"):
        from numba_ka.targets.opencl import features

        ask, changes = features.profile_of, DISGUISES[name]
        features.profile_of = lambda device: dataclasses.replace(ask(device), **changes)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call():
    try:
        return (yield)
    except ka.CompileError as error:
        if not (lack := re.search(r"This line (.*, which OpenCL device .* lacks)", str(error))):
            raise
        pytest.skip(f"it {lack[1]}")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    report = yield
    complaints = [found[0] for found in COMPLAINT.finditer(report.capstderr)]
    if item.get_closest_marker("shares_words"):
        complaints = [text for text in complaints if not ("data race" in text and "atomic_" in text)]
    if report.when == "call" and report.passed and complaints:
        report.outcome, report.longrepr = "failed", f"Oclgrind: {complaints[0]}"
    return report
