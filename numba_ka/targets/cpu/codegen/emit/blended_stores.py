"""Keeps a blend and a plain store apart, for x86 without mask registers. It rewrites LLVM's optimised text.

LLVM 22 would join them with their load into a masked store, from which no later load can take its data, and
which early Zen runs slowly. It leaves a volatile store alone.
"""

from __future__ import annotations

import re

from numba_ka.targets.cpu.codegen.emit.text import LOCAL_NAME

_BLEND = re.compile(rf"(?m)^  ({LOCAL_NAME.pattern}) = select [a-z ]*<\d+ x i1>")
_STORE = re.compile(rf"(?m)^  store (<\d+ x \w+> ({LOCAL_NAME.pattern}),)")


def keep_blended_stores(text: str) -> str:
    blends = set(_BLEND.findall(text))
    return _STORE.sub(lambda store: f"  store volatile {store[1]}" if store[2] in blends else store[0], text)
