"""Keeps clear of faults in Intel's CPU runtime, by mixing values with a zero that its compiler cannot see."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable
from itertools import accumulate

from numba_ka.ir.analysis.cfg import ControlFlow
from numba_ka.ir.analysis.intervals import within
from numba_ka.ir.analysis.points_to import PointsTo
from numba_ka.ir.analysis.ranges import Ranges
from numba_ka.ir.checkpoints import ir_pass
from numba_ka.ir.edit import Builder, rewrite
from numba_ka.ir.model import (
    FLOATS,
    INTEGERS,
    Buffer,
    Const,
    Function,
    Instr,
    Param,
    Value,
    constant_of,
    defined_by,
    i64,
)
from numba_ka.ir.ops import PURE, SUBGROUP_OPS
from numba_ka.ir.passes.address_spaces import space_of
from numba_ka.ir.passes.unroll import holds_barrier
from numba_ka.specialization import Specialization
from numba_ka.targets.opencl.legalize import word_for
from numba_ka.targets.opencl.ops import ELEMENT, GLOBAL_OFFSET

_MERGES = ("phi", "select")
_SUMS = ("add", "sub", "fadd", "fsub")
_CLAMPS = ("smin", "smax", "umin", "umax")
_SIGNED_ORDERS = ("slt", "sle", "sgt", "sge")
_MODEST = (-(2**61), 2**61)  # the difference of two such bounds cannot wrap
_SIGN_BITS = {"float": Const("i32", 1 << 31), "double": Const("i64", 1 << 63)}


@ir_pass
def hide_strides(function: Function) -> None:
    """The runtime advances what it takes to be linear in the item's position by a step, vector by vector.

    It gets the step wrong for a sum of two such terms, and overlooks that a float rounds.
    Such values are hardly ever contiguous indices, so they lose nothing by being hidden.
    """
    positions: dict[int, list[Value]] = defaultdict(list)
    for instr in function.instructions():
        if instr.op in ("global_id", "local_id"):
            positions[instr.axis].append(instr)
    axes = [_spread(function, ids, _may_stay_linear) for ids in positions.values()]

    def expand(instr: Instr, builder: Builder) -> None:
        if instr.op in ("add", "sub", "ptradd", ELEMENT) and any(
            axis.issuperset(instr.args) for axis in axes
        ):
            instr.args[1] = _hidden(builder, instr.args[1])
        elif instr.op in ("sitofp", "uitofp") and any(instr.args[0] in axis for axis in axes):
            instr.args[0] = _hidden(builder, instr.args[0])

    rewrite(function, expand)


def _may_stay_linear(instr: Instr, found: set[Value]) -> bool:
    """Generous, since the driver may find that a mask, a clamp or a branch does nothing."""
    return (instr.op in PURE or instr.op == "phi") and instr.type not in (*FLOATS, "i1")


@ir_pass
def hide_bounds(function: Function, specialization: Specialization) -> None:
    """Without barriers, the runtime turns a test or a clamp of the position into bounds of its loop.

    It solves only the plainest rightly. With the others it skips items, or runs some that do not exist.
    """
    if function.uses("barrier"):
        return
    ids = (instr for instr in function.instructions() if instr.op in ("global_id", "local_id"))
    moving = {value for value in _spread(function, ids, _may_stay_linear) if value.type in INTEGERS}
    ranges = Ranges(function, specialization, ControlFlow(function))

    def is_plain(test: Instr, side: int) -> bool:
        position, bound = test.args[side], test.args[1 - side]
        is_size = isinstance(bound, Param) and bound.parameter.role in ("shape", "ndrange")
        if test.op != "icmp" or not (is_size or within(ranges.of(bound), _MODEST)):
            return False
        if defined_by(position, "global_id"):
            return test.variant in _SIGNED_ORDERS
        # `<=` is wrong here, and the compiler may make it of `<` with a constant or computed bound.
        is_strict = test.variant in (("slt", "sge"), ("sgt", "sle"))[side]
        return is_strict and isinstance(bound, Param) and _is_index_in_groups(position)

    tests = (instr for instr in function.instructions() if instr.op == "icmp" or instr.operation in _CLAMPS)
    unsafe = {
        test: [side for side in (0, 1) if test.args[side] in moving and not is_plain(test, side)]
        for test in tests
    }

    def expand(instr: Instr, builder: Builder) -> None:
        for side in unsafe.get(instr, ()):
            instr.args[side] = _hidden(builder, instr.args[side])

    rewrite(function, expand)


def _is_index_in_groups(value: Value) -> bool:
    total = defined_by(value, "add")
    first = defined_by(total.args[0], "mul") if total and defined_by(total.args[1], "local_id") else None
    return bool(first and defined_by(first.args[0], "group_id"))


@ir_pass
def hide_states(function: Function) -> None:
    """Given a loop's first state, the runtime enters it at that case. It then copies the loop's barrier.

    Items that wait at different copies all go on from where the last one does.
    """
    tested = {i.args[0] for i in function.instructions() if i.op == "icmp" and isinstance(i.args[1], Const)}
    for header, loop in ControlFlow(function).loops.items():
        if not holds_barrier(loop):
            continue
        for phi in header.phis:
            is_state = phi.type != "ptr" and any(defined_by(arg, *_MERGES) for arg in phi.args)
            if not is_state or tested.isdisjoint(_spread(function, [phi], _merges)):
                continue
            for position, source in enumerate(phi.blocks):
                if source not in loop.blocks:
                    code = Builder([])
                    phi.args[position] = _hidden(code, phi.args[position])
                    source.instrs[-1:-1] = code.instrs


def _merges(instr: Instr, found: set[Value]) -> bool:
    return instr.op in _MERGES


@ir_pass
def hide_counts(function: Function) -> None:
    """The runtime loses rounds where loops in a row each count in memory, by a step that becomes a constant.

    It finds such steps by peeling and unrolling, so this hides each integer that a loop stores.
    """
    flow = ControlFlow(function)
    plain = {loop for loop in flow.loops.values() if not holds_barrier(loop)}
    repeated = {instr for block, loop in flow.loop_of.items() if loop in plain for instr in block.instrs}

    def expand(instr: Instr, builder: Builder) -> None:
        if instr.op == "store" and instr in repeated and instr.args[1].type in INTEGERS:
            instr.args[1] = _hidden(builder, instr.args[1])

    rewrite(function, expand)


@ir_pass
def hide_subtractions(function: Function) -> None:
    """For the items that fill no vector, the runtime can get a loop wrong that subtracts from a total.

    So the loop adds a negated term. That is hidden, or the compiler would make a difference of it again.
    """
    negations = (instr for instr in function.instructions() if _may_negate(instr))
    negated = _spread(function, negations, _may_pass_sign)
    sides: dict[Instr, int] = {}
    for header, loop in ControlFlow(function).loops.items():
        if holds_barrier(loop):
            continue
        inside = {instr for block in loop.blocks for instr in block.instrs}
        for phi in header.phis:
            cycle = _cycle(phi, inside & _spread(function, [phi], _computes))
            for step in cycle:
                for side, term in enumerate(step.args if step.op in _SUMS else ()):
                    subtracts = side == 1 if step.op in ("sub", "fsub") else term in negated
                    if subtracts and term not in cycle and not isinstance(term, Const):
                        sides[step] = side

    def expand(instr: Instr, builder: Builder) -> Value | None:
        if instr not in sides:
            return None
        total, term = instr.args[1 - sides[instr]], instr.args[sides[instr]]
        if instr.op == "sub":
            term = builder.binary("sub", Const(term.type, 0), term)
        term = _flipped(builder, term) if instr.op == "fsub" else _hidden(builder, term)
        return builder.binary("fadd" if instr.type in FLOATS else "add", total, term)

    rewrite(function, expand)


def _computes(instr: Instr, found: set[Value]) -> bool:
    return (instr.op in PURE or instr.op == "phi") and instr.type not in ("i1", "ptr")


def _may_pass_sign(instr: Instr, found: set[Value]) -> bool:
    if instr.type in FLOATS:
        return instr.op in (*_MERGES, "fmul", "fdiv", "fpext", "fptrunc")
    return _computes(instr, found)


def _may_negate(instr: Instr) -> bool:
    if instr.op in ("sub", "fneg") or (instr.op == "fsub" and constant_of(instr.args[0]) == 0):
        return True
    return _may_pass_sign(instr, set()) and any((constant_of(arg) or 0) < 0 for arg in instr.args)


def _cycle(phi: Instr, derived: set[Instr]) -> set[Instr]:
    """Of the values derived from a phi, those that it takes in again."""
    found, pending = {phi}, [phi]
    while pending:
        more = derived.intersection(pending.pop().args) - found
        found |= more
        pending += more
    return found


@ir_pass
def hide_angles(function: Function) -> None:
    """The compiler joins the sine and cosine of one angle, and crashes if either is another pair's angle."""

    def expand(instr: Instr, builder: Builder) -> None:
        if instr.operation == "cos":
            instr.args[0] = _hidden(builder, instr.args[0])

    if any(instr.operation == "sin" for instr in function.instructions()):
        rewrite(function, expand)


@ir_pass
def hide_negations(function: Function) -> None:
    """Across a barrier, the runtime takes a negated float to be the same for all items, and keeps only one.

    So none may be left, nor arise when its compiler finds a factor of -1, a difference from zero or a
    change of the sign bit.
    """
    if not function.uses("barrier", *SUBGROUP_OPS):
        return
    foldable = _foldable_floats(function)
    minus_one = _possibly(function, foldable, -1.0)
    zero = _possibly(function, foldable, 0.0)

    def expand(instr: Instr, builder: Builder) -> Value | None:
        name = instr.operation
        for position in {"fmul": (0, 1), "fma": (0, 1), "fdiv": (1,), "fsub": (0,)}.get(name, ()):
            if instr.args[position] in (zero if name == "fsub" else minus_one):
                instr.args[position] = _hidden(builder, instr.args[position])
        if name in ("xor", "or", "add") and instr.args[1] in _SIGN_BITS.values():
            instr.args[1] = _hidden(builder, instr.args[1])
        return _flipped(builder, instr.args[0]) if name == "fneg" else None

    rewrite(function, expand)


@ir_pass
def join_chosen_arrays(function: Function) -> None:
    """Even with volatile accesses, the vectoriser can mix up private arrays that an item chooses between.

    So those become parts of one.
    """
    points_to = PointsTo(function)
    pointers = (instr for instr in function.instructions() if instr.type == "ptr")
    chosen = {root for pointer in pointers if len(roots := points_to.of(pointer)) > 1 for root in roots}
    parts = [buffer for buffer in function.buffers("private") if buffer in chosen]
    if len(parts) < 2:
        return
    alignment = max(part.alignment for part in parts)
    *starts, size = accumulate((part.size + -part.size % alignment for part in parts), initial=0)
    whole, code = Buffer("private", size, alignment), Builder([])
    places = (code.emit("ptradd", "ptr", whole, i64(start)) for start in starts)
    function.replace(dict(zip(parts, places, strict=True)))
    function.blocks[0].instrs[:0] = code.instrs


def volatile_accesses(function: Function) -> set[Instr]:
    """Given a choice between private addresses, the runtime's vectoriser mixes up items' arrays or crashes.

    The runtime also makes such choices itself, out of branches, and hiding the addresses does not stop it.
    An array with only constant indices is safe, since it becomes registers.
    """
    points_to = PointsTo(function)
    computed = {
        root
        for instr in function.instructions()
        if instr.type == "ptr" and not all(isinstance(arg, Const) for arg in instr.args[1:])
        for root in points_to.of(instr)
        if space_of(root) == "private"
    }
    accesses = (instr for instr in function.instructions() if instr.op in ("load", "store"))
    return {instr for instr in accesses if not computed.isdisjoint(points_to.of(instr.args[0]))}


def _foldable_floats(function: Function) -> set[Value]:
    """Those that may turn into constants once the driver has unrolled loops and threaded branches."""
    sources: list[Value] = []
    for instr in function.instructions():
        sources += [arg for arg in instr.args if isinstance(arg, Const) and arg.type in FLOATS]
        tabulated = instr.op == "load" and space_of(instr.args[0]) in ("private", "constant")
        if instr.type in FLOATS and (tabulated or instr.op in ("sitofp", "uitofp", "bitcast")):
            sources.append(instr)

    def follows(instr: Instr, found: set[Value]) -> bool:
        return instr.type in FLOATS and (instr.op in _MERGES or found.issuperset(instr.args))

    return _spread(function, sources, follows)


def _possibly(function: Function, foldable: set[Value], number: float) -> set[Value]:
    sources = (
        value
        for value in foldable
        if (value.value == number if isinstance(value, Const) else not defined_by(value, *_MERGES))
    )
    return _spread(function, sources, _merges)


def _spread(
    function: Function, sources: Iterable[Value], follows: Callable[[Instr, set[Value]], bool]
) -> set[Value]:
    """The sources, and each user of what has been found that `follows`."""
    users = function.users()
    found = set(sources)
    pending = list(found)
    while pending:
        for user in users[pending.pop()]:
            if user not in found and follows(user, found):
                found.add(user)
                pending.append(user)
    return found


def _flipped(builder: Builder, number: Value) -> Value:
    """A negated float, which the compiler cannot tell for one."""
    bits = builder.reinterpret(number, word_for(number.type))
    sign = _hidden(builder, _SIGN_BITS[number.type])
    return builder.reinterpret(builder.binary("xor", bits, sign), number.type)


def _hidden(builder: Builder, value: Value) -> Value:
    """No launch has a global offset."""
    bits = builder.reinterpret(value, word_for(value.type))
    zero = builder.resize(builder.emit(GLOBAL_OFFSET, "i64", attr=0), bits.type)
    return builder.reinterpret(builder.binary("or", bits, zero), value.type)
