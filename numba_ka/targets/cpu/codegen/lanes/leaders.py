"""Finds the value that leads a packet. Guesses come first, since the processor can run past their tests."""

from __future__ import annotations

from numba_ka.ir.model import BITS, Instr
from numba_ka.targets.cpu.codegen.emit.text import Code, Reg
from numba_ka.targets.cpu.codegen.lanes.values import Values


def emit_leader(values: Values, instr: Instr, mask: Reg | None) -> None:
    code, (key, *guesses) = values.code, instr.args
    element = values.element(key)
    vector = values.vector(key, element)

    def first() -> Reg:
        return code.lane(vector, code.first_active(mask))

    if instr.variant == "greatest":
        leader = _greatest(code, vector, mask)
    elif guesses:
        guess = code.resize(values.scalar(guesses[0]), element)
        leader = code.either(code.any(code.compare("eq", vector, guess), mask), lambda: guess, first)
    else:
        leader = first()
    values.bind_scalars(instr, [code.resize(leader, instr.type, values.widths.extension(key))])


def _greatest(code: Code, vector: Reg, mask: Reg | None) -> Reg:
    """The depth of a stack is seldom more than one from the last."""
    last, done = code.static(vector.element), code.fresh("done")
    near = code.get(last)
    with code.when(code.negate(code.any(code.compare("sgt", vector, code.offset(near, 1)), mask))):
        for step in (1, 0, -1):
            code.set(last, guess := code.offset(near, step))
            code.branch(code.any(code.compare("eq", vector, guess), mask), done)
    least = -(2 ** (BITS[vector.element] - 1))
    code.set(last, code.reduce("smax", code.select(mask, vector, least) if mask else vector))
    code.jump(done, then=done)
    return code.get(last)
