"""A new primitive is one row and one rule, and every back end then knows what it does."""

import numpy as np
import pytest
from llvmlite import ir
from numba import types

import numba_ka as ka
from numba_ka.ir.model import i64
from numba_ka.ir.ops import define
from numba_ka.language._stub import intrinsic
from numba_ka.lowering.emit.values import I64, VOID
from numba_ka.typing.operations import Operation, rule
from numba_ka.typing.types import NONE

from .support import marked_line


def expand_spread(instr, code, specialization):
    source, target, count = instr.args
    value, entry = code.emit("load", "i64", source, attr=8), code.block
    test, body, done = code.new_block(), code.new_block(), code.new_block()
    code.jump(test)
    code.move_to(test)
    position = code.emit("phi", "i64", i64(0))
    code.branch(code.compare("slt", position, count), body, done)
    code.move_to(body)
    place = code.emit("ptradd", "ptr", target, code.binary("mul", position, 8))
    code.emit("store", "void", place, value, attr=8)
    position.args.append(code.binary("add", position, 1))
    position.blocks = [entry, body]
    code.jump(test)
    code.move_to(done)


def expand_digits(instr, code, specialization):
    return [code.binary(op, *instr.args, 10) for op in ("udiv", "urem")]


define("spread", "(read ptr, write ptr, i64)", "Repeats a word.", owner="primitive", expand=expand_spread)
define("digits", "(i64) -> (i64, i64)", "Tens and ones.", owner="primitive", expand=expand_digits)
define("clock", "() -> i64", "No back end has one.", owner="primitive", state="reads")


@intrinsic
def spread(source, target, count): ...


@intrinsic
def digit_sum(number): ...


@intrinsic
def clock(): ...


@rule(spread)
def _spread(typer, source, target, count):
    def emit(code, source, target, count):
        operands = source.parts[0], target.parts[0], code.scalar(count, types.int64)
        code.primitive("spread", VOID, *operands)

    return Operation(NONE, emit)


@rule(digit_sum)
def _digit_sum(typer, number):
    def emit(code, number):
        pair = code.primitive("digits", ir.LiteralStructType([I64, I64]), number.ll)
        return code.builder.add(*(code.builder.extract_value(pair, n) for n in range(2)))

    return Operation(types.int64, emit, [types.int64])


@rule(clock)
def _clock(typer):
    return Operation(types.int64, lambda code: code.primitive("clock", I64))


@ka.kernel
def staircase(values, rows):
    i = ka.index()
    spread(values[i:], rows[i], i)


def test_a_primitive_that_writes_has_its_array_copied_back(backend):
    values, rows = np.arange(40) * 3 + 1, np.zeros((40, 40), int)
    values.flags.writeable = False
    staircase(values, rows, ndrange=40)
    np.testing.assert_array_equal(rows, np.tril(np.repeat(values[:, None], 40, axis=1), -1))


def test_a_primitive_that_writes_is_refused_a_read_only_array(backend):
    rows = np.zeros((4, 4), int)
    rows.flags.writeable = False
    with pytest.raises(ka.LaunchError, match=r"(?s)rows.* is read-only.*spread\(values"):
        staircase(np.arange(4), rows, ndrange=4)


@pytest.mark.only_on("debug")
def test_a_primitive_that_writes_can_race(backend):
    @ka.kernel
    def collide(values, row):
        spread(values[ka.index() :], row, 2)

    with pytest.raises(ka.RaceError):
        collide(np.arange(4), np.zeros(2, int), ndrange=4)


def test_a_primitive_may_have_several_results(backend):
    @ka.kernel
    def add_digits(x):
        x[ka.index()] = digit_sum(x[ka.index()])

    x = np.arange(100)
    add_digits(x, ndrange=100)
    assert x.tolist() == [tens + ones for tens in range(10) for ones in range(10)]


def test_a_primitive_that_a_back_end_lacks_is_named(backend):
    @ka.kernel
    def stamp(out):
        out[0] = clock()  # lacking

    with pytest.raises(ka.CompileError, match=f"(?s)`clock`.*line {marked_line('lacking')}"):
        stamp(np.zeros(1, int), ndrange=1)
