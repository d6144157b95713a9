"""Result types are those of numba-cuda's own type inference, which needs no GPU."""

import itertools
import math
import operator

import numpy as np
import pytest
from numba import types

from numba_ka.cuda_compat.vocabulary import CudaTyper
from numba_ka.specialization import Options, Specialization

pytest.importorskip("numba_cuda")

NUMBERS = [types.int16, types.int32, types.uint32, types.int64, types.uint64, types.float32, types.float64]
UNARY = [operator.neg, operator.invert, abs, int, float, round, math.floor, math.trunc, math.sqrt, np.sin]
BINARY = [
    *(operator.add, operator.imul, operator.truediv, operator.floordiv, operator.mod, operator.pow),
    *(operator.lshift, operator.rshift, operator.and_, operator.lt, min, max, round),
    *(math.pow, math.atan2, math.copysign, math.hypot, math.fmod, np.add, np.maximum),
]


@pytest.fixture(scope="module")
def theirs():
    from numba.core.target_extension import target_override
    from numba.cuda.descriptor import cuda_target

    from numba_ka.targets.cuda.toolkit import numba_cuda

    numba_cuda()
    cuda_target.target_context.refresh()

    def result(function, arguments):
        try:
            with target_override("cuda"):
                return cuda_target.typing_context.resolve_function_type(function, arguments, {}).return_type
        except Exception:
            return None

    return result


@pytest.mark.parametrize(("function", "count"), [*((f, 1) for f in UNARY), *((f, 2) for f in BINARY)])
def test_result_types(function, count, theirs):
    typer = CudaTyper(Specialization((), (1,), (0,), True, True, True, Options(number_rules="numba")))
    expected = {
        arguments: theirs(function, arguments) for arguments in itertools.product(NUMBERS, repeat=count)
    }
    expected = {arguments: result for arguments, result in expected.items() if result is not None}
    assert expected
    assert {arguments: typer.result(function, *arguments) for arguments in expected} == expected
