import numpy as np

from numba_ka.ir.passes.narrow_tables import narrow_tables
from numba_ka.ir.text_reader import read_text
from tests.ir.passes.support import find


def test_a_table_of_doubles_that_are_rounded_is_rounded_once():
    entries = np.array([0.1, -1e300, 1e-50, 3])
    function = read_text(f"""
        %p: ptr = param data path=0
        %table: ptr = buffer constant size=32 align=8 data={entries.tobytes().hex()}
    start:
        %i: i64 = global_id[0]
        %offset: i64 = mul %i, 8:i64
        %at: ptr = ptradd %table, %offset
        %wide: double = load[8] %at
        %narrow: float = fptrunc %wide
        store[4] %p, %narrow
        ret""")
    narrow_tables(function)
    [table], [scaled] = function.buffers(), find(function, "mul")
    assert table.data == np.float32([0.1, -np.inf, 0, 3]).tobytes()
    assert scaled.args[1].value == 4 and not find(function, "fptrunc")
