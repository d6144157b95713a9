"""Loads whose lanes mostly follow each other, as at the wrap of `x[(i + 1) % n]` or in `x[i + shift[i]]`.

The lanes whose addresses continue the first lane's lie on one *diagonal*, and one masked load serves them.
Another serves the last lane's diagonal. Only what is left is gathered.
"""

from __future__ import annotations

from collections.abc import Callable

from numba_ka.ir.model import Instr, Value, byte_size, constant_of
from numba_ka.targets.cpu.codegen.emit.text import Reg, constant, constants, zero
from numba_ka.targets.cpu.codegen.lanes.pattern_analysis import Shapes
from numba_ka.targets.cpu.codegen.memory.masked_moves import Addresses, MaskedMoves

_DEEPEST = 24
# These mostly move as their first operand does.
_FOLLOWING = (
    *("trunc", "sext", "zext", "freeze", "sitofp", "uitofp", "fptosi", "fptrunc", "fpext"),
    *("floor", "ceil", "rint", "round", "floor_rem", "urem", "and"),
)
_CHOOSING = ("smin", "smax", "umin", "umax", "fmin", "fmax", "select")


class Slopes:
    """What a value is likely to gain from one lane to the next, if loaded data change slowly."""

    def __init__(self, shapes: Shapes) -> None:
        self._shapes = shapes
        self._known: dict[Value, float | None] = {}

    def of(self, value: Value, depth: int = _DEEPEST) -> float | None:
        if pattern := self._shapes.of(value):
            step = pattern.offsets[-1] - pattern.offsets[-2]
            even = all(
                offset - pattern.offsets[0] == lane * step for lane, offset in enumerate(pattern.offsets)
            )
            return step if even and not any(pattern.parts) else None
        if value not in self._known:
            assert isinstance(value, Instr)
            self._known[value] = self._derive(value, depth - 1) if depth and value.op != "phi" else None
        return self._known[value]

    def _derive(self, instr: Instr, depth: int) -> float | None:
        name = instr.operation
        if name == "load":
            return 0
        found = [self.of(arg, depth) for arg in instr.args[name == "select" :]]
        slopes = [slope for slope in found if slope is not None]
        if not slopes or len(slopes) < len(found):
            return None
        if name in _FOLLOWING or not any(slopes):
            return slopes[0]
        if name in _CHOOSING:
            return max(slopes, key=abs)
        if name in ("add", "fadd", "ptradd", "sub", "fsub"):
            return slopes[0] + (-slopes[1] if name.endswith("sub") else slopes[1])
        if name == "fneg":
            return -slopes[0]
        if name == "fma":
            return None if any(slopes[:2]) else slopes[2]
        if name in ("shl", "ashr") and (bits := constant_of(instr.args[1])) in range(32):
            return float(slopes[0] * 2 ** (bits if name == "shl" else -bits))
        factor = constant_of(instr.args[-1])
        return slopes[0] * factor if name in ("mul", "fmul") and factor is not None else None


def load_diagonals(
    moves: MaskedMoves,
    element: str,
    addresses: Addresses,
    mask: Reg | None,
    alignment: int,
    touch: Callable[[int, Reg], None],
) -> Reg:
    """`touch` gets each diagonal's number, and the address that lane 0 would have on it."""
    code, start, lanes = moves.code, addresses.start, addresses.distances.lanes
    assert start is not None
    size = byte_size(element)
    origins = code.binary("sub", addresses.distances, constants("i32", range(0, lanes * size, size)))
    vector, rest = zero(element, lanes), mask or constant("i1", 1, lanes)
    for number, lane in enumerate([code.first_active(mask), code.last_active(mask, lanes)]):
        origin = code.lane(origins, lane)
        along = code.compare("eq", origins, origin)
        address = code.offset(start, code.resize(origin, "i64"))
        vector = moves.masked("load", vector, address, alignment, code.both(along, mask))
        touch(number, address)
        rest = code.binary("and", rest, code.negate(along))

    def gather() -> Reg:
        return code.select(rest, moves.gather(element, addresses, rest, alignment, usual=False), vector)

    return code.either(code.negate(code.any(rest)), lambda: vector, gather)
