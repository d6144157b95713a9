"""The functions of NVIDIA's libdevice that other devices can compute too."""

from __future__ import annotations

import math
import operator
from itertools import product
from typing import TYPE_CHECKING, Any

import numpy as np
from numba import types as nb

from numba_ka.cuda_compat.vocabulary.names import declares, word
from numba_ka.cuda_compat.vocabulary.numbers import with_signature
from numba_ka.cuda_compat.vocabulary.scalars import FUSED
from numba_ka.typing.operations import Operation
from numba_ka.typing.types import Type, is_real

if TYPE_CHECKING:
    from numba_ka.cuda_compat.vocabulary.typer import CudaTyper

KA_EXACT_FLOATS = True  # `fadd_rn` and its like exist to keep a product and a sum from fusing

_TYPES = {"f": nb.float32, "d": nb.float64, "i": nb.int32, "l": nb.int64, "u": nb.uint32, "q": nb.uint64}
_UNARY = (
    *("sin", "cos", "tan", "asin", "acos", "atan", "sinh", "cosh", "tanh", "asinh", "acosh", "atanh"),
    *(
        "exp",
        "exp2",
        "expm1",
        "log",
        "log2",
        "log10",
        "log1p",
        "sqrt",
        "cbrt",
        "fabs",
        "erf",
        "erfc",
        "lgamma",
    ),
)


def _round_half_away(x: Any) -> Any:
    whole = np.trunc(x)
    return np.where(abs(x - whole) >= 0.5, whole + math.copysign(1, x), whole)


def _exp10(x: Any) -> Any:
    return math.pow(10, x)


def _sine_and_cosine(x: Any) -> Any:
    return math.sin(x), math.cos(x)


def _reciprocal_root(x: Any) -> Any:
    return 1 / math.sqrt(x)


def _high_product(a: Any, b: Any) -> Any:
    """The upper half of the product of two uint64."""
    a_low, a_high, b_low, b_high = a & 0xFFFFFFFF, a >> 32, b & 0xFFFFFFFF, b >> 32
    middle = a_high * b_low + (a_low * b_low >> 32)
    return a_high * b_high + (middle >> 32) + (a_low * b_high + (middle & 0xFFFFFFFF) >> 32)


def _signed_high_product(a: Any, b: Any) -> Any:
    return np.int64(_high_product(np.uint64(a), np.uint64(b))) - (a >> 63 & b) - (b >> 63 & a)


def _sine_of_half_turns(x: Any) -> Any:
    """Both reductions are exact, so whole and half turns give exact results."""
    turns = math.remainder(np.float64(x), 2)
    near = np.where(abs(turns) > 0.5, math.copysign(1, turns) - turns, turns)
    return np.where(near == 0, math.copysign(0, x), math.sin(math.pi * near))


def _cosine_of_half_turns(x: Any) -> Any:
    return math.sin(math.pi * (0.5 - abs(math.remainder(np.float64(x), 2))))


def _exponent(x: Any) -> Any:
    return np.where(math.isfinite(x) & (x != 0), math.frexp(x)[1] - 1, np.where(x == 0, -math.inf, abs(x)))


def _whole_exponent(x: Any) -> Any:
    return np.fmin(np.fmax(np.float64(_exponent(x)), -(2.0**31)), 2.0**31 - 1)


def _chosen_bytes(x: Any, y: Any, selector: Any) -> Any:
    both, result = np.uint64(y) << 32 | np.uint64(x), np.uint64(0)
    for place in range(4):
        chosen = np.uint64(selector >> 4 * place & 7)
        result |= (both >> 8 * chosen & 0xFF) << np.uint64(8 * place)
    return result


def _low_24(x: Any) -> Any:
    return np.int64(x) << 40 >> 40


def _saturating(rounding: Any, letter: str) -> Any:
    """A GPU's conversion to an integer. That of nan is 0."""
    whole = np.dtype(_TYPES[letter].name).type
    least, most = float(np.iinfo(whole).min), np.iinfo(whole).max

    def convert(x: Any) -> Any:
        rounded = np.where(math.isnan(x), 0, np.fmax(rounding(np.float64(x)), least))
        is_over = rounded >= float(most)
        return np.where(is_over, whole(most), whole(np.where(is_over, 0, rounded)))

    return convert


_FLOATS = {"float": "f", "double": "d"}
_INTEGERS = {"int": "i", "uint": "u", "ll": "l", "ull": "q"}
_ROUNDINGS = {"rn": np.rint, "rz": np.trunc, "rd": np.floor, "ru": np.ceil}

# A signature has the arguments' letters, ">" and the results'. "x" is float32 if the name ends in "f".
_IN_BOTH_WIDTHS: dict[str, tuple[str, Any]] = {
    **{name: ("x>x", getattr(math, name)) for name in _UNARY},
    **{name: ("x>x", getattr(np, name)) for name in ("floor", "ceil", "trunc", "rint")},
    **{name: ("xx>x", getattr(math, name)) for name in ("atan2", "hypot", "pow", "fmod", "remainder")},
    **{name: ("xx>x", getattr(np, name)) for name in ("copysign", "nextafter", "fmin", "fmax")},
    **{name: ("x>x", f"scipy.special.{name}") for name in ("erfinv", "j0", "j1")},
    "tgamma": ("x>x", math.gamma),
    "nearbyint": ("x>x", np.rint),
    "round": ("x>x", _round_half_away),
    "llrint": ("x>l", np.rint),
    "llround": ("x>l", _round_half_away),
    "exp10": ("x>x", _exp10),
    "rsqrt": ("x>x", _reciprocal_root),
    "rcbrt": ("x>x", lambda x: 1 / math.cbrt(x)),
    "normcdf": ("x>x", lambda x: 0.5 * math.erfc(np.float64(x) / -math.sqrt(2))),
    "fdim": ("xx>x", lambda x, y: np.where(x <= y, 0, x - y)),
    "fma": ("xxx>x", FUSED),
    "powi": ("xi>x", math.pow),
    "ldexp": ("xi>x", math.ldexp),
    "scalbn": ("xi>x", math.ldexp),
    "frexp": ("x>xi", math.frexp),
    "modf": ("x>xx", math.modf),
    "sincos": ("x>xx", _sine_and_cosine),
    "sinpi": ("x>x", _sine_of_half_turns),
    "cospi": ("x>x", _cosine_of_half_turns),
    "sincospi": ("x>xx", lambda x: (_sine_of_half_turns(x), _cosine_of_half_turns(x))),
    "logb": ("x>x", _exponent),
    "ilogb": ("x>i", _whole_exponent),
}
_ROUNDED = {
    "add": lambda a, b: a + b,
    "sub": lambda a, b: a - b,
    "mul": lambda a, b: a * b,
    "div": lambda a, b: a / b,
}
_OTHERS: dict[str, tuple[str, Any]] = {
    **{f"fast_{name}f": ("f>f", getattr(math, name)) for name in ("sin", "cos", "tan", "exp")},
    **{f"fast_{name}f": ("f>f", getattr(math, name)) for name in ("log", "log2", "log10")},
    **{f"{x}{name}_rn": (f"{x}{x}>{x}", function) for x in "fd" for name, function in _ROUNDED.items()},
    **{f"{x}sqrt_rn": (f"{x}>{x}", math.sqrt) for x in "fd"},
    **{f"{x}rcp_rn": (f"{x}>{x}", np.reciprocal) for x in "fd"},
    **{f"isnan{x}": (f"{x}>i", math.isnan) for x in "fd"},
    **{f"isinf{x}": (f"{x}>i", math.isinf) for x in "fd"},
    **{f"signbit{x}": (f"{x}>i", np.signbit) for x in "fd"},
    **{
        f"{prefix}{function.__name__}": (f"{x}{x}>{x}", function)
        for prefix, x in (("", "i"), ("ll", "l"), ("u", "u"), ("ull", "q"))
        for function in (min, max)
    },
    **{name: ("i>i", word(name)) for name in ("popc", "clz", "ffs", "brev")},
    **{f"{name}ll": ("l>i", word(name)) for name in ("popc", "clz", "ffs")},
    **{
        f"{real}2{whole}_{mode}": (f"{x}>{n}", _saturating(rounding, n))
        for (real, x), (whole, n), (mode, rounding) in product(
            _FLOATS.items(), _INTEGERS.items(), _ROUNDINGS.items()
        )
    },
    **{
        f"{whole}2{real}_rn": (f"{n}>{x}", np.float32 if x == "f" else np.float64)
        for (real, x), (whole, n) in product(_FLOATS.items(), _INTEGERS.items())
    },
    **{
        f"{prefix}{name}": (signature.replace("n", n), function)
        for prefix, n in (("", "i"), ("u", "u"))
        for name, signature, function in (
            ("sad", "nnu>i", lambda a, b, c: abs(np.int64(a) - np.int64(b)) + np.int64(c)),
            ("hadd", "nn>i", lambda a, b: np.int64(a) + np.int64(b) >> 1),
            ("rhadd", "nn>i", lambda a, b: np.int64(a) + np.int64(b) + 1 >> 1),
        )
    },
    "mul24": ("ii>i", lambda a, b: _low_24(a) * _low_24(b)),
    "umul24": ("uu>i", lambda a, b: (a & 0xFFFFFF) * (b & 0xFFFFFF)),
    "byte_perm": ("uuu>i", _chosen_bytes),
    "double2float_rn": ("d>f", np.float32),
    "double2hiint": ("d>i", lambda x: x.view(np.int64) >> 32),
    "double2loint": ("d>i", lambda x: x.view(np.int64)),
    "hiloint2double": ("uu>d", lambda high, low: (np.uint64(high) << 32 | np.uint64(low)).view(np.float64)),
    "brevll": ("l>l", word("brev")),
    "abs": ("i>i", abs),
    "llabs": ("l>l", abs),
    "finitef": ("f>i", math.isfinite),
    "isfinited": ("d>i", math.isfinite),
    "fast_exp10f": ("f>f", _exp10),
    "fast_powf": ("ff>f", math.pow),
    "fast_fdividef": ("ff>f", operator.truediv),
    "fast_sincosf": ("f>ff", _sine_and_cosine),
    "fma_rn": ("ddd>d", FUSED),
    "fmaf_rn": ("fff>f", FUSED),
    "saturatef": ("f>f", lambda x: np.fmin(np.fmax(x, 0), 1)),
    "float_as_int": ("f>i", lambda x: x.view(np.int32)),
    "int_as_float": ("i>f", lambda x: x.view(np.float32)),
    "double_as_longlong": ("d>l", lambda x: x.view(np.int64)),
    "longlong_as_double": ("l>d", lambda x: np.int64(x).view(np.float64)),
    "mulhi": ("ii>i", lambda a, b: np.int64(a) * b >> 32),
    "umulhi": ("uu>i", lambda a, b: np.uint64(a) * b >> 32),
    "mul64hi": ("ll>l", _signed_high_product),
    "umul64hi": ("qq>l", _high_product),
}


def _declare(name: str, signature: str, function: Any) -> None:
    formals, results = ([_TYPES[letter] for letter in side] for side in signature.split(">"))
    # libdevice's Python declarations call every integer signed, also those that it treats as unsigned.
    signed: dict[nb.Number, nb.Number] = {nb.uint32: nb.int32, nb.uint64: nb.int64}
    results = [signed.get(number, number) for number in results]

    @declares(f"libdevice.{name}", on=[is_real] * len(formals))
    def call(typer: CudaTyper, *arguments: Type) -> Operation | None:
        if len(arguments) != len(formals):
            return None
        return with_signature(typer, function, arguments, formals, results if results[1:] else results[0])


for _name, (_signature, _function) in _IN_BOTH_WIDTHS.items():
    _declare(_name, _signature.replace("x", "d"), _function)
    _declare(f"{_name}f", _signature.replace("x", "f"), _function)
for _name, _entry in _OTHERS.items():
    _declare(_name, *_entry)
