"""Keeps `torch.compile` out of this package: a call to one of its entry points is a graph break.

`torch.compiler.disable` would import torch, and its wrapper costs more than a launch. These are the marks
that torch's own decorators leave on a function, and they cost a call nothing.
"""

from __future__ import annotations

import sys
from collections.abc import Callable
from contextlib import suppress
from types import CodeType
from typing import Any, TypeVar

F = TypeVar("F", bound=Callable[..., Any])

_DYNAMO = "torch._dynamo"
_codes: list[CodeType] = []


def untraced(function: F) -> F:
    """A traced caller breaks its graph here, and nothing that `function` calls is traced."""
    vars(function)["_torchdynamo_disable"] = True
    _codes.append(function.__code__)
    if _DYNAMO in sys.modules:
        _skip(function.__code__)
    return function


def _skip(code: CodeType) -> None:
    with suppress(AttributeError):  # a torch without these names must still import
        frames = sys.modules["torch"]._C._dynamo.eval_frame
        skip = frames._FrameAction.SKIP
        frames.set_code_exec_strategy(code, frames._FrameExecStrategy(skip, skip))


class _ImportWatcher:
    """Finds no module. It only learns that torch's compiler is being imported after this package."""

    @staticmethod
    def find_spec(name: str, path: object = None, target: object = None) -> None:
        if name == _DYNAMO:
            for code in _codes:
                _skip(code)


sys.meta_path.insert(0, _ImportWatcher())
