"""Bounds how often a kernel compiles for the short extents and strides of its launches."""

from __future__ import annotations

from collections.abc import Hashable

from numba_ka.specialization import Parameter

Sizes = tuple[tuple[Parameter, int], ...]

MOST_SETS = 4


class _History:
    def __init__(self, first: Sizes) -> None:
        self.admitted = {first}
        self.steady = set(first)  # what every launch has had


class FixedSizes:
    """The first few sets of sizes get code of their own. Later ones keep only what has never changed."""

    def __init__(self, most_keys: int) -> None:
        self._most_keys = most_keys
        self._histories: dict[int, _History] = {}  # by hash, which keeps no constant argument alive

    def admit(self, key: Hashable, wanted: Sizes) -> Sizes:
        """Those of `wanted` to compile for. `key` is all else that the code depends on."""
        if (history := self._histories.get(number := hash(key))) is None:
            if len(self._histories) >= self._most_keys:
                self._histories.clear()
            history = self._histories[number] = _History(wanted)
        steady = history.steady = history.steady.intersection(wanted)
        if len(history.admitted) < MOST_SETS:
            history.admitted.add(wanted)
        return wanted if wanted in history.admitted else tuple([size for size in wanted if size in steady])
