"""Which sums are kept before the branch that follows them."""

import pytest

from numba_ka.targets.gpu.nvidia.long_sums import pin_long_sums
from numba_ka.targets.gpu.nvidia.ops import PINNED
from tests.ir.passes.support import find, transformed


def sums(names, terms, ending="br %c, keep, end"):
    steps = [f"%{name}0: float = fneg %f" for name in names]
    steps += [f"%{name}{n + 1}: float = fadd %{name}{n}, %f" for n in range(terms) for name in names]
    stores = [f"store[4] %p, %{name}{terms}" for name in names]
    return "\n".join([*steps, ending, "keep:", *stores, "br end", "end:", "ret"])


def test_the_ends_of_long_sums_are_pinned():
    function = transformed(pin_long_sums, sums("ab", 30))
    assert [pin.args[0] for pin in find(function, PINNED)] == [s.args[1] for s in find(function, "store")]
    assert {*find(function, PINNED)} <= {*function.blocks[0].instrs}


@pytest.mark.parametrize("body", [sums("a", 30), sums("ab", 5), sums("ab", 30, "br keep")], ids=range(3))
def test_one_sum_short_ones_and_those_before_no_branch_are_free_to_move(body):
    assert not transformed(pin_long_sums, body).uses(PINNED)
