"""The names under `numba.cuda`.

They are known by name and not by identity, since numba-cuda, Numba's built-in `numba.cuda` and their
simulators each have objects of their own for them.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cache
from types import ModuleType
from typing import Any, NoReturn, TypeVar

from numba_ka.numba_bridge.cuda import device_api_prefix
from numba_ka.typing.operations import RULES, rule
from numba_ka.typing.types import Refusal

F = TypeVar("F", bound=Callable[..., Any])

_LEFT_OUT = {
    "cg": "cooperative groups are not supported, since blocks may run one after another. "
    "Split the kernel in two where it synchronises the grid.",
    "bf16": "numba.cuda's bfloat16 is not supported. Use ml_dtypes.bfloat16, or compute in float32.",
    "fp8": "8-bit floats are not supported. Use float16 or float32.",
    "libdevice": "this part of libdevice exists only on NVIDIA GPUs. Write it with `math`.",
}

VALUES: set[Word] = set()  # those that are read and not called, such as `cuda.laneid`
_roots = set(_LEFT_OUT)


class Word:
    """One name, such as `atomic.add`. It is callable so that the front end takes it for a function."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.__name__ = f"cuda.{name}"

    def __call__(self) -> NoReturn:
        raise NotImplementedError

    def check_supported(self) -> None:
        if self not in RULES:
            reason = _LEFT_OUT.get(self.name.partition(".")[0], "it is not supported by ka.from_cuda.")
            raise Refusal(f"{self.__name__}() cannot run here: {reason}")


@cache
def word(name: str) -> Word:
    return Word(name)


def declares(*names: str, on: Sequence[Any] = (), is_value: bool = False) -> Callable[[F], F]:
    """As `rule`, for names under `numba.cuda`."""
    _roots.update(name.partition(".")[0] for name in names)
    VALUES.update(map(word, names) if is_value else ())
    return rule(*map(word, names), on=on)


def recognise(value: Any) -> Any:
    """The word for an object of `numba.cuda`'s device API; any other object stays as it is."""
    module, name = getattr(value, "__module__", None), getattr(value, "__qualname__", None)
    if not (isinstance(module, str) and isinstance(name, str)):
        return value
    prefix = device_api_prefix(module)
    return value if prefix is None else word(prefix + name)


def member(owner: Any, name: str) -> Word | None:
    """The word that `owner.name` spells, if it is one."""
    if isinstance(owner, Word):
        return word(f"{owner.name}.{name}")
    if not isinstance(owner, ModuleType):
        return None
    if owner.__name__ == "numba.cuda":
        return word(name) if name in _roots else None
    prefix = device_api_prefix(owner.__name__)
    return word(prefix + name) if prefix else None
