"""The scalar path, for what no vector instruction does."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from numba_ka.ir.model import byte_size
from numba_ka.targets.cpu.codegen.emit.text import Code, Reg, constant, zero

_BATCH = 8


def each_lane(
    code: Code,
    lanes: int,
    mask: Reg | None,
    operands: Sequence[Reg],
    result: str,
    body: Callable[..., Reg | None],
    unroll: bool = False,
) -> Reg:
    """Run `body` on the operands of each active lane in turn."""

    def spill(vector: Reg) -> Reg:
        return code.spill(code.resize(vector, "i8", "zext") if vector.element == "i1" else vector)

    def at(array: Reg, element: str, lane: Reg) -> Reg:
        return code.offset(array, code.binary("mul", lane, byte_size(element)))

    def run(*batch: Reg) -> None:
        # All loads come first: a processor holds back a reload until earlier stores know their addresses.
        arguments = [
            [
                code.reload(operand.element, at(array, operand.element, lane)) if operand.lanes else operand
                for operand, array in zip(operands, arrays, strict=True)
            ]
            for lane in batch
        ]
        for lane, scalars in zip(batch, arguments, strict=True):
            value = body(*scalars)
            if result != "void":
                assert value is not None
                code.store(value, at(results, result, lane))

    def run_all() -> None:
        size = min(lanes, _BATCH) if unroll else 1
        with code.count(constant("i64", 0), constant("i64", lanes), size, unroll) as first:
            run(*(code.binary("add", first, lane) for lane in range(size)))

    def run_active() -> None:
        assert mask is not None
        with code.each_bit(code.bits(mask)) as lane:
            run(lane)

    if mask is None and not any(operand.lanes for operand in operands) and lanes == 1:
        value = body(*operands)
        return code.splat(value, 1) if value and result != "void" else zero("void")
    arrays = [spill(operand) if operand.lanes else operand for operand in operands]
    results = zero("void") if result == "void" else spill(zero(result, lanes))
    if mask is None or unroll:
        code.either(code.all(mask), run_all, run_active)
    else:
        run_active()
    if result == "i1":
        return code.resize(code.load("i8", lanes, results, 64), "i1")
    return results if result == "void" else code.load(result, lanes, results, 64)
