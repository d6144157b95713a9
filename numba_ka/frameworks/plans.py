"""All that is constant about a call of an operation, or of its derivative, and the launch that follows.

A framework's graph names a plan by its key, and may outlive the operation, so plans are never dropped.
"""

from __future__ import annotations

import copy
import threading
import zlib
from collections.abc import Sequence
from itertools import islice
from typing import Any, NoReturn
from weakref import WeakValueDictionary

import numpy as np

from numba_ka import element_types
from numba_ka.dual import Dual
from numba_ka.errors import LaunchError
from numba_ka.frameworks.inputs import Assembler
from numba_ka.frameworks.launchers import Launchers
from numba_ka.frameworks.parameters import Parameters
from numba_ka.frameworks.scalars import SCALAR
from numba_ka.runtime.kernel import Kernel
from numba_ka.source import caller

Form = tuple[tuple[Any, ...], np.dtype[Any]]  # a shape and a dtype

_by_recipe: dict[tuple[Any, ...], Plan] = {}
_by_key: dict[str, Plan] = {}
_kernels: WeakValueDictionary[str, Kernel] = WeakValueDictionary()
_lock = threading.Lock()


class Plan:
    """Its *values* are the inputs' arrays, and then the outputs.

    A derivative takes a *seed* for each value in `seeded`, and gives a result for each in `results`.
    """

    def __init__(
        self, kernel: Kernel, groupsize: Any, ranges: tuple[bool, ...], outputs: int, *pattern: Any
    ) -> None:
        forms, pattern = pattern[: 3 * outputs], pattern[3 * outputs :]
        parameters, assembler = Parameters(kernel.py_func), Assembler(pattern, outputs)
        self._builders = [assembler.next() for _ in parameters.names]
        marks = [SCALAR if is_scalar else None for is_scalar in assembler.scalars] + [None] * outputs
        samples = [build(marks, [0] * len(pattern)) for build in self._builders] if any(marks) else None
        self._launchers = Launchers(kernel, samples, [parameters.names.index(name) for name in forms[::3]])
        self._parameters, self._groupsize, self._ranges = parameters, groupsize, ranges
        self._ranks = forms[1::3]
        self.dtypes = list(map(_dtype, forms[::3], forms[2::3]))
        self.names = [*assembler.names, *forms[::3]]
        self.inputs = len(assembler.names)
        self._mode: str | None = None
        self.seeded: Sequence[int] = ()
        self.results: Sequence[int] = range(self.inputs, len(self.names))
        self._derivatives: dict[tuple[str, tuple[int, ...]], Plan] = {}
        # The same in each process, for the frameworks' caches.
        self.key = f"{kernel.__name__}.{zlib.crc32(repr((groupsize, ranges, forms, pattern)).encode()):08x}"

    @property
    def is_derivative(self) -> bool:
        return self._mode is not None

    @property
    def may_report(self) -> bool:
        """If so, a launch on a GPU must be waited for, or its prints and errors would not arrive."""
        return self._launchers.get(None).reports is not False

    def refuse_second_derivative(self) -> NoReturn:
        raise LaunchError(
            "an operation has no second derivative; write the first as a kernel, with its own ka.op",
            kernel=self._launchers.kernel.__name__,
            location=caller(),
        )

    def derivative(self, mode: str, active: tuple[int, ...]) -> Plan:
        """The "jvp" or "vjp", in which the `active` inputs and all inexact outputs take part."""
        if (mode, active) not in self._derivatives:
            kinds = enumerate(map(element_types.kind_of, self.dtypes), self.inputs)
            plan, floats = copy.copy(self), [place for place, kind in kinds if kind in "fc"]
            plan._mode = mode
            plan.seeded, plan.results = (active, floats) if mode == "jvp" else (floats, active)
            plan.key = f"{self.key}.{mode}({','.join(self.names[place] for place in active)})"
            self._derivatives[mode, active] = _by_key[plan.key] = plan
        return self._derivatives[mode, active]

    def output_forms(self, sizes: Sequence[Any]) -> list[Form]:
        rest = iter(sizes)
        return [
            (tuple(islice(rest, rank)), dtype) for rank, dtype in zip(self._ranks, self.dtypes, strict=True)
        ]

    def launch(
        self,
        values: Sequence[Any],
        derivatives: Sequence[Any],
        numbers: Sequence[Any],
        sizes: Sequence[int],
        stream: int | None = None,
    ) -> None:
        """`derivatives` are copies of the seeds, then zeros for the results. The outputs are zeros too."""
        if self.is_derivative:
            values = list(values)
            for place, derivative in zip((*self.seeded, *self.results), derivatives, strict=True):
                values[place] = Dual(values[place], derivative)
        rest = iter(sizes[sum(self._ranks) :])
        ndrange = tuple([range(next(rest), next(rest)) if two else next(rest) for two in self._ranges])
        args, keywords = [build(values, numbers) for build in self._builders], {}
        if names := self._parameters.keyword_only:
            args, keywords = args[: -len(names)], dict(zip(names, args[-len(names) :], strict=True))
        if self._parameters.variadic:
            args += args.pop()
        run = self._launchers.get(self._mode)
        run(*args, ndrange=ndrange, groupsize=self._groupsize, stream=stream, **keywords)


def _dtype(name: str, given: Any) -> np.dtype[Any]:
    if row := element_types.ELEMENT_TYPES.get(str(given).removeprefix("torch.")):
        return row.dtype
    try:
        dtype = None if given is None or isinstance(given, tuple) else np.dtype(given)
    except (TypeError, ValueError):
        dtype = None
    if dtype is None:
        raise LaunchError(f"outputs= must give (shape, dtype), but {given!r} is no dtype for {name!r}")
    if problem := element_types.dtype_problem(dtype):
        raise LaunchError(f"output {name!r} {problem.partition(';')[0]}")
    return dtype


def handle_for(kernel: Kernel) -> str:
    """What stands for a kernel in a recipe, since `torch.compile` cannot trace the object."""
    _kernels[handle := hex(id(kernel))] = kernel
    return handle


def plan_for(*recipe: Any) -> Plan:
    """It takes the arguments of `Plan`, with the kernel's handle."""
    try:
        return _by_recipe[recipe]
    except KeyError:
        plan = Plan(_kernels[recipe[0]], *recipe[1:])
    except TypeError as error:
        raise LaunchError(f"an operation's constants and dtypes must be hashable, but: {error}") from None
    with _lock:
        if recipe not in _by_recipe:
            stem, count = plan.key, 1
            while plan.key in _by_key:
                plan.key, count = f"{stem}.{count}", count + 1
            _by_recipe[recipe] = _by_key[plan.key] = plan
    return _by_recipe[recipe]


def plan_named(key: str) -> Plan:
    if key not in _by_key:
        raise LaunchError(
            f"this process has not made the operation {key!r}. A saved graph does not hold its kernels; "
            "trace the function again"
        )
    return _by_key[key]
