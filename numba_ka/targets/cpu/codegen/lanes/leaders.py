"""Finds the value that leads a packet. Guesses come first, since the processor can run past their tests."""

from __future__ import annotations

from collections.abc import Iterable

from numba_ka.ir.model import BITS, Instr
from numba_ka.targets.cpu.codegen.emit.text import Reg
from numba_ka.targets.cpu.codegen.lanes.values import Values


def emit_leader(values: Values, instr: Instr, mask: Reg | None) -> None:
    code, element = values.code, values.element(instr.args[0])
    keys, leader, done = values.vector(instr.args[0], element), code.static(element), code.fresh("done")

    def try_each(guesses: Iterable[Reg]) -> None:
        for guess in guesses:
            code.set(leader, guess)
            code.branch(code.any(code.compare("eq", keys, guess), mask), done)

    def extreme(name: str, never: int) -> Reg:
        return code.reduce(name, code.select(mask, keys, never) if mask else keys)

    guesses, limit = (
        [code.resize(values.scalar(arg), element) for arg in instr.args[1:]],
        2 ** (BITS[element] - 1),
    )
    if instr.variant == "greatest":  # the depth of a stack, which is seldom more than one from the last
        near = [code.offset(code.get(leader), step) for step in (1, 0, -1)]
        with code.when(code.negate(code.any(code.compare("sgt", keys, near[0]), mask))):
            try_each(near)
        code.set(leader, extreme("smax", -limit))
    elif instr.variant == "least":
        try_each([code.intrinsic(name, *guesses) for name in ("smin", "smax")])
        code.set(leader, extreme("smin", limit - 1))
    else:
        try_each(guesses)
        code.set(leader, code.lane(keys, code.first_active(mask)))
    code.jump(done, then=done)
    values.bind_scalars(
        instr, [code.resize(code.get(leader), instr.type, values.widths.extension(instr.args[0]))]
    )
