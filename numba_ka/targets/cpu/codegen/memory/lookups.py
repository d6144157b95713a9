"""Gathers from a small array, as permutes of the registers that hold all of it."""

from __future__ import annotations

import math
from functools import partial, reduce

from numba_ka.ir.analysis.addresses import split_pointer
from numba_ka.ir.analysis.interleave_groups import accessed_element
from numba_ka.ir.model import BITS, Buffer, Instr, Param, Value, byte_size
from numba_ka.specialization import ArraySpec, Specialization, leaves
from numba_ka.targets.cpu.codegen.emit.machine import Machine
from numba_ka.targets.cpu.codegen.emit.text import Code, Reg
from numba_ka.targets.cpu.codegen.lanes.values import Values
from numba_ka.targets.cpu.codegen.lanes.widths import Widths
from numba_ka.targets.cpu.codegen.memory import byte_lookups

_WORD = 4
_SUFFIXES = {8: "qi", 16: "hi", 32: "d", 64: "q"}


def table_bytes(widths: Widths, machine: Machine, specialization: Specialization, load: Instr) -> int:
    """How much memory from its array's start serves every lane of a gather, or 0 if permutes cannot."""
    (start, offsets), size = split_pointer(load.args[0]), byte_size(accessed_element(load))
    if load.op != "load" or load.type == "ptr" or load.alignment < size or not offsets:
        return 0
    if widths.shapes.gang.lanes < machine.lanes or not piece_bytes(machine, size):
        return 0
    reach = math.inf
    if isinstance(start, Buffer) and start.space != "private":
        reach = start.size
    elif isinstance(start, Param):
        spec = dict(leaves(specialization.arguments)).get(start.parameter.path)
        if isinstance(spec, ArraySpec) and spec.layout != "A" and spec.dtype.itemsize % size == 0:
            path = start.parameter.path
            extents = [n for p, n in specialization.sizes if (p.role, p.path) == ("shape", path)]
            if len(extents) == spec.ndim:
                reach = math.prod(extents) * spec.dtype.itemsize
            bounds = [widths.ranges.of(offset, widths.home[load]) for offset in offsets]
            if min(low for low, _ in bounds) >= 0:
                reach = min(reach, sum(high for _, high in bounds) + size)
    piece = piece_bytes(machine, size)
    most = (
        byte_lookups.MOST
        if piece == byte_lookups.PIECE
        else piece * (8 if machine.avx512 and size < 8 else 4)
    )
    return int(reach + -reach % piece) if 0 < reach <= most else 0


def piece_bytes(machine: Machine, size: int) -> int:
    """What one permute chooses from, in a table of entries of this size. 0 if there is no such permute."""
    if machine.avx512:
        return 128
    if not machine.has("avx2") or size == 8:
        return 0
    return byte_lookups.PIECE if size == 1 else 32


def look_up(values: Values, load: Instr, extent: int) -> Reg:
    """Inactive lanes get any entry. Where no permute has such short lanes, it finds each entry's word."""
    code, machine, element = values.code, values.context.machine, accessed_element(load)
    (start, offsets), bits = split_pointer(load.args[0]), BITS[element]
    if bits == 8 and not machine.avx512:
        lane = "i8" if max(map(values.widths.bits, offsets)) <= 16 else "i32"
        return byte_lookups.look_up(code, values.scalar(start), extent, _distances(values, offsets, lane))
    has_lanes = bits >= 32 or (
        machine.masks_cheaply(bits, store=False) and (bits == 16 or machine.has("avx512vbmi"))
    )
    unit = bits if has_lanes and values.lanes * bits >= machine.register_bits and extent <= 1 << bits else 32
    lane, count = f"i{unit}", machine.register_bits // unit
    distances = _distances(values, offsets, lane if unit < 64 else "i32")
    indices = code.resize(code.binary("lshr", distances, (unit // 8).bit_length() - 1), lane, "zext")
    table = [
        code.load(lane, count, code.offset(values.scalar(start), at), 1)
        for at in range(0, extent, machine.register_bits // 8)
    ]
    parts = (code.shuffle(indices, range(at, at + count)) for at in range(0, values.lanes, count))
    found = code.join([_permute(code, machine, table, part) for part in parts])
    if unit > bits:
        skipped = code.binary("shl", code.binary("and", distances, _WORD - 1), 3)
        return code.resize(code.binary("lshr", found, skipped), element)
    return found if element == lane else code.cast("bitcast", found, element)


def _distances(values: Values, offsets: list[Value], lane: str) -> Reg:
    return reduce(partial(values.code.binary, "add"), (values.vector(offset, lane) for offset in offsets))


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
