"""`ka.jvp` and `ka.vjp`."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import lru_cache
from types import NoneType
from typing import Any

from numba_ka.derivatives.extended import ExtendedKernel, LaunchKeywords
from numba_ka.dual import Dual
from numba_ka.errors import CompileError, KernelError, LaunchError
from numba_ka.interface.base import Backend, Inspection
from numba_ka.interface.geometry import make_geometry
from numba_ka.interface.launch import Path
from numba_ka.interface.registry import backend_or_offline
from numba_ka.interface.torch_compile import untraced
from numba_ka.runtime.argument_values import with_stand_ins
from numba_ka.runtime.kernel import GroupSize, Kernel, NDRange
from numba_ka.runtime.methods import KernelMethod
from numba_ka.runtime.versions import State
from numba_ka.source import caller
from numba_ka.specialization import Derivative

_REMEDIES = {
    "KernelDerivative": "second derivatives are not supported",
    "CudaKernel": "those of ka.from_cuda have no derivative, so write it with @ka.kernel",
    "BoundLaunch": "differentiate the kernel itself, and then bind that",
}


def jvp(kernel: Any) -> Any:
    """The forward derivative. It runs the kernel, and takes each `ka.Dual`'s tangent from before to after."""
    return _derivative(kernel, reverse=False)


def vjp(kernel: Any) -> Any:
    """The reverse derivative. It takes each `ka.Dual`'s cotangent from after the launch to before it.

    The values must be as they were before the launch, and stay so.
    """
    return _derivative(kernel, reverse=True)


@untraced
def _derivative(kernel: Any, reverse: bool) -> Any:
    if isinstance(kernel, KernelMethod):
        return KernelMethod(_derivative(kernel.__func__, reverse), kernel.__self__)
    if not isinstance(kernel, Kernel):
        remedy = _REMEDIES.get(type(kernel).__name__, "pass the function that @ka.kernel gave")
        name = "vjp" if reverse else "jvp"
        raise CompileError(
            f"ka.{name} takes a kernel, not a {type(kernel).__name__}; {remedy}", location=caller()
        )
    made = vars(kernel).setdefault("_derivatives", {})
    return made.get(reverse) or made.setdefault(reverse, KernelDerivative(kernel, reverse))


class KernelDerivative:
    """Launched as its kernel is, with a `ka.Dual` for each argument that takes part."""

    def __init__(self, kernel: Kernel, reverse: bool) -> None:
        self._kernel, self._reverse = kernel, reverse
        self.__name__, self.__qualname__ = kernel.__name__, kernel.py_func.__qualname__
        self._state = State(kernel.py_func)
        self._extended: dict[tuple[Any, ...], ExtendedKernel] = {}

    def __repr__(self) -> str:
        return f"<ka.{'vjp' if self._reverse else 'jvp'} of {self._kernel!r}>"

    def __reduce__(self) -> tuple[Any, ...]:
        return vjp if self._reverse else jvp, (self._kernel,)

    def __get__(self, instance: object, owner: type | None = None) -> Any:
        is_method = isinstance(self._kernel.__get__(instance, owner), KernelMethod)
        return KernelMethod(self, instance) if is_method else self

    @property
    def _numba_type_(self) -> Any:
        from numba_ka.numba_bridge.njit_helpers import RefusedType

        return RefusedType(
            repr(self), "@njit code cannot launch a derivative. Bind it in Python, and call that."
        )

    def __getitem__(self, configuration: object) -> None:
        self._kernel[configuration]

    @untraced
    def __call__(
        self,
        /,
        *args: Any,
        ndrange: NDRange | None = None,
        groupsize: GroupSize | None = None,
        backend: str | Backend | None = None,
        stream: Any = None,
        **keywords: Any,
    ) -> None:
        kernel, args = self._split(args, keywords, (ndrange, groupsize, backend, stream))
        kernel(*args, ndrange=ndrange, groupsize=groupsize, backend=backend, stream=stream)

    @untraced
    def bind(self, /, *args: Any, **keywords: Any) -> Callable[[], None]:
        """As `Kernel.bind`."""
        return self._delegate("bind", *args, **keywords)

    @untraced
    def compile(self, /, *args: Any, **keywords: Any) -> None:
        """As `Kernel.compile`."""
        self._delegate("compile", *args, **keywords)

    @untraced
    def inspect(self, /, *args: Any, **keywords: Any) -> Inspection:
        """As `Kernel.inspect`."""
        return self._delegate("inspect", *args, **keywords)

    def _delegate(self, method: str, /, *args: Any, **keywords: Any) -> Any:
        launch = {name: keywords.pop(name, None) for name in LaunchKeywords._fields}
        kernel, args = self._split(args, keywords, LaunchKeywords(**launch))
        return getattr(kernel, method)(*args, **launch)

    def _split(
        self, args: tuple[Any, ...], keywords: dict[str, Any], launch: tuple[Any, ...]
    ) -> tuple[ExtendedKernel, tuple[Any, ...]]:
        """The kernel for these Duals, and its arguments: the values, and then the derivatives."""
        if self._state.function is not self._kernel.py_func or not self._state.fresh():
            self._state, self._extended = State(self._kernel.py_func), {}
        signature, settings = self._state.signature, self._kernel.settings
        duals: dict[Path, Dual] = {}
        try:
            if keywords or len(args) != signature.arity:
                args = signature.arrange(args, keywords)
            if signature.names[:1] == ("self",):
                args = with_stand_ins(args[0], is_self=True), *args[1:]
            values = _values(args, (), duals)
            if not duals:
                raise LaunchError(
                    "no argument takes part in the derivative; pass ka.Dual(value, derivative) for one"
                )
            axes = _single_group_axes(launch[0], settings.groupsize if launch[1] is None else launch[1])
        except KernelError as error:
            self._kernel._attribute(error)
            raise
        key = tuple(duals), axes
        if (kernel := self._extended.get(key)) is None:
            derivative = Derivative(self._reverse, tuple(duals), len(args), axes)
            own = settings._replace(options=replace(settings.options, derivative=derivative))
            kernel = self._extended.setdefault(key, ExtendedKernel(self._kernel.py_func, own))
        args = (*values, *[dual.derivative for dual in duals.values()])
        for dual in duals.values():  # a fast path would compare only the layouts
            if getattr(dual.value, "shape", ()) != getattr(dual.derivative, "shape", None):
                kernel.checked(args, (*launch, backend_or_offline))
                break
        return kernel, args


def _values(items: tuple[Any, ...], path: Path, duals: dict[Path, Dual]) -> tuple[Any, ...]:
    values, count = list(items), len(duals)
    for position, item in enumerate(items):
        if isinstance(item, Dual):
            if isinstance(item.value, Dual):
                raise LaunchError("the value of a ka.Dual is another; second derivatives are not supported")
            duals[*path, position], values[position] = item, item.value
            continue
        members = with_stand_ins(item) if hasattr(item, "__dataclass_fields__") else item
        if isinstance(members, tuple):
            before, members = len(duals), _values(members, (*path, position), duals)
            values[position] = members if len(duals) > before else item
    return tuple.__new__(type(items), values) if len(duals) > count else items


def _single_group_axes(ndrange: Any, groupsize: Any) -> tuple[int, ...]:
    if not isinstance(ndrange, tuple | list) or len(ndrange) < 2:
        return ()
    sizes = groupsize if type(groupsize) is tuple else (groupsize,)
    is_frozen = {*map(type, ndrange), *map(type, sizes)} <= {int, range, NoneType}
    find = _find_single_group_axes if is_frozen else _find_single_group_axes.__wrapped__
    return find(tuple(ndrange), groupsize)


@lru_cache(maxsize=256)
def _find_single_group_axes(ndrange: Any, groupsize: Any) -> tuple[int, ...]:
    """Those that one group spans, as where it loops along a row. Its items then own the row's elements."""
    geometry = make_geometry(ndrange, groupsize, False)
    pairs = enumerate(zip(geometry.ndrange, geometry.groupsize, strict=True))
    return tuple(axis for axis, (extent, size) in pairs if extent == size > 1)
