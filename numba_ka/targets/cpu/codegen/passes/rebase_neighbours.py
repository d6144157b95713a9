"""Gives a stencil's neighbours one base address, from which they lie the same distances for all items.

A row then starts with one address for each array, where it had one for each neighbour.
"""

from __future__ import annotations

from numba_ka.ir.analysis.neighbours import find_neighbourhoods
from numba_ka.ir.checkpoints import ir_pass
from numba_ka.ir.edit import Builder
from numba_ka.ir.model import Function, Value, defined_by, i64
from numba_ka.ir.passes.simplify import simplify


@ir_pass
def rebase_neighbours(function: Function) -> None:
    builder = Builder([])
    order: dict[Value, int] = {v: n for n, v in enumerate([*function.params, *function.instructions()])}

    def total(terms: dict[tuple[Value, ...], int]) -> Value:
        """What changes least often comes first, so that it can be hoisted."""

        def rank(product: tuple[Value, ...]) -> list[int]:
            ids = (defined_by(factor, "global_id") for factor in product)
            return [max((id.axis for id in ids if id), default=-1), *sorted(map(order.__getitem__, product))]

        result: Value = i64(0)
        for product in sorted(terms, key=rank):
            term: Value = i64(terms[product])
            for factor in sorted(product, key=order.__getitem__):
                id = defined_by(factor, "global_id")
                term = builder.binary(
                    "mul", builder.emit(id.op, id.type, attr=id.axis) if id else factor, term
                )
            result = builder.binary("add", result, term)
        return result

    for first, *others in find_neighbourhoods(function):
        if len({neighbour.rows for neighbour in (first, *others)}) > 1:
            origin = dict(first.address.terms)
            base = builder.emit("ptradd", "ptr", first.address.start, total(origin))
            for access, address, _ in (first, *others):
                terms = dict(address.terms)
                apart = {
                    product: terms.get(product, 0) - origin.get(product, 0) for product in terms | origin
                }
                row = builder.emit("ptradd", "ptr", base, total(apart))
                access.args[0] = builder.emit("ptradd", "ptr", row, i64(address.fixed))
    function.blocks[0].instrs[:0] = builder.instrs
    simplify(function)
