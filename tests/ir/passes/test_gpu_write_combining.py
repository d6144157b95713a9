"""Which stores of a loop wait in registers, and that every element still arrives."""

import pytest

from numba_ka.targets.gpu.write_combining import combine_stores
from tests.ir.passes.interpreter import row, run_group
from tests.ir.passes.support import check_unchanged, counted_loop, launch, parse, transformed

APART = launch(disjoint=True)
P, N = (0,), (1,)


def walk(size=4, fields=1, pitch="%n", more="", step=1):
    """`for i in range(n): p[x, i, f] = 1 + x + fields * i + f`"""
    stores = "".join(
        f"""
        %at{f}: ptr = ptradd %place, {f * size}:i64
        %number{f}: i64 = add %first, {f + 1}:i64
        %value{f}: i{8 * size} = {"trunc" if size < 8 else "freeze"} %number{f}
        store[{size}] %at{f}, %value{f}"""
        for f in range(fields)
    )
    work = f"""%index: i64 = add %row, %i
        %bytes: i64 = mul %index, {size * fields}:i64
        %place: ptr = ptradd %p, %bytes
        %count: i64 = mul %i, {fields}:i64
        %first: i64 = add %count, %x{stores}
        {more}
        """
    return f"%x: i64 = global_id[0]\n%row: i64 = mul %x, {pitch}\n" + counted_loop("0:i64", "%n", work, step)


def elements(stored, size):
    """No element is 0, so a word's length shows how many it has."""
    found = {}
    for offset, word in stored.items():
        while word:
            assert offset not in found
            word, found[offset] = divmod(word, 1 << 8 * size)
            offset += size
    return found


@pytest.mark.parametrize("size", [1, 2, 4, 8])
@pytest.mark.parametrize("fields", [1, 3])
def test_rows_of_any_length_and_alignment_arrive_whole(size, fields):
    function = transformed(combine_stores, walk(size, fields), APART)
    assert function.uses("ptrtoint")
    for n in 0, 1, 7, 32, 37:
        stored, length = run_group(function, row(5), {N: n})[P], n * fields
        expected = {(x * length + k) * size: 1 + x + k for x in range(5) for k in range(length)}
        assert elements(stored, size) == expected
    assert size >= 4 or len(stored) < len(expected)


def recurrence(size, step, lag):
    """`p[x, k] = p[x, k - step * lag] + 1` along a row of `n`, in either direction"""
    work = f"""%moved: i64 = mul %i, {step * size}:i64
        %place: ptr = ptradd %row, %moved
        %earlier: ptr = ptradd %place, {-lag * step * size}:i64
        %old: i{8 * size} = load[{size}] %earlier
        %new: i{8 * size} = add %old, 1:i{8 * size}
        store[{size}] %place, %new
        """
    start = f"%x: i64 = global_id[0]\n%first: i64 = mul %x, {201 * size}:i64\n%row: ptr = ptradd %p, %first\n"
    return start + counted_loop("0:i64", "%n", work)


class Elements(dict):
    """Splits each word. No element is 0, and those that were never stored are 5."""

    def __init__(self, size):
        self.size = size

    def get(self, offset, default=None):
        return super().get(offset, 5)

    def __setitem__(self, offset, word):
        self.update(elements({offset: word}, self.size))


@pytest.mark.parametrize("size", [1, 2, 4, 8])
@pytest.mark.parametrize("step", [1, -1])
@pytest.mark.parametrize("lag", [-1, 0, 1, 3, 4, 33])
def test_a_round_reads_what_earlier_ones_stored(size, step, lag):
    function = transformed(combine_stores, recurrence(size, step, lag), APART)
    assert function.uses("ptrtoint")
    for n in 2, 90:
        stored = run_group(function, row(4), {N: n}, {P: Elements(size)})[P]
        rounds = [(x, k) for x in range(4) for k in range(n)]
        assert stored == {(201 * x + step * k) * size: 6 + (k // lag if lag > 0 else 0) for x, k in rounds}


@pytest.mark.parametrize(
    "body",
    [
        walk(step=2),
        walk(pitch="1:i64"),
        walk(more="%seen: i32 = load[4] %p\nstore[4] %q, %seen"),
        walk(more="store[4] %p, 0:i32"),
        walk(more="fence"),
        walk(fields=2).replace("%place, 4:i64", "%place, 12:i64"),
    ],
)
def test_stores_with_gaps_or_that_could_be_seen_stay(body):
    check_unchanged(combine_stores, body, APART)


def test_stores_that_another_array_may_overlap_stay():
    check_unchanged(combine_stores, walk(more="store[4] %q, 0:i32"), launch(disjoint=False))


def appends(size, more=""):
    """`if (x + i) & 3: p[x, count] = 1 + i; count += 1`, but in round `k` the count stays"""
    return f"""%x: i64 = global_id[0]
        %start: i64 = mul %x, {201 * size}:i64
        %row: ptr = ptradd %p, %start
        br test
    test:
        %i: i64 = phi start 0:i64, join %next
        %count: i64 = phi start 0:i64, join %counted
        %more: i1 = icmp[slt] %i, %n
        br %more, round, end
    round:
        %next: i64 = add %i, 1:i64
        %sum: i64 = add %x, %i
        %low: i64 = and %sum, 3:i64
        %passes: i1 = icmp[ne] %low, 0:i64
        br %passes, append, join
    append:
        %bytes: i64 = mul %count, {size}:i64
        %place: ptr = ptradd %row, %bytes
        %value: i{8 * size} = {"trunc" if size < 8 else "freeze"} %next
        store[{size}] %place, %value
        {more}
        %raised: i64 = add %count, 1:i64
        %goes_on: i1 = icmp[ne] %i, %k
        %chosen: i64 = select %goes_on, %raised, %count
        br join
    join:
        %counted: i64 = phi round %count, append %chosen
        br test
    end:
        ret"""


@pytest.mark.parametrize("size", [1, 2, 4, 8])
@pytest.mark.parametrize("repeated", [-1, 50, 97])
def test_appends_arrive_in_order_also_where_one_overwrites_the_last(size, repeated):
    function = transformed(combine_stores, appends(size), APART)
    assert function.uses("ptrtoint")
    for n in 0, 3, 125:
        found, expected = (
            run_group(each, row(4), {N: n, (3,): repeated}, {P: Elements(size)})[P]
            for each in (function, parse(appends(size)))
        )
        assert found == expected


def test_appends_that_the_loop_reads_stay():
    check_unchanged(combine_stores, appends(4, "%seen: i32 = load[4] %row\nstore[4] %q, %seen"), APART)


def test_appends_wait_across_only_the_compilers_own_meetings():
    check_unchanged(combine_stores, body := appends(4, "subgroup_barrier"), APART)
    assert transformed(combine_stores, body, APART, False).uses("ptrtoint")
