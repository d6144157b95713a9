"""Keeps each masked load an instruction of its own, for AVX-512. It rewrites LLVM's text after optimisation.

LLVM 22 folds such a load into its only user if that has the same mask. It may then unfold it without the
mask, or let a permute see the lanes that were masked off. A second user prevents the fold, and costs nothing.
"""

from __future__ import annotations

import re

from numba_ka.targets.cpu.codegen.emit.text import LOCAL_NAME

_LOAD = re.compile(rf"(?m)^  ({LOCAL_NAME.pattern}) = [^<\n]*(<\d+ x \w+>) @llvm\.masked\.load\..*$")


def keep_masked_loads(text: str) -> str:
    return (
        _LOAD.sub(r"\g<0>\n  call void (...) @llvm.fake.use(\2 \1)", text)
        + "declare void @llvm.fake.use(...)\n"
    )
