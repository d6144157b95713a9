"""Arrays that stand in for arguments: to be written in their place, or to have other strides."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

import numpy as np

from numba_ka import language as ka
from numba_ka.derivatives.checks import pairs_of
from numba_ka.interface.arrays import ArrayView, record_view
from numba_ka.interface.base import Backend
from numba_ka.interface.launch import Path
from numba_ka.runtime.kernel import kernel
from numba_ka.runtime.prepare import Prepared

Allocate = Callable[[Backend | None, tuple[int, ...], np.dtype[Any]], Any]


@kernel
def copy_for_derivative(source: Any, target: Any) -> None:
    index = ka.indices()[: source.ndim]
    target[index] = source[index]


class Temporaries:
    """Contiguous ones, for a launch with the user's own arguments."""

    def __init__(self, given: Prepared, allocate: Allocate) -> None:
        self._given, self._allocate = given, allocate
        self.arrays: dict[Path, Any] = {}

    def add(self, paths: Iterable[Path]) -> bool:
        """Says whether any is new. An array that is passed twice gets one."""
        new = set(paths) - self.arrays.keys()
        for path in new:
            original, view = self._original(path), self._given.launch.arrays[path]
            array = next((a for p, a in self.arrays.items() if self._original(p) is original), None)
            if array is None:
                array = self._allocate(self._given.arguments.homes.get(path), view.shape, view.dtype)
            self.arrays[path] = array[()] if isinstance(original, np.void) else array
        return bool(new)

    def arguments(self) -> tuple[Any, ...]:
        return _replaced(self._given.arguments.args, self.arrays)

    def copier(self, path: Path, inward: bool, bound: bool) -> Callable[[], None]:
        home, launch = self._given.arguments.homes.get(path), self._given.launch
        ends = [
            record_view(a) if isinstance(a, np.void) else a for a in (self._original(path), self.arrays[path])
        ]
        return (copy_for_derivative.bind if bound else partial(partial, copy_for_derivative))(
            *(ends if inward else ends[::-1]),
            ndrange=launch.arrays[path].shape or 1,
            backend=home or "cpu",
            stream=launch.stream if home else None,
        )

    def _original(self, path: Path) -> Any:
        item: Any = self._given.arguments.args
        for step in path:
            item = item[step]
        return item


def unlike(prepared: Prepared) -> set[Path]:
    """The arrays to make contiguous, so that each value and its derivative have the same strides."""
    views, found = prepared.launch.arrays, set()
    for pair in pairs_of(prepared).items():
        arrays = {path: views[path] for path in pair if path in views}
        if len({_steps(view) for view in arrays.values()}) > 1:
            found |= {path for path, view in arrays.items() if view.layout != "C"}
        found |= {path for path, view in arrays.items() if view.words().low_address % view.dtype.alignment}
    return found


def _steps(view: ArrayView) -> tuple[int, ...]:
    pairs = zip(view.strides, view.shape, strict=True)
    return () if 0 in view.shape else tuple(stride for stride, extent in pairs if extent > 1)


def _replaced(items: tuple[Any, ...], others: dict[Path, Any]) -> tuple[Any, ...]:
    values = list(items)
    for position in {path[0] for path in others}:
        within = {path[1:]: other for path, other in others.items() if path[0] == position}
        values[position] = within[()] if () in within else _replaced(items[position], within)
    return tuple.__new__(type(items), values)
