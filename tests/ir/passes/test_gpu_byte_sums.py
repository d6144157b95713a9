import itertools

import numpy as np
import pytest

from numba_ka.targets.gpu.nvidia.byte_sums import sum_bytes
from numba_ka.targets.gpu.nvidia.ops import ARITHMETIC
from tests.ir.passes.support import find, transformed
from tests.ir.passes.warps import run_warp

WORDS = np.array([[0, 255, 128, 127], [255, 255, 255, 255], [128, 128, 1, 200], [7, 0, 255, 129]], np.uint8)
PRODUCT = "%t{n}: i32 = mul %a{n}, %b{n}"
DISTANCE = "%d{n}: i32 = sub %a{n}, %b{n}\n%t{n}: i32 = math[abs] %d{n}"
SQUARE = "%d{n}: i32 = sub %a{n}, %b{n}\n%t{n}: i32 = mul %d{n}, %d{n}"


def sum_of(terms, extensions):
    """Each term's text makes `%t{n}` of the words' bytes `%a{n}` and `%b{n}`."""
    lines = ["%a: i32 = load[4] %p", "%b: i32 = load[4] %q", "%s0: i32 = trunc %k"]
    for n, term in enumerate(terms):
        for word, extension in zip("ab", extensions, strict=True):
            shifted = f"%{word}_high{n}" if n else f"%{word}"
            lines += [f"{shifted}: i32 = lshr %{word}, {8 * n}:i32"] * (n > 0)
            lines += [
                f"%{word}_byte{n}: i8 = trunc {shifted}",
                f"%{word}{n}: i32 = {extension} %{word}_byte{n}",
            ]
        lines += [term.format(n=n), f"%s{n + 1}: i32 = add %s{n}, %t{n}"]
    return "\n".join([*lines, f"store[4] %p, %s{len(terms)}", "ret"])


def weighted(*weights):
    return [f"%t{{n}}: i32 = mul %a{{n}}, {w}:i32" for w in weights], lambda a, b: a[: len(weights)] * weights


@pytest.mark.parametrize("extensions", list(itertools.product(("zext", "sext"), repeat=2)), ids="-".join)
@pytest.mark.parametrize(
    ("terms", "reference", "joins"),
    [
        ([PRODUCT] * 4, lambda a, b: a * b, "always"),
        ([PRODUCT] * 3, lambda a, b: (a * b)[:3], "never"),
        ([DISTANCE] * 4, lambda a, b: abs(a - b), "unsigned"),
        ([SQUARE] * 4, lambda a, b: (a - b) ** 2, "unsigned"),
        (*weighted(255, 2, 128), "always"),
        (*weighted(-128, 127, 2, -1), "always"),
        (*weighted(-1, 128, 2, 3), "never"),
        (*weighted(256, 2, 3, 4), "never"),
        (*weighted(-129, 2, 3, 4), "never"),
    ],
)
def test_a_sum_over_bytes_keeps_its_value(terms, reference, joins, extensions):
    function = transformed(sum_bytes, sum_of(terms, extensions))
    is_joined = joins == "always" or (joins == "unsigned" and "sext" not in extensions)
    assert bool(find(function, ARITHMETIC)) == is_joined
    for pair in itertools.product(WORDS, repeat=2):
        arrays = {path: {0: word.view("<i4").item()} for path, word in zip([(0,), (2,)], pair, strict=True)}
        a, b = (
            w.view("i1" if e == "sext" else "u1").astype(int) for w, e in zip(pair, extensions, strict=True)
        )
        assert run_warp(function, 1, {(3,): 1000}, arrays)[0,][0] == 1000 + reference(a, b).sum()
