"""Leaves to the C library the rare lanes that are too large for a formula."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TypeAlias

from .arithmetic import at_least
from .builder import Term

Formula: TypeAlias = Callable[[Term], list[Term]]

_RARELY = '!prof !{!"branch_weights", i32 1, i32 2000}'
_PURE_AND_COLD = "cold nobuiltin nounwind willreturn memory(none)"
_REGISTER_BITS = 256


def up_to(limit: float, x: Term, formula: Formula, names: Sequence[str]) -> list[Term]:
    """The test comes first, so that nothing stays in registers for its sake."""
    builder, tag = x.builder, len(x.builder.lines)
    test = _any_above(abs(x), limit)
    builder.lines += [f"  br i1 {test}, label %huge{tag}, label %usual{tag}, {_RARELY}", f"usual{tag}:"]
    usual = formula(x)
    builder.lines += [f"  br label %done{tag}", f"huge{tag}:"]
    if builder.lanes == 1:
        huge = [_library_call(name, x) for name in names]
    else:
        huge = _each_lane(x, len(names), lambda lane: up_to(limit, lane, formula, names))
    builder.lines += [f"  br label %last{tag}", f"last{tag}:", f"  br label %done{tag}", f"done{tag}:"]
    return [
        builder.emit(x.element, f"phi {x.type} [ {a.name}, %usual{tag} ], [ {b.name}, %last{tag} ]")
        for a, b in zip(usual, huge, strict=True)
    ]


def _any_above(magnitude: Term, limit: float) -> str:
    """The masks of several registers are slow to join, so it compares their maximum, which skips NaN."""
    builder, step = magnitude.builder, _REGISTER_BITS // magnitude.format.width
    if builder.lanes > step and not builder.avx512:
        narrow = builder.with_lanes(step)
        largest = narrow.constant(magnitude.element, limit)
        for first in range(0, builder.lanes, step):
            order = f"<{step} x i32> <{', '.join(f'i32 {first + lane}' for lane in range(step))}>"
            piece = narrow.emit(magnitude.element, f"shufflevector {magnitude}, {magnitude}, {order}")
            largest = at_least(largest, piece)
        return _any_above(largest, limit)
    bits = builder.instruction(f"bitcast {magnitude > limit} to i{builder.lanes}")
    return builder.instruction(f"icmp ne i{builder.lanes} {bits}, 0")


def _library_call(name: str, x: Term) -> Term:
    x.builder.declare("double", name, ["double"])
    wide = x if x.element == "double" else x.cast("fpext", "double")
    result = x.builder.emit("double", f"call double @{name}({wide}) {_PURE_AND_COLD}")
    return result if x.element == "double" else result.cast("fptrunc", x.element)


def _each_lane(x: Term, results: int, formula: Formula) -> list[Term]:
    builder, numbers = x.builder, range(results)
    builder.lines += [
        "  br label %before",
        "before:",
        "  br label %lanes",
        "lanes:",
        "  %lane = phi i32 [ 0, %before ], [ %next, %again ]",
        *(f"  %old{n} = phi {x.type} [ poison, %before ], [ %new{n}, %again ]" for n in numbers),
    ]
    scalars = formula(builder.with_lanes(1).emit(x.element, f"extractelement {x}, i32 %lane"))
    builder.lines += [
        "  br label %again",
        "again:",
        *(f"  %new{n} = insertelement {x.type} %old{n}, {scalars[n]}, i32 %lane" for n in numbers),
        "  %next = add i32 %lane, 1",
        f"  %more = icmp ult i32 %next, {builder.lanes}",
        "  br i1 %more, label %lanes, label %after",
        "after:",
    ]
    return [Term(builder, x.element, f"%new{n}") for n in numbers]
