"""The innermost product: a tile of sums that stays in registers along the whole depth of a block."""

from __future__ import annotations

from numba_ka.ir.model import FLOATS
from numba_ka.targets.cpu.codegen.emit.context import Context
from numba_ka.targets.cpu.codegen.emit.machine import CACHE_LINE
from numba_ka.targets.cpu.codegen.emit.text import Reg, zero
from numba_ka.targets.cpu.codegen.matmul.blocking import Blocking
from numba_ka.targets.cpu.codegen.matmul.routines import Matrix, call_routine, steps, word, words

_UNROLLED = 4
_A, _B, _OUT = (Reg("ptr", 0, f"%{name}") for name in ("a", "b", "out"))
_PITCH, _DEPTH = words("pitch depth")
_ADDS = Reg("i1", 0, "%adds")


def multiply_tile(caller: Context, blocking: Blocking, vectors: int, *arguments: Reg) -> None:
    """Takes packed `a` and `b`, the tile and its pitch, the depth, and whether to add to the tile."""
    element, lanes, vector_bytes = blocking.element, blocking.lanes, blocking.lanes * blocking.size
    places = [(row, vector) for row in range(blocking.tile_rows) for vector in range(vectors)]
    add = "fadd" if element in FLOATS else "add"

    def write(context: Context) -> None:
        code = context.code
        a = Matrix(_A, word(blocking.a_pitch), word(blocking.size))
        b = Matrix(_B, word(blocking.b_pitch), word(vector_bytes))
        out = Matrix(_OUT, _PITCH, word(vector_bytes))
        sums = {place: code.initialised(zero(element, lanes)) for place in places}

        def step(depth: Reg) -> None:
            factors = [code.load(element, lanes, b.at(code, depth, n), vector_bytes) for n in range(vectors)]
            for row in range(blocking.tile_rows):
                scale = code.splat(code.load(element, 0, a.at(code, row, depth)), lanes)
                for vector, factor in enumerate(factors):
                    before = code.get(sums[row, vector])
                    if element in FLOATS:
                        after = code.intrinsic("fmuladd", scale, factor, before)
                    else:
                        after = code.binary("add", code.binary("mul", scale, factor), before)
                    code.set(sums[row, vector], after)

        row_bytes = vectors * vector_bytes
        for row in range(blocking.tile_rows):
            for offset in (*range(0, row_bytes, CACHE_LINE), row_bytes - 1):
                code.prefetch(code.offset(out.at(code, row, 0), offset))
        whole = code.binary("and", _DEPTH, -_UNROLLED) if vectors == blocking.tile_vectors else word(0)
        with steps(code, 0, whole, _UNROLLED) as depth:
            for n in range(_UNROLLED):
                step(code.binary("add", depth, n))
        with steps(code, whole, _DEPTH) as depth:
            step(depth)
        with code.when(_ADDS):
            for place, total in sums.items():
                old = code.load(element, lanes, out.at(code, *place), 1)
                code.set(total, code.binary(add, old, code.get(total)))
        for place, total in sums.items():
            code.store(code.get(total), out.at(code, *place), 1)

    call_routine(
        caller, f"ka_tile.{element}.{vectors}", (_A, _B, _OUT, _PITCH, _DEPTH, _ADDS), write, *arguments
    )
