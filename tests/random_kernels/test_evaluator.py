"""The evaluator follows the language's rules, and refuses programs whose result they leave open."""

import math
import textwrap

import numpy as np
import pytest

from .cases import differing
from .evaluator import IllegalProgram, Launch
from .program import Geometry, Program

TILE = "s = ka.shared(4, np.int64)\n"
ILLEGAL = [
    ("race", TILE + "s[0] = l"),
    ("race", TILE + "s[l] = 1\nka.synchronize()\ns[l] = s[l ^ 1]"),
    ("race", TILE + "s[l] = 1\nka.subgroup.synchronize()\nout[i] = s[l & 1]"),
    ("race", "if l == 0: out[0] = 1"),
    ("race", "out[i] = out[::-1][i]"),
    ("race", "ka.atomic.add(out, 0, 1)\nka.atomic.max(out, 0, 1)"),
    ("race", "a = ka.atomic.add(out, 0, 1)"),
    ("uninitialised", TILE + "s[l] = 1\nka.synchronize()\nout[i] = s[3]"),
    ("different barriers", "if l < 2: ka.synchronize()\nelse: ka.synchronize()"),
    ("out of bounds", "out[i + 1] = 0"),
    ("endless", "while True: pass"),
    ("broadcast", "a = ka.group.broadcast(i, 3)"),
    ("absent lane", "a = ka.subgroup.shuffle_down(i, 1)\nout[i] = a"),
    ("fuse", "a = np.float32(i) * 0.1\nb = -a + 1"),
    ("may round", "a = ka.group.sum(np.float32(i) + 0.1)"),
    ("cast out of range", "out[i] = np.uint8(i * 64.0)"),
    ("shift out of range", "out[i] = np.int32(i) << 32"),
    ("bits of a NaN", "out[i] = (np.float64(i) / 0).view(np.int64)"),
    ("two types", "a = i\nif i < 0: a = np.int32(i)"),
    ("not associated", "if i: a = i\nout[i] = a"),
]
VALUES = [
    ("np.int32(2147483647) + 1", -(2**31)),
    ("np.int32(2147483647) + np.int8(1)", 2**31),
    ("np.uint32(1) - 2", 2**32 - 1),
    ("np.uint32(1) + -2", -1),
    ("np.uint64(i - 1) > -1", 1),
    ("np.uint64(i - 1) >> 63", 1),
    ("-np.uint8(200)", -200),
    ("(i - 7) // 2 * 10 + (i - 7) % 2", -39),
    ("(i + 7) // i", 0),
    ("np.float32(16777216.0) + 1", 2**24),
    ("np.float32(1152921573326323713)", 2**60 + 2**37),  # by way of float64 it would round twice
    ("np.float16(2049.0)", 2048),
    ("max(np.float32(3.0), math.nan) + math.isnan(max(math.nan, np.float32(3.0)))", 4),
]


def run_six_items(body):
    """In groups of four, and subgroups of two."""
    source = "def kernel(out):\n" + textwrap.indent(f"i, l = ka.index(), ka.index(ka.Local)\n{body}", " ")
    program = Program(source, Geometry((range(6),), (4,)), (("m", "np.zeros(6, int)"),), (("out", "m"),))
    return Launch(program, subgroup_size=2).results["m"].tolist()


@pytest.mark.parametrize(("fault", "body"), ILLEGAL)
def test_an_illegal_program_is_refused(fault, body):
    with pytest.raises(IllegalProgram, match=fault):
        run_six_items(body)


@pytest.mark.parametrize(("expression", "value"), VALUES)
def test_number_rules(expression, value):
    assert run_six_items(f"out[i] = {expression}")[0] == value


def test_returned_and_absent_items_are_left_out():
    assert run_six_items("if l == 0: return\nout[i] = ka.group.scan(i, lambda s, t: s + t)") == [
        0,
        1,
        3,
        6,
        0,
        5,
    ]
    assert run_six_items("if i == 2: return\nout[i] = ka.subgroup.ballot(True)") == [3, 3, 0, 2, 3, 3]


def test_only_a_leading_nan_hides_the_maximum():
    body = "top = ka.group.max(math.nan if i % 3 == 1 else i * 1.0)\nout[i] = top if top == top else -1.0"
    assert run_six_items(body) == [3, 3, 3, 3, -1, -1]


def test_a_nan_may_not_be_stored_where_its_bits_would_be_compared():
    buffers, arguments = (("m", "np.zeros(1, np.int32)"),), (("out", "m.view(np.float32)"),)
    with pytest.raises(IllegalProgram, match="bits of a NaN"):
        Launch(Program("def kernel(out): out[0] = math.nan", Geometry((range(1),), (1,)), buffers, arguments))


def test_comparison_is_exact_but_for_the_bits_of_a_nan():
    actual, expected = np.array([[0.0, math.nan, 1.0, math.nan], [-0.0, -math.nan, 1.0, 1.0]])
    assert differing(actual, expected).tolist() == [0, 3]
