"""Measures the functions of `scipy.special` in kernels against mpmath.

`python -m tests.conformance.special_errors cpu opencl` prints the table of docs/special-functions.md.
"""

import functools
import sys

import mpmath as mp
import numpy as np
import scipy.special

from .support import kernel_from

EXACT = {
    "erf": mp.erf,
    "erfc": mp.erfc,
    "erfinv": mp.erfinv,
    "ndtr": mp.ncdf,
    "expit": lambda x: 1 / (1 + mp.exp(-x)),
    "logit": lambda p: mp.log(p / (1 - p)),
    "xlogy": lambda y: 3 * mp.log(y),
    "gamma": mp.gamma,
    "gammaln": lambda x: mp.loggamma(x).real,
    "digamma": lambda x: mp.digamma(x) if x > 0 else mp.digamma(1 - x) - mp.pi * mp.cospi(x) / mp.sinpi(x),
    "i0": functools.partial(mp.besseli, 0),
    "i1": functools.partial(mp.besseli, 1),
    "j0": functools.partial(mp.besselj, 0),
    "j1": functools.partial(mp.besselj, 1),
}
# Where a function keeps crossing zero, its error counts in the last place of at least this.
FLOORS = {
    "gammaln": lambda x: int(x < 0),
    "digamma": lambda x: mp.log(3 - x) if x < 0 else 0,
    **dict.fromkeys(("j0", "j1"), lambda x: mp.sqrt(2 / (mp.pi * abs(x))) if abs(x) > 2 else 0),
}
ZEROS = {
    "gammaln": (1, 2),
    "digamma": (1.4616321449683623,),
    "logit": (0.5, 1),
    "erfinv": (1, -1),
    "xlogy": (1,),
}


def arguments(name, dtype, count):
    """The working range, all magnitudes, and the surroundings of zeros, ends and poles."""
    random, info = np.random.default_rng(count), np.finfo(dtype)

    def signed(values):
        return values * random.choice([-1, 1], values.size)

    def between(low, high):
        return random.uniform(low, high, count // 5)

    last = np.log(info.max)
    reach = {"erfinv": 1, "logit": 1, "gamma": last / 3.8 + 15, "erfc": last**0.5, "ndtr": (2 * last) ** 0.5}
    reach = reach.get(name, 6 if name == "erf" else last + 5)
    largest = reach if name in ("erfinv", "logit", "erfc", "ndtr", "gamma", "expit", "i0", "i1") else info.max
    near = random.choice(ZEROS.get(name, ()) + (-3, -14, -23) * ("gamma" in name) or (0,), count // 5)
    parts = [
        *(signed(between(0, min(reach, end))) for end in (3, 26, reach)),
        signed(np.exp(between(np.log(info.smallest_subnormal), np.log(largest) - 1e-3))),
        near + signed(2 ** between(-info.nmant - 1, -1)),
    ]
    x = np.concatenate(parts).astype(dtype)
    return abs(x) if name in ("logit", "xlogy") else x


def computed(x, fma=True, backend=None):
    """Each function on its row of `x`."""
    calls = (f"special.{name}({'3, ' * (name == 'xlogy')}x[{row}, i])" for row, name in enumerate(EXACT))
    lines = [f"out[{row}, i] = {call}" for row, call in enumerate(calls)]
    out = np.zeros_like(x)
    kernel = kernel_from("x, out", lines, {"special": scipy.special}, fma=fma)
    kernel(x, out, ndrange=x.shape[1], backend=backend)
    return out


@functools.cache
def references(name, dtype, count):
    """The exact values as sums of two floats, in units of their last places, and those units."""
    info, rows = np.finfo(dtype), []
    with mp.workprec(130):
        for x in map(mp.mpf, arguments(name, dtype, count).tolist()):
            try:
                exact = EXACT[name](x)
            except (ValueError, ZeroDivisionError):
                exact = mp.nan
            if not (isinstance(exact, mp.mpf) and abs(exact) <= float(info.max)):
                rows.append((np.nan, 0, 1))  # a special value
                continue
            size = max(abs(exact), FLOORS.get(name, lambda x: 0)(x), float(info.tiny))
            unit = mp.ldexp(1, mp.frexp(size)[1] - 1 - info.nmant)
            rows.append((float(exact / unit), float(exact / unit - float(exact / unit)), float(unit)))
    return np.array(rows).T


def errors_of(name, dtype, count, results):
    head, tail, unit = references(name, dtype, count)
    return np.where(np.isnan(head), 0, np.nan_to_num(abs(results / unit - head - tail), nan=np.inf))


def main(backends, count=20_000):
    columns = {}
    for dtype in (np.float32, np.float64):
        x = np.stack([arguments(name, dtype, count) for name in EXACT])
        for backend in backends:
            runs = np.stack([computed(x, fma, backend) for fma in (True, False)], axis=1)
            errors = [errors_of(name, dtype, count, run).max() for name, run in zip(EXACT, runs, strict=True)]
            columns[f"{dtype.__name__}, `{backend}`"] = errors
    print("| Function |", " | ".join(columns), "|\n|---|" + "--:|" * len(columns))
    for name, *errors in zip(EXACT, *columns.values(), strict=True):
        print(f"| `{name}` |", " | ".join(f"{error:.1f}" for error in errors), "|")


if __name__ == "__main__":
    main(sys.argv[1:] or ["cpu"])
