"""Steers PTX clear of a fault in NVIDIA's assembler.

A store may name a register that is wider than itself, and should then store its low bits. But if a float
instruction made the value, the assembler converts it to an integer instead. LLVM writes such stores for the
low bits of a float, and for every float that is not aligned. Masking first makes the value an integer.
"""

from __future__ import annotations

import re

_STORE = re.compile(r"^\s*(st\.\S*?\.[bus](8|16|32))\s+(\[[^\]]*\]),\s*([^;]*);", re.MULTILINE)
_REGISTER = re.compile(r"%(rs|r|rd)\d+")
_REGISTER_BITS = {"rs": 16, "r": 32, "rd": 64}


def mask_narrow_stores(ptx: str) -> str:
    return _STORE.sub(_masked, ptx)


def _masked(store: re.Match[str]) -> str:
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
