import pytest

from numba_ka.errors import CompileError
from numba_ka.ir.passes.lower_reports import lower_reports
from numba_ka.ir.program import Facts
from numba_ka.ir.reports import buffer_layout as layout
from numba_ka.ir.reports.sites import PrintSite, RaiseSite
from tests.ir.passes.interpreter import row, run_group
from tests.ir.passes.support import check_unchanged, parse, transformed

FACTS = Facts((), {}, ((PrintSite(()), ()), (RaiseSite((), ValueError), ())), False, 0, 0)
TAG = 77


def cells_after(site, capacity):
    """Three items each report their number plus 10."""
    body = f"%local: i64 = local_id[0]\n%word: i64 = add %local, 10:i64\nreport[{site}] %word\nret"
    header = {4 * cell: capacity * (cell == layout.CAPACITY) for cell in range(layout.HEADER_CELLS)}
    path = layout.BUFFER.path
    arrays = run_group(transformed(lower_reports, body, FACTS), row(3), {path: TAG}, {path: header})
    return {offset // 4: value for offset, value in arrays[path].items()}


def records(cells):
    return {cell: value for cell, value in cells.items() if cell >= layout.HEADER_CELLS}


def test_lines_follow_each_other_until_there_is_no_room():
    cells, start = cells_after(site=0, capacity=5), layout.LINES_START
    expected = {0: TAG, 1: 0, 2: 10, 4: TAG, 5: 0, 6: 11}
    assert records(cells) == {start + cell: value for cell, value in expected.items()}
    assert (cells[layout.USED], cells[layout.DROPPED], cells[layout.FAILED]) == (8, 1, 0)


def test_only_the_first_error_is_kept():
    cells, start = cells_after(site=1, capacity=0), layout.ERROR_START
    assert records(cells) == {start: TAG, start + 1: 1, start + 2: 10}
    assert cells[layout.FAILED] == 1


def test_a_function_without_reports_gains_no_parameter():
    check_unchanged(lower_reports, "ret", Facts((), {}, (), False, 0, 0))


def test_too_long_a_record_is_refused():
    with pytest.raises(CompileError, match="2,048 numbers"):
        lower_reports(parse("report[0]" + " %k" * 2048 + "\nret"), FACTS)
