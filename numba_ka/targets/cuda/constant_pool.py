"""Moves the long float64 constants of PTX to constant memory.

An instruction holds only the high word of one. The assembler sets any other up with two instructions at each
use, which in a polynomial are more than the arithmetic. A load takes one, and may leave a loop.
"""

from __future__ import annotations

import re

_ARITHMETIC = re.compile(r"^\t(?:fma|mul|add|sub|setp)(?:\.\w+)*\.f64\s.*;$", re.MULTILINE)
_LONG = re.compile(r"\b0d([0-9A-F]{8}(?!0{8})[0-9A-F]{8})\b")
_FEWEST, _MOST = 4, 256  # different constants: these fit the constant cache


def pool_constants(ptx: str) -> str:
    pool = dict.fromkeys(bits for line in _ARITHMETIC.findall(ptx) for bits in _LONG.findall(line))
    if not _FEWEST <= len(pool) <= _MOST:
        return ptx
    offsets = {bits: 8 * number for number, bits in enumerate(pool)}

    def load_first(line: re.Match[str]) -> str:
        constants = dict.fromkeys(_LONG.findall(line[0]))
        loads = "".join(
            f".reg .b64 c{bits}; ld.const.b64 c{bits}, [pool+{offsets[bits]}]; " for bits in constants
        )
        use = _LONG.sub(r"c\1", line[0].strip())
        return f"\t{{ {loads}{use} }}" if constants else line[0]

    words = ", ".join(f"0x{bits}" for bits in pool)
    heading, end, code = ptx.partition(".address_size 64\n")
    declaration = f".const .align 8 .b64 pool[{len(pool)}] = {{{words}}};"
    return f"{heading}{end}\n{declaration}\n{_ARITHMETIC.sub(load_first, code)}"
