"""Steers PTX clear of faults in NVIDIA's assembler. docs/driver-faults.md lists the versions."""

from __future__ import annotations

import re

_STORE = re.compile(r"^\s*(st\.\S*?\.[bus](8|16|32))\s+(\[[^\]]*\]),\s*([^;]*);", re.MULTILINE)
_REGISTER = re.compile(r"%(rs|r|rd)\d+")
_REGISTER_BITS = {"rs": 16, "r": 32, "rd": 64}
_NEGATION = re.compile(r"\bneg\.s(16|32|64)\s+(%\w+),\s*([^;]*);")
_HIGH_HALF = re.compile(r"\bmov\.b64\s+\{(?:_|tmp),\s*(%r\d+)\},\s*(%rd\d+);")


def repair(ptx: str) -> str:
    return _HIGH_HALF.sub(_shifted, _NEGATION.sub(_complemented, _STORE.sub(_masked, ptx)))


def _shifted(unpacking: re.Match[str]) -> str:
    """A shift for the high half of a register, which the assembler moves factors into as if it were the low.

    In a loop, `high(x * m) * d` then becomes `x * high(m * d)`. A remainder by an argument has that form.
    """
    result, whole = unpacking.groups()
    return f"{{ .reg .b64 %high; shr.u64 %high, {whole}, 32; cvt.u32.u64 {result}, %high; }}"


def _complemented(negation: re.Match[str]) -> str:
    """`~x + 1` for `-x`, which the assembler folds into later instructions, and can lose there.

    A loop that counts down to `-x` then runs too few rounds. `0 - x` and `x * -1` fare no better.
    """
    bits, result, operand = negation.groups()
    return f"not.b{bits} {result}, {operand}; add.s{bits} {result}, {result}, 1;"


def _masked(store: re.Match[str]) -> str:
    """A store may name a register that is wider than itself, and should then store its low bits.

    But if a float instruction made the value, the assembler converts it to an integer instead. LLVM writes
    such stores for the low bits of a float, and for every float that is not aligned. Masking first makes the
    value an integer.
    """
    operation, stored_bits, address, values = store[1], int(store[2]), store[3], store[4]
    masks: list[str] = []

    def low_part(register: re.Match[str]) -> str:
        bits = _REGISTER_BITS[register[1]]
        if bits <= stored_bits:
            return register[0]
        name = f"%low{len(masks)}"
        masks.append(f".reg .b{bits} {name}; and.b{bits} {name}, {register[0]}, {2**stored_bits - 1};")
        return name

    values = _REGISTER.sub(low_part, values)
    return f"\t{{ {' '.join(masks)} {operation} {address}, {values}; }}" if masks else store[0]
