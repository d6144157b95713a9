import pytest

from numba_ka.ir.analysis.cfg import ControlFlow
from numba_ka.ir.passes.simplify import simplify
from numba_ka.targets.cpu.codegen.passes.prefetch_walks import prefetch_next_walks, prefetch_walks
from tests.ir.passes.support import check, check_unchanged, counted_loop, find, transformed


def walk(root="%p", stride=4, step=1):
    work = f"""
        %bytes: i64 = mul %i, {stride}:i64
        %at: ptr = ptradd {root}, %bytes
        %a: float = load[4] %at
        store[4] %q, %a"""
    return counted_loop("%k", "%n", work, step)


def prefetch_and_tidy(function):
    prefetch_walks(function, ControlFlow(function))
    simplify(function)


def test_a_walk_along_an_array_asks_for_a_line_further_on():
    ahead = """
        %first: i64 = mul %k, 4:i64
        %here: ptr = ptradd %p, %first
        %ahead: ptr = ptradd %here, 1024:i64
        prefetch %ahead"""
    check(prefetch_and_tidy, walk(), ahead + walk())


@pytest.mark.parametrize("loop", [walk(root="%shared"), walk(stride=64), walk(step=2)], ids=range(3))
def test_other_loops_stay(loop):
    check_unchanged(prefetch_and_tidy, loop)


@pytest.mark.parametrize(("first", "lines"), [("%item", 2), ("%k", 0)])
def test_lanes_that_walk_apart_ask_for_what_the_next_vector_will_take(first, lines):
    loop = "%item: i64 = global_id[0]" + walk().replace("%k", first)
    function = transformed(lambda function: prefetch_next_walks(function, ControlFlow(function), 32), loop)
    assert len(find(function, "prefetch")) == lines
