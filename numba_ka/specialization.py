"""All that one compiled version of a kernel may assume about its launch. Hashable, and free of Numba."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal, NamedTuple

import numpy as np

from numba_ka import element_types, limits

# A "small" launch keeps every size, and every array's span in bytes, below this.
SMALL_LIMIT = 2**31 - 2**16
# Stands for any extent that no small array has.
LONG_EXTENT = limits.ELEMENTS.most + 1


@dataclass(frozen=True)
class ArraySpec:
    dtype: np.dtype[Any]
    ndim: int
    layout: Literal["C", "F", "A"]
    unit_stride: bool  # the last axis is contiguous
    alignment: int  # a power of two that divides the address and, in layout "A", the other strides
    const: bool  # annotated `ka.Const`: a write is a CompileError
    is_record: bool = field(default=False, kw_only=True)  # a single record, which travels as a 0-d array


class GlobalArraySpec(NamedTuple):
    array: ArraySpec
    small: bool


@dataclass(frozen=True)
class ScalarSpec:
    dtype: np.dtype[Any]
    weak: bool = False  # a Python float or complex, which adapts to the NumPy float it meets
    small: bool = False  # an integer in [0, SMALL_LIMIT)


@dataclass(frozen=True)
class TupleSpec:
    items: tuple[ArgumentSpec, ...]
    cls: type = tuple  # or a named tuple class
    key: Any = None  # for a named tuple: the `Fingerprint` of its class


@dataclass(frozen=True)
class StaticSpec:
    """A compile-time value: `ka.Static`, None, a dtype or a function."""

    value: Any = field(compare=False)
    key: Any  # its `Fingerprint`: 1, 1.0 and True differ, as do 0.0 and -0.0


ArgumentSpec = ArraySpec | ScalarSpec | TupleSpec | StaticSpec


class Derivative(NamedTuple):
    """Which derivative of a kernel is compiled. Its arguments end with one for each of `paths`."""

    reverse: bool
    paths: tuple[tuple[int, ...], ...]  # of the arrays and scalars that take part
    first: int  # the position of the first one's derivative
    single_group_axes: tuple[int, ...] = ()  # along which the launch is one group wide

    def argument_names(self, names: Sequence[str]) -> tuple[str, ...]:
        """Given those of the kernel's own parameters."""
        return *names, *(f"{path_name(names, path)}.derivative" for path in self.paths)


def path_name(names: Sequence[str], path: Sequence[int]) -> str:
    return names[path[0]] + "".join(f"[{step}]" for step in path[1:])


# What a reverse derivative with a tape takes after all else: three arrays, four integers and two tuples.
TAPE_ARGUMENTS = ("tape", "needs", "order", "first", "listed", "capacity", "stride", "ndrange", "num_groups")


@dataclass(frozen=True)
class Options:
    """What the kernel's author chose."""

    fastmath: bool = False
    boundscheck: bool = False
    number_rules: Literal["ka", "numba"] = "ka"
    freeze_globals: bool = False  # Numba's policy: a global array becomes a constant table
    dynamic_shared_bytes: int = 0  # behind `cuda.shared.array(0, dtype)`
    typer: str | None = (
        None  # "module:class" of a dialect's `Typer`, by name so that a cached launch spares it
    )
    fma: bool = True  # a multiply and an add may fuse
    derivative: Derivative | None = None


# What a target implements unless its traits say otherwise. The op table describes each.
USUAL_PRIMITIVES = (
    *("global_id", "local_id", "group_id", "barrier", "subgroup_barrier", "shuffle", "ballot", "fence"),
    *("atomic", "atomic_cas", "atomic_load", "atomic_store", "report", "math"),
    *element_types.CONVERSION_OPS,
)


class Registers(NamedTuple):
    """What a target will spend to keep private arrays in registers. Costs count simple instructions."""

    bytes: int  # the largest array for which loops are written out
    instructions: int  # that a kernel may grow by
    access: float  # the cost of a load or store of private memory
    scattered: float  # the same, where neighbouring items' indices differ


@dataclass(frozen=True)
class Traits:
    """What the target asks of the front end and the shared passes."""

    subgroup_size: int = 32
    native_reductions: bool = False  # it implements `group_reduce` and `subgroup_reduce` itself
    serial_collectives: bool = False  # one item looping beats a tree of barriers
    lane_masks: bool = False  # it must be told which lanes meet, where only some of a subgroup do
    checked: bool = False  # report arithmetic faults and mark each array access
    checks_variables: bool = False  # report a read of an unassigned number, as a `checked` target does
    primitives: tuple[str, ...] = USUAL_PRIMITIVES  # any other is expanded, or else refused by name
    registers: Registers | None = None  # with none, private arrays stay memory and loops stay loops
    unrolled_elements: int = 1  # without `registers`, an operation on a larger array is a loop
    matmul: tuple[Any, ...] = ()  # "module:function" for `lower_matmul`, and any details that it takes
    calls_definitions: bool = False  # it runs the front end's functions, so a product must be one of them
    rough_division: bool = False  # its float32 `/` and `sqrt` may round wrongly, and it has float64 instead
    global_alignment: int = 1  # of the copies of global arrays that it is passed, if it makes any


@dataclass(frozen=True)
class Specialization:
    arguments: tuple[ArgumentSpec, ...]  # one for each parameter of the kernel's function
    groupsize: tuple[int, ...]  # one entry an axis of ndrange
    range_signs: tuple[int, ...]  # the sign of each axis's first index
    whole_groups: bool  # the group size divides ndrange; False promises nothing
    small: bool  # see SMALL_LIMIT; covers the item count and each range's ends too
    disjoint: bool  # no two arrays overlap, unless both are Const
    options: Options = Options()
    traits: Traits = Traits()
    sizes: tuple[tuple[Parameter, int], ...] = ()  # the extents and strides that are constants
    # Small arrays need some extents as constants. The front end picks them from `shapes`, by an array's path,
    # and says which in its result. The runtime tells versions that differ in them apart by `extents`.
    shapes: Mapping[tuple[int, ...], tuple[int, ...]] = field(default_factory=dict, compare=False, repr=False)
    extents: Extents = ()

    def with_global_arrays(self, specs: tuple[GlobalArraySpec, ...]) -> Specialization:
        """They follow the arguments, and overlap none that is written. The front end finds them."""
        least = self.traits.global_alignment
        arrays = (spec.array for spec in specs)
        arguments = (
            *self.arguments,
            *(replace(a, alignment=max(a.alignment, least)) if a.layout == "C" else a for a in arrays),
        )
        return replace(self, arguments=arguments, small=self.small and all(spec.small for spec in specs))

    def with_tape(self) -> Specialization:
        """`ndrange` is then that of a batch of groups, and no constant."""
        arrays = (ArraySpec(np.dtype(code), 1, "C", True, int(code[1]), False) for code in ("u8", "i4", "i8"))
        number = ScalarSpec(np.dtype(np.int64), small=self.small)
        axes = TupleSpec((number,) * len(self.groupsize))
        sizes = tuple(size for size in self.sizes if size[0].role != "ndrange")
        return replace(self, arguments=(*self.arguments, *arrays, *[number] * 4, axes, axes), sizes=sizes)

    def extents_of(self, axes: Iterable[Parameter]) -> Extents:
        return tuple([(axis, min(self.shapes[axis.path][axis.axis], LONG_EXTENT)) for axis in axes])


class Parameter(NamedTuple):
    """One machine word that a launch passes to compiled code.

    `path` leads to a value through the arguments and any tuples in them; it is empty for the geometry.
    Strides count bytes. "narrowed" is a float64 "value" rounded to float32 by the host.
    """

    role: Literal[
        "data", "shape", "stride", "value", "narrowed", "real", "imag", "ndrange", "range_start", "num_groups"
    ]
    type: str  # an LLVM scalar type; bool travels as i8 and a storage type as what it computes in
    path: tuple[int, ...] = ()
    axis: int = 0


Extents = tuple[tuple[Parameter, int], ...]


def leaves(
    specs: tuple[ArgumentSpec, ...], path: tuple[int, ...] = ()
) -> Iterator[tuple[tuple[int, ...], ArraySpec | ScalarSpec]]:
    """Each array and scalar among the arguments, with its path."""
    for position, spec in enumerate(specs):
        if isinstance(spec, TupleSpec):
            yield from leaves(spec.items, (*path, position))
        elif not isinstance(spec, StaticSpec):
            yield (*path, position), spec


def argument_parameters(specs: tuple[ArgumentSpec, ...]) -> list[Parameter]:
    """The parameters of the front end's entry function, in order."""
    parameters = []
    for path, spec in leaves(specs):
        if isinstance(spec, ArraySpec):
            parameters.append(Parameter("data", "ptr", path))
            parameters += [Parameter("shape", "i64", path, axis) for axis in range(spec.ndim)]
            if spec.layout == "A":
                strided_axes = range(spec.ndim - spec.unit_stride)
                parameters += [Parameter("stride", "i64", path, axis) for axis in strided_axes]
        elif (number := element_types.of(spec.dtype).computed).kind == "c":
            parameters += [Parameter("real", number.stored, path), Parameter("imag", number.stored, path)]
        else:
            parameters.append(Parameter("value", number.stored, path))
    return parameters
