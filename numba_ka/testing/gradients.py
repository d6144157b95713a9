"""Checks a kernel's derivatives against central differences of plain launches."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from numba_ka.derivatives.launch import jvp, vjp
from numba_ka.dual import Dual
from numba_ka.interface.base import Backend
from numba_ka.interface.transfer import read
from numba_ka.runtime.argument_values import with_stand_ins
from numba_ka.runtime.kernel import GroupSize, Kernel, NDRange
from numba_ka.runtime.methods import unbound
from numba_ka.testing.comparison import positional_names
from numba_ka.testing.copies import Array, arrays_in, members

Arrays = dict[str, Array]  # by the names that the kernel would give them

_WIDER = {
    "float32": np.float64,
    "float64": np.float64,
    "complex64": np.complex128,
    "complex128": np.complex128,
}
_TRIES = 4  # directions, in case one crosses a kink
_ROUNDING = 64 * np.finfo(np.float64).eps


def check_gradients(
    kernel: Kernel,
    /,
    *args: Any,
    ndrange: NDRange,
    groupsize: GroupSize | None = None,
    backend: str | Backend | None = None,
    rtol: float = 1e-5,
    step: float = 1e-6,
    seed: int = 0,
    **keywords: Any,
) -> None:
    """Raise AssertionError unless `ka.jvp` and `ka.vjp` agree with differences, for each argument in turn.

    The arguments that are a `ka.Dual` take part, or if there is none, every float array. All is computed
    on copies in float64, so the arguments stay unchanged.

    rtol: relative to the largest derivative in each array.
    step: relative to the median magnitude in each array.
    seed: of the random directions and cotangents.
    """
    __tracebackhide__ = True
    kernel, args = unbound(kernel, args)
    launch = {"ndrange": ndrange, "groupsize": groupsize, "backend": backend}
    check = _Check(kernel, args, keywords, launch, rtol, step, np.random.default_rng(seed))
    if not check.values:
        raise ValueError("check_gradients needs a float32, float64 or complex array, or a ka.Dual")
    if problem := check.first_problem():
        raise AssertionError(f"kernel {kernel.__name__!r}: {problem}")


def _mapped(name: str, value: Any, change: Callable[[str, Any], Any]) -> Any:
    if not isinstance(value, tuple):
        return change(name, value)
    return tuple.__new__(type(value), [_mapped(*member, change) for member in members(name, value)])


def _dot(one: Array, other: Array) -> float:
    return float(np.vdot(one, other).real)


class _Check:
    def __init__(
        self,
        kernel: Kernel,
        args: tuple[Any, ...],
        keywords: dict[str, Any],
        launch: dict[str, Any],
        rtol: float,
        step: float,
        random: np.random.Generator,
    ) -> None:
        self.kernel, self.launch, self.rtol, self.step, self.random = kernel, launch, rtol, step, random
        named = zip(positional_names(kernel), args, strict=False)
        self.args = {name: with_stand_ins(value, name == "self") for name, value in named}
        self.surplus = args[len(self.args) :]
        self.keywords = {name: with_stand_ins(value) for name, value in keywords.items()}
        self.arrays: Arrays = {}
        self.scalars: set[str] = set()
        self.marked: list[str] = []
        for argument in (*self.args.items(), *self.keywords.items()):
            _mapped(*argument, self._note)
        floats = [name for name, array in self.arrays.items() if array.dtype.name in _WIDER]
        self.values = {name: self.arrays[name] for name in self.marked or floats}

    def _note(self, name: str, value: Any) -> None:
        if isinstance(value, Dual):
            self.marked.append(name)
            self.scalars.update([name] * np.isscalar(value.value))
            found = [read(value.value)]
        else:
            found = [] if isinstance(value, np.void) else [array for _, array in arrays_in(name, value)]
        for array in found:
            self.arrays[name] = array.astype(_WIDER.get(array.dtype.name, array.dtype))

    def _run(self, function: Any, values: Arrays, derivatives: Arrays | None = None) -> Arrays:
        """Gives the values afterwards, and changes the derivatives."""
        arrays = {name: array.copy() for name, array in (self.arrays | values).items()}

        def argument(name: str, value: Any) -> Any:
            value = arrays[name].item() if name in self.scalars else arrays.get(name, value)
            value = value.copy() if isinstance(value, np.void) else value
            return Dual(value, derivatives[name]) if derivatives and name in derivatives else value

        args = [_mapped(name, value, argument) for name, value in self.args.items()]
        keywords = {name: _mapped(name, value, argument) for name, value in self.keywords.items()}
        function(*args, *self.surplus, **self.launch, **keywords)
        return {name: arrays[name] for name in self.values}

    def _normal(self, like: Array) -> Array:
        real, imag = self.random.normal(size=(2, *like.shape))
        return np.asarray(real + 1j * imag if like.dtype.kind == "c" else real)

    def _slopes(self, name: str, direction: Array, step: float) -> tuple[Arrays, Arrays]:
        """Central differences, and what rounding may have added to each. What is not finite counts as 0."""
        ends = (
            self._run(self.kernel, {name: np.asarray(self.values[name] + h * direction)})
            for h in (-step, step)
        )
        low, high = ({k: np.where(self.finite[k], v, 0) for k, v in end.items()} for end in ends)
        noise = {k: _ROUNDING / step * np.maximum(abs(low[k]), _magnitude(low[k])) for k in low}
        return {k: (high[k] - low[k]) / (2 * step) for k in low}, noise

    def _differs(self, found: Array, expected: Array, noise: Array) -> Array:
        return np.asarray(~(abs(found - expected) <= self.rtol * abs(expected).max(initial=0) + noise))

    def first_problem(self) -> str | None:
        with np.errstate(all="ignore"):
            results = self._run(self.kernel, {})
            self.finite = {name: np.isfinite(array) for name, array in results.items()}
            written = [self.finite[name][array != self.values[name]] for name, array in results.items()]
            if any(map(len, written)) and not any(map(np.any, written)):
                return "none of its results is finite, so nothing can be compared; try other values"
            weights = {name: self._normal(array) * self.finite[name] for name, array in self.values.items()}
            gradients = {name: np.array(weight) for name, weight in weights.items()}
            self._run(vjp(self.kernel), {}, gradients)
            problems = (self._problem_with(name, weights, gradients[name]) for name in self.values)
            return next(filter(None, problems), None)

    def _problem_with(self, name: str, weights: Arrays, gradient: Array) -> str | None:
        for _ in range(_TRIES):
            direction = np.asarray(self._normal(gradient) * _magnitude(self.values[name]))
            (slopes, noise), (wider, _) = (self._slopes(name, direction, h * self.step) for h in (1, 2))
            if not any(self._differs(wider[k], slopes[k], noise[k]).any() for k in slopes):
                break
        else:
            return (
                f"its differences by `{name}` depend on the step, so it is not smooth there; try other "
                "values, or step=1e-3 and rtol=1e-2 if the kernel itself rounds to float32"
            )
        tangents = {k: direction.copy() if k == name else np.zeros_like(v) for k, v in self.values.items()}
        self._run(jvp(self.kernel), {}, tangents)
        for output, slope in slopes.items():
            if (wrong := self._differs(tangents[output], slope, noise[output]) & self.finite[output]).any():
                index = tuple(map(int, np.unravel_index(wrong.argmax(), wrong.shape)))
                element = f"{output}[{', '.join(map(str, index)) or '()'}]"
                return (
                    f"along a random change of `{name}`, ka.jvp gives `{element}` "
                    f"the derivative {tangents[output][index]:.9g}, but differences give {slope[index]:.9g}; "
                    f"{wrong.sum():,} of {wrong.size:,} elements differ"
                )
        # The tangents have passed, and are free of the differences' noise.
        terms = np.concatenate(
            [(weights[k].conj() * np.where(self.finite[k], t, 0)).real.ravel() for k, t in tangents.items()]
        )
        found, expected = _dot(gradient, direction), terms.sum()
        if not abs(found - expected) <= self.rtol * np.linalg.norm(terms) + _ROUNDING * _dot(
            abs(gradient), abs(direction)
        ):
            return (
                f"along a random change of `{name}`, ka.vjp gives a random sum of the results the derivative "
                f"{found:.9g}, but ka.jvp and differences give {expected:.9g}"
            )
        return None


def _magnitude(array: Array) -> float:
    sizes = abs(array[np.isfinite(array) & (array != 0)])
    return float(np.median(sizes)) if sizes.size else 1.0
