"""The packed matrix product: the edges of its blocks, and the code for other processors."""

import pytest

from tests.conformance.test_matmul import check_products


@pytest.mark.parametrize("dtypes", ["float32 float32 float32", "float16 float16 float16"])
def test_products_that_span_several_blocks(dtypes):
    shapes = [(m, n, k) for m, n, k in [(490, 20, 260), (50, 270, 513), (97, 257, 256)] for _ in range(3)]
    check_products(shapes, dtypes.split(), 128)
