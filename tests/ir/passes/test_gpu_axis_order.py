import pytest

from numba_ka.targets.gpu.axis_order import order_axes
from tests.ir.passes.support import find, parse


def access(name, *axes):
    """The address of `name[axes]`, in C's order"""
    lines, index = [], f"%i{axes[0]}"
    for axis in axes[1:]:
        lines += [
            f"%{name}r{axis}: i64 = mul {index}, %n",
            f"%{name}i{axis}: i64 = add %{name}r{axis}, %i{axis}",
        ]
        index = f"%{name}i{axis}"
    return "\n".join(
        [*lines, f"%{name}b: i64 = mul {index}, 4:i64", f"%{name}at: ptr = ptradd %{name}, %{name}b"]
    )


@pytest.mark.parametrize(
    ("source", "target", "order"),
    [
        ((0, 1, 2), (0, 1, 2), (0, 1, 2)),
        ((2, 1, 0), (2, 1, 0), (2, 1, 0)),
        ((0, 2, 1), (0, 2, 1), (0, 2, 1)),
        ((0, 1, 2), (0, 2, 1), (0, 2, 1)),
        ((0, 2, 1), (0, 1, 2), (0, 1, 2)),
        ((1,), (0, 1), (0, 1, 2)),
    ],
)
def test_the_fastest_axis_is_that_of_the_stores(source, target, order):
    positions = "".join(f"%i{axis}: i64 = global_id[{axis}]\n" for axis in range(3))
    copy = "%v: float = load[4] %qat\nstore[4] %pat, %v\nret"
    function = parse(f"{positions}{access('q', *source)}\n{access('p', *target)}\n{copy}")
    assert order_axes(function, 3) == order
    assert [order[position.axis] for position in find(function, "global_id")] == [0, 1, 2]
