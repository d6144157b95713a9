import pytest

from numba_ka.errors import CompileError
from numba_ka.ir.passes.array_joins import resolve_joins
from tests.ir.passes.support import LAUNCH, find, launch, transformed


def either(other="%b", before="", after=""):
    """`chosen = a if c else other`, whose second element goes to `p` after the lines `after`."""
    return f"""
        %a: ptr = fresh 8:i64, 8:i64, 2:i64
        %b: ptr = fresh 8:i64, 8:i64, 2:i64
        {before}
        br %c, one, join
    one:
        br join
    join:
        %either: ptr = phi one %a, start {other}
        %chosen: ptr = joined %either, 0:i64, 8:i64, 2:i64, 8:i64
        {after}
        %second: ptr = ptradd %chosen, 8:i64
        %value: i64 = load[8] %second
        store[8] %p, %value
        ret"""


def joined_types(body, specialization=LAUNCH):
    return [phi.type for phi in find(transformed(resolve_joins, body, specialization), "phi")]


@pytest.mark.parametrize(
    "body",
    [
        either(),
        either(after="store[8] %chosen, %n"),
        either(after="%x: i64 = load[8] %a\nstore[8] %q, %x"),
        either("%q", before="store[8] %q, %n"),
        either("%q", after="store[8] %p, %n"),
    ],
)
def test_elements_join_where_no_write_can_tell(body):
    assert joined_types(body) == ["i64", "i64"]


@pytest.mark.parametrize(
    "body",
    [
        either(after="store[8] %a, %n"),
        either(after="store[8] %chosen, %n\n%x: i64 = load[8] %a\nstore[8] %q, %x"),
        either("%q", after="store[8] %chosen, %n"),
        either("%q", after="store[8] %q, %n"),
        either("%shared", before="store[8] %shared, %n", after="barrier"),
    ],
)
def test_pointers_join_where_one_could(body):
    assert joined_types(body) == ["ptr"]


def test_a_write_to_an_argument_that_may_overlap_counts():
    assert joined_types(either("%q", after="store[8] %p, %n"), launch(disjoint=False)) == ["ptr"]


def test_a_conversion_that_a_write_would_expose_is_refused():
    body = """
        %original: ptr = fresh 8:i64, 8:i64, 1:i64
        %copy: ptr = fresh 4:i64, 4:i64, 1:i64
        %name: ptr = converted %copy, %original
        {}
        %value: float = load[4] %name
        store[4] %p, %value
        ret"""
    assert not find(transformed(resolve_joins, body.format(""), LAUNCH), "converted")
    with pytest.raises(CompileError, match="one dtype"):
        transformed(resolve_joins, body.format("store[8] %original, %n"), LAUNCH)
