"""Finds the addresses that are `n // e * e + n % e` multiplied out, and so move evenly with n."""

from __future__ import annotations

from collections import Counter

from numba_ka.ir.analysis.addresses import split_pointer
from numba_ka.ir.checkpoints import ir_pass
from numba_ka.ir.edit import Builder, rewrite
from numba_ka.ir.model import Const, Function, Instr, Value, defined_by, i64, operands_first
from numba_ka.ir.ops import ACCESSES
from numba_ka.ir.passes.simplify import simplify

Polynomial = dict[tuple[Value, ...], int]  # a coefficient for each product of values

_DEEPEST = 10
_MOST_TERMS = 16


@ir_pass
def relinearise_addresses(function: Function) -> None:
    quotients = {tuple(i.args): i for i in function.instructions() if i.op == "udiv" and i.type == "i64"}
    if not any(i.op == "urem" and tuple(i.args) in quotients for i in function.instructions()):
        return
    order: dict[Value, int] = {
        value: n for n, value in enumerate([*function.params, *function.instructions()])
    }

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
        steps = (step for offset in offsets for step in operands_first(offset, (), _is_polynomial))
        left = (factor for factors in total for factor in factors)
        if all(step.op != "urem" for step in steps) or any(defined_by(f, "udiv", "urem") for f in left):
            return
        for factors, coefficient in total.items():
            term: Value = i64(coefficient)
            for factor in factors:
                term = builder.binary("mul", factor, term)
            address = builder.emit("ptradd", "ptr", address, term)
        instr.args[0] = address

    rewrite(function, relinearise)
    simplify(function)


def _is_polynomial(instr: Instr) -> bool:
    return instr.op in ("add", "mul")


def _add(left: Polynomial, right: Polynomial) -> Polynomial:
    total = {factors: left.get(factors, 0) + right.get(factors, 0) for factors in (*left, *right)}
    return {factors: coefficient for factors, coefficient in total.items() if coefficient}
