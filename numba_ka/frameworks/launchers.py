"""What an operation launches: a kernel that may write only to its outputs, and its derivatives."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from typing import Any

from numba_ka.derivatives.launch import jvp, vjp
from numba_ka.errors import LaunchError
from numba_ka.frameworks.scalars import reading_scalars
from numba_ka.interface.base import Executable
from numba_ka.runtime.kernel import Kernel
from numba_ka.runtime.prepare import Prepared
from numba_ka.runtime.versions import State


class Launchers:
    """They follow a reload. It holds the kernel, whose id stands for it in a recipe."""

    def __init__(self, kernel: Kernel, samples: Sequence[Any] | None, outputs: Collection[int]) -> None:
        """`samples` are for `reading_scalars`, if any input is 0-d."""
        self.kernel, self._samples, self._outputs = kernel, samples, outputs
        self._made: tuple[Any, dict[str | None, Any]] = None, {}

    def get(self, mode: str | None) -> Any:
        """The "jvp" or "vjp", or for None the kernel itself."""
        function, made = self._made
        if function is not self.kernel.py_func:
            kernel = reading_scalars(self.kernel, self._samples) if self._samples else self.kernel
            made = {None: PureKernel(kernel, self._outputs), "jvp": jvp(kernel), "vjp": vjp(kernel)}
            self._made = self.kernel.py_func, made
        return made[mode]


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
