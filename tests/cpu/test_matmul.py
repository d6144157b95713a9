"""The packed matrix product: the edges of its blocks, its code for other processors, and what it leaves."""

import re

import numpy as np
import pytest

import numba_ka as ka
from numba_ka.native import jit
from tests.conformance.test_matmul import check_products, multiply

from .test_other_systems import LINUX_ARM

AVX512 = jit.Processor("x86_64-unknown-linux-gnu", "skylake-avx512", "+avx2,+fma,+avx512f")


@pytest.mark.only_on("cpu")
@pytest.mark.parametrize(("dtype", "groupsize", "ragged"), [("float32", 48, True), ("float16", 128, False)])
def test_products_that_span_several_blocks(backend, dtype, groupsize, ragged):
    shapes = [(490, 20, 520), (50, 520, 513), (97, 257, 256)] * 3
    check_products(shapes, [dtype] * 3, groupsize, ragged=ragged)


@pytest.mark.parametrize(
    ("processor", "tile", "multiply_add"),
    [(AVX512, "6 x 64", r"vfmadd\d+ps.*zmm"), (LINUX_ARM, "6 x 16", r"fmla\s.*\.4s")],
    ids=["avx512", "neon"],
)
def test_a_tile_of_sums_stays_in_registers(monkeypatch, processor, tile, multiply_add):
    ka.backend("cpu")
    monkeypatch.setattr(jit, "host", lambda: processor)
    x = np.ones((20, 20), np.float32)
    found = multiply.inspect(x, x, x.copy(), ndrange=32, backend="cpu")
    assert f"packed, with tiles of {tile} sums" in found.report
    busiest = max(re.split(r"\n\.LBB", found.asm), key=lambda block: len(re.findall(multiply_add, block)))
    assert len(re.findall(multiply_add, busiest)) >= 4 * 24
    assert not re.search(r"\(%rsp|\[sp", busiest)


@pytest.mark.slow
def test_the_report_says_why_a_product_is_not_packed():
    x = np.ones((20, 20), bool)
    report = multiply.inspect(x, x, x.copy(), ndrange=32, backend="cpu").report
    assert "the portable definition, since the packed code takes only integers and real floats" in report
