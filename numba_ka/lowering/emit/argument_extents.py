"""Chooses which extents of a kernel's arguments are constants: those that some operation needs."""

from __future__ import annotations

from collections.abc import Callable, Set
from contextlib import suppress
from dataclasses import replace

from numba_ka.specialization import Parameter
from numba_ka.typing import extents
from numba_ka.typing.inference import TypedFunction
from numba_ka.typing.typer import Size, Typer
from numba_ka.typing.types import Array, Composite, Refusal, Type

Axes = frozenset[Parameter]


def infer_with_extents(typer: Typer, infer: Callable[[Axes], TypedFunction]) -> TypedFunction:
    """Calls `infer` with more and more axes fixed, and leaves the final ones in `typer.fixed_axes`.

    An array's type says which axes it depends on, but a number's does not. So for `np.zeros(n)` all the
    lengths that the kernel reads are tried, and then each is let go that it can do without.
    """
    demands, guessed = typer.demands, Axes()
    while True:
        try:
            typed, fixed = _settled(typer, infer, guessed)
            break
        except Refusal:
            if not demands.lacks_a_number or demands.read <= guessed | demands.needed:
                raise
            guessed |= demands.read
    for axis in sorted(guessed - demands.needed, key=lambda parameter: (parameter.axis, parameter.path)):
        with suppress(Refusal):
            typed, fixed = _settled(typer, infer, guessed - {axis})
            guessed -= {axis}
    typer.fixed_axes = fixed
    return typed


def _settled(
    typer: Typer, infer: Callable[[Axes], TypedFunction], guessed: Set[Parameter]
) -> tuple[TypedFunction, Axes]:
    needed = typer.demands.needed
    while True:
        fixed = Axes(needed | guessed)
        vars(typer.size).update(vars(Size()))
        try:
            typed = infer(fixed)
        except Refusal:
            if needed <= fixed:
                raise
        else:
            if needed <= fixed:
                return typed, fixed


def with_extents(typer: Typer, type_: Type, path: tuple[int, ...], fixed: Axes) -> Type:
    """The type of the argument at `path`, with a shape for each array that the launch gives one for."""
    if isinstance(type_, Composite):
        members = enumerate(type_.members)
        return type_.with_members(with_extents(typer, member, (*path, n), fixed) for n, member in members)
    lengths = typer.specialization.shapes.get(path)
    if not isinstance(type_, Array) or lengths is None or typer.specialization.options.number_rules != "ka":
        return type_
    axes = (Parameter("shape", "i64", path, axis) for axis in range(type_.ndim))
    shape = (extents.known(lengths[a.axis]) if a in fixed else extents.Pending(Axes([a])) for a in axes)
    return replace(type_, shape=tuple(shape))
