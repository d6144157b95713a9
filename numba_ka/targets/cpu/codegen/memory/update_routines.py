"""The loops that `native.updates` runs on logs and private copies, for one type and operation.

| Routine | Parameters | Does |
|---|---|---|
| `apply`, `apply_locked` | offsets, values, count, origin | Carries out a log's entries, in order |
| `bounds` | offsets, count, ends | Stores the least and the greatest offset as two words |
| `fill` | copy, bytes | Makes each element the operation's identity, which stands for an untouched one |
| `merge`, `merge_locked` | copy, bytes, array | Moves the touched elements into the array |

Counts are positive. Copies, and their places in arrays, are whole cache lines.
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

from numba_ka.ir.model import BITS, Instr, byte_size
from numba_ka.targets.cpu.codegen.emit import reductions
from numba_ka.targets.cpu.codegen.emit.context import Context
from numba_ka.targets.cpu.codegen.emit.logs import EntryKind
from numba_ka.targets.cpu.codegen.emit.text import Code, Reg, constant, constants
from numba_ka.targets.cpu.codegen.memory.locked_atomics import locked
from numba_ka.targets.cpu.codegen.memory.masked_moves import MaskedMoves
from numba_ka.targets.cpu.codegen.memory.plain_updates import BATCH, apply_entries
from numba_ka.targets.cpu.codegen.memory.privatisation import ORDERED
from numba_ka.targets.cpu.native.update_records import LOOKAHEAD

_OFFSETS, _VALUES, _ORIGIN, _COPY, _ENDS = (
    Reg("ptr", 0, f"%{name}") for name in ("offsets", "values", "origin", "copy", "ends")
)
_COUNT, _ZERO = Reg("i64", 0, "%count"), constant("i64", 0)
_SPACING = 32  # entries


class Routines:
    """Each method defines its routine in the kernel's module, and gives its name."""

    def __init__(self, context: Context, kind: EntryKind) -> None:
        self.context, self.kind = context, kind
        self.atomic = Instr("atomic", kind.element, attr=kind.operation)
        self.suffix = f"{kind.operation}_{kind.element}"
        self.log_suffix = f"{self.suffix}_{kind.width}"
        if kind.fixed:  # arrays may differ in it
            self.log_suffix += "_" + repr(kind.fixed.value).encode().hex()

    @contextmanager
    def _define(self, name: str, *parameters: Reg) -> Iterator[Code]:
        code = Code()
        yield code
        code.do("ret i32 0")
        heading = f"i32 @{name}({', '.join(map(str, parameters))}) {self.context.machine.attributes}"
        self.context.code.globals |= {**code.globals, name: code.function(heading)}

    def _address(self, code: Code, number: Reg) -> Reg:
        place = code.offset(_OFFSETS, code.binary("mul", number, self.kind.offset_bytes))
        return code.offset(_ORIGIN, code.load(self.kind.offset_type, 0, place))

    def _values(self, code: Code, number: Reg, lanes: int, skipped: Reg | int = 0) -> Reg:
        if fixed := self.kind.fixed:
            return constant(fixed.type, fixed.value)
        entry = code.offset(_VALUES, code.binary("mul", number, self.kind.value_bytes))
        return code.load(self.kind.element, lanes, code.offset(entry, skipped))

    def apply(self) -> str:
        """Neighbouring entries often wait for each other's stores, so a batch takes some that lie apart."""
        kind, name = self.kind, f"ka_apply_{self.log_suffix}"
        with self._define(name, _OFFSETS, _VALUES, _COUNT, _ORIGIN) as code:
            start = _ZERO
            spaced = [] if kind.operation in ORDERED else [(BATCH, _SPACING)]
            for batch, spacing in (*spaced, (BATCH, 1), (1, 1)):
                stop = code.binary("and", _COUNT, -batch * spacing)
                with (
                    code.when(code.compare("slt", start, stop)),
                    code.count(start, stop, batch * spacing, unroll=False) as block,
                    code.count(block, code.offset(block, spacing), 1, unroll=False) as first,
                ):
                    offsets = code.offset(_OFFSETS, code.binary("mul", first, kind.offset_bytes))
                    values = code.offset(_VALUES, code.binary("mul", first, kind.value_bytes))
                    apply_entries(code, kind, offsets, values, range(0, batch * spacing, spacing), _ORIGIN)
                start = stop
        return name

    def apply_locked(self) -> str:
        kind, name, size = self.kind, f"ka_apply_locked_{self.log_suffix}", byte_size(self.kind.element)
        with (
            self._define(name, _OFFSETS, _VALUES, _COUNT, _ORIGIN) as code,
            code.count(_ZERO, _COUNT, 1, unroll=False) as number,
        ):
            # A locked instruction would wait for its line with nothing else to do.
            code.prefetch(self._address(code, code.binary("add", number, LOOKAHEAD)))
            address = self._address(code, number)
            with code.count(_ZERO, constant("i64", kind.width * size), size, unroll=False) as at:
                locked(code, self.atomic, code.offset(address, at), self._values(code, number, 0, at))
        return name

    def bounds(self) -> str:
        kind, name = self.kind, "ka_bounds"
        lanes = min(self.context.machine.register_bits // BITS[kind.offset_type], LOOKAHEAD)
        with self._define(name, _OFFSETS, _COUNT, _ENDS) as code:
            leader = code.splat(code.load(kind.offset_type, 0, _OFFSETS), lanes)
            ends = {operation: code.initialised(leader) for operation in ("smin", "smax")}
            with code.count(_ZERO, _COUNT, lanes, unroll=False) as first:
                place = code.offset(_OFFSETS, code.binary("mul", first, kind.offset_bytes))
                left = code.resize(code.binary("sub", _COUNT, first), kind.offset_type)
                present = code.compare("slt", constants(kind.offset_type, range(lanes)), left)
                offsets = code.select(present, code.load(kind.offset_type, lanes, place), leader)
                for operation, end in ends.items():
                    code.set(end, code.intrinsic(operation, code.get(end), offsets))
            for word, (operation, end) in enumerate(ends.items()):
                code.store(
                    code.resize(code.reduce(operation, code.get(end)), "i64"), code.offset(_ENDS, 8 * word)
                )
        return name

    def fill(self) -> str:
        name, size = f"ka_fill_{self.suffix}", self.context.machine.register_bits // 8
        with self._define(name, _COPY, _COUNT) as code, code.count(_ZERO, _COUNT, size, unroll=False) as at:
            code.store(self._identity(size), code.offset(_COPY, at), size)
        return name

    def merge(self) -> str:
        name, size = f"ka_merge_{self.suffix}", self.context.machine.register_bits // 8
        with self._merging(name, size) as (code, values, touched, address):
            # Other threads may own the untouched elements, as between those of a strided view.
            moves = MaskedMoves(Context(self.context.machine, self.context.specialization, code=code))
            old = moves.read(*values[:2], address, touched, size)
            new = reductions.combine(code, self.kind.operation, old, values)
            moves.write(new, address, touched, size, spare=False)
        return name

    def merge_locked(self) -> str:
        """One compare-and-swap serves as many elements as it can hold."""
        name, size = f"ka_merge_locked_{self.suffix}", self.context.machine.atomic_bytes
        with self._merging(name, size) as (code, values, touched, address):
            word, retry = f"i{8 * size}", code.start_loop()
            old = code.let(*values[:2], f"load volatile {values.type}, {address}, align {size}")
            new = code.select(touched, reductions.combine(code, self.kind.operation, old, values), old)
            words = ", ".join(str(code.let(word, 0, f"bitcast {vector} to {word}")) for vector in (old, new))
            outcome = code.let("pair", 0, f"cmpxchg {address}, {words} monotonic monotonic, align {size}")
            swapped = code.let("i1", 0, f"extractvalue {{{word}, i1}} {outcome.name}, 1")
            code.branch(code.negate(swapped), retry, likely=False)
        return name

    def _identity(self, size: int) -> Reg:
        return reductions.identity(
            self.kind.operation, self.kind.element, size // byte_size(self.kind.element)
        )

    @contextmanager
    def _merging(self, name: str, size: int) -> Iterator[tuple[Code, Reg, Reg, Reg]]:
        """For each touched vector of a copy: its values, which of them are touched, and their place."""
        identity, word = self._identity(size), f"i{BITS[self.kind.element]}"
        with (
            self._define(name, _COPY, _COUNT, _ORIGIN) as code,
            code.count(_ZERO, _COUNT, size, unroll=False) as at,
        ):
            values = code.load(*identity[:2], code.offset(_COPY, at), size)
            touched = code.compare(
                "ne", *(code.cast("bitcast", vector, word) for vector in (values, identity))
            )
            with code.when(code.any(touched)):
                code.store(identity, code.offset(_COPY, at), size)
                yield code, values, touched, code.offset(_ORIGIN, at)
