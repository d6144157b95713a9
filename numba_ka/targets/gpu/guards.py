"""Writes the Python lines with which a device's fast path tests the kinds of a launch's objects."""

from __future__ import annotations

from functools import lru_cache
from typing import Any

import numpy as np

from numba_ka.element_types import is_float
from numba_ka.interface import fit
from numba_ka.interface.launch import Launch, Path
from numba_ka.native import float_mode


def variable_name(path: Path) -> str:
    root, steps = ("groupsize", path[1:]) if path[:1] == fit.GROUPSIZE else ("args", path)
    return root + "".join(f"_{step}" for step in steps)


def define(text: str, name: str, constants: dict[str, Any]) -> Any:
    """The function of this name in a piece of source."""
    names = {**constants, "__name__": __name__}  # so that a warning passes over it to the user's line
    exec(_compiled(text), names)
    return names.pop(name)


@lru_cache(maxsize=256)
def _compiled(text: str) -> Any:
    return compile(text, "<numba_ka shortcut>", "exec")


class KindTests:
    """The lines that take the arguments apart, and give up on any that is unlike the launch's.

    Of an array they test only the type. It may raise `fit.Unsupported`.
    """

    def __init__(self, launch: Launch) -> None:
        self.lines: list[str] = []
        self.constants: dict[str, Any] = {}
        self.kinds = {kind.path: kind for kind in fit.kinds(launch)}
        self._reads_floats = False
        for kind in self.kinds.values():
            self._test(kind)
        self._ndrange()
        if self._reads_floats:  # the general path leaves any other mode before it converts them
            self.constants |= float_mode.PROBES
            self._require(float_mode.TEST)

    def _require(self, condition: str) -> None:
        self.lines.append(f"if not ({condition}): return False")

    def _refer(self, value: object) -> str:
        name = f"constant{len(self.constants)}"
        self.constants[name] = value
        return name

    def _test(self, kind: fit.Kind) -> None:
        path, form, sample, spec = kind
        name = variable_name(path)
        if form == "identical":
            self._require(f"{name} is {self._refer(sample)}")
        elif path:
            self._require(f"type({name}) is {self._refer(type(sample))}")
        if form == "tuple":
            self._require(f"len({name}) == {len(sample)}")
            self.lines.append(f"({''.join(f'{name}_{n}, ' for n in range(len(sample)))}) = {name}")
        elif form == "equal":
            self._reads_floats |= is_float(sample)
            self._require(f"{name} == {self._refer(sample)}")
        elif form == "number" and spec.dtype.kind in "iu":
            least, most = fit.integer_range(int(sample))
            self._require(f"{least} <= {name} <= {most}")
        elif form == "number":
            self._reads_floats |= spec.dtype.kind != "b"

    def _ndrange(self) -> None:
        """A float would pass for the equal integer in a plan's key."""
        self.constants["exact"] = frozenset({int, range, *(np.dtype(code).type for code in "bBhHiIlLqQ")})
        self.lines += [
            "if type(ndrange) not in exact:",
            "    if not (isinstance(ndrange, (tuple, list)) and exact.issuperset(map(type, ndrange))):",
            "        return False",
            "    ndrange = tuple(ndrange)",
        ]
