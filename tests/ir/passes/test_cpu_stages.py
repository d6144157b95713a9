"""What neighbouring items share, and the stages that compute it."""

from numba_ka.ir.analysis.formulas import Formulas
from numba_ka.ir.passes.index_splitting import keep_box_interior
from numba_ka.ir.passes.simplify import remove_dead_branches
from numba_ka.ir.verify import verify
from numba_ka.targets.cpu.codegen.passes.stages import Margins, cut_into_stages
from tests.ir.passes.support import check, check_unchanged, find, launch, parse

GRID = launch(disjoint=True, groupsize=(8, 8))
POSITION = "%y: i64 = global_id[0]\n%x: i64 = global_id[1]\n%pitch: i64 = mul %n, 4:i64"


def power_at(name, rows, columns):
    """`pow(q[y + rows, x + columns], f)`"""
    return f"""
        %{name}y: i64 = add %y, {rows}:i64
        %{name}x: i64 = add %x, {columns}:i64
        %{name}r: i64 = mul %{name}y, %pitch
        %{name}c: i64 = mul %{name}x, 4:i64
        %{name}o: i64 = add %{name}r, %{name}c
        %{name}p: ptr = ptradd %q, %{name}o
        %{name}l: float = load[4] %{name}p
        %{name}: float = math[pow] %{name}l, %f"""


def stencil(*shifts):
    terms = "".join(power_at(f"t{n}", *shift) + f"\nstore[4] %p, %t{n}" for n, shift in enumerate(shifts))
    return parse(POSITION + terms + "\nret")


def test_a_neighbour_is_the_same_formula_at_a_shift():
    function = stencil((0, 0), (-1, 2))
    first, second = map(Formulas(function, GRID).of, find(function, "math"))
    assert (first.shift, second) == ((0, 0), first.moved(-1, 2))


def test_a_full_window_needs_no_margins():
    function = stencil((0, 0), (0, 1), (1, 0), (1, 1))
    stages = cut_into_stages(function, GRID)
    ((stage, extent),) = stages.functions
    verify(stage)
    assert (extent, len(find(stage, "math")), find(function, "math")) == ((1, 1), 1, [])
    assert stages.margins == [Margins(0, 0, 1), Margins(0, 0, 1)]


def test_a_cross_leaves_out_the_rows_whose_corners_nobody_reads():
    stages = cut_into_stages(stencil((0, 0), (-1, 0), (2, 0), (0, -1), (0, 1)), GRID)
    assert stages.margins == [Margins(1, 2, 0), Margins(0, 0, 2)]


def test_loads_that_no_item_is_certain_to_make_are_not_shared():
    work = "".join(power_at(f"t{n}", 0, n) + f"\nstore[4] %p, %t{n}" for n in range(9))
    assert cut_into_stages(parse(f"{POSITION}\nbr %c, arm, end\narm:{work}\nbr end\nend:\nret"), GRID) is None


def test_a_box_has_no_bound_that_follows_two_axes():
    def clamped(index):
        text = f"%near: i64 = add %x, {index}\n%kept: i64 = math[smax] %near, 0:i64\nstore[8] %p, %kept\nret"
        return [interior is not None for interior in keep_box_interior(parse(f"{POSITION}\n{text}"), GRID)]

    assert (clamped("-1:i64"), clamped("%y")) == ([False, True], [False, False])


def test_branches_go_once_their_sides_are_empty():
    nest = """
        br %c, outer, end
    outer:
        %less: i1 = icmp[slt] %k, %n
        br %less, inner, end
    inner:
        {}
        br end
    end:
        ret"""
    check(remove_dead_branches, nest.format("%unused: i64 = add %k, %n"), "ret")
    check_unchanged(remove_dead_branches, nest.format("store[8] %p, %k"))
