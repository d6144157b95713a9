import pytest

from numba_ka.ir.analysis.cfg import ControlFlow
from numba_ka.ir.analysis.float_signs import FloatSigns
from numba_ka.ir.analysis.ranges import Ranges
from tests.ir.passes.support import LAUNCH, find, parse

SQUARE = "%square: float = fmul %f, %f\n"
LOOP = """
    br round
round:
    %r: float = phi start {}:float, round %sum
    %sum: float = {} %r, %square
    br %c, round, end
end:"""


@pytest.mark.parametrize(
    ("body", "sign"),
    [
        ("%r: float = fneg %square", -1),
        ("%half: float = fmul -0.5:float, %f\n%r: float = fmul %half, %f", -1),
        ("%r: float = fmul %square, %f", 0),
        ("%r: float = fdiv -1.0:float, %square", -1),
        ("%r: float = fdiv nsz -1.0:float, %square", 0),
        ("%r: float = fdiv %square, -0.0:float", -1),
        ("%r: float = fsub -1.0:float, %square", -1),
        ("%r: float = fsub 0.0:float, %square", 0),
        ("%r: float = fadd -1.0:float, %square", 0),
        ("%r: float = math[fma] %f, %f, 1.0:float", 1),
        ("%r: float = math[fma] %f, %f, %f", 0),
        ("%r: float = select %c, %square, -1.0:float", 0),
        ("%r: float = sitofp %n", 1),
        ("%w: i64 = mul %k, %k\n%r: float = sitofp %w", 0),  # it may wrap
        ("%b: i8 = trunc %k\n%s: i64 = sext %b\n%w: i64 = mul %s, %s\n%r: float = sitofp %w", 1),
        (LOOP.format(0.0, "fadd"), 1),
        (LOOP.format(0.0, "fsub"), 0),
        (LOOP.format(-1.0, "fadd"), 0),
        (LOOP.format(-1.0, "fmul"), -1),
    ],
)
def test_signs(body, sign):
    function = parse(f"{SQUARE}{body}\nstore[4] %p, %r\nret")
    signs = FloatSigns(function.instructions(), Ranges(function, LAUNCH, ControlFlow(function)))
    assert signs.of(find(function, "store")[0].args[1]) == sign
