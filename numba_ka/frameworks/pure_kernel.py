"""A kernel that may write only to its outputs."""

from __future__ import annotations

from collections.abc import Collection
from typing import Any

from numba_ka.errors import LaunchError
from numba_ka.interface.base import Executable
from numba_ka.runtime.kernel import Kernel
from numba_ka.runtime.prepare import Prepared
from numba_ka.runtime.versions import State


class PureKernel(Kernel):
    """It has fast paths of its own, so each version that it runs has passed the check."""

    def __init__(self, kernel: Kernel, outputs: Collection[int]) -> None:
        super().__init__(kernel.py_func, kernel.settings)
        self.reports: bool | None = None  # whether a version may print or raise, once one is known
        pure = self

        class Checked(Prepared):
            def check_writable(self, executable: Executable) -> None:
                for path, location in executable.facts.written.items():
                    if path[0] not in outputs:
                        raise LaunchError(
                            f"the kernel writes to {self.arguments.name(path)}, but an operation leaves its "
                            "inputs unchanged; write to a parameter that outputs= names",
                            location=location,
                        )
                pure.reports = pure.reports or bool(executable.facts.reports)

        self._checked = Checked

    def _prepare(
        self, args: tuple[Any, ...], keywords: dict[str, Any], *launch: Any
    ) -> tuple[State, Prepared]:
        state, prepared = super()._prepare(args, keywords, *launch)
        return state, self._checked(*prepared)
