"""The code of random products gives NumPy's results in the simulator. This needs no GPU.

$KA_RANDOM_SEEDS (`start:stop`) chooses the seeds.
"""

import os
import random

import numpy as np
import pytest

from numba_ka.ir.edit import Cursor
from numba_ka.ir.matmul import Matmul, MatmulTypes, View
from numba_ka.ir.model import Block, Buffer, Const, Function, Param
from numba_ka.ir.verify import verify
from numba_ka.specialization import Options, Parameter, Specialization
from numba_ka.targets.cuda.matmul.pipeline import write_product
from numba_ka.targets.cuda.matmul.plan import make_plan
from tests.cuda.matmul.simulator import Simulator

TYPES = [
    *("float16_float16_float32", "float16_float16_float16", "bfloat16_bfloat16_bfloat16", "int8_int8_int32"),
    *(
        "float32_float32_float32",
        "float32_float32_float32_atomic",
        "float16_float16_float64",
        "int8_int8_int8",
    ),
    *("float64_float64_float64", "float16_float32_float32", "uint8_int16_int64", "int8_int8_float32"),
]
SEEDS = range(*map(int, os.environ.get("KA_RANDOM_SEEDS", "0:32").split(":")))
STAGING, MEMORY = 2**18, 2**23


def place(choose, memory, valid, start, shape, dtype, is_input):
    """A view of `memory`, in any order, at any alignment and with any gaps. An input may repeat a line."""
    flip, size = choose([False, True]), dtype.itemsize
    lines, length = shape[::-1] if flip else shape
    step = choose([1, 1, 1, 1, 2, -1])
    pitch = abs(step) * length + choose([-length % 16, -length % 16, 0, 3])
    pitch *= choose([1, 1, 1, 1, -1, 0 if is_input else 1])
    start += size * (choose([0, 0, 0, 1]) + length * (step < 0) - lines * min(pitch, 0))
    view = np.ndarray((lines, length), dtype, memory, start, (pitch * size, step * size))
    np.ndarray((lines, length, size), bool, valid, start, (*view.strides, 1))[:] = True
    low, high = (-128, 128) if dtype == np.int8 else (0 if dtype.kind == "u" else -2, 3)
    view[:] = np.random.default_rng(start).integers(low, high, view.shape)
    return start, view.T if flip else view


@pytest.mark.slow
@pytest.mark.parametrize("seed", SEEDS)
def test_a_random_product(seed):
    choose = random.Random(seed).choice
    types, threads = (
        MatmulTypes.parse(TYPES[seed % len(TYPES)]),
        choose([32, 100, 128, 128, 256, 256, 512, 1024]),
    )
    m, n = (choose([1, 16, 37, 64, 64, 128, 150, 256]) for _ in range(2))
    k, accumulate = choose([0, 5, 32, 64, 100, 128, 272, 333]), choose([False, True])
    memory, valid = np.full(MEMORY, 0xFF, np.uint8), np.zeros(MEMORY, bool)
    given = {}

    def word(type, value, known):
        if known:
            return Const(type, value)
        given[param := Param(Parameter("value", type, (len(given),)))] = value
        return param

    views, arrays = [], []
    for number, (shape, row) in enumerate(zip([(m, k), (k, n), (m, n)], types[:3], strict=True)):
        start = STAGING + number * (MEMORY - STAGING) // 3 // 16 * 16
        start, array = place(choose, memory, valid, start, shape, row.dtype, number < 2)
        strides = (word("i64", s, choose([True, True, s == array.itemsize, False])) for s in array.strides)
        views.append(View(word("ptr", start, False), *strides))
        arrays.append(array)
    product = Matmul(
        types, *views, *(word("i64", e, False) for e in (m, n, k)), word("i1", accumulate, choose([0, 1]))
    )
    options = Options(fastmath=choose([False, True]), fma=choose([True] * 5 + [False]))
    usual = tuple(max(choose([extent, extent, 64, 1000]), 1) for extent in (m, n, k))
    room = choose([4096, 40_000, 64_000, 100_000, 230_000, 230_000])
    capability = choose([75, 80, 90, 90])
    if seed % 5 == 2:  # chance seldom gives wgmma its deepest pipeline
        threads, options, usual, room, capability = 256, Options(fastmath=True), (128, 256, 1000), 230_000, 90
    specialization = Specialization((), (threads,), (0,), True, True, True, options)
    plan = make_plan(product, usual, specialization, capability, room)
    assert plan.shared_bytes <= room

    function, staging = Function(list(given), []), Buffer("shared", plan.shared_bytes, 1024)
    cursor = Cursor(function, Block())
    cursor.move_to(cursor.new_block())
    spaces = [choose(["global", "global", "shared", "generic"]) for _ in range(2)] + [
        choose(["global", "shared"])
    ]
    write_product(cursor, product, spaces, plan, staging, specialization)
    cursor.emit("ret", "void")
    function.blocks = cursor.added
    verify(function, "write_product")

    a, b, out = arrays
    expected = a.astype("f8") @ b.astype("f8") + accumulate * out.astype("f8")
    expected = expected.astype(np.int64).astype(out.dtype)
    valid[1024 : 1024 + plan.shared_bytes] = True
    with np.errstate(all="ignore"):  # in idle threads
        Simulator(threads, memory, valid, {**given, staging: 1024}).run(function.blocks[0])
    np.testing.assert_array_equal(out.astype("f8"), expected.astype("f8"), str(plan))
