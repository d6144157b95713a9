"""An index whose sign 32 bits can tell, and values that only look like one."""

import pytest

from numba_ka.targets.cpu.codegen.lanes.gangs import Gang
from numba_ka.targets.cpu.codegen.passes.narrow_indices import narrow_indices
from tests.ir.passes.support import check_unchanged, find, launch, transformed

GANG = Gang.of_row(1, 8)


def indexing(extent=0, beside="%n", more=""):
    """`p[q[i]] = 1`, a row further on"""
    return f"""
        %size: i64 = param shape path={extent}
        %i: i64 = global_id[0]
        %own: ptr = ptradd %q, %i
        %index: i64 = load[1] %own
        %negative: i1 = icmp[slt] %index, 0:i64
        %raised: i64 = add %index, %size
        %wrapped: i64 = select %negative, %raised, %index
        %offset: i64 = add %wrapped, {beside}
        %place: ptr = ptradd %p, %offset
        store[1] %place, 1:i8
        {more}
        ret"""


def test_an_index_is_cut_to_32_bits():
    function = transformed(narrow_indices, indexing(), launch(small=True), GANG)
    assert [cut.args[0].op for cut in find(function, "trunc")] == ["load"]


@pytest.mark.parametrize(
    ("body", "small"),
    [
        (indexing(), False),
        (indexing(extent=2), True),
        (indexing(beside="%k"), True),
        (indexing(more="store[1] %own, %wrapped"), True),
        (indexing(more="store[1] %own, %offset"), True),
    ],
)
def test_what_may_need_all_its_bits_stays(body, small):
    assert check_unchanged(narrow_indices, body, launch(small=small), GANG) is False
