"""`python -m numba_ka`."""

import re

import pytest

import numba_ka as ka
from numba_ka.__main__ import main
from numba_ka.commands import demo
from numba_ka.interface import registry
from tests.product.support import python

CUDA_SCRIPT = """
import sys
import numpy as np
from numba import cuda

@cuda.jit
def squares(out):
    out[cuda.grid(1)] = cuda.grid(1) ** 2

out = np.zeros(4, np.int64)
squares[2, 2](out)
print(out, sys.argv[1:])
sys.exit(3)
"""


@pytest.fixture
def small_demo(monkeypatch):
    monkeypatch.setattr(demo, "_sizes", lambda backend: (40, 1024))


def test_demo(small_demo, capsys):
    assert main(["demo", "--backend", "cpu"]) == 0
    assert re.findall(r"(\w+) .* ms .* ok", capsys.readouterr().out) == ["matmul", "block_sums"]


def test_demo_fails_on_a_wrong_result(small_demo, monkeypatch, capsys):
    @ka.kernel
    def first_of_each_block(values, out):
        if ka.index() < out.size:
            out[ka.index()] = values[demo.BLOCK * ka.index()]

    monkeypatch.setattr(demo, "block_sums", first_of_each_block)
    assert main(["demo", "--backend", "cpu"]) == 1
    assert re.search(r"first_of_each_block .* WRONG", capsys.readouterr().out)


def test_info_gives_limits_or_a_remedy_for_each_back_end(capsys):
    assert main(["info"]) == 0
    versions, *sections = capsys.readouterr().out.split("\n\n")
    described = dict(section.split(": ", 1) for section in sections)
    assert ka.__version__ in versions and {*registry.families(), *ka.backends()} <= set(described)
    for name, text in described.items():
        assert ("shared memory" if name in ka.backends() else "install") in text


def test_run_passes_on_arguments_and_exit_status(tmp_path):
    (tmp_path / "script.py").write_text(CUDA_SCRIPT)
    output = python(
        "-m", "numba_ka", "run", "--backend=debug", tmp_path / "script.py", "--backend", "x", status=3
    )
    assert "[0 1 4 9] ['--backend', 'x']" in output


@pytest.mark.parametrize(
    ("command", "complaint"),
    [
        ("demo --backend gpu", "there is no back end 'gpu'"),
        ("run --backend gpu script.py", "there is no back end 'gpu'"),
        ("run --backend cpu absent.py", "there is no file 'absent.py'"),
        ("", "required"),
    ],
)
def test_bad_commands(command, complaint, capsys):
    with pytest.raises(SystemExit) as ending:
        main(command.split())
    assert ending.value.code and complaint in capsys.readouterr().err
