"""An atomic update as a loop of compare-and-swap."""

from __future__ import annotations

from collections.abc import Callable

from numba_ka.ir.edit import Cursor
from numba_ka.ir.expansions.combine import combine
from numba_ka.ir.model import BITS, Instr, Value
from numba_ka.specialization import Specialization

_USUALLY_CHANGING = ("add", "fadd", "xor", "xchg")


def expand_atomic(instr: Instr, cursor: Cursor, specialization: Specialization) -> Value:
    return compare_and_swap_loop(cursor, instr.variant, *instr.args)


def compare_and_swap_loop(cursor: Cursor, operation: str, pointer: Value, operand: Value) -> Value:
    """Gives the old value. It compares bits, so that a NaN equals itself."""
    word = f"i{BITS[operand.type]}"

    def change(seen: Value) -> Value:
        old = cursor.reinterpret(seen, operand.type)
        return cursor.reinterpret(combine(cursor, operation, old, operand), word)

    seen = update_bits(cursor, pointer, word, change, operation in _USUALLY_CHANGING)
    return cursor.reinterpret(seen, operand.type)


def update_bits(
    cursor: Cursor, pointer: Value, word: str, change: Callable[[Value], Value], always_writes: bool
) -> Value:
    """Replaces the integer at `pointer` by what `change` makes of it, and gives the old one."""
    first, before = cursor.emit("atomic_load", word, pointer), cursor.block
    retry = cursor.new_block()
    swap = retry if always_writes else cursor.new_block()
    done = cursor.new_block()
    cursor.jump(retry)

    cursor.move_to(retry)
    seen = cursor.phi({before: first})
    new = change(seen)
    if swap is not retry:  # most candidates for an extreme lose, and then nothing is written
        cursor.branch(cursor.compare("ne", new, seen), swap, done)
        cursor.move_to(swap)
    found = cursor.emit("atomic_cas", word, pointer, seen, new)
    cursor.branch(cursor.compare("eq", found, seen), done, retry)
    seen.args.append(found)
    seen.blocks.append(swap)
    cursor.move_to(done)
    return seen
