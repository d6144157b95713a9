import pytest

from numba_ka.ir.passes.fresh_buffers import place_fresh_arrays
from tests.ir.passes.support import find, transformed


def fibonacci(early, late):
    """The lines `early` come before a round makes its array, and `late` after."""
    return f"""
        br round
    round:
        %old: ptr = phi start %p, round %new
        %older: ptr = phi start %q, round %old
        {early}
        %new: ptr = fresh 8:i64, 8:i64, 1:i64
        {late}
        %sum: i64 = add %a, %b
        store[8] %new, %sum
        br %c, round, end
    end:
        ret"""


READ_OLD, READ_OLDER = "%a: i64 = load[8] %old", "%b: i64 = load[8] %older"


@pytest.mark.parametrize(
    ("body", "buffers"),
    [
        (fibonacci(READ_OLD + "\n%b: i64 = add %n, %k", "").replace("round %old", "round %q"), 1),
        (fibonacci(f"{READ_OLD}\n{READ_OLDER}", ""), 2),
        (fibonacci(READ_OLD, READ_OLDER), 3),
    ],
)
def test_a_site_has_a_buffer_for_each_array_that_it_may_still_need(body, buffers):
    function = transformed(place_fresh_arrays, body)
    assert len(function.buffers("private")) == buffers
    assert not find(function, "fresh")
