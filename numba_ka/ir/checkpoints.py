"""What happens after each pass: $KA_DUMP_IR names a folder for the text, and $KA_VERIFY_IR=1 verifies it."""

from __future__ import annotations

import functools
import itertools
import os
import re
from collections.abc import Callable
from contextvars import ContextVar
from pathlib import Path
from typing import Concatenate, ParamSpec, TypeVar

from numba_ka.ir.model import Function
from numba_ka.ir.text_writer import write_text
from numba_ka.ir.verify import verify

_Arguments = ParamSpec("_Arguments")
_Result = TypeVar("_Result")

_in_pass = ContextVar("numba_ka.in_pass", default=False)
_verified = ContextVar[int | None]("numba_ka.verified", default=None)
_numbers = itertools.count(1)


def checkpoint(function: Function, after: str) -> None:
    if folder := os.environ.get("KA_DUMP_IR"):
        Path(folder).mkdir(parents=True, exist_ok=True)
        name = re.sub(r"[^\w.]", "_", function.name)
        Path(folder, f"{next(_numbers):04}-{name}-{after}.ir").write_text(write_text(function), "utf-8")
    if os.environ.get("KA_VERIFY_IR", "0") != "0" and (digest := _digest(function)) != _verified.get():
        verify(function, after)
        _verified.set(digest)


def _digest(function: Function) -> int:
    """Most passes leave most kernels as they are, and this is much quicker than the verifier."""
    rows = (
        (i, i.op, i.type, i.attr, id(i.flags), *map(id, i.args), *i.blocks) for i in function.instructions()
    )
    return hash((*function.params, *function.blocks, *(len(b.instrs) for b in function.blocks), *rows))


def ir_pass(
    run: Callable[Concatenate[Function, _Arguments], _Result],
) -> Callable[Concatenate[Function, _Arguments], _Result]:
    """Marks a function that changes its first argument. The passes that it calls count as part of it."""

    @functools.wraps(run)
    def checked(function: Function, /, *args: _Arguments.args, **keywords: _Arguments.kwargs) -> _Result:
        token = _in_pass.set(True)
        try:
            result = run(function, *args, **keywords)
        finally:
            _in_pass.reset(token)
        if not _in_pass.get():
            checkpoint(function, run.__name__)
        return result

    return checked
