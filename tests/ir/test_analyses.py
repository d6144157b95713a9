"""The analyses and transforms that targets share."""

import itertools

import numpy as np
import pytest

import numba_ka as ka
from numba_ka.ir.analysis import intervals
from numba_ka.ir.llvm.reader import read_function
from numba_ka.ir.model import wrap
from numba_ka.ir.ops import INTEGER_BINARY
from numba_ka.ir.passes.folding import integer_comparison, integer_operation
from numba_ka.ir.passes.state_machine import cut_at_barriers
from numba_ka.ir.pipeline import build_program
from numba_ka.lowering.translate import translate
from numba_ka.specialization import ArraySpec, ScalarSpec, Specialization

ENDS = (-128, -9, -1, 0, 1, 7, 8, 127)
INTERVALS = list(itertools.combinations_with_replacement(ENDS, 2))


def samples(interval):
    low, high = interval
    return {low, high, (low + high) // 2, *(end for end in ENDS if low <= end <= high)}


@pytest.mark.parametrize("op", sorted({*INTEGER_BINARY, "smin", "smax", "umin", "umax"}))
def test_an_interval_holds_every_result(op):
    for a, b in itertools.product(INTERVALS, repeat=2):
        low, high = intervals.binary(op, a, b, "i8")
        results = (integer_operation(op, "i8", x, y) for x in samples(a) for y in samples(b))
        assert all(low <= wrap(result, "i8") <= high for result in results if result is not None), (a, b)


@pytest.mark.parametrize("predicate", sorted(intervals.NEGATED))
def test_a_comparison_excludes_no_value_that_passes_it(predicate):
    for a, b in itertools.product(INTERVALS, repeat=2):
        low, high = intervals.restrict(a, predicate, b) or (1, 0)
        passing = (
            x for x in samples(a) if any(integer_comparison(predicate, "i8", x, y) for y in samples(b))
        )
        assert all(low <= x <= high for x in passing), (a, b)


def program_of(body):
    """A kernel of an array `x` and a small integer `n`, with `i`, `l` and a shared `tile` at hand."""
    lines = ["i, l = ka.index(), ka.index(ka.Local)", "tile = ka.shared(64, x.dtype)", *body.splitlines()]
    namespace = {"ka": ka}
    exec("def kernel(x, n):\n    " + "\n    ".join(lines), namespace)
    array = ArraySpec(np.dtype(np.float32), 1, "C", unit_stride=True, alignment=4, const=False)
    arguments = array, ScalarSpec(np.dtype(np.int64), small=True)
    specialization = Specialization(arguments, (64,), (0,), whole_groups=True, small=True, disjoint=True)
    return build_program(translate(namespace["kernel"], specialization), specialization)


@pytest.mark.parametrize(
    ("body", "may_be_negative"),
    [
        ("x[i * n + l] = 1", False),
        ("if i > 0: x[i - 1] = 1", False),
        ("if l >= n: x[l - n] = 1", False),
        ("for k in range(l, x.size, 64): x[k] = 1", False),
        ("for k in range(n, 0, -1): x[k - 1] = 1", False),
        ("k = 0\nwhile x[k] > 0: k += 1\nx[k] = 1", False),
        ("x[i - 1] = 1", True),
        ("x[l - n] = 1", True),
        ("k = 1\nwhile x[0] > k: k *= 3\nx[k] = 1", True),
    ],
)
def test_wraparound_stays_only_where_an_index_may_be_negative(body, may_be_negative):
    assert program_of(body).function.uses("select") == may_be_negative


@pytest.mark.parametrize(
    ("body", "lockstep", "early_exit"),
    [
        ("for k in range(n):\n  if l < k: x[i] += 1\n  ka.synchronize()", True, False),
        ("if n > 3: return\nka.synchronize()\nx[i] = 1", True, False),
        ("if i >= n: return\nka.synchronize()\nx[i] = 1", True, True),
        ("if i < n:\n  ka.synchronize()\nx[i] = 1", True, True),
        ("for k in range(l):\n  ka.synchronize()\nx[i] = 1", True, True),
        ("for k in range(n):\n  if (k + l) % 2: ka.synchronize()", False, True),
        ("if l < 5: ka.synchronize()\nelse: ka.synchronize()", False, True),
    ],
)
def test_items_keep_their_own_state_only_where_they_may_part(body, lockstep, early_exit):
    program = program_of(body)
    machine = cut_at_barriers(program.function, program.specialization)
    assert (machine.lockstep, machine.early_exit) == (lockstep, early_exit)


def test_only_what_cannot_be_recomputed_is_saved_for_each_item():
    loop = "for _ in range(n):\n  ka.synchronize()\n  total += x[k + 2 * l]\n  k += 64"
    program = program_of(f"total, k = x[i], i\n{loop}\nx[i] = total")
    machine = cut_at_barriers(program.function, program.specialization)
    assert [slot.type for slot in machine.slots if not slot.uniform] == ["float"]


@pytest.mark.parametrize(
    ("line", "named"),
    [("%x = add i65 1, 2", "i65"), ("call void @host_only()", "host_only"), ("fence seq_cst", "ka.atomic")],
)
def test_unknown_llvm_is_refused_by_name(line, named):
    with pytest.raises(ka.CompileError, match=named):
        read_function(f"define void @f() {{\n  {line}\n  ret void\n}}\n", "f", [])
