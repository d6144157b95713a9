"""Gathers from a small array, as permutes of the registers that hold all of it."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial, reduce
from typing import NamedTuple

from numba_ka.ir.analysis.addresses import linear_terms, split_pointer
from numba_ka.ir.analysis.interleave_groups import accessed_element
from numba_ka.ir.model import BITS, Buffer, Instr, Param, Value, byte_size
from numba_ka.specialization import ArraySpec, Specialization, leaves
from numba_ka.targets.cpu.codegen.emit.machine import Machine
from numba_ka.targets.cpu.codegen.emit.text import Code, Reg
from numba_ka.targets.cpu.codegen.lanes.values import Values
from numba_ka.targets.cpu.codegen.lanes.widths import Widths
from numba_ka.targets.cpu.codegen.memory import byte_lookups
from numba_ka.targets.cpu.codegen.memory.masked_moves import MaskedMoves

_WORD = 4
_LONGEST_ROW = 256  # bytes; unlike a whole table, a row is loaded anew for each lookup
_SUFFIXES = {8: "qi", 16: "hi", 32: "d", 64: "q"}


class Table(NamedTuple):
    """So many bytes hold every lane's entry. They start at `start`, moved by what all lanes share."""

    start: Value
    shared: list[tuple[Value, int]]  # values with their scales
    own: list[tuple[Value, int]]
    extent: int


def find_table(widths: Widths, machine: Machine, specialization: Specialization, load: Instr) -> Table | None:
    """For a gather that permutes can serve: all of a small array, or else one row of it."""
    (start, offsets), size = split_pointer(load.args[0]), byte_size(accessed_element(load))
    if load.op != "load" or load.type == "ptr" or load.alignment < size or not offsets:
        return None
    if widths.shapes.gang.lanes < machine.lanes or not (piece := piece_bytes(machine, size)):
        return None
    if not (isinstance(start, Param) or (isinstance(start, Buffer) and start.space != "private")):
        return None

    def reach_of(terms: list[tuple[Value, int]]) -> float:
        bounds = [(*widths.ranges.of(value, widths.home[load]), scale) for value, scale in terms]
        upward = all(low >= 0 and scale > 0 for low, _, scale in bounds)
        return sum(high * scale for _, high, scale in bounds) + size if upward else math.inf

    whole, reach = [(offset, 1) for offset in offsets], math.inf
    if isinstance(start, Buffer):
        reach = start.size
    elif (known := _array_bytes(specialization, start, size)) is not None:
        reach = min(known, reach_of(whole))
    most = (1024 if size < 8 else 512) if machine.avx512 else byte_lookups.MOST if size == 1 else 128
    if 0 < reach <= most:
        return Table(start, [], whole, int(reach + -reach % piece))
    terms, is_uniform = linear_terms(offsets, widths.shapes.is_uniform), widths.shapes.is_uniform
    shared, own = [t for t in terms if is_uniform(t[0])], [t for t in terms if not is_uniform(t[0])]
    if not shared or not own or any(scale % size for _, scale in own):
        return None
    reach = reach_of(own)
    return (
        Table(start, shared, own, int(reach + -reach % piece)) if reach <= min(most, _LONGEST_ROW) else None
    )


def _array_bytes(specialization: Specialization, array: Param, size: int) -> float | None:
    """None if it may have gaps, or entries of this size may straddle its elements."""
    path = array.parameter.path
    spec = dict(leaves(specialization.arguments)).get(path)
    if not isinstance(spec, ArraySpec) or spec.layout == "A" or spec.dtype.itemsize % size:
        return None
    extents = [n for p, n in specialization.sizes if (p.role, p.path) == ("shape", path)]
    return math.prod(extents) * spec.dtype.itemsize if len(extents) == spec.ndim else math.inf


def piece_bytes(machine: Machine, size: int) -> int:
    """What one permute chooses from, in a table of entries of this size. 0 if there is no such permute."""
    if machine.avx512:
        return 128
    if not machine.has("avx2") or size == 8:
        return 0
    return byte_lookups.PIECE if size == 1 else 32


def look_up(
    values: Values, moves: MaskedMoves, load: Instr, table: Table, mask: Reg | None, gather: Callable[[], Reg]
) -> Reg:
    """Only a whole buffer is padded. Other tables may be read if they share a page with a wanted entry."""
    code, start = values.code, values.scalar(table.start)
    for value, scale in table.shared:
        start = code.offset(start, code.binary("mul", values.scalar(value), scale))
    safe = (
        moves.is_in_one_page(start, table.extent) if table.shared or isinstance(table.start, Param) else None
    )
    if table.shared and mask:
        safe = code.both(safe, code.any(mask))
    return code.either(safe, partial(_from_registers, values, accessed_element(load), table, start), gather)


def _from_registers(values: Values, element: str, table: Table, start: Reg) -> Reg:
    """Inactive lanes get any entry. Where no permute has such short lanes, it finds each entry's word."""
    code, machine, bits, extent = values.code, values.context.machine, BITS[element], table.extent
    if bits == 8 and not machine.avx512:
        lane = "i8" if max(values.widths.bits(value) for value, _ in table.own) <= 16 else "i32"
        return byte_lookups.look_up(code, start, extent, _distances(values, table, lane))
    has_lanes = bits >= 32 or (
        machine.masks_cheaply(bits, store=False) and (bits == 16 or machine.has("avx512vbmi"))
    )
    unit = bits if has_lanes and values.lanes * bits >= machine.register_bits and extent <= 1 << bits else 32
    lane, count = f"i{unit}", machine.register_bits // unit
    distances = _distances(values, table, lane if unit < 64 else "i32")
    indices = code.resize(code.binary("lshr", distances, (unit // 8).bit_length() - 1), lane, "zext")
    registers = [
        code.load(lane, count, code.offset(start, at), 1)
        for at in range(0, extent, machine.register_bits // 8)
    ]
    parts = (code.shuffle(indices, range(at, at + count)) for at in range(0, values.lanes, count))
    found = code.join([_permute(code, machine, registers, part) for part in parts])
    if unit > bits:
        skipped = code.binary("shl", code.binary("and", distances, _WORD - 1), 3)
        return code.resize(code.binary("lshr", found, skipped), element)
    return found if element == lane else code.cast("bitcast", found, element)


def _distances(values: Values, table: Table, lane: str) -> Reg:
    terms = (values.code.binary("mul", values.vector(value, lane), scale) for value, scale in table.own)
    return reduce(partial(values.code.binary, "add"), terms)


def _permute(code: Code, machine: Machine, table: list[Reg], indices: Reg) -> Reg:
    if machine.avx512:
        callee, span = f"llvm.x86.avx512.vpermi2var.{_SUFFIXES[BITS[indices.element]]}.512", 2 * indices.lanes
        pairs = zip(table[::2], table[1::2], strict=True)
        choices = [code.call(callee, *indices[:2], low, indices, high) for low, high in pairs]
    else:
        span = indices.lanes
        choices = [code.call("llvm.x86.avx2.permd", *indices[:2], part, indices) for part in table]
    while len(choices) > 1:
        upper = code.compare("ne", code.binary("and", indices, span), 0)
        pairs = zip(choices[::2], choices[1::2], strict=False)
        choices = [code.select(upper, high, low) for low, high in pairs] + choices[len(choices) & ~1 :]
        span *= 2
    return choices[0]
