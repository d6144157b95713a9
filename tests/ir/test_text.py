"""The IR's text reads back, and shows what each pass did."""

import math
import struct

import numpy as np
import pytest

import numba_ka as ka
from numba_ka.ir.model import Flags
from numba_ka.ir.text_reader import read_text
from numba_ka.ir.text_writer import write_text
from numba_ka.ir.verify import InvalidIR

EVERYTHING = """\
%p0: ptr = param data path=0,2
%p1: i64 = param ndrange axis=1
%m0: ptr = buffer constant size=4 align=8 data=0100ff7f
%m1: ptr = buffer shared size=24 align=4 shape=2,3
$s0: ptr = slot varying roots=%m1,%p0
$s1: i64 = slot uniform range=-3,7
$r0: float = reduction fmax
b0:
  %0: ptr = restore[$s0]
  %1: i32 = load[4] %m0
  store[4] %m1, %1
  br b1
b1:
  %2: i64 = phi b0 -5:i64, b1 %3
  %3: i64 = add nuw nsw %2, 1:i64
  %4: i1 = icmp[slt] %3, %p1
  br[4] %4, b1, b2
b2:
  %5: float = math[fma] afn contract -0.0:float, inf:float, 0xfff8000020000000:float
  accumulate[$r0] %5
  save[$s1] %3
  ret -1:i32
"""


def test_each_kind_of_line_reads_back():
    function = read_text(EVERYTHING)
    assert write_text(function, lines=False) == EVERYTHING
    fma = function.blocks[2].instrs[0]
    zero, infinity, nan = (arg.value for arg in fma.args)
    assert (fma.variant, fma.flags) == ("fma", Flags.AFN | Flags.CONTRACT)
    assert (math.copysign(1, zero), infinity) == (-1, math.inf)
    assert struct.pack(">d", nan).hex() == "fff8000020000000"


@pytest.mark.parametrize(
    ("line", "complaint"),
    [
        ("%x: i64 = add %missing, 1:i64", "%missing"),
        ("%x: i64 = add 1:i65, 1:i65", "i65"),
        ("%x = add", "neither a label"),
        ("start:", "defined twice"),
    ],
)
def test_a_line_that_cannot_be_read_is_named(line, complaint):
    with pytest.raises(InvalidIR, match=f"line 2 .*{complaint}"):
        read_text(f"start:\n{line}\nret")


@ka.kernel(groupsize=32)
def busy(x, total, scale):
    i, lane = ka.index(), ka.index(ka.Local)
    tile = ka.shared(32, x.dtype)
    tile[lane] = x[i] * (scale / 3)
    for step in range(x.size // 16):
        ka.synchronize()
        x[i] += ka.subgroup.shuffle_xor(tile[(lane + step) % 32], 1)
    if ka.group.max(x[i]) < 0:
        print("negative", i)
    ka.atomic.add(total, 0, x[i])


def launch_arguments():
    return np.ones(64, np.float32), np.zeros(1, np.float32), 3.0


def test_inspect_gives_the_shared_ir(backend):
    text = busy.inspect(*launch_arguments(), ndrange=64).ir
    assert f"# test_text.py:{busy.py_func.__code__.co_firstlineno + 4}" in text
    function = read_text(text)
    assert function.uses("barrier") and function.uses("atomic")
    assert 128 in [buffer.size for buffer in function.buffers("shared")]


def test_a_dump_follows_each_pass_and_reads_back(backend, tmp_path, monkeypatch):
    busy(*launch_arguments(), ndrange=64)  # a kernel that is on disk must be dumped too
    monkeypatch.setenv("KA_DUMP_IR", str(tmp_path / "dumps"))
    ka.kernel(busy.py_func, groupsize=32)(*launch_arguments(), ndrange=64)
    files = sorted((tmp_path / "dumps").iterdir())
    passes = [file.stem.split("-")[2] for file in files if file.stem.split("-")[1] == "busy"]
    assert passes[:4] == ["read", "expand_primitives", "resolve_geometry", "simplify"]
    for file in files:
        text = file.read_text()
        bare = "".join(line.partition("#")[0].rstrip() + "\n" for line in text.splitlines())
        assert write_text(read_text(text), lines=False) == bare, file.name
