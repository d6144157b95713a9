"""The interior of a row, and flat indices that become rows."""

import pytest

from numba_ka.ir.analysis.neighbours import find_neighbourhoods
from numba_ka.ir.edit import Builder
from numba_ka.ir.model import Param, i64
from numba_ka.ir.passes.index_splitting import assume_row_interior, keep_row_interior
from numba_ka.ir.text_reader import read_text
from numba_ka.targets.cpu.codegen.passes.checkerboard import keep_one_colour
from numba_ka.targets.cpu.codegen.passes.delinearise import delinearise, find_divisors
from numba_ka.targets.cpu.codegen.passes.rebase_neighbours import rebase_neighbours
from numba_ka.targets.cpu.codegen.passes.speculate_loads import speculate_enclosed_loads
from tests.ir.passes.interpreter import run_group
from tests.ir.passes.support import HEADING, LAUNCH, check_unchanged, counted_loop, find, parse, transformed

X = "%x: i64 = global_id[0]\n"


def stored(function, position, n=40, k=3):
    return run_group(function, [{"global_id": position}], {(1,): n, (3,): k})[0,]


def interior_of(text, n=40, k=3):
    """The positions, below 100, at which the interior's version runs. It must agree there."""
    inner = parse(text)
    interior = keep_row_interior(inner, LAUNCH, 0)
    (block,) = interior.bounds.blocks
    builder, output = Builder(block.instrs[:-1]), next(p for p in inner.params if p.type == "ptr")
    for place, bound in enumerate((interior.low, interior.high)):
        builder.emit("store", "void", builder.emit("ptradd", "ptr", output, i64(place)), bound, attr=1)
    block.instrs[:-1] = builder.instrs
    bounds = stored(interior.bounds, [], n, k)
    inside = range(bounds[0], min(bounds[1], 100))
    for x in inside:
        assert stored(inner, [x], n, k) == stored(parse(text), [x], n, k)
    return inside, inner


def neighbours(count):
    """`p[0] = sum(min(x + d, n) + (x - d) % n for d in range(count))`"""
    terms = "".join(
        f"""
        %up{d}: i64 = add %x, {d}:i64
        %clamped{d}: i64 = math[smin] %up{d}, %n
        %down{d}: i64 = add %x, {-d}:i64
        %wrapped{d}: i64 = floor_rem %down{d}, %n
        %both{d}: i64 = add %clamped{d}, %wrapped{d}
        %sum{d + 1}: i64 = add %sum{d}, %both{d}"""
        for d in range(count)
    )
    return f"{X}%sum0: i64 = freeze %k{terms}\nstore[1] %p, %sum{count}\nret"


def test_no_index_of_the_interior_wraps_or_is_clamped():
    inside, inner = interior_of(neighbours(4))
    assert inside == range(3, 38) and not find(inner, "math", "floor_rem")


def test_many_neighbours_share_one_test():
    function = transformed(assume_row_interior, neighbours(9), LAUNCH, 0)
    assert len(find(function, "expect")) == 1 and not find(function, "floor_rem")
    assert check_unchanged(assume_row_interior, neighbours(3), LAUNCH, 0) is False


@pytest.mark.parametrize(
    ("predicate", "low", "high"),
    [("slt", 2, 39), ("sle", 3, 40), ("sgt", 3, 40), ("sge", 2, 39), ("eq", 3, 39), ("ne", 3, 39)],
)
@pytest.mark.parametrize("swap", [False, True])
def test_guards_near_the_ends_are_settled(predicate, low, high, swap):
    pairs = ["%x, 2:i64", "%x, %last"]
    if swap:
        pairs = ["2:i64, %x", "%last, %x"]
        predicate = predicate.translate(str.maketrans("lg", "gl"))
    inside, inner = interior_of(f"""{X}%last: i64 = add %n, -1:i64
        %a: i1 = icmp[{predicate}] {pairs[0]}
        %b: i1 = icmp[{predicate}] {pairs[1]}
        %v: i64 = select %a, 1:i64, 2:i64
        %w: i64 = select %b, %v, %k
        store[1] %p, %w
        store[1] %q, %v
        ret""")
    assert inside == range(low, high) and not find(inner, "icmp")


def test_an_argument_alone_could_be_either_end():
    check_unchanged(keep_row_interior, f"{X}%a: i1 = icmp[sge] %x, %n\nstore[1] %p, %a\nret", LAUNCH, 0)


WINDOW = """%left: i64 = sub %x, %i
    %at: i64 = math[smax] %left, 0:i64
    %cell: ptr = ptradd %p, %i
    store[1] %cell, %at"""


def test_a_loops_bounds_give_the_reach_of_its_counter():
    assert interior_of(X + counted_loop("0:i64", "%k", WINDOW), k=6)[0] == range(5, 100)


def test_a_counter_has_passed_its_bound_after_the_loop():
    text = X + counted_loop("0:i64", "%k").replace("ret", WINDOW + "\nret")
    check_unchanged(keep_row_interior, text, LAUNCH, 0)


@pytest.mark.parametrize("k", [2**63 - 1, -(2**63), 2**50])
def test_sums_that_might_overflow_leave_no_interior(k):
    text = f"{X}%far: i64 = add %x, %k\n%at: i64 = math[smax] %far, 0:i64\nstore[1] %p, %at\nret"
    assert not interior_of(text, k=k)[0]


def test_neighbours_keep_their_addresses_from_one_base():
    rows = "".join(
        f"""
        %y{d}: i64 = add %x, {d - 1}:i64
        %row{d}: i64 = mul %y{d}, %n
        %at{d}: i64 = add %row{d}, %column
        %cell{d}: ptr = ptradd %p, %at{d}
        store[1] %cell{d}, {d}:i64"""
        for d in range(3)
    )
    text = f"{X}%column: i64 = global_id[1]{rows}\nret"
    (found,) = find_neighbourhoods(parse(text))
    assert [neighbour.rows for neighbour in found] == [(-1,), (0,), (1,)]
    function = transformed(rebase_neighbours, text)
    assert stored(function, [2, 5]) == {45: 0, 85: 1, 125: 2}
    moving = [
        product for product in find(function, "mul") if set(product.args) & set(find(function, "global_id"))
    ]
    assert len(moving) == 1


def test_a_flat_index_becomes_rows():
    text = f"""{X}%area: i64 = mul %n, %k
        %z: i64 = udiv %x, %area
        %rest: i64 = urem %x, %area
        %y: i64 = udiv %rest, %n
        %column: i64 = urem %x, %n
        %one: ptr = ptradd %p, 1:i64
        %two: ptr = ptradd %p, 2:i64
        %three: ptr = ptradd %p, 3:i64
        store[1] %p, %z
        store[1] %one, %y
        store[1] %two, %column
        store[1] %three, %x
        ret"""
    assert isinstance(find_divisors(parse(text))[0], Param)
    function = transformed(delinearise, text)
    assert stored(function, [7, 39]) == {0: 2, 1: 1, 2: 39, 3: 319}
    assert find(function, "store")[2].args[1].op == "global_id"


def test_a_ring_is_not_cut_into_rows():
    text = f"""{X}%next: i64 = add %x, 1:i64
        %own: i64 = urem %x, %n
        %right: i64 = urem %next, %n
        %place: ptr = ptradd %p, %own
        store[1] %place, %right
        ret"""
    assert not find_divisors(parse(text))
    assert find_divisors(parse(text.replace("urem %next", "add %next")))


def test_a_loop_that_the_position_cuts_short_takes_all_its_rounds_in_the_interior():
    text = X + "%stop: i64 = math[smin] %x, %k" + counted_loop("0:i64", "%stop", "store[1] %p, %i")
    assert interior_of(text, k=5)[0] == range(5, 100)


def test_one_colour_keeps_every_other_item():
    text = f"""{X}%sum: i64 = add %x, %n
        %bit: i64 = and %sum, 1:i64
        %red: i1 = icmp[eq] %bit, 0:i64
        br %red, work, end
    work:
        store[1] %p, %x
        br end
    end:
        ret"""
    function = parse(text)
    assert keep_one_colour(function, LAUNCH, 0)
    assert [stored(function, [5], n=n)[0] for n in (40, 41)] == [10, 11]


@pytest.mark.parametrize(("index", "doubtful"), [("%x", True), ("%next", False)])
def test_a_limit_without_neighbours_may_cut_off_much_of_a_row(index, doubtful):
    text = f"""%size: i64 = param shape path=0
    start:
        {X}%next: i64 = add %x, 1:i64
        %clamped: i64 = math[smin] {index}, %size
        store[1] %p, %clamped
        ret"""
    function = read_text(HEADING.replace("start:", text))
    assert keep_row_interior(function, LAUNCH, 0).doubtful == doubtful


@pytest.mark.parametrize(("right", "moves"), [(1, True), (-2, False), (4096, False)])
def test_a_conditional_load_between_two_others_runs_for_all(right, moves):
    text = f"""{X}%centre: ptr = ptradd %q, %x
        %west: ptr = ptradd %centre, -1:i64
        %east: ptr = ptradd %centre, {right}:i64
        %a: i8 = load[1] %west
        %b: i8 = load[1] %east
        %same: i1 = icmp[eq] %a, %b
        br %same, look, end
    look:
        %own: i8 = load[1] %centre
        br end
    end:
        %result: i8 = phi start %a, look %own
        store[1] %p, %result
        ret"""
    function = transformed(speculate_enclosed_loads, text, LAUNCH)
    assert sum(instr.op == "load" for instr in function.blocks[0].instrs) == 2 + moves
