import numpy as np
import pytest

from numba_ka.ir.text_reader import read_text
from numba_ka.ir.verify import verify
from numba_ka.targets.cpu.codegen.passes.split_tables import split_tables
from tests.ir.passes.interpreter import row, run_group

COUNTS = [byte.bit_count() + 250 for byte in range(256)]  # wraps in a byte
REVERSED = [int(f"{byte:08b}"[::-1], 2) ^ 0x5A for byte in range(256)]


def split(entries, piece=16, index="%index"):
    function = read_text(f"""
        %p: ptr = param data path=0
        %q: ptr = param data path=1
        %table: ptr = buffer constant size={len(entries)} align=8 data={bytes(e & 255 for e in entries).hex()}
    start:
        %i: i64 = global_id[0]
        %from: ptr = ptradd %p, %i
        %index: i64 = load[8] %from
        %at: ptr = ptradd %table, {index}
        %entry: i8 = load[1] %at
        %to: ptr = ptradd %q, %i
        store[1] %to, %entry
        ret""")
    split_tables(function, lambda size: piece)
    verify(function)
    return function


@pytest.mark.parametrize(("piece", "sizes"), [(16, [16, 16]), (8, [8, 8, 4])])
@pytest.mark.parametrize("entries", [COUNTS, REVERSED])
def test_the_parts_give_every_entry(entries, piece, sizes):
    function = split(entries, piece)
    assert [part.size for part in function.buffers()] == sizes
    memory = {part: dict(enumerate(part.data)) for part in function.buffers()}
    found = run_group(function, row(256), arrays={**memory, (0,): dict(enumerate(range(256)))})[1,]
    assert [found[i] & 255 for i in range(256)] == [entry & 255 for entry in entries]


@pytest.mark.parametrize(
    ("entries", "options"),
    [
        ([*REVERSED[:-1], 0], {}),
        (np.random.default_rng(0).permutation(256).tolist(), {}),
        (COUNTS[:200], {}),
        (COUNTS[:32], {}),
        (COUNTS, {"piece": 0}),
        (COUNTS, {"index": "%i"}),
    ],
)
def test_other_tables_stay_whole(entries, options):
    assert [table.size for table in split(entries, **options).buffers()] == [len(entries)]
