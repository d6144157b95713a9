from contextlib import contextmanager

import pytest

from numba_ka.native import jit
from numba_ka.targets.cpu.codegen.emit.remarks import Remarks
from numba_ka.targets.cpu.codegen.emit.text import constant
from numba_ka.targets.cpu.codegen.schedule import strategies

_OLDER = {"avx2": ("alderlake", ["avx2", "fma", "f16c", "bmi2"]), "sse2": ("x86-64", ["sse2"])}


@pytest.fixture(params=["host", *_OLDER])
def processor(request, monkeypatch):
    """Compiles for this processor, and for narrower ones that it can stand in for."""
    if request.param != "host":
        host, (cpu, wanted) = jit.host(), _OLDER[request.param]
        present = host.features.split(",")
        if not all(f"+{feature}" in present for feature in wanted):
            pytest.skip(f"this processor cannot run {request.param} code")
        absent = [feature for feature in present if feature.startswith("-")]
        features = ",".join([*absent, *(f"+{feature}" for feature in wanted)])
        monkeypatch.setattr(jit, "host", lambda: jit.Processor(host.triple, cpu, features))
    return request.param


@pytest.fixture
def choose_version(monkeypatch):
    """Kernels with several versions then run one: 0 for vectors, 1 for scalars, 2 for the wavefront."""

    def choose(number):
        """Gives a list that grows with each such kernel."""
        met = []

        @contextmanager
        def each_turn(context, versions, grain, start, stop):
            assert number < versions
            met.append(context)
            yield constant("i64", number), start, stop

        monkeypatch.setattr(strategies, "each_turn", each_turn)
        monkeypatch.setattr(strategies, "plan_packets", lambda *_: None)
        return met

    return choose


@pytest.fixture
def summaries(monkeypatch):
    """What the kernels' reports say first. `inspect` would compile each again."""
    said = []
    monkeypatch.setattr(Remarks, "summarise", lambda _, text: said.append(text))
    return lambda: " ".join(said)
