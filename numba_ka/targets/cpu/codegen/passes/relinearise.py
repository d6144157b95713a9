"""Finds the addresses that are `n // e * e + n % e` multiplied out, and so move evenly with n."""

from __future__ import annotations

from collections import Counter

from numba_ka.ir.analysis.addresses import split_pointer
from numba_ka.ir.checkpoints import ir_pass
from numba_ka.ir.edit import Builder, rewrite
from numba_ka.ir.model import Const, Function, Instr, Value, defined_by, i64
from numba_ka.ir.ops import ACCESSES

Polynomial = dict[tuple[Value, ...], int]  # a coefficient for each product of values

_DEEPEST = 10
_MOST_TERMS = 16


@ir_pass
def relinearise_addresses(function: Function) -> None:
    order: dict[Value, int] = {
        value: n for n, value in enumerate([*function.params, *function.instructions()])
    }
    quotients = {tuple(i.args): i for i in function.blocks[0].instrs if i.op == "udiv" and i.type == "i64"}

    def multiply(left: Polynomial, right: Polynomial) -> Polynomial:
        product = Counter[tuple[Value, ...]]()
        for a, first in left.items():
            for b, second in right.items():
                product[tuple(sorted(a + b, key=order.__getitem__))] += first * second
        return product

    def expand(value: Value, depth: int) -> Polynomial:
        if isinstance(value, Const):
            return {(): value.value}
        instr = defined_by(value, "add", "mul", "urem")
        if instr is None or depth == 0 or (instr.op == "urem" and tuple(instr.args) not in quotients):
            return {(value,): 1}
        left, right = (expand(arg, depth - 1) for arg in instr.args)
        if instr.op == "urem":
            right = multiply(right, {(quotients[tuple(instr.args)],): -1})
        result = multiply(left, right) if instr.op == "mul" else _add(left, right)
        return result if len(result) <= _MOST_TERMS else {(value,): 1}

    def relinearise(instr: Instr, builder: Builder) -> None:
        if instr.op not in ACCESSES:
            return
        address, offsets = split_pointer(instr.args[0])
        total: Polynomial = {}
        for offset in offsets:
            total = _add(total, expand(offset, _DEEPEST))
        present = {factor.op for factors in total for factor in factors if isinstance(factor, Instr)}
        if "global_id" not in present or present & {"udiv", "urem"}:
            return
        for factors, coefficient in total.items():
            term: Value = i64(coefficient)
            for factor in factors:
                term = builder.binary("mul", factor, term)
            address = builder.emit("ptradd", "ptr", address, term)
        instr.args[0] = address

    rewrite(function, relinearise)


def _add(left: Polynomial, right: Polynomial) -> Polynomial:
    total = {factors: left.get(factors, 0) + right.get(factors, 0) for factors in (*left, *right)}
    return {factors: coefficient for factors, coefficient in total.items() if coefficient}
